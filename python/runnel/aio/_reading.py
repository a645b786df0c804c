"""Consumers and their readers."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from .. import _native
from ._clients import Client, Opening, Wrapper
from ._waiting import Deadline, Result

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from .._native import _ClientOptions, _Partitions, _Place, _ReaderOptions, _Time


class Consumer(Client[_native.Consumer]):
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


class Reader(Wrapper[_native.Reader]):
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

    async def _read(self, attempt: Callable[[], Result]) -> Result:
        """Nothing is awaited between taking records and returning them."""
        while True:
            is_in_hook = self._running_hook is asyncio.current_task()
            if self._running_hook and not is_in_hook:
                # It outlives a cancelled read, and the next read waits for it.
                await asyncio.wait([self._running_hook])
                hook, self._running_hook = self._running_hook, None
                hook.result()
            await self._await_turn()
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
        deadline = Deadline(timeout)
        await asyncio.sleep(0)
        while True:
            batch = await self._read(lambda: self._native.poll(0, max_records))
            left = deadline.left()
            if len(batch) > 0 or self._native.ended or left == 0:
                return batch
            await self._wait(left)

    async def ack(self, record: _native.Record | None = None) -> None:
        """Stores the group's position after `record`, or after all that was handed out."""
        await self._await_turn()
        await self._calls.run(
            lambda mailbox, ticket: self._native._begin_ack(mailbox, ticket, record)
        )

    def _before_offloading(self) -> None:
        # The call may close the descriptor, or give a waiting read something to do.
        if self._stop_waiting:
            self._stop_waiting()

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
        await self._await_turn()
        self._native.rewind()

    async def pause(self, topic: str, partition: int | None = None) -> None:
        """Holds back one partition or the whole topic."""
        await self._await_turn()
        self._native.pause(topic, partition)

    async def resume(self, topic: str, partition: int | None = None) -> None:
        """Takes back a pause()."""
        await self._await_turn()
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
