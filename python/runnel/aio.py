"""Runnel for asyncio.

Reading, writing, publishing, committing and acking take no thread. Opening, closing, seeking,
bookmarks, and whole batches and tables borrow one from the loop's executor.

Every call is safe to cancel. A cancelled read has taken no record, and a cancelled write has not
written its own. Any other call goes on, and may take effect.
"""

from __future__ import annotations

import asyncio
import functools
import itertools
import time
from collections.abc import Awaitable, Callable, Generator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from . import _native
from .errors import ClosedError, UnavailableError

if TYPE_CHECKING:
    from typing_extensions import Buffer, Self, Unpack

    from ._native import (
        _Bytes,
        _ClientOptions,
        _Partitions,
        _Place,
        _ReaderOptions,
        _RecordFields,
        _Time,
        _WriterOptions,
    )

__all__ = ["AtomicWriter", "Consumer", "Opening", "Producer", "Reader", "Writer"]

_Result = TypeVar("_Result")
_Native = TypeVar("_Native", bound="_native._Closing")
_Opened = TypeVar("_Opened", bound="_Wrapper[Any]")

# A reader whose records are always ready would otherwise keep the loop to itself.
_CALLS_PER_TURN = 256


def _unattended(future: asyncio.Future[_Result]) -> asyncio.Future[_Result]:
    """Its caller may be cancelled, and asyncio would then log a failure."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future


def _in_background(call: Callable[[], _Result]) -> asyncio.Future[_Result]:
    return _unattended(asyncio.get_running_loop().run_in_executor(None, call))


class _Deadline:
    def __init__(self, timeout: _Time | None) -> None:
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    async def wait_for(self, call: asyncio.Future[Any]) -> None:
        await asyncio.wait([call], timeout=self.left())
        if not call.done():
            raise UnavailableError(
                "the time is over, and an earlier call still waits for the broker"
            )


class _Calls:
    """The calls that the I/O thread has not answered yet."""

    def __init__(self) -> None:
        self._mailbox = _native._Mailbox()
        self._tickets = itertools.count()
        self._waiting: dict[int, asyncio.Future[tuple[int, int]]] = {}

    async def run(self, begin: Callable[[_native._Mailbox, int], None]) -> tuple[int, int]:
        loop, ticket = asyncio.get_running_loop(), next(self._tickets)
        begin(self._mailbox, ticket)
        if not self._waiting:
            loop.add_reader(self._mailbox.fileno(), self._deliver)
        answer: asyncio.Future[tuple[int, int]] = loop.create_future()
        self._waiting[ticket] = answer
        try:
            return await answer
        finally:
            del self._waiting[ticket]
            if not self._waiting:
                loop.remove_reader(self._mailbox.fileno())

    def _deliver(self) -> None:
        for ticket, outcome in self._mailbox.collect():
            answer = self._waiting.get(ticket)
            if answer is None or answer.done():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)


class _Wrapper(Generic[_Native]):
    def __init__(self, native: _Native) -> None:
        self._native = native
        self._background: asyncio.Future[Any] | None = None
        self._turns = itertools.cycle(range(_CALLS_PER_TURN))

    @functools.cached_property
    def _calls(self) -> _Calls:
        return _Calls()

    def _is_busy(self) -> bool:
        return self._background is not None and not self._background.done()

    async def _be_free(self, deadline: _Deadline | None = None) -> None:
        """Waits for the call in the background, which would otherwise block the whole loop."""
        while self._background is not None and not self._background.done():
            await (deadline or _Deadline(None)).wait_for(self._background)

    async def _take_turn(self) -> None:
        if next(self._turns) == 0:
            await asyncio.sleep(0)
        await self._be_free()

    async def _offload(self, call: Callable[[], _Result]) -> _Result:
        await self._be_free()
        future = _in_background(call)
        self._background = future
        return await asyncio.shield(future)

    async def close(self, timeout: _Time | None = None) -> None:
        """Raises UnavailableError if the broker has not answered within `timeout`."""
        deadline = _Deadline(timeout)
        await self._be_free(deadline)
        await self._offload(lambda: self._native.close(deadline.left()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Opening(Generic[_Opened]):
    """Await it, or use it in `async with`, which also closes what it opens."""

    def __init__(self, start: Callable[[], Awaitable[_Opened]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, _Opened]:
        return self._start().__await__()

    async def __aenter__(self) -> _Opened:
        self._opened = await self
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.close()


class _Client(Generic[_Native]):
    """It connects when it is first used. Use it and what it opens on one loop."""

    def __init__(self, connect: Callable[[], _Native]) -> None:
        self._connect = connect
        self._connecting: asyncio.Future[_Native] | None = None
        self._is_closed = False

    async def _connected(self) -> _Native:
        if self._is_closed:
            raise ClosedError("the object is closed")
        attempt = self._connecting
        if attempt is None or (attempt.done() and attempt.exception()):
            attempt = self._connecting = _in_background(self._connect)
        return await asyncio.shield(attempt)

    def _opening(self, open_one: Callable[[_Native], _Opened]) -> Opening[_Opened]:
        async def start() -> _Opened:
            native = await self._connected()
            future = _in_background(lambda: open_one(native))
            try:
                return await asyncio.shield(future)
            except asyncio.CancelledError:
                # A reader that nobody has would keep its share of the group's partitions.
                future.add_done_callback(_close_unwanted)
                raise

        return Opening(start)

    def _close_natives(self, native: _Native, timeout: _Time | None) -> None:
        native.close(timeout)

    async def close(self, timeout: _Time | None = None) -> None:
        """What it has opened stays open."""
        self._is_closed = True
        attempt, self._connecting = self._connecting, None
        if attempt is None:
            return
        deadline = _Deadline(timeout)
        await deadline.wait_for(attempt)
        if not attempt.exception():
            await asyncio.shield(
                _in_background(lambda: self._close_natives(attempt.result(), deadline.left()))
            )

    async def __aenter__(self) -> Self:
        await self._connected()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _close_unwanted(opened: asyncio.Future[Any]) -> None:
    if not opened.cancelled() and not opened.exception():
        _in_background(opened.result()._native.close)


class Producer(_Client[_native.Producer]):
    """As runnel.Producer. It connects when it is first used."""

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.Producer(broker, **options))
        self._publisher: _native._Publisher | None = None
        self._calls = _Calls()

    def writer(self, topic: str, **options: Unpack[_WriterOptions]) -> Opening[Writer]:
        """Makes the topic if it is missing, unless the broker makes none on first use."""
        return self._opening(lambda native: Writer(native.writer(topic, **options)))

    def atomic_writer(
        self, topics: Sequence[str], **options: Unpack[_WriterOptions]
    ) -> Opening[AtomicWriter]:
        """Opens a writer whose commits cover all these topics at once."""
        return self._opening(lambda native: AtomicWriter(native.atomic_writer(topics, **options)))

    async def publish(
        self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]
    ) -> tuple[int, int]:
        """Returns the partition and the offset once it is committed. Calls share their syncs."""
        native = await self._connected()
        publisher = self._publisher = self._publisher or _native._Publisher(native)
        return await self._calls.run(
            lambda mailbox, ticket: publisher.begin(mailbox, ticket, topic, value, **fields)
        )

    def _close_natives(self, native: _native.Producer, timeout: _Time | None) -> None:
        try:
            if self._publisher:
                self._publisher.close(timeout)
        finally:
            native.close(timeout)


class Writer(_Wrapper[_native.Writer]):
    """As runnel.Writer. Tasks may share it. Closing commits."""

    async def write(self, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> None:
        """Takes a record, and waits only if the buffer is full."""
        await self._take_turn()
        while not self._native._write_if_room(value, **fields):
            await self.commit()

    async def write_batch(
        self,
        values: Buffer,
        offsets: Buffer | None = None,
        *,
        keys: Buffer | None = None,
        key_offsets: Buffer | None = None,
        partition: int | None = None,
    ) -> None:
        """A record for each row of `values`, or for each span between two `offsets`."""
        await self._offload(
            lambda: self._native.write_batch(
                values, offsets, keys=keys, key_offsets=key_offsets, partition=partition
            )
        )

    async def write_table(self, table: object) -> None:
        """A record for each row of a Batch, or of a table of pyarrow, Polars, pandas or DuckDB."""
        await self._offload(lambda: self._native.write_table(table))

    async def commit(self) -> None:
        """Returns once all that was written before is committed."""
        await self._be_free()
        await self._calls.run(self._native._begin_commit)

    @property
    def committed_records(self) -> int:
        """How many are committed so far. It can be read after close() too."""
        return self._native.committed_records


class AtomicWriter(_Wrapper[_native.AtomicWriter]):
    """As runnel.AtomicWriter. Closing drops what is not committed."""

    async def write(
        self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]
    ) -> None:
        """Adds a record to the next commit."""
        await self._take_turn()
        self._native.write(topic, value, **fields)

    async def commit(self, reader: Reader | None = None) -> None:
        """Commits the records, together with all that `reader` has handed out."""
        await self._be_free()
        while reader and (self._is_busy() or reader._is_busy()):
            await self._be_free()
            await reader._be_free()
        source = reader._native if reader else None

        async def run() -> None:
            await self._calls.run(
                lambda mailbox, ticket: self._native._begin_commit(mailbox, ticket, source)
            )
            self._native._end_commit()

        self._background = _unattended(asyncio.ensure_future(run()))
        if reader:
            reader._background = self._background
        await asyncio.shield(self._background)

    async def bookmark(self, name: str) -> bytes | None:
        """Asks the broker for a place in a source, as the last commit that set it left it."""
        return await self._offload(lambda: self._native.bookmark(name))

    async def set_bookmark(self, name: str, value: _Bytes) -> None:
        """Sets it with the next commit. The writer must have one topic."""
        await self._be_free()
        self._native.set_bookmark(name, value)

    async def abort(self) -> None:
        """Drops all that was written since the last commit."""
        await self._be_free()
        self._native.abort()


class Consumer(_Client[_native.Consumer]):
    """As runnel.Consumer. It connects when it is first used."""

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.Consumer(broker, **options))

    def reader(self, *topics: str, **options: Unpack[_ReaderOptions]) -> Opening[Reader]:
        """Takes topics that exist, and patterns. `on_assignment` may be a coroutine function."""
        changes: list[Callable[[], object]] = []
        if hook := options.get("on_assignment"):

            def interrupt(gained: _Partitions, lost: _Partitions) -> None:
                changes.append(functools.partial(hook, gained, lost))
                raise _AssignmentChangedError

            options["on_assignment"] = interrupt
        return self._opening(lambda native: Reader(native.reader(*topics, **options), changes))


class _AssignmentChangedError(Exception):
    """Ends a read, so that the application's hook can be awaited."""


