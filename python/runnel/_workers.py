"""Closes what is still open when a worker of multiprocessing ends."""

import multiprocessing
import multiprocessing.util
import sys
import threading

from . import _native


def _finish() -> None:
    # multiprocessing waits for the worker's threads only after this, and they may still write.
    threading._shutdown()  # type: ignore[attr-defined]
    _native._drop_all()


def _arrange(_: object = None) -> None:
    # A spawned worker ends as any program does, but a forked one skips its parent's atexit.
    if multiprocessing.get_start_method(allow_none=True) != "spawn":
        multiprocessing.util.Finalize(None, _finish, exitpriority=-sys.maxsize)


def close_at_end_of_workers() -> None:
    multiprocessing.util.register_after_fork(_native, _arrange)
    if multiprocessing.parent_process() is not None:
        _arrange()
