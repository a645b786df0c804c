"""Work queues."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .. import _native
from ._clients import Client
from ._waiting import Calls

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._native import _Bytes, _ClientOptions, _Headers, _ItemState, _Leases, _Time


class QueueClient(Client[_native.QueueClient]):
    """As runnel.QueueClient. It connects when it is first used, and closing it ends its takes.

    The calls that add to a queue, create it or delete it run one by one, as they were started.
    """

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.QueueClient(broker, **options))
        self._calls = Calls()

    async def add(
        self,
        queue: str,
        value: _Bytes,
        *,
        key: _Bytes | None = None,
        headers: _Headers | None = None,
        delay: _Time | None = None,
        dedup_id: str | None = None,
    ) -> int:
        """Makes a missing queue, and returns the item's id. A `dedup_id` makes repeats safe."""
        return await self._offload(
            lambda native: native.add(
                queue, value, key=key, headers=headers, delay=delay, dedup_id=dedup_id
            ),
            [queue],
        )

    async def add_many(
        self,
        queue: str,
        values: Iterable[_Bytes],
        *,
        delay: _Time | None = None,
        dedup_ids: Sequence[str] | None = None,
    ) -> list[int]:
        """The same for up to 10,000 values and 8 MiB, with one sync."""
        return await self._offload(
            lambda native: native.add_many(queue, values, delay=delay, dedup_ids=dedup_ids), [queue]
        )

    async def take(
        self, queue: str, count: int = 1, *, lease: _Time = 30.0, wait: _Time | None = 0
    ) -> list[_native.QueueItem]:
        """Leases up to `count` items, after waiting for the first. None waits for ever.

        It takes no thread, and if it is cancelled no item loses a try. Raises NotFoundError if
        there is no such queue by the end of the wait.
        """
        native = await self._connected()
        begun: list[_native._Take] = []
        try:
            await self._calls.run(
                lambda mailbox, ticket: begun.append(
                    native._begin_take(mailbox, ticket, queue, count, lease, wait)
                )
            )
            # A client that is closing could not ack the items.
            self._check_open()
            return begun[0].get()
        finally:
            for take in begun:
                take.cancel()

    async def ack(self, queue: str, items: _Leases) -> None:
        """Raises ItemDoneError if they are done already, and ConflictError if a lease is over."""
        await self._offload(lambda native: native.ack(queue, items))

    async def release(self, queue: str, items: _Leases, delay: _Time | None = None) -> None:
        """Gives them back for another try. With no delay, the queue's back-off applies."""
        await self._offload(lambda native: native.release(queue, items, delay))

    async def reject(self, queue: str, items: _Leases, reason: str = "") -> None:
        """Makes them dead letters, which keep the reason in a header."""
        await self._offload(lambda native: native.reject(queue, items, reason))

    async def extend(self, queue: str, items: _Leases, lease: _Time) -> None:
        """Their leases then run for this long from now."""
        await self._offload(lambda native: native.extend(queue, items, lease))

    async def create(
        self,
        queue: str,
        *,
        max_tries: int | None = None,
        backoff: _Time | None = None,
        max_backoff: _Time | None = None,
    ) -> _native.QueueInfo:
        """Makes the queue if it is missing, and gives it these settings."""
        return await self._offload(
            lambda native: native.create(
                queue, max_tries=max_tries, backoff=backoff, max_backoff=max_backoff
            ),
            [queue],
        )

    async def describe(self, queue: str) -> _native.QueueInfo:
        """Raises NotFoundError if there is none."""
        return await self._offload(lambda native: native.describe(queue))

    async def items(
        self, queue: str, state: _ItemState | None = None, count: int = 1000
    ) -> list[_native.ListedItem]:
        """Lists up to `count` items that are not done, and takes none."""
        return await self._offload(lambda native: native.items(queue, state, count))

    async def names(self) -> list[str]:
        """Those of all queues, in order."""
        return await self._offload(lambda native: native.names())

    async def redrive(self, queue: str, count: int | None = None) -> int:
        """Moves the oldest dead letters back into the queue, and returns how many that were."""
        return await self._offload(lambda native: native.redrive(queue, count))

    async def delete(self, queue: str) -> None:
        """Its dead letters stay."""
        await self._offload(lambda native: native.delete(queue), [queue])