class Reader(_Wrapper[_native.Reader]):
    """As runnel.Reader, for `async for`. One task at a time may read from it."""

    def __init__(self, native: _native.Reader, changes: list[Callable[[], object]]) -> None:
        super().__init__(native)
        self._changes = changes
        self._running_hook: asyncio.Future[object] | None = None
        self._stop_waiting: Callable[[], None] | None = None

    async def _wait(self, timeout: float | None) -> None:
        if self._stop_waiting:
            raise RuntimeError("another task is reading from this reader")
        loop, descriptor = asyncio.get_running_loop(), self._native.fileno()
        woken = loop.create_future()

        def stop_waiting() -> None:
            if self._stop_waiting is stop_waiting:
                self._stop_waiting = None
                loop.remove_reader(descriptor)
                woken.set_result(None)

        self._stop_waiting = stop_waiting
        loop.add_reader(descriptor, stop_waiting)
        try:
            await asyncio.wait([woken], timeout=timeout)
        finally:
            stop_waiting()

    async def _read(self, attempt: Callable[[], _Result]) -> _Result:
        """Nothing is awaited between taking records and returning them."""
        while True:
            is_in_hook = self._running_hook is asyncio.current_task()
            if self._running_hook and not is_in_hook:
                # It outlives a cancelled read, and the next read waits for it.
                await asyncio.wait([self._running_hook])
                hook, self._running_hook = self._running_hook, None
                hook.result()
            await self._take_turn()
            try:
                return attempt()
            except _AssignmentChangedError:
                outcome = self._changes.pop()()
            except StopIteration:
                raise StopAsyncIteration from None
            if isinstance(outcome, Awaitable) and is_in_hook:
                await outcome
            elif isinstance(outcome, Awaitable):
                self._running_hook = asyncio.ensure_future(outcome)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _native.Record:
        while (record := await self._read(self._native._next_if_ready)) is None:
            await self._wait(None)
        return record

    async def poll(self, timeout: _Time | None = None, max_records: int = 16384) -> _native.Batch:
        """The records that are ready. It is empty on a time-out, and at the end."""
        deadline = _Deadline(timeout)
        await asyncio.sleep(0)
        while True:
            batch = await self._read(lambda: self._native.poll(0, max_records))
            left = deadline.left()
            if len(batch) > 0 or self._native.ended or left == 0:
                return batch
            await self._wait(left)

    async def ack(self, record: _native.Record | None = None) -> None:
        """Stores the group's position after `record`, or after all that was handed out."""
        await self._be_free()
        await self._calls.run(
            lambda mailbox, ticket: self._native._begin_ack(mailbox, ticket, record)
        )

    async def _offload(self, call: Callable[[], _Result]) -> _Result:
        await self._be_free()
        # The call may close the descriptor, or give a waiting read something to do.
        if self._stop_waiting:
            self._stop_waiting()
        return await super()._offload(call)

    async def subscribe(self, topic: str, start: _Place | None = None) -> None:
        """Adds a topic or a pattern."""
        await self._offload(lambda: self._native.subscribe(topic, start))

    async def unsubscribe(self, topic: str) -> None:
        """Takes back a topic or a pattern."""
        await self._offload(lambda: self._native.unsubscribe(topic))

    async def seek(
        self, topic: str, to: _Place, partition: int | None = None, event_time: bool = False
    ) -> None:
        """Moves in one partition, or in all of the topic's that it has."""
        await self._offload(lambda: self._native.seek(topic, to, partition, event_time))

    async def rewind(self) -> None:
        """Goes back to the group's stored positions."""
        await self._be_free()
        self._native.rewind()

    async def pause(self, topic: str, partition: int | None = None) -> None:
        """Holds back one partition or the whole topic."""
        await self._be_free()
        self._native.pause(topic, partition)

    async def resume(self, topic: str, partition: int | None = None) -> None:
        """Takes back a pause()."""
        await self._be_free()
        self._native.resume(topic, partition)

    @property
    def ended(self) -> bool:
        """Whether the stream is over."""
        return self._native.ended

    @property
    def caught_up(self) -> bool:
        """Whether it has handed out all that there was when it subscribed."""
        return self._native.caught_up

    @property
    def assignment(self) -> _Partitions:
        """The topic and the index of each partition that it has now."""
        return self._native.assignment
