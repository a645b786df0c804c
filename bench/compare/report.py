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
    "gateway": "Runnel, durable, with Kafka's client",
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
VARIATIONS += ["cold replay", "1 thread committing", "64 threads committing", "zstd", "lz4"]
PYTHON = ["python records", "python batches", "python kafka"]
LATENCY = {
    "bare latency": "One write and fdatasync",
    "runnel latency": "Runnel, durable",
    "exclusive latency": "Runnel, durable and exclusive",
    "gateway latency": "Runnel, durable, with Kafka's client",
    "kafka sync latency": "Kafka, flush.messages=1",
    "buffered latency": "Runnel, buffered",
    "kafka latency": "Kafka, defaults",
    "nats latency": "NATS JetStream, defaults",
    "exclusive buffered latency": "Runnel, buffered and exclusive",
    "spinning latency": "Runnel, buffered, exclusive and spinning",
    "aeron latency": "Aeron IPC, spinning, which stores nothing",
}


def field(name: str, key: str) -> Figure:
    return lambda results: float(results[name][key])


def rate(name: str) -> Figure:
    return field(name, "records_per_second")


def megabytes(name: str, key: str = "bytes_per_second") -> Figure:
    return lambda results: float(results[name][key]) / 1e6


def latency(name: str, percentile: str = "p50") -> Figure:
    return lambda results: float(results[f"{name} latency"]["latency_us"][percentile])


def memory(name: str) -> Figure:
    roles = ("broker", "writers", "readers")
    return lambda results: max(float(results[name][r]["peak_memory_bytes"]) for r in roles) / 2**20


def processor_ns(name: str) -> Figure:
    def per_record(results: Round) -> float:
        cores = sum(results[name][role]["cores"] for role in ("broker", "writers", "readers"))
        return float(cores * 1e9 / results[name]["records_per_second"])

    return per_record


def own_mebibytes(name: str) -> Figure:
    return lambda results: float(results[name]["memory_bytes"]) / 2**20


def from_disk(name: str) -> Figure:
    return lambda results: float(results[name]["readers"]["disk_read_bytes"]) / 1e6


def over(above: Figure, below: Figure) -> Figure:
    return lambda results: above(results) / below(results)


def best(choose: Callable[[list[float]], float], *figures: Figure) -> Figure:
    return lambda results: choose([figure(results) for figure in figures])


def ratios() -> list[tuple[str, Figure]]:
    def rates(above: str, below: str) -> Figure:
        return over(rate(above), rate(below))

    def since_0_1(figure: Callable[[str], Figure], name: str) -> Figure:
        return over(figure(name), figure(f"0.1.0 {name}"))

    def buffered_to_peers(percentile: str) -> Figure:
        peers = best(min, latency("kafka", percentile), latency("nats", percentile))
        return over(latency("buffered", percentile), peers)

    def gateway_to_kafka(percentile: str) -> Figure:
        return over(latency("gateway", percentile), latency("kafka sync", percentile))

    synced = best(max, rate("kafka sync"), rate("nats sync"), rate("redis sync"))
    zstd_bytes = field("zstd", "zstd_bytes")
    fio_read = megabytes("fio", "read_bytes_per_second")
    return [
        ("Rate / best of Kafka, NATS and Redis with sync on", over(rate("runnel"), synced)),
        ("Rate / Kafka at its defaults", rates("runnel", "kafka")),
        ("Relayed rate / Kafka at its defaults", rates("relayed", "kafka")),
        ("A user's relayed rate / the administrator's", rates("user", "relayed")),
        ("Rate / Aeron Archive with sync on", rates("runnel", "aeron sync")),
        ("Buffered rate / Aeron Archive with sync off", rates("buffered", "aeron")),
        ("Log lines with zstd / Kafka with zstd", rates("zstd", "kafka zstd")),
        ("Log lines with lz4 / Kafka with lz4", rates("lz4", "kafka lz4")),
        ("Stored with zstd / zstd -1", over(over(field("zstd", STORED), rate("zstd")), zstd_bytes)),
        ("The log lines / zstd -1 of them", over(field("zstd", "line_bytes"), zstd_bytes)),
        ("Java client's rate / on Kafka with sync on", rates("gateway", "kafka sync")),
        ("Java client's rate / on Kafka at its defaults", rates("gateway", "kafka")),
        ("Java client's median latency / on Kafka with sync on", gateway_to_kafka("p50")),
        ("Java client's p99 / on Kafka with sync on", gateway_to_kafka("p99")),
        ("Broker's peak memory / Kafka's", over(own_mebibytes("gateway"), own_mebibytes("kafka"))),
        ("Cores for 1,000 idle Java consumers", field("idle consumers", "cores")),
        ("Bytes to disk / fio", over(megabytes("runnel", STORED), megabytes("fio"))),
        ("The same over 20 GB", over(megabytes("20 GB", STORED), megabytes("fio 20 GB"))),
        ("Cold replay / fio's read", over(megabytes("cold replay", STORED), fio_read)),
        ("64 keyed partitions / 1", rates("64 partitions", "runnel")),
        ("Commits of 64 threads / 1", rates("64 threads committing", "1 thread committing")),
        ("produce and consume / bench", rates("command line", "runnel")),
        ("Python by batch / C++", rates("python batches", "runnel")),
        ("Python by record / confluent-kafka", rates("python records", "python kafka")),
        ("Durable median latency / a bare sync", over(latency("runnel"), latency("bare"))),
        ("The same, exclusive", over(latency("exclusive"), latency("bare"))),
        ("Buffered median latency / best of Kafka and NATS", buffered_to_peers("p50")),
        ("The same at p99", buffered_to_peers("p99")),
        ("Spinning median latency / Aeron IPC", over(latency("spinning"), latency("aeron"))),
        ("Processor time / 0.1.0", over(processor_ns("runnel"), processor_ns("0.1.0"))),
        ("Rate with 8 readers / 0.1.0", since_0_1(rate, "8 readers")),
        ("Rate of a reader 1 GB behind / 0.1.0", since_0_1(rate, "reader behind")),
        ("Cold replay / 0.1.0", since_0_1(rate, "cold replay")),
        ("Memory of 1,000 slow writers / 0.1.0", since_0_1(own_mebibytes, "slow writers")),
    ]


def costs() -> list[tuple[str, Figure]]:
    return [
        ("Processor time for a record, all processes, in ns", processor_ns("runnel")),
        ("Largest process with its ring, in MiB, over 20 GB", memory("20 GB")),
        ("1,000 slow writers together, in MiB", own_mebibytes("slow writers")),
        ("MB that the reader read from disk, of 20 GB", from_disk("20 GB")),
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


def is_measured(results: Round, figure: Figure) -> bool:
    try:
        figure(results)
    except KeyError:
        return False
    return True


def ratio_table(rounds: list[Round]) -> str:
    rows = [(name, spread(rounds, f, 2)) for name, f in ratios() if is_measured(rounds[0], f)]
    return table(("Ratio", "Result"), *rows)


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
            *(spread(rounds, latency(name.removesuffix(" latency"), p), 1) for p in ("p50", "p99")),
        )
        for name, label in LATENCY.items()
    ]
    host = rounds[0]["runnel"]["machine"]
    return "\n".join(
        [
            "{processor}, {cores} cores; {kernel}; {file_system}\n".format(**host),
            ratio_table(rounds),
            table(("Cost", "Result"), *[(name, spread(rounds, f)) for name, f in costs()]),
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
