"""Kafka Connect and Kafka Streams, each restarted half-way, and the copying of a topic."""

import json
import sys
import urllib.error
import urllib.request

from brokers import HERE, JAVA, free_address, fresh_name, write_properties
from clients import consumer, make_topic, produce
from harness import eventually, run


def call(address, method, path, body=None):
    """None until the worker is ready for it."""
    data = json.dumps(body).encode() if body else None
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://{address}{path}", data, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)
    except (urllib.error.URLError, ConnectionError):
        return None


def stop(process):
    process.terminate()
    process.wait(90)


def test_connect_copies_a_file_through_a_topic(broker, spawn, tmp_path):
    name, rest = fresh_name(), free_address()
    source, copy = tmp_path / "source", tmp_path / "copy"
    settings = {
        "bootstrap.servers": broker.address,
        "group.id": name,
        "listeners": f"http://{rest}",
        "plugin.discovery": "service_load",
        "plugin.path": tmp_path / "plugins",
        "offset.flush.interval.ms": 200,
        "scheduled.rebalance.max.delay.ms": 0,
    }
    (tmp_path / "plugins").mkdir()
    for part in ("key", "value"):
        settings[f"{part}.converter"] = "org.apache.kafka.connect.storage.StringConverter"
    for kind in ("config", "offset", "status"):
        settings[f"{kind}.storage.topic"] = f"{name}-{kind}"
        # Runnel takes the 3 that Connect asks for by default, and a lone Kafka does not.
        if not hasattr(broker, "native"):
            settings[f"{kind}.storage.replication.factor"] = 1
    config = write_properties(tmp_path / "worker.properties", settings)
    connectors = {
        "in": {"connector.class": "Lines$Source", "file": str(source), "topic": name},
        "out": {"connector.class": "Lines$Sink", "file": str(copy), "topics": name},
    }
    copy.touch()
    for half in (1, 2):
        source.write_text("".join(f"line {number}\n" for number in range(500 * half)))
        worker = spawn(*JAVA, "org.apache.kafka.connect.cli.ConnectDistributed", config)
        for key, connector in connectors.items() if half == 1 else ():
            path = f"/connectors/{name}-{key}/config"
            eventually(lambda path=path, connector=connector: call(rest, "PUT", path, connector))
        eventually(lambda: copy.stat().st_size >= source.stat().st_size)
        stop(worker)
        assert copy.read_text() == source.read_text()


def test_topic_is_moved_as_the_manual_says(kafka, runnel):
    topic = make_topic(kafka, 2)
    records = [
        {"key": b"k", "value": None, "headers": [("h", None)], "timestamp": 1, "partition": 1}
    ]
    produce(kafka, topic, records + [{"value": b"x" * 1000, "partition": 0}] * 3000)
    runnel.cli("topic", "create", topic, "--partitions", "2")
    script = HERE.parents[1] / "examples/copy_from_kafka.py"
    assert (
        run(sys.executable, script, kafka.address, runnel.address, topic) == "copied 3001 records\n"
    )
    kcat = ["kcat", "-C", "-q", "-e", "-t", topic, "-f", "%p %o %T %k %S %h\n", "-b"]
    old, new = (sorted(run(*kcat, broker.address).splitlines()) for broker in (kafka, runnel))
    assert old == new and len(new) == 3001
    runnel.cli("group", "reset", "g", "--topic", topic, "--to", "end")
    assert runnel.cli("consume", topic, "--group", "g") == ""


def test_streams_count_survives_the_loss_of_its_state_store(broker, spawn, tmp_path):
    words, counts, name = make_topic(broker, 2), make_topic(broker), fresh_name()
    latest = {}

    def has_counted(expected):
        for message in reader.consume(1000, 0.05):
            latest[message.key()] = int(message.value())
        return all(latest.get(word, 0) >= count for word, count in expected.items())

    with consumer(broker) as reader:
        reader.subscribe([counts])
        for half in (1, 2):
            produce(broker, words, [b"to be or not to be"] * 100)
            state = tmp_path / f"state-{half}"
            application = spawn(*JAVA, "WordCount", broker.address, name, words, counts, state)
            expected = {b"to": 200 * half, b"be": 200 * half, b"or": 100 * half, b"not": 100 * half}
            eventually(lambda expected=expected: has_counted(expected))
            stop(application)
            assert has_counted(expected) and latest == expected
