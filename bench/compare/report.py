"""Turns the rounds' results into Markdown tables and a chart."""

import statistics
from collections.abc import Callable
from html import escape

from .processes import Json

Round = dict[str, Json]
Figure = Callable[[Round], float]

STORED = "stored_bytes_per_second"
THROUGHPUT = {
    "runnel": "Runnel, durable",
    "relayed": "Runnel, durable and relayed",
    "aeron sync": "Aeron Archive, sync level 1",
    "kafka sync": "Kafka, flush.messages=1",
    "redis sync": "Redis Streams, appendfsync always",
    "nats sync": "NATS JetStream, sync always",
    "buffered": "Runnel, buffered",
    "aeron": "Aeron Archive, sync level 0",
    "kafka": "Kafka, defaults",
    "nats": "NATS JetStream, defaults",
}
VARIATIONS = ["16 B", "1 KiB", "64 KiB", "64 partitions", "4 writers", "8 readers", "20 GB"]
VARIATIONS += ["cold replay", "1 thread committing", "64 threads committing"]
PYTHON = ["python records", "python batches", "python kafka"]
LATENCY = {
    "bare latency": "One write and fdatasync",
    "runnel latency": "Runnel, durable",
    "kafka sync latency": "Kafka, flush.messages=1",
    "buffered latency": "Runnel, buffered",
    "kafka latency": "Kafka, defaults",
    "nats latency": "NATS JetStream, defaults",
}


def rate(name: str) -> Figure:
    return lambda results: float(results[name]["records_per_second"])


def megabytes(name: str, field: str = "bytes_per_second") -> Figure:
    return lambda results: float(results[name][field]) / 1e6


def latency(name: str, percentile: str = "p50") -> Figure:
    return lambda results: float(results[f"{name} latency"]["latency_us"][percentile])


def memory(name: str) -> Figure:
    roles = ("broker", "writers", "readers")
    return lambda results: max(float(results[name][r]["peak_memory_bytes"]) for r in roles) / 2**20


def from_disk(name: str) -> Figure:
    return lambda results: float(results[name]["readers"]["disk_read_bytes"]) / 1e6


def over(above: Figure, below: Figure) -> Figure:
    return lambda results: above(results) / below(results)


def best(choose: Callable[[list[float]], float], *figures: Figure) -> Figure:
    return lambda results: choose([figure(results) for figure in figures])


def targets() -> list[tuple[str, Figure, str, float]]:
    synced = best(max, rate("kafka sync"), rate("nats sync"), rate("redis sync"))
    threads = over(rate("64 threads committing"), rate("1 thread committing"))
    replay = over(megabytes("cold replay", STORED), megabytes("fio", "read_bytes_per_second"))
    rows: list[tuple[str, Figure, str, float]] = [
        (
            "Rate / best of Kafka, NATS and Redis with sync on",
            over(rate("runnel"), synced),
            "≥",
            10,
        ),
        ("Rate / Kafka at its defaults", over(rate("runnel"), rate("kafka")), "≥", 5),
        ("Relayed rate / Kafka at its defaults", over(rate("relayed"), rate("kafka")), "≥", 3),
        ("Rate / Aeron Archive with sync on", over(rate("runnel"), rate("aeron sync")), "≥", 1.5),
        ("Buffered rate / Aeron with sync off", over(rate("buffered"), rate("aeron")), "≥", 1.5),
        (
            "Bytes to disk / fio, over 20 GB",
            over(megabytes("20 GB", STORED), megabytes("fio 20 GB")),
            "≥",
            0.7,
        ),
        ("64 keyed partitions / 1", over(rate("64 partitions"), rate("runnel")), "≥", 0.75),
        ("Broker's cores, with 8 readers", lambda r: r["8 readers"]["broker"]["cores"], "<", 0.1),
        ("Commits of 64 threads / 1", threads, "≥", 20),
        ("Median latency / a bare sync", over(latency("runnel"), latency("bare")), "≤", 2.5),
        (
            "Median latency / Kafka with sync on",
            over(latency("runnel"), latency("kafka sync")),
            "<",
            1,
        ),
    ]
    for percentile in ("p50", "p99"):
        peers = best(min, latency("kafka", percentile), latency("nats", percentile))
        ratio = over(latency("buffered", percentile), peers)
        rows.append((f"Buffered {percentile} / best of Kafka and NATS", ratio, "<", 1))
    return [
        *rows,
        ("Cold replay / fio's read", replay, "≥", 0.7),
        ("produce and consume / bench", over(rate("command line"), rate("runnel")), "≥", 0.5),
        ("Largest process in MiB, at 2 GB", memory("runnel"), "<", 100),
        ("The same at 20 GB / at 2 GB", over(memory("20 GB"), memory("runnel")), "≤", 1.1),
        ("Python by record / confluent-kafka", over(rate(PYTHON[0]), rate(PYTHON[2])), "≥", 3),
        ("Python by batch / confluent-kafka", over(rate(PYTHON[1]), rate(PYTHON[2])), "≥", 20),
        ("MB that 8 live readers read from disk", from_disk("8 readers"), "<", 1),
        ("MB that the reader read from disk, of 20 GB", from_disk("20 GB"), "<", 1),
    ]


