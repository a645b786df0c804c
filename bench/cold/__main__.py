"""How fast cold records come back, and what an upload costs live ones."""

import json
import random
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from harness import eventually, own_host
from harness.brokers import Broker
from harness.seaweed import BUCKET, Seaweed

ROUNDS = 5
RECORDS = 10_000_000
LIVE_RECORDS = 1500
BLOCK_BYTES = 4 << 20
MIB = 1 << 20

Figures = defaultdict[str, list[float]]


class Store:
    def __init__(self, root: Path, s3: Seaweed) -> None:
        self.s3 = s3
        self.prefix = root.name
        self.broker = Broker(root, 0, "--cold-store", f"s3://{BUCKET}/{self.prefix}")
        self.broker.start()

    def close(self) -> None:
        self.broker.stop()

    def topic(self, verb: str, name: str, *options: str) -> dict[str, int]:
        command = ["runnel", "topic", verb, name, *options, "--broker", self.broker.address]
        described: dict[str, int] = json.loads(subprocess.check_output([*command, "--json"]))
        return described

    def load(self, role: str, topic: str, count: int = 0) -> list[float]:
        command = ["runnel-cold-load", role, self.broker.address, topic, str(count)]
        return [float(word) for word in subprocess.check_output(command).split()]

    def metric(self, name: str) -> float:
        token = (self.broker.data / "token").read_text()
        url = f"http://{self.broker.http}/metrics"
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.urlopen(request) as answer:
            return float(answer.read().decode().split(f"\nrunnel_{name} ")[1].split()[0])

    def is_cold(self, name: str) -> bool:
        topic = self.topic("describe", name)
        return topic["cold_bytes"] == topic["bytes"]

    def await_cold(self, name: str) -> None:
        while not self.is_cold(name):
            time.sleep(0.2)
        folder = self.broker.data / "topics" / str(self.topic("describe", name)["id"])
        eventually(lambda: not any(folder.glob("*.seg")))

    def plain_get_seconds(self) -> float:
        """Eight at a time, in ranges of the size that the broker asks for."""
        command = ["curl", "--parallel", "--parallel-immediate", "--parallel-max", "8"]
        for key, size in self.s3.objects(self.prefix).items():
            for first in range(0, size, BLOCK_BYTES):
                command += [*self.s3.curl()[1:], "-r", f"{first}-{first + BLOCK_BYTES - 1}"]
                command += ["-o", "/dev/null", self.s3.url_of(f"/{key}"), "--next"]
        start = time.perf_counter()
        subprocess.run(command[:-1], check=True, capture_output=True)
        return time.perf_counter() - start

    def live_beside_plain_puts(self) -> float:
        """What the server's own work costs, on these same cores."""
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as part:
            part.write(random.randbytes(2 * BLOCK_BYTES))
            part.flush()
            put = [*self.s3.curl(), "-T", part.name, self.s3.url_of("/plain/[1-9999]")]
            with subprocess.Popen(["chrt", "--idle", "0", *put]) as putting:
                [p99] = self.load("live", "live", LIVE_RECORDS)
                assert putting.poll() is None
                putting.kill()
        return p99


def measure_upload(store: Store, figures: Figures) -> None:
    store.load("fill", "old", RECORDS)
    subprocess.run(["sync"], check=True)
    [at_rest] = store.load("live", "live", LIVE_RECORDS)
    store.topic("alter", "old", "--cold-after", "1ms")
    eventually(lambda: store.metric("cold_uploaded_bytes_total") > 0)
    start = time.perf_counter()
    [uploading] = store.load("live", "live", LIVE_RECORDS)
    assert not store.is_cold("old"), "the upload ended before the measurement did"
    store.await_cold("old")
    size = store.topic("describe", "old")["bytes"]
    figures["Upload and check, in MB/s"].append(size / (time.perf_counter() - start) / 1e6)
    figures["Live p99 at rest, in ms"].append(at_rest * 1e3)
    figures["Live p99 during an upload / at rest"].append(uploading / at_rest)


def measure_replay(store: Store, figures: Figures, role: str, what: str) -> float:
    # The cache and the counts start empty.
    store.broker.stop()
    store.broker.start()
    records, seconds = store.load(role, "old")
    assert role == "replay-one" or records == RECORDS
    request_bytes = store.metric("cold_fetched_bytes_total") / store.metric("cold_fetches_total")
    figures[f"Mean request for {what}, in MiB"].append(request_bytes / MIB)
    figures["The broker's peak memory in a replay, in MiB"].append(store.broker.peak_bytes() / MIB)
    return seconds


def measure_round(store: Store, figures: Figures) -> None:
    store.topic("create", "live")
    store.topic("create", "old", "--partitions", "64")
    measure_upload(store, figures)
    plain = store.plain_get_seconds()
    figures["Plain parallel GETs, in MB/s"].append(
        sum(store.s3.objects(store.prefix).values()) / plain / 1e6
    )
    figures["Cold replay / that"].append(plain / measure_replay(store, figures, "replay", "all"))
    measure_replay(store, figures, "replay-one", "one partition of 64")
    [at_rest] = store.load("live", "live", LIVE_RECORDS)
    beside_puts = store.live_beside_plain_puts()
    figures["Live p99 during plain PUTs by curl / at rest"].append(beside_puts / at_rest)


def main() -> None:
    figures: Figures = defaultdict(list)
    for _ in range(ROUNDS):
        # A real one has a disk and processors of its own.
        server = Seaweed(own_host(), ["chrt", "--idle", "0"], Path("/dev/shm"))
        with closing(server), tempfile.TemporaryDirectory(prefix="cold", dir=".") as root:
            server.export()
            with closing(Store(Path(root), server)) as store:
                measure_round(store, figures)
    print("| Figure | Result |\n| --- | --- |")
    for name, values in figures.items():
        low, middle, high = min(values), statistics.median(values), max(values)
        print(f"| {name} | {middle:.2f} ({low:.2f} to {high:.2f}) |")


main()
