"""Writes version-2-killed and version-2-journal with the programs that are on the PATH.

It needs the PYTHONPATH of the tests beside it, and Debian's libfaketime.
"""

import json
import os
import shutil
import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from unittest import mock

from clients import admin, consumer, only, produce
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic
from golden import (
    COLD_PREFIX,
    JOURNAL,
    KILLED,
    Node,
    answer_to,
    journal_options,
    lone_node,
    use_only,
)
from harness import own_host
from harness.postgres import Postgres
from harness.seaweed import Seaweed

LOG_HEADER_BYTES, LOG_FRAME_BYTES = 32, 1048


def in_the_year_2200():
    """No lease, delay, tag or age that starts then has run out when a test opens the store."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    clock = {"FAKETIME": "@2200-01-01 00:00:00", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    return mock.patch.dict(os.environ, LD_PRELOAD=str(library), **clock)


def write_table(node, *records):
    node.cli("topic", "create", "table", "--compact", "on")
    lines = [json.dumps({"key": key, "value": value}) for key, value in records]
    node.cli("produce", "table", "--json", stdin="\n".join(lines))
    node.cli("topic", "compact", "table")


def write_kafka_topics(node):
    client = admin(node.for_kafka)
    settings = {"retention.ms": "604800000", "compression.type": "lz4", "segment.ms": "3600000"}
    only(
        client.create_topics(
            [NewTopic("orders", 2, 1, config=settings | {"max.message.bytes": "5000"})]
        )
    )
    records = [{"value": b"order %d" % n, "partition": n % 2} for n in range(6)]
    produce(node.for_kafka, "orders", records, enable_idempotence=True, linger_ms=500)
    with consumer(node.for_kafka, "billing") as reader:
        offsets = [TopicPartition("orders", 0, 2, "paid up to é"), TopicPartition("orders", 1, 1)]
        reader.commit(offsets=offsets, asynchronous=False)
    node.cli("topic", "create", "k")
    assert [node.send_batch(n) for n in range(3)] == [(0, 0), (0, 1), (0, 2)]


def write_queues(node):
    """Returns the leases that are still held."""

    def settle(verb, item, *options):
        node.cli("queue", verb, "jobs", item["lease"], *options)

    node.cli("queue", "create", "jobs", "--max-tries", "3", "--max-backoff", "20m")
    node.cli("queue", "add", "jobs", "redriven", "--key", "k", "--header", "a=b")
    settle("reject", node.take("jobs")["redriven"])
    node.cli("queue", "add", "jobs", "leased", "released", "postponed", "rejected", "worn")
    node.cli("queue", "add", "jobs", "acked", "--dedup-id", "done-1")
    items = node.take("jobs", "--count", "6", "--lease", "12h")
    settle("ack", items["acked"])
    node.cli("queue", "redrive", "jobs")
    settle("reject", items["rejected"], "--reason", "no such file")
    settle("release", items["postponed"], "--delay", "30d")
    for _ in range(2):
        settle("release", items["worn"])
        items |= node.take("jobs", "--lease", "12h")
    settle("release", items["worn"])
    settle("release", items["released"])
    settle("release", node.take("jobs")["released"])
    node.cli("queue", "add", "jobs", "delayed", "--delay", "30d")
    node.cli("queue", "add", "jobs", "waiting", "--dedup-id", "waiting-1")

    node.cli("queue", "create", "slow", "--backoff", "10d", "--max-backoff", "30d")
    node.cli("queue", "add", "slow", "backing off")
    node.cli("queue", "release", "slow", node.take("slow")["backing off"]["lease"])
    node.cli("queue", "create", "empty")
    return {"leased": items["leased"]["lease"], "acked": items["acked"]["lease"]}


def print_and_kill(node, golden, topics, questions):
    asked = [f"{verb} {topic}" for topic in topics for verb in ("topic describe", "consume")]
    answers = [{"question": it, "answer": answer_to(node, it)} for it in asked + questions]
    golden.with_suffix(".jsonl").write_text("".join(json.dumps(it) + "\n" for it in answers))
    node.stop(signal.SIGKILL)


def keep(directory, copy):
    made_anew = ("token", "ballast", "broker.address", "catalog-directory", "*.ring")
    shutil.copytree(directory, copy, ignore=shutil.ignore_patterns(*made_anew))
    for log in copy.glob("catalog.db-wal"):
        frames = -((LOG_HEADER_BYTES - len(log.read_bytes().rstrip(b"\0"))) // LOG_FRAME_BYTES)
        os.truncate(log, LOG_HEADER_BYTES + frames * LOG_FRAME_BYTES)


def write_killed(root, cleanup):
    node = lone_node(root)
    cleanup.callback(node.stop, signal.SIGKILL)
    with in_the_year_2200():
        node.start()
    write_table(node, ("a", "1"), ("b", "1"), ("c", "1"), ("b", None), ("a", "2"), ("d", "1"))
    node.cli("topic", "create", "logs")
    node.follow("one\ntwo\n")
    write_kafka_topics(node)
    KILLED.with_suffix(".leases").write_text(json.dumps(write_queues(node)) + "\n")
    topics = ["table", "logs", "orders", "k", "dead-letters/jobs"]
    questions = ["queue list", "group describe billing"]
    questions += ["kafka-settings orders", "kafka-offsets billing orders"]
    print_and_kill(node, KILLED, topics, questions)
    keep(node.data, KILLED)


def write_journal(root, cleanup):
    postgres = cleanup.enter_context(closing(Postgres(own_host())))
    s3 = cleanup.enter_context(closing(Seaweed(own_host())))
    use_only(s3)
    database = postgres.new_database()
    node = Node(root, 0, *journal_options(postgres.url(database)))
    cleanup.callback(node.stop, signal.SIGKILL)

    # What it has before it joins the journal is in the image alone.
    node.start("--session-timeout", "2s")
    node.cli("produce", "warm", stdin="in the image\n")
    node.cli("produce", "dropped", stdin="gone\n")
    node.cli("user", "create", "reader")
    write_table(node, ("a", "1"), ("b", "1"), ("a", "2"))
    node.stop()

    node.start()
    node.cli("topic", "delete", "dropped")
    node.cli("user", "grant", "reader", "read", "--topic", "warm")
    node.cli("topic", "create", "cold", "--partitions", "2", "--cold-after", "1ms")
    for partition in ("0", "1"):
        node.cli("produce", "cold", "--partition", partition, stdin=f"old {partition}\nolder\n")
        node.await_cold("cold")
    node.cli("consume", "warm", "--group", "g")
    node.cli("queue", "add", "jobs", "acked", "waiting")
    node.cli("queue", "ack", "jobs", node.take("jobs")["acked"]["lease"])
    node.cli("produce", "warm", stdin="in an entry\n")
    questions = ["queue list", "group describe g", "user describe reader"]
    print_and_kill(node, JOURNAL, ["warm", "cold", "table"], questions)

    keep(node.data, JOURNAL / "data")
    keep(node.catalog, JOURNAL / "catalog0")
    (JOURNAL / "postgres.sql").write_text(postgres.dump(database))
    for key in s3.objects(COLD_PREFIX):
        copy = JOURNAL / "objects" / Path(key).relative_to(COLD_PREFIX)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(s3.ask("GET", f"/{key}"))


if __name__ == "__main__":
    for golden, write in ((KILLED, write_killed), (JOURNAL, write_journal)):
        if not golden.exists():
            with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
                write(Path(scratch), stack)