def median(rounds: list[Round], figure: Figure) -> float:
    return statistics.median(map(figure, rounds))


def spread(rounds: list[Round], figure: Figure, digits: int = 0) -> str:
    values = sorted(map(figure, rounds))
    low, middle, high = (
        f"{v:,.{digits}f}" for v in (values[0], median(rounds, figure), values[-1])
    )
    return f"{middle} ({low} to {high})"


def table(*rows: tuple[str, ...]) -> str:
    lines = [rows[0], ("---",) * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def verdict(value: float, relation: str, bound: float) -> str:
    met = {"≥": value >= bound, "≤": value <= bound, "<": value < bound}[relation]
    return "met" if met else "**missed**"


def is_measured(results: Round, figure: Figure) -> bool:
    try:
        figure(results)
    except KeyError:
        return False
    return True


def target_table(rounds: list[Round]) -> str:
    goals = [
        (
            name,
            spread(rounds, f, 2),
            f"{relation} {bound}",
            verdict(median(rounds, f), relation, bound),
        )
        for name, f, relation, bound in targets()
        if is_measured(rounds[0], f)
    ]
    return table(("", "Result", "Target", ""), *goals)


def tables(rounds: list[Round]) -> str:
    rates = [(label, spread(rounds, rate(name))) for name, label in THROUGHPUT.items()]
    varied = [
        (n, spread(rounds, rate(n)), spread(rounds, megabytes(n, STORED))) for n in VARIATIONS
    ]
    varied += [
        ("produce and consume", spread(rounds, rate("command line")), ""),
        ("fio writing 2 GB", "", spread(rounds, megabytes("fio"))),
        ("fio writing 20 GB", "", spread(rounds, megabytes("fio 20 GB"))),
        ("fio reading 2 GB", "", spread(rounds, megabytes("fio", "read_bytes_per_second"))),
    ]
    delays = [
        (
            label,
            *(spread(rounds, latency(name.removesuffix(" latency"), p)) for p in ("p50", "p99")),
        )
        for name, label in LATENCY.items()
    ]
    host = rounds[0]["runnel"]["machine"]
    return "\n".join(
        [
            "{processor}, {cores} cores; {kernel}; {file_system}\n".format(**host),
            target_table(rounds),
            table(("100-byte records", "Records a second"), *rates),
            table(("Runnel, durable, and the disk", "Records a second", "MB/s on disk"), *varied),
            table(
                ("From Python", "Records a second"), *[(n, spread(rounds, rate(n))) for n in PYTHON]
            ),
            table(("Send to read", "Median, µs", "p99, µs"), *delays),
        ]
    )


def chart(rounds: list[Round]) -> str:
    longest = max(median(rounds, rate(name)) for name in THROUGHPUT)
    parts = ['<text x="10" y="22" font-weight="bold">100-byte records a second, end to end</text>']
    y = 22
    for name, label in THROUGHPUT.items():
        if name in ("runnel", "buffered"):
            y += 30
            heading = "Synced before the ack" if name == "runnel" else "Not synced before the ack"
            parts.append(f'<text x="10" y="{y}" font-style="italic">{heading}</text>')
        y += 24
        value = median(rounds, rate(name))
        width = 380 * value / longest
        colour = "#1f6feb" if label.startswith("Runnel") else "#8b949e"
        parts += [
            f'<text x="260" y="{y}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="268" y="{y - 13}" width="{width:.1f}" height="17" fill="{colour}"/>',
            f'<text x="{274 + width:.1f}" y="{y}">{value:,.0f}</text>',
        ]
    size = f'width="750" height="{y + 16}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
