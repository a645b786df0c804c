"""What the Python tests share. The benchmarks start their servers with it too."""

import os
import subprocess
import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE_SECONDS = 120

T = TypeVar("T")


def eventually(condition: Callable[[], T], what: str = "the condition to hold") -> T:
    """Returns the first result of `condition` that is true."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)
    return result


def run(*command: object, stdin: str = "", status: int = 0) -> str:
    """Returns the command's output, and its errors too if it was expected to fail."""
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, f"{words}: {done.stdout[-9999:]}{done.stderr}"
    return done.stdout if status == 0 else done.stdout + done.stderr


def own_host() -> str:
    """A loopback address of this process's own, where nothing else takes a port."""
    pid = os.getpid()
    return f"127.{1 + (pid >> 16)}.{(pid >> 8) & 255}.{pid & 255}"
