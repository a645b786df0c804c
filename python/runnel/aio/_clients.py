"""What all clients have in common, and what their writers and readers do."""

from __future__ import annotations

import asyncio
import functools
import itertools
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .. import _native
from ..errors import ClosedError
from ._waiting import Calls, Deadline, Line, Result, Turn, in_background, unattended

if TYPE_CHECKING:
    from typing_extensions import Self

    from .._native import _Time

_Native = TypeVar("_Native", bound="_native._Closing")
_Opened = TypeVar("_Opened", bound="Wrapper[Any]")

# A reader whose records are always ready would otherwise keep the loop to itself.
_CALLS_PER_PAUSE = 256


class Wrapper(Generic[_Native]):
    """A writer or a reader. Its calls reach the native object one by one, as they were started."""

    def __init__(self, native: _Native) -> None:
        self._native = native
        self._line = Line()
        self._until_pause = itertools.cycle(reversed(range(_CALLS_PER_PAUSE)))

    @functools.cached_property
    def _calls(self) -> Calls:
        return Calls()

    def _may_go_at_once(self) -> bool:
        return not self._line and next(self._until_pause) > 0

    async def _await_turn(self) -> None:
        """The caller's turn lasts until it next waits."""
        if not self._may_go_at_once():
            with Turn(self._line) as turn:
                await self._wait_and_pause(turn)

    async def _wait_and_pause(self, turn: Turn) -> None:
        await (turn.wait() if len(self._line) > 1 else asyncio.sleep(0))

    def _before_offloading(self) -> None:
        """Runs in the turn of a call that is about to go to the executor."""

    async def _offload(
        self, call: Callable[[], Result], deadline: Deadline | None = None
    ) -> Result:
        with Turn(self._line) as turn:
            await turn.wait(deadline)
            self._before_offloading()
            work = in_background(call)
            turn.last_until(work)
            return await asyncio.shield(work)

    async def close(self, timeout: _Time | None = None) -> None:
        """Raises UnavailableError if the broker has not answered within `timeout`."""
        deadline = Deadline(timeout)
        await self._offload(lambda: self._native.close(deadline.left()), deadline)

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


class Client(Generic[_Native]):
    """It connects when it is first used. Use it and what it opens on one loop."""

    def __init__(self, connect: Callable[[], _Native]) -> None:
        self._connect = connect
        self._connecting: asyncio.Future[_Native] | None = None
        self._is_closed = False
        # Closing waits for these calls.
        self._unfinished = Line()
        # Calls that name the same subject, such as a topic, keep their order.
        self._lines: weakref.WeakValueDictionary[str, Line] = weakref.WeakValueDictionary()

    def _check_open(self) -> None:
        if self._is_closed:
            raise ClosedError("the object is closed")

    def _attempt(self) -> asyncio.Future[_Native]:
        self._check_open()
        attempt = self._connecting
        if attempt is None or (attempt.done() and attempt.exception()):
            attempt = self._connecting = in_background(self._connect)
        return attempt

    def _turn_for(self, subjects: Iterable[str]) -> Turn:
        return Turn(*(self._lines.setdefault(subject, Line()) for subject in set(subjects)))

    async def _connected(self, subject: str | None = None) -> _Native:
        """With a subject, it is then the caller's turn until that next waits."""
        attempt = self._attempt()
        if attempt.done() and (subject is None or subject not in self._lines):
            return attempt.result()
        with Turn(self._unfinished), self._turn_for([] if subject is None else [subject]) as turn:
            native = await asyncio.shield(attempt)
            await turn.wait()
            return native

    async def _offload(
        self,
        call: Callable[[_Native], Result],
        subjects: Iterable[str] = (),
        *,
        may_be_overtaken: bool = False,
        if_unwanted: Callable[[asyncio.Future[Result]], None] | None = None,
    ) -> Result:
        attempt = self._attempt()
        with Turn(self._unfinished):
            with self._turn_for(subjects) as turn:
                native = await asyncio.shield(attempt)
                await turn.wait()
                work = in_background(lambda: call(native))
                if not may_be_overtaken:
                    turn.last_until(work)
            try:
                return await asyncio.shield(work)
            except asyncio.CancelledError:
                if if_unwanted:
                    work.add_done_callback(if_unwanted)
                raise

    def _opening(
        self, open_one: Callable[[_Native], _Opened], topics: Iterable[str] = ()
    ) -> Opening[_Opened]:
        return Opening(lambda: self._offload(open_one, topics, if_unwanted=_close_unwanted))

    def _close_natives(self, native: _Native, timeout: _Time | None) -> None:
        native.close(timeout)

    async def _close_when_finished(
        self, attempt: asyncio.Future[_Native], deadline: Deadline
    ) -> None:
        with Turn(self._unfinished) as turn:
            await deadline.wait_for(attempt)
            if attempt.exception():
                return
            try:
                await turn.wait(deadline)
            finally:
                await in_background(lambda: self._close_natives(attempt.result(), deadline.left()))

    async def close(self, timeout: _Time | None = None) -> None:
        """Lets the calls that were started finish. What it has opened stays open."""
        self._is_closed = True
        if self._connecting is not None:
            closing = self._close_when_finished(self._connecting, Deadline(timeout))
            await asyncio.shield(unattended(asyncio.ensure_future(closing)))

    async def __aenter__(self) -> Self:
        await self._connected()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _close_unwanted(opened: asyncio.Future[Any]) -> None:
    """A reader that nobody has would keep its share of the group's partitions."""
    if not opened.cancelled() and not opened.exception():
        in_background(opened.result()._native.close)
