"""What a journal costs, and how long a take-over keeps a writer waiting."""

import itertools
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import runnel
from harness import eventually, own_host
from harness.brokers import Broker, leader_of
from harness.postgres import Postgres, program

ROUNDS = 7
TAKE_OVERS = 3
SECONDS = 2


@contextmanager
def running(journal: str | None) -> Iterator[list[Broker]]:
    with tempfile.TemporaryDirectory(prefix="standby", dir=".") as root:
        options = ["--journal", journal] if journal else ["--auto-create", "on"]
        brokers = [Broker(Path(root), number, *options) for number in range(2 if journal else 1)]
        try:
            for broker in brokers:
                broker.start()
            yield brokers
        finally:
            for broker in brokers:
                broker.stop(signal.SIGKILL)


def addresses(brokers: list[Broker]) -> str:
    return ",".join(broker.address for broker in brokers)


def small_commit_seconds(brokers: list[Broker]) -> float:
    times = []
    with runnel.Producer(addresses(brokers)).writer("small") as writer:
        for _ in range(1000):
            start = time.perf_counter()
            writer.write(bytes(100))
            writer.commit()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def large_flush_rate(brokers: list[Broker]) -> float:
    rows = memoryview(bytes(1_000_000)).cast("B", (10_000, 100))
    records = 0
    start = time.perf_counter()
    with runnel.Producer(addresses(brokers)).writer("large") as writer:
        while time.perf_counter() < start + SECONDS:
            writer.write_batch(rows)
            records += len(rows)
    return records / (time.perf_counter() - start)


def postgres_commit_seconds(postgres: Postgres) -> float:
    database = postgres.new_database()
    postgres.sql("CREATE TABLE entries(changes text)", database)
    command = [str(program("pgbench")), "-n", "-M", "prepared", "-t", "1000", "-f", "-"]
    insert = "INSERT INTO entries VALUES (repeat('x', 200))"
    report = subprocess.check_output([*command, postgres.url(database)], input=insert, text=True)
    return float(report.split("latency average = ")[1].split()[0]) / 1000


def longest_wait(brokers: list[Broker], fault: Callable[[Broker], None]) -> float:
    """The longest time between two commits of a writer that never pauses."""
    commits: list[float] = []
    done = threading.Event()

    def write() -> None:
        with runnel.Producer(addresses(brokers)).writer("steady") as writer:
            while not done.is_set():
                writer.write(bytes(100))
                writer.commit()
                commits.append(time.perf_counter())

    leader = leader_of(brokers)
    thread = threading.Thread(target=write)
    thread.start()
    eventually(lambda: len(commits) > 500)
    fault(leader)
    goal = len(commits) + 500
    eventually(lambda: len(commits) > goal)
    done.set()
    thread.join()
    leader.stop(signal.SIGKILL)
    leader.start()
    return max(later - earlier for earlier, later in itertools.pairwise(commits))


def show(name: str, figures: list[float], unit: float = 1) -> None:
    low, middle, high = (pick(figures) / unit for pick in (min, statistics.median, max))
    print(f"| {name} | {middle:.2f} ({low:.2f} to {high:.2f}) |", flush=True)


def measure_costs(postgres: Postgres) -> None:
    alone, journaled, bare, rates = [], [], [], []
    for _ in range(ROUNDS):
        with running(None) as brokers:
            alone.append(small_commit_seconds(brokers))
            rate = large_flush_rate(brokers)
        with running(postgres.url(postgres.new_database())) as brokers:
            journaled.append(small_commit_seconds(brokers))
            rates.append(large_flush_rate(brokers) / rate)
        bare.append(postgres_commit_seconds(postgres))
    show("Rate with large flushes / with no journal", rates)
    show("A small commit with no journal, in ms", alone, 1e-3)
    show("The same with one", journaled, 1e-3)
    show("One commit of PostgreSQL's own", bare, 1e-3)
    more = [(b - a) / one for a, b, one in zip(alone, journaled, bare, strict=True)]
    show("What the journal adds / that", more)


def measure_take_overs(postgres: Postgres) -> None:
    faults: dict[str, Callable[[Broker], None]] = {
        "SIGTERM": lambda leader: leader.stop(),
        "kill -9": lambda leader: leader.stop(signal.SIGKILL),
        "falling silent, by SIGSTOP": lambda leader: leader.send(signal.SIGSTOP),
    }
    with running(postgres.url(postgres.new_database())) as brokers:
        for name, fault in faults.items():
            waits = [longest_wait(brokers, fault) for _ in range(TAKE_OVERS)]
            show(f"Seconds with no commit after {name}", waits)


with closing(Postgres(own_host(), parent=Path("/var/tmp"))) as server:
    print("| Figure | Result |\n| --- | --- |")
    measure_costs(server)
    measure_take_overs(server)
