"""The store that 0.2.0 left at a kill opens whole, and all that was under way in it goes on."""

import json
import shutil
import signal

import pytest
from clients import consumer, produce, take, values
from confluent_kafka import KafkaError
from golden import KILLED, assert_answers_as_before, lone_node


@pytest.fixture
def node(nodes, tmp_path):
    nodes.append(lone_node(tmp_path))
    shutil.copytree(KILLED, nodes[0].data)
    nodes[0].start()
    return nodes[0]


def test_all_is_as_it_was_printed_also_after_another_kill(node):
    assert_answers_as_before(node, KILLED)
    node.stop(signal.SIGKILL)
    node.start()
    assert_answers_as_before(node, KILLED)
    node.stop()
    node.verify()


def test_queue_goes_on_from_each_state(node):
    leases = json.loads(KILLED.with_suffix(".leases").read_text())
    assert node.cli("queue", "add", "jobs", "again", "--dedup-id", "done-1") == "6\n"
    assert node.cli("queue", "add", "jobs", "again", "--dedup-id", "waiting-1") == "9\n"
    assert "done" in node.cli("queue", "ack", "jobs", leases["acked"], status=1)
    assert node.take("slow") == {}

    ready = node.take("jobs", "--count", "10", "--lease", "1h")
    tries = {value: item["tries"] for value, item in ready.items()}
    assert tries == {"released": 3, "redriven": 1, "waiting": 1}
    assert ready["redriven"]["key"] == "k"
    assert ready["redriven"]["headers"] == [{"name": "a", "value": "b"}]
    node.cli("queue", "release", "jobs", ready.pop("released")["lease"])
    node.cli("queue", "ack", "jobs", leases["leased"], *(item["lease"] for item in ready.values()))

    assert node.cli("queue", "redrive", "jobs") == "3\n"
    assert list(node.take("jobs", "--count", "10", "--lease", "1h")) == [
        "rejected",
        "worn",
        "released",
    ]
    node.stop(signal.SIGKILL)
    node.start()
    (jobs,) = node.json("queue", "describe", "jobs")
    assert [jobs[state] for state in ("ready", "leased", "delayed", "dead")] == [0, 3, 2, 0]


def test_damaged_state_of_a_queue_is_kept_and_costs_no_item(nodes, tmp_path):
    nodes.append(node := lone_node(tmp_path))
    shutil.copytree(KILLED, node.data)
    for path in node.data.glob("topics/*/*.seg"):
        if b"queue-state/slow" in (content := bytearray(path.read_bytes())):
            content[content.rindex(b"RB\2") + 70] ^= 1
            path.write_bytes(content)
    node.start()
    assert "items of 'queues/slow' that were done may come again" in node.log()
    queues = {queue["name"]: queue for queue in node.json("queue", "list")[0]}
    assert sum(queues["slow"][state] for state in ("ready", "leased", "delayed")) == 1
    assert [queues["jobs"][state] for state in ("ready", "leased", "delayed")] == [3, 1, 2]
    topics = [topic["name"] for topic in node.json("topic", "list")[0]]
    assert [name for name in topics if name.startswith("queue-state/")] == ["queue-state/slow"]


def test_kafka_producer_and_group_go_on(node):
    assert [node.send_batch(sequence) for sequence in (2, 1, 3)] == [(0, 2), (0, 1), (0, 3)]
    assert node.send_batch(5)[0] == KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert node.cli("consume", "k") == "0\n1\n2\n3\n"

    records = [{"value": value, "partition": 0} for value in (b"x" * 6000, b"order 6")]
    outcomes = [produce(node.for_kafka, "orders", [record]) for record in records]
    assert outcomes == [["MSG_SIZE_TOO_LARGE"], [3]]
    with consumer(node.for_kafka, "billing") as reader:
        reader.subscribe(["orders"])
        assert sorted(values(take(reader, 4))) == [b"order %d" % n for n in (3, 4, 5, 6)]
        reader.commit(asynchronous=False)
    assert node.json("group", "describe", "billing")[0]["lag"] == 0


def test_followed_file_goes_on_from_its_place(node):
    node.follow("one\ntwo\nthree\n")
    assert node.cli("consume", "logs") == "one\ntwo\nthree\n"


def test_compaction_goes_on(node):
    node.cli("produce", "table", "--key-separator", "=", stdin="c=2\nb=2\n")
    node.cli("topic", "compact", "table")
    kept = [(it["offset"], it["key"], it["value"]) for it in node.json("consume", "table")]
    assert kept == [(4, "a", "2"), (5, "d", "1"), (6, "c", "2"), (7, "b", "2")]
