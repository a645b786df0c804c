"""Brokers on loopback that share a data directory."""

import signal
import subprocess
from pathlib import Path

from harness import PATIENCE_SECONDS, eventually, own_host


class Broker:
    """It keeps its ports and its catalog from one start to the next."""

    def __init__(self, root: Path, number: int, *options: str) -> None:
        self.data = root / "data"
        self.catalog = root / f"catalog{number}"
        self.address, self.http, self.kafka = (
            f"{own_host()}:{port + number}" for port in (7450, 8080, 9092)
        )
        self.program = "broker-server"
        self.options = options
        self._output = root / f"output{number}"
        self._log = root / f"log{number}"
        self._process: subprocess.Popen[bytes] | None = None

    def command(self, *options: str) -> list[str]:
        place = ["--data", str(self.data), "--catalog", str(self.catalog)]
        ports = ["--listen", self.address, "--http", self.http, "--kafka", self.kafka]
        return [self.program, *place, *ports, *options]

    def launch(self, *options: str) -> None:
        with self._output.open("w") as output, self._log.open("a") as log:
            command = self.command(*(options or self.options))
            self._process = subprocess.Popen(command, stdout=output, stderr=log)

    def start(self, *options: str) -> None:
        self.launch(*options)
        eventually(self.last_word)

    def last_word(self) -> str:
        """Its latest of "listening" and "standing"."""
        assert self._process and self._process.poll() is None, self.log()
        words = [line.split()[0] for line in self._output.read_text().splitlines()]
        return next((word for word in reversed(words) if word in ("listening", "standing")), "")

    def runs(self) -> bool:
        return self._process is not None

    def leads(self) -> bool:
        return self.runs() and self.last_word() == "listening"

    def send(self, number: signal.Signals) -> None:
        assert self._process
        self._process.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        if not self._process:
            return
        self.send(number)
        status = self._process.wait(PATIENCE_SECONDS)
        self._process = None
        assert status in (0, -signal.SIGKILL), self.log()

    def peak_bytes(self) -> int:
        assert self._process
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def log(self) -> str:
        return self._log.read_text() if self._log.exists() else ""


def leader_of(brokers: list[Broker]) -> Broker:
    eventually(lambda: sum(broker.leads() for broker in brokers) == 1)
    return next(broker for broker in brokers if broker.leads())
