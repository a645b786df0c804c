"""How a call waits: for its turn, for a thread of the executor, or for the I/O thread."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import OrderedDict
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _native
from ..errors import UnavailableError

if TYPE_CHECKING:
    from typing_extensions import Self

    from .._native import _Time

Result = TypeVar("Result")


def unattended(future: asyncio.Future[Result]) -> asyncio.Future[Result]:
    """Its caller may be cancelled, and asyncio would then log a failure."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future


def in_background(call: Callable[[], Result]) -> asyncio.Future[Result]:
    return unattended(asyncio.get_running_loop().run_in_executor(None, call))


class Deadline:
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


class Line(OrderedDict["Turn", None]):
    """The turns that are not over, oldest first."""


class Turn:
    """A call's place in some lines, until its `with` ends.

    Unlike with asyncio's locks, the call has its place in all of them before it first waits.
    """

    def __init__(self, *lines: Line) -> None:
        self._lines = lines
        self._woken: asyncio.Future[None] | None = None
        self._is_extended = False
        for line in lines:
            line[self] = None

    async def wait(self, deadline: Deadline | None = None) -> None:
        """Returns once all earlier turns are over."""
        for line in self._lines:
            while next(iter(line)) is not self:
                self._woken = asyncio.get_running_loop().create_future()
                await (deadline.wait_for(self._woken) if deadline else self._woken)

    def last_until(self, work: asyncio.Future[Any]) -> None:
        """The turn then ends with `work`, even if its caller is cancelled sooner."""
        self._is_extended = True
        work.add_done_callback(lambda _: self._end())

    def _end(self) -> None:
        for line in self._lines:
            del line[self]
            if line and (woken := next(iter(line))._woken) and not woken.done():
                woken.set_result(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._is_extended:
            self._end()


class Calls:
    """The calls that the I/O thread has not answered yet."""

    def __init__(self) -> None:
        self._mailbox = _native._Mailbox()
        self._tickets = itertools.count()
        self._waiting: dict[int, asyncio.Future[tuple[int, int]]] = {}

    async def run(self, begin: Callable[[_native._Mailbox, int], None]) -> tuple[int, int]:
        """It calls `begin` before it first waits."""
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
