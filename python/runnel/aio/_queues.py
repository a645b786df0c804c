"""Work queues."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _native
from . import _offloaded
from ._waiting import Calls

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._native import _ClientOptions, _Time


class QueueClient(_offloaded.QueueClient):
    """As runnel.QueueClient. It connects when it is first used, and closing it ends its takes.

    The calls that add to a queue, create it or delete it run one by one, as they were started.
    """

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.QueueClient(broker, **options))
        self._calls = Calls()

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
