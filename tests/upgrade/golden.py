"""What the program that writes golden data shares with the tests that open it."""

import fcntl
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from clients import admin, consumer, only
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource
from harness import PATIENCE_SECONDS, eventually, run
from harness.brokers import Broker
from harness.seaweed import BUCKET
from wire import Connection, code_at, idempotent_batch, short, sized

GOLDEN = Path(__file__).parents[1] / "golden"
KILLED = GOLDEN / "version-2-killed"
JOURNAL = GOLDEN / "version-2-journal"
COLD_PREFIX = "golden"
# The place in a followed file belongs to its full path.
FOLLOWED = Path("/tmp/runnel-golden/app.log")


class Node(Broker):
    def __init__(self, root, number, *options):
        usual = ["--session-timeout", "2s", "--kafka-anonymous", "admin"]
        super().__init__(root, number, *usual, *options)
        self.for_kafka = SimpleNamespace(address=self.kafka)

    def cli(self, *words, **options):
        return run("runnel", *words, "--broker", self.address, **options)

    def json(self, *words):
        return [json.loads(line) for line in self.cli(*words, "--json").splitlines()]

    def verify(self):
        run("runnel", "verify", self.data)

    def take(self, queue, *options):
        """The items by their values."""
        return {item["value"]: item for item in self.json("queue", "take", queue, *options)}

    def await_cold(self, topic):
        def is_cold():
            (now,) = self.json("topic", "describe", topic)
            on_disk = any((self.data / "topics" / now["id"]).glob("*.seg"))
            return now["cold_bytes"] == now["bytes"] and not on_disk

        eventually(is_cold)

    def send_batch(self, sequence):
        """Writes as Kafka's idempotent producer 1. Returns the error code and the offset."""
        with Connection(self.for_kafka) as client:
            topics = [("k", [(0, sized(idempotent_batch(sequence)))])]
            answer = client.ask(0, 3, short(-1), short(-1), 60_000, topics)
        return code_at(answer, 15), int.from_bytes(answer[17:25], signed=True)

    def follow(self, text):
        """Ships a file that holds `text`, until the topic ends with its last line."""
        command = ["runnel", "produce", "logs", "--follow", FOLLOWED, "--source", "golden"]
        with (
            file_to_follow(text),
            subprocess.Popen([*command, "--broker", self.address]) as shipper,
        ):
            try:
                last = text.splitlines(keepends=True)[-1]
                eventually(lambda: self.cli("consume", "logs").endswith(last))
            finally:
                shipper.kill()


def lone_node(root):
    node = Node(root, 0)
    node.catalog = node.data
    return node


def journal_options(url):
    return "--journal", url, "--cold-store", f"s3://{BUCKET}/{COLD_PREFIX}"


def use_only(s3):
    s3.export()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@contextmanager
def file_to_follow(text):
    """Suites that run side by side take turns at its path."""
    lock = os.open(FOLLOWED.parents[1], os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        FOLLOWED.parent.mkdir(exist_ok=True)
        FOLLOWED.write_text(text)
        yield
    finally:
        shutil.rmtree(FOLLOWED.parent, ignore_errors=True)
        os.close(lock)


def kafka_settings(node, topic):
    client = admin(node.for_kafka)
    entries = only(client.describe_configs([ConfigResource("topic", topic)]))
    return [{name: entry.value for name, entry in entries.items() if not entry.is_default}]


def kafka_offsets(node, group, topic):
    with consumer(node.for_kafka, group) as reader:
        stored = reader.committed([TopicPartition(topic, n) for n in (0, 1)], PATIENCE_SECONDS)
    return [{"offset": each.offset, "metadata": each.metadata} for each in stored]


def answer_to(node, question):
    """A question is the words of a `runnel` command, or of one of the two functions above."""
    through_kafka = {"kafka-settings": kafka_settings, "kafka-offsets": kafka_offsets}
    first, *rest = question.split()
    return through_kafka[first](node, *rest) if first in through_kafka else node.json(first, *rest)


def fields(value, path=()):
    """Each plain value, and each list's length, by the names and indices that lead to it."""
    if isinstance(value, list):
        return {(*path, "length"): len(value), **fields(dict(enumerate(value)), path)}
    if isinstance(value, dict):
        return {at: it for key in value for at, it in fields(value[key], (*path, key)).items()}
    return {path: value}


def lasting_fields(question, answer):
    if question.startswith("consume"):
        answer = sorted(answer, key=lambda record: record["partition"])
    # These change with the clock, with merging, and as the killed writers are given up on.
    passing = {"lag_ms", "bytes", "open_writers"}
    if question == "topic describe table":
        # 0.2.0 also counted the records that compaction had removed.
        passing.add("records")
    return {path: value for path, value in fields(answer).items() if path[-1] not in passing}


def assert_answers_as_before(node, golden):
    """A later build may print more fields."""
    for line in golden.with_suffix(".jsonl").read_text().splitlines():
        printed = json.loads(line)
        question = printed["question"]
        before = lasting_fields(question, printed["answer"])
        now = lasting_fields(question, answer_to(node, question))
        assert {path: now.get(path, "missing") for path in before} == before, question
