import argparse
import json
import os
import resource
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from .local import RUN_BYTES, Local
from .peers import Peers
from .processes import Json
from .report import Round, chart, ratio_table, tables
from .service_log import write_service_log

LATENCY_RATE = 500


def contestants(local: Local, old: Local, peers: Peers, log: Path) -> dict[str, Callable[[], Json]]:
    """In running order. Those that are compared run close together."""
    paced = ("--rate", str(LATENCY_RATE))
    buffered = ("--durability", "buffered")
    return {
        "kafka": lambda: peers.kafka("default"),
        "kafka sync": lambda: peers.kafka("sync"),
        "gateway": peers.gateway,
        "aeron sync": lambda: peers.aeron("sync"),
        "runnel": local.bench,
        "fio": lambda: local.fio(RUN_BYTES, also_read=True),
        "0.1.0": old.bench,
        "relayed": lambda: local.bench("--access", "relayed"),
        "user": lambda: local.bench("--as-user"),
        "64 partitions": lambda: local.bench("--partitions", "64"),
        "command line": local.command_line,
        "buffered": lambda: local.bench(*buffered),
        "aeron": lambda: peers.aeron("default"),
        "nats": lambda: peers.nats("default"),
        "nats sync": lambda: peers.nats("sync"),
        "redis sync": peers.redis,
        "python records": lambda: local.python("records"),
        "python batches": lambda: local.python("batches"),
        "python kafka": peers.python_kafka,
        "zstd": lambda: local.compressed("zstd", log),
        "kafka zstd": lambda: peers.compressed_kafka("zstd", log),
        "lz4": lambda: local.compressed("lz4", log),
        "kafka lz4": lambda: peers.compressed_kafka("lz4", log),
        "cold replay": lambda: local.bench("--replay"),
        "0.1.0 cold replay": lambda: old.bench("--replay"),
        "reader behind": local.reader_behind,
        "0.1.0 reader behind": old.reader_behind,
        "slow writers": local.slow_writers,
        "0.1.0 slow writers": old.slow_writers,
        "idle consumers": peers.idle_consumers,
        "16 B": lambda: local.timed_bench("--record-size", "16"),
        "1 KiB": lambda: local.bench("--record-size", "1KiB"),
        "64 KiB": lambda: local.bench("--record-size", "64KiB"),
        "4 writers": lambda: local.bench("--writers", "4"),
        "8 readers": lambda: local.bench("--readers", "8"),
        "0.1.0 8 readers": lambda: old.bench("--readers", "8"),
        "fio 20 GB": lambda: local.fio(10 * RUN_BYTES),
        "20 GB": lambda: local.bench("--records", "200000000"),
        "1 thread committing": lambda: local.timed_bench("--commit-each"),
        "64 threads committing": lambda: local.timed_bench("--commit-each", "--threads", "64"),
        "bare latency": lambda: local.bare_sync(LATENCY_RATE),
        "runnel latency": lambda: local.timed_bench(*paced, "--commit-each"),
        "exclusive latency": lambda: local.timed_bench(*paced, "--commit-each", "--exclusive"),
        "kafka sync latency": lambda: peers.kafka("sync", LATENCY_RATE),
        "gateway latency": lambda: peers.gateway(LATENCY_RATE),
        "buffered latency": lambda: local.timed_bench(*paced, *buffered),
        "kafka latency": lambda: peers.kafka("default", LATENCY_RATE),
        "nats latency": lambda: peers.nats("default", LATENCY_RATE),
        "exclusive buffered latency": lambda: local.timed_bench(*paced, *buffered, "--exclusive"),
        "spinning latency": lambda: local.timed_bench(*paced, *buffered, "--exclusive", "--spin"),
        "aeron latency": lambda: peers.aeron("ipc", LATENCY_RATE),
    }


def save(out: Path, rounds: list[Round]) -> None:
    """After each round, so that a later failure does not cost the earlier ones."""
    (out / "results.json").write_text(json.dumps(rounds))
    (out / "tables.md").write_text(tables(rounds))
    (out / "throughput.svg").write_text(chart(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev compare", description="Needs 30 GB of free disk.")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--data", type=Path, help="where to measure (default: the build directory)")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=10, help="length of each timed run")
    parser.add_argument("--only", action="append", metavar="NAME", help="run this, with no chart")
    options = parser.parse_args()
    out = options.build.resolve() / "compare"
    out.mkdir(exist_ok=True)
    # Children inherit it, so that no paced writer oversleeps more than another.
    Path("/proc/self/timerslack_ns").write_text("1")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    rounds: list[Round] = []
    with ExitStack() as stack:
        data = Path(stack.enter_context(TemporaryDirectory(dir=options.data or out))).resolve()
        local = Local(out.parent / "bin", data, options.seconds)
        old = Local(out.parent / "release-0.1.0/build/bin", data, options.seconds)
        write_service_log(log := data / "service.log")
        runs = contestants(local, old, Peers(stack, out, data, options.seconds), log)
        if unknown := set(options.only or []) - set(runs):
            parser.error(f"there is no {unknown.pop()!r}; there are: {', '.join(runs)}")
        for number in range(1, options.rounds + 1):
            rounds.append({})
            for name in options.only or runs:
                # One contestant's dirty pages must not be written in the next one's time.
                os.sync()
                rounds[-1][name] = runs[name]()
                print(f"round {number}, {name}: {json.dumps(rounds[-1][name])}", file=sys.stderr)
            if not options.only:
                save(out, rounds)
    print(ratio_table(rounds) if options.only else tables(rounds))


main()
