"""Producers and their writers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import _native
from ._clients import Client, Opening, Wrapper
from ._waiting import Calls, Turn, unattended

if TYPE_CHECKING:
    from typing_extensions import Buffer, Unpack

    from .._native import _Bytes, _ClientOptions, _RecordFields, _Time, _WriterOptions
    from ._reading import Reader


class Producer(Client[_native.Producer]):
    """As runnel.Producer. It connects when it is first used."""

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.Producer(broker, **options))
        self._publisher: _native._Publisher | None = None
        self._calls = Calls()

    def writer(self, topic: str, **options: Unpack[_WriterOptions]) -> Opening[Writer]:
        """Makes the topic if it is missing, unless the broker makes none on first use."""
        return self._opening(lambda native: Writer(native.writer(topic, **options)), [topic])

    def atomic_writer(
        self, topics: Sequence[str], **options: Unpack[_WriterOptions]
    ) -> Opening[AtomicWriter]:
        """Opens a writer whose commits cover all these topics at once."""
        return self._opening(
            lambda native: AtomicWriter(native.atomic_writer(topics, **options)), topics
        )

    async def publish(
        self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]
    ) -> tuple[int, int]:
        """Returns the partition and the offset once it is committed. Calls share their syncs."""
        native = await self._connected(topic)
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


class Writer(Wrapper[_native.Writer]):
    """As runnel.Writer. Tasks may share it. Closing commits."""

    async def write(self, value: _Bytes | None, **fields: Unpack[_RecordFields]) -> None:
        """Takes a record, and waits only if the buffer is full."""
        if self._may_go_at_once() and self._native._write_if_room(value, **fields):
            return
        with Turn(self._line) as turn:
            await self._wait_and_pause(turn)
            while not self._native._write_if_room(value, **fields):
                await self._calls.run(self._native._begin_commit)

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
        await self._await_turn()
        await self._calls.run(self._native._begin_commit)

    @property
    def committed_records(self) -> int:
        """How many are committed so far. It can be read after close() too."""
        return self._native.committed_records


class AtomicWriter(Wrapper[_native.AtomicWriter]):
    """As runnel.AtomicWriter. Closing drops what is not committed."""

    async def write(
        self, topic: str, value: _Bytes | None, **fields: Unpack[_RecordFields]
    ) -> None:
        """Adds a record to the next commit."""
        await self._await_turn()
        self._native.write(topic, value, **fields)

    async def commit(self, reader: Reader | None = None) -> None:
        """Commits the records, together with all that `reader` has handed out."""
        source = reader._native if reader else None

        async def run() -> None:
            await self._calls.run(
                lambda mailbox, ticket: self._native._begin_commit(mailbox, ticket, source)
            )
            self._native._end_commit()

        # Later reads wait too, or the commit would cover records whose results come after it.
        with Turn(self._line, *([reader._line] if reader else [])) as turn:
            await turn.wait()
            work = unattended(asyncio.ensure_future(run()))
            turn.last_until(work)
            await asyncio.shield(work)

    async def bookmark(self, name: str) -> bytes | None:
        """Asks the broker for a place in a source, as the last commit that set it left it."""
        return await self._offload(lambda: self._native.bookmark(name))

    async def set_bookmark(self, name: str, value: _Bytes) -> None:
        """Sets it with the next commit. The writer must have one topic."""
        await self._await_turn()
        self._native.set_bookmark(name, value)

    async def abort(self) -> None:
        """Drops all that was written since the last commit."""
        await self._await_turn()
        self._native.abort()
