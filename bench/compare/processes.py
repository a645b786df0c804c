"""Running the programs that are measured."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
Json = dict[str, Any]


def output_of(command: Command) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=1800
    ).stdout


def json_of(command: Command) -> Json:
    result: Json = json.loads(output_of(command))
    return result


@contextmanager
def running(command: Command, log: Path) -> Iterator[subprocess.Popen[str]]:
    """Runs a program with pipes to talk to it, and kills it afterwards."""
    pipe = subprocess.PIPE
    with (
        log.open("a") as errors,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, text=True) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def ask(process: subprocess.Popen[str], request: str) -> Json:
    """Sends a line, and returns the next line of JSON."""
    assert process.stdin and process.stdout
    print(request, file=process.stdin, flush=True)
    for line in process.stdout:
        if line.startswith("{"):
            result: Json = json.loads(line)
            return result
    raise RuntimeError("a peer has ended: see peers.log in the build directory")


def own_memory(pid: int) -> int:
    """With its share of the pages that it has in common with others."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def peak_memory(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:"))


def processor_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for_port(port: int, server: subprocess.Popen[str]) -> None:
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise RuntimeError("a server did not start: see peers.log in the build directory")


def python_trial(build: Path, mode: str, address: str, seconds: int) -> Json:
    script = Path(__file__).parent.parent / "peers/python/trial.py"
    python: Command = ["env", f"PYTHONPATH={build}/python", build / "venv/bin/python"]
    return json_of([*python, script, mode, address, str(seconds)])
