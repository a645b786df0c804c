"""Managing topics, groups and users."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _native
from . import _offloaded

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._native import _ClientOptions


class Admin(_offloaded.Admin):
    """As runnel.Admin. It connects when it is first used.

    Its calls run one by one, as they were started, but none waits for a compact_topic().
    """

    def __init__(
        self, broker: str | _native.Broker | None = None, **options: Unpack[_ClientOptions]
    ) -> None:
        super().__init__(lambda: _native.Admin(broker, **options))
