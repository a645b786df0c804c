"""Measures Runnel, and the disk by itself."""

import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory

from .processes import Command, Json, json_of, own_memory, python_trial, running
from .service_log import LINES

RUN_BYTES = 2_000_000_000
LINE_BYTES = 100
SLOW_WRITERS = 1000


class Local:
    def __init__(self, programs: Path, data: Path, seconds: int) -> None:
        self._programs = programs
        self._data = data
        self._seconds = seconds

    def bench(self, *options: str) -> Json:
        return json_of(
            [self._programs / "runnel", "bench", "--json", "--data", self._data, *options]
        )

    def timed_bench(self, *options: str) -> Json:
        return self.bench("--duration", f"{self._seconds}s", *options)

    def compressed(self, codec: str, log: Path) -> Json:
        """Also gives what `zstd -1` makes of the same lines."""
        result = self.timed_bench("--compression", codec, "--payload", str(log))
        packed = subprocess.run(["zstd", "-1", "-c", log], capture_output=True, check=True).stdout
        return {
            **result,
            "zstd_bytes": len(packed) / LINES,
            "line_bytes": log.stat().st_size / LINES,
        }

    def fio(self, size: int, also_read: bool = False) -> Json:
        command = ["fio", "--output-format=json", f"--size={size}", "--bs=1M", "--direct=1"]
        command += ["--ioengine=io_uring", "--iodepth=8", "--name=limit"]
        with TemporaryDirectory(dir=self._data) as directory:
            command.append(f"--filename={directory}/file")
            written = json_of([*command, "--rw=write", "--end_fsync=1"])["jobs"][0]["write"]
            result = {"bytes_per_second": written["bw_bytes"]}
            if also_read:
                read = json_of([*command, "--rw=read"])["jobs"][0]["read"]
                result["read_bytes_per_second"] = read["bw_bytes"]
        return result

    def bare_sync(self, rate: int) -> Json:
        """One append with fdatasync, at the pace of the latency runs."""
        times = []
        with NamedTemporaryFile(dir=self._data, buffering=0) as file:
            start = time.perf_counter()
            for number in range(self._seconds * rate):
                time.sleep(max(0, start + number / rate - time.perf_counter()))
                before = time.perf_counter()
                file.write(bytes(LINE_BYTES))
                os.fdatasync(file.fileno())
                times.append((time.perf_counter() - before) * 1e6)
        percentiles = statistics.quantiles(times, n=100)
        return {"latency_us": {"p50": percentiles[49], "p99": percentiles[98]}}

    def command_line(self) -> Json:
        """Streams a file of log lines through produce and consume, which run side by side."""
        lines = self._log_lines()
        count = lines.stat().st_size // (LINE_BYTES + 1)
        runnel = self._programs / "runnel"
        with self._broker() as address:
            target = ["t", "--broker", address]
            json_of([runnel, "topic", "create", "--json", *target])
            consume: Command = [runnel, "consume", *target, "--follow", "--count", str(count)]
            start = time.perf_counter()
            with (
                subprocess.Popen(consume, stdout=subprocess.PIPE) as consumer,
                subprocess.Popen(["cmp", "-", lines], stdin=consumer.stdout) as checker,
            ):
                try:
                    subprocess.run([runnel, "produce", *target, lines], check=True)
                    if checker.wait() != 0:
                        raise RuntimeError("the file did not come out as it went in")
                finally:
                    consumer.kill()
            return {"records_per_second": count / (time.perf_counter() - start)}

    def reader_behind(self) -> Json:
        """A reader starts 1 GB behind a writer that is going as fast as it can, and reads 2 GB."""
        lines = self._log_lines()
        count = lines.stat().st_size // (LINE_BYTES + 1)
        runnel = self._programs / "runnel"
        with self._broker() as address:
            target = ["t", "--broker", address]
            produce: Command = [runnel, "produce", *target, "--print-acks", lines, lines]
            with running(produce, self._data / "produce.log") as producer:
                assert producer.stdout
                next(acked for acked in producer.stdout if int(acked) >= count // 2)
                start = time.perf_counter()
                consume: Command = [runnel, "consume", *target, "--follow", "--count", str(count)]
                subprocess.run(consume, stdout=subprocess.DEVNULL, check=True)
                return {"records_per_second": count / (time.perf_counter() - start)}

    def slow_writers(self) -> Json:
        """The memory of many processes that each commit a line a second, to topics of their own."""
        with self._broker() as address, ExitStack() as stack:
            produce: Command = [self._programs / "runnel", "produce", "--broker", address]
            writers = [
                stack.enter_context(subprocess.Popen([*produce, f"t{n}"], stdin=subprocess.PIPE))
                for n in range(SLOW_WRITERS)
            ]
            for _ in range(self._seconds):
                for writer in writers:
                    assert writer.stdin
                    os.write(writer.stdin.fileno(), b"x" * LINE_BYTES + b"\n")
                time.sleep(1)
            return {"memory_bytes": sum(own_memory(writer.pid) for writer in writers)}

    def python(self, mode: str) -> Json:
        with self._broker() as address:
            return python_trial(self._programs.parent, mode, address, self._seconds)

    @contextmanager
    def _broker(self) -> Iterator[str]:
        with TemporaryDirectory(dir=self._data) as directory:
            serve: Command = [self._programs / "broker-server", "--data", Path(directory, "data")]
            with running([*serve, "--listen", "127.0.0.1:0"], Path(directory, "log")) as broker:
                assert broker.stdout
                yield broker.stdout.readline().split()[-1]

    def _log_lines(self) -> Path:
        path = self._data / "lines.log"
        if not path.exists():
            noise = random.Random(1)
            block = "".join(
                f"2026-01-01T00:00:00Z INFO request {noise.randbytes(50).hex()}"[:LINE_BYTES] + "\n"
                for _ in range(100_000)
            ).encode()
            with path.open("wb") as file:
                file.writelines([block] * (RUN_BYTES // (LINE_BYTES * 100_000)))
                os.fsync(file.fileno())
        return path
