"""Closes what is still open when a worker of multiprocessing ends."""

import multiprocessing
import multiprocessing.util
import sys
import threading

from . import _native


def _is_spawned() -> bool:
    """A spawned worker ends as any program does, but a forked one skips its parent's atexit."""
    return multiprocessing.get_start_method(allow_none=True) == "spawn"


def _finish() -> None:
    # multiprocessing waits for the worker's threads only after this, and they may still write.
    threading._shutdown()  # type: ignore[attr-defined]
    _native._drop_all()


def _finish_when_alone() -> None:
    def awaited(thread: threading.Thread) -> bool:
        return thread is not threading.current_thread() and thread.is_alive() and not thread.daemon

    while other := next(filter(awaited, threading.enumerate()), None):
        other.join()
    _native._drop_all()


def _arrange(_: object = None) -> None:
    if not _is_spawned():
        multiprocessing.util.Finalize(None, _finish, exitpriority=-sys.maxsize)


def close_at_end_of_workers() -> None:
    multiprocessing.util.register_after_fork(_native, _arrange)
    if multiprocessing.parent_process() is not None:
        _arrange()
        # A thread that outlives the worker's target can be too late for its finalizers.
        if multiprocessing.util.is_exiting() and not _is_spawned():
            threading.Thread(target=_finish_when_alone, daemon=False).start()
