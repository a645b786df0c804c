"""Where Kafka's clients meet the rest of Runnel."""

import gzip
import json
import socket
import subprocess

import pytest
from brokers import Runnel
from clients import (
    admin,
    consumer,
    error_of,
    make_topic,
    numbered,
    only,
    produce,
    read,
    settings,
    take,
    values,
)
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)
from harness import eventually, run
from wire import Connection, batch_of, code_at, encode, fetch, idempotent_batch, long, short, sized

AS_KAFKA_HAS_THEM = [
    {"key": None, "value": b"plain", "headers": None, "timestamp": 1_700_000_000_123},
    {"key": b"", "value": b"", "headers": [("", b"")], "timestamp": 1},
    {"key": b"k", "value": None, "headers": [("a", None), ("a", b"2")], "timestamp": 4 * 10**12},
]
AS_RUNNEL_HAS_THEM = [
    {"key": None, "value": "plain", "headers": [], "timestamp": "2023-11-14T22:13:20.123000000Z"},
    {
        "key": "",
        "value": "",
        "headers": [{"name": "", "value": ""}],
        "timestamp": "1970-01-01T00:00:00.001000000Z",
    },
    {
        "key": "k",
        "value": None,
        "headers": [{"name": "a", "value": None}, {"name": "a", "value": "2"}],
        "timestamp": "2096-10-02T07:06:40.000000000Z",
    },
]


def configs_of(broker, topic):
    client = admin(broker)
    entries = only(client.describe_configs([ConfigResource("topic", topic)]))
    return {name: entry.value for name, entry in entries.items() if not entry.is_default}


def read_to_the_end(broker, topic, offset=0):
    """The offsets of the records, and that at which the consumer has no lag."""
    with consumer(broker, enable_partition_eof=True) as reader:
        reader.assign([TopicPartition(topic, 0, offset)])
        offsets = []
        while not (message := eventually(lambda: reader.consume(1, 0.05))[0]).error():
            offsets.append(message.offset())
        assert message.error().code() == KafkaError._PARTITION_EOF
        return offsets, message.offset()


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_records_cross_to_native_clients(runnel, codec):
    padding = [b"x" * 1000] * 200
    produce(runnel, "t", AS_KAFKA_HAS_THEM + padding, compression_type=codec, linger_ms=200)
    records = runnel.json("consume", "t")
    assert [{name: r[name] for name in AS_KAFKA_HAS_THEM[0]} for r in records[:3]] == (
        AS_RUNNEL_HAS_THEM
    )
    assert [record["value"].encode() for record in records[3:]] == padding


@pytest.mark.parametrize("options", [[], ["--compression", "zstd"], ["--durability", "buffered"]])
def test_records_cross_from_native_clients(runnel, options):
    runnel.cli("topic", "create", "a/é", *options)
    runnel.cli("produce", "a/é", "--json", stdin="\n".join(map(json.dumps, AS_RUNNEL_HAS_THEM)))
    assert produce(runnel, "a/é", [b"last"], enable_idempotence=True) == [3]
    assert [
        {"key": m.key(), "value": m.value(), "headers": m.headers(), "timestamp": m.timestamp()[1]}
        for m in read(runnel, "a/é", 3)
    ] == AS_KAFKA_HAS_THEM


def test_large_native_flush_is_read_from_any_offset_in_small_fetches(runnel):
    lines = [f"{number:01000}" for number in range(5000)]
    runnel.cli("produce", "t", stdin="\n".join(lines))
    for offset in (2501, 0, 4999):
        got = read(runnel, "t", 5000 - offset, offset, max_partition_fetch_bytes=1000)
        assert [value.decode() for value in values(got)] == lines[offset:]


def test_consumer_at_the_end_gets_what_a_later_one_gets(runnel):
    # A flush could split the records, so they leave as one batch when that is full.
    batching = {"linger.ms": 200_000, "batch.num.messages": len(AS_KAFKA_HAS_THEM)}
    producer = Producer(settings(runnel, {"compression.type": "gzip", **batching}))
    runnel.cli("produce", "t", stdin="first\n")
    with Connection(runnel) as early:
        early.ask(1, 4, *fetch("t", 1))
        early.send(1, 4, *fetch("t", 1, wait_ms=300_000))
        for record in AS_KAFKA_HAS_THEM:
            producer.produce("t", **record)
        at_once = early.receive()
    assert producer.flush(90) == 0
    runnel.restart()
    with Connection(runnel) as late:
        assert late.ask(1, 4, *fetch("t", 1)) == at_once


def test_native_commit_ends_a_long_poll(runnel):
    runnel.cli("topic", "create", "t")
    with Connection(runnel) as waiting:
        waiting.send(1, 4, *fetch("t", 0, wait_ms=300_000))
        runnel.cli("produce", "t", "--exclusive", stdin="wake up\n")
        assert b"wake up" in waiting.receive()
        waiting.send(1, 4, *fetch("t", 1, wait_ms=300_000))
        runnel.cli("topic", "delete", "t")
        assert code_at(waiting.receive(), 19) == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_consumer_passes_what_compaction_has_removed(runnel):
    topic = make_topic(runnel, cleanup_policy="compact", delete_retention_ms=1)
    produce(runnel, topic, [{"key": b"%d" % (n % 3), "value": b"v"} for n in range(9)])
    produce(runnel, topic, [{"key": b"2", "value": None}])
    assert read_to_the_end(runnel, topic) == (list(range(10)), 10)
    for _ in range(3):
        runnel.cli("topic", "compact", topic)
    # The tombstone is old, and stays because clients wait for the offset before the end.
    assert read_to_the_end(runnel, topic) == ([6, 7, 9], 10)
    runnel.restart()
    assert read_to_the_end(runnel, topic, 8) == ([9], 10)


def test_consumer_passes_offsets_that_a_power_loss_has_skipped(runnel, tmp_path):
    runnel.cli("topic", "create", "t", "--durability", "buffered")
    produce(runnel, "t", numbered(2))
    runnel.stop(kill=True)
    # A copy has no witness of the last commits, as after a power loss.
    run("cp", "-a", runnel.data, tmp_path / "copy")
    runnel.data = tmp_path / "copy"
    runnel.start(*runnel.options)
    offsets, end = read_to_the_end(runnel, "t")
    assert offsets == [0, 1] and end > 1000
    assert produce(runnel, "t", [b"next"]) == [end]
    assert read_to_the_end(runnel, "t") == ([0, 1, end], end + 1)


def test_deleted_records_are_gone_for_native_readers_too(runnel):
    topic, client = make_topic(runnel, 2), admin(runnel)
    produce(runnel, topic, [{"value": v, "partition": p} for p in (0, 1) for v in numbered(4)])
    assert only(client.delete_records([TopicPartition(topic, 0, 3)])).low_watermark == 3
    runnel.restart(kill=True)
    places = sorted((r["partition"], r["offset"]) for r in runnel.json("consume", topic))
    assert places == [(0, 3), (1, 0), (1, 1), (1, 2), (1, 3)]
    assert read_to_the_end(runnel, topic) == ([3], 4)
    client = admin(runnel)
    for partition in (0, 1):
        only(client.delete_records([TopicPartition(topic, partition, 4)]))
    eventually(lambda: runnel.json("topic", "describe", topic)[0]["bytes"] == 0)


def test_group_is_handed_from_kafka_to_native_members_and_back(runnel, spawn):
    produce(runnel, "t", numbered(6))
    with consumer(runnel, "g") as reader:
        reader.subscribe(["t"])
        reader.commit(take(reader, 2)[-1], asynchronous=False)
        (group,) = runnel.json("group", "describe", "g")
        assert (group["members"], group["partitions"][0]["position"]) == (1, 2)
        (member,) = group["readers"]
        assert (member["name"], member["id"]) == ("rdkafka", group["partitions"][0]["member"])
        evict = ["group", "evict", "g", "rdkafka"]
        for words in (["consume", "t", "--group", "g"], ["group", "delete", "g"], evict):
            assert "1 Kafka consumers" in runnel.cli(*words, status=1)
    eventually(lambda: runnel.json("group", "describe", "g")[0]["members"] == 0)
    assert runnel.cli("consume", "t", "--group", "g", "--count", "2") == "2\n3\n"
    with consumer(runnel, "g") as reader:
        reader.subscribe(["t"])
        assert values(take(reader, 2)) == [b"4", b"5"]
    eventually(lambda: runnel.json("group", "describe", "g")[0]["members"] == 0)

    follow = runnel.command("consume", "t", "--group", "g", "--follow")
    assert spawn(*follow, stdout=subprocess.PIPE).stdout.readline() == "4\n"
    with consumer(runnel, "g") as reader:
        reader.subscribe(["t"])
        (refusal,) = eventually(lambda: reader.consume(1, 0.05))
        assert refusal.error().code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL


def test_settings_are_the_same_from_both_sides(runnel):
    topic = make_topic(runnel, 2, retention_ms=5000, segment_ms=7)
    runnel.cli("topic", "alter", topic, "--retain-bytes", "2000")
    (info,) = runnel.json("topic", "describe", topic)
    assert (info["retain_bytes"], info["retain_ms"]) == (2000, 5000)
    client = admin(runnel)
    only(client.create_partitions([NewPartitions(topic, 3)]))
    runnel.cli("topic", "alter", topic, "--retain-age", "1h", "--compression", "lz4")
    removal = ConfigEntry("segment.ms", None, incremental_operation=AlterConfigOpType.DELETE)
    assert configs_of(runnel, topic)["segment.ms"] == "7"
    resource = ConfigResource("topic", topic, incremental_configs=[removal])
    only(client.incremental_alter_configs([resource]))
    runnel.restart()
    assert configs_of(runnel, topic) == {
        "retention.bytes": "1000",
        "retention.ms": "3600000",
        "compression.type": "lz4",
    }


@pytest.mark.parametrize(
    "config",
    [
        {"min.insync.replicas": "2"},
        {"message.timestamp.type": "LogAppendTime"},
        {"remote.storage.enable": "true"},
        {"retention.bytes": "1000000"},
    ],
)
def test_setting_that_would_not_be_honoured_is_refused(runnel, config):
    client = admin(runnel)
    with pytest.raises(KafkaException, match=f"INVALID_CONFIG.*cannot honour {next(iter(config))}"):
        only(client.create_topics([NewTopic("t", 2, 1, config=config)]))
    assert error_of(client.create_topics([NewTopic("t", 1, 3)])) is None


def alter(broker, topic, name, value):
    operation = AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET
    change = ConfigEntry(name, value, incremental_operation=operation)
    client = admin(broker)
    resource = ConfigResource("topic", topic, incremental_configs=[change])
    return error_of(client.incremental_alter_configs([resource]))


@pytest.mark.parametrize("is_incremental", [True, False])
def test_change_of_policy_leaves_what_kafka_cannot_express(tmp_path, monkeypatch, is_incremental):
    # No record is written, so the cold store need not answer.
    silent = socket.create_server(("127.0.0.1", 0))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "test")
    server = Runnel(tmp_path, "--kafka-anonymous", "admin", "--cold-store", "s3://records/a")
    try:
        own = ["--cold-after", "1h", "--retain-until-acked", "on", "--retain-bytes", "2001"]
        server.cli("topic", "create", "t", "--partitions", "2", *own)
        (before,) = server.json("topic", "describe", "t")
        for policy in ("compact,delete", "delete"):
            if is_incremental:
                assert alter(server, "t", "cleanup.policy", policy) is None
            else:
                whole = [("cleanup.policy", policy), ("retention.bytes", "1001")]
                with Connection(server) as client:
                    assert code_at(client.ask(33, 0, [(b"\2", "t", whole)], b"\0"), 8) == 0
            (after,) = server.json("topic", "describe", "t")
            assert after == {**before, "compact": policy != "delete"}
    finally:
        silent.close()
        server.stop()


def test_no_way_leads_to_a_size_for_each_of_several_partitions(runnel):
    limited, client = make_topic(runnel, retention_bytes=1000), admin(runnel)
    assert runnel.json("topic", "describe", limited)[0]["retain_bytes"] == 1000
    refused = "INVALID_CONFIG"
    assert error_of(client.create_partitions([NewPartitions(limited, 2)])) == refused
    assert alter(runnel, make_topic(runnel, 2), "retention.bytes", "1000") == refused


def test_least_compaction_lag_is_compact_after_and_zero_keeps_the_default(runnel):
    topic = make_topic(runnel, cleanup_policy="compact")
    for lag, compact_after in (("5000", 5000), ("0", 3_600_000)):
        assert alter(runnel, topic, "min.compaction.lag.ms", lag) is None
        assert runnel.json("topic", "describe", topic)[0]["compact_after_ms"] == compact_after
        assert configs_of(runnel, topic)["min.compaction.lag.ms"] == lag
    runnel.cli("topic", "alter", topic, "--compact-after", "2h")
    assert configs_of(runnel, topic)["min.compaction.lag.ms"] == "7200000"


def test_settings_are_read_as_kafka_reads_them(runnel):
    topic = make_topic(runnel)
    for name, value in {"delete.retention.ms": "-1", "segment.ms": "banana"}.items():
        assert alter(runnel, topic, name, value) == "INVALID_CONFIG"
    fine = {"local.retention.ms": "-2", "remote.storage.enable": "False", "retention.ms": " 1000"}
    for name, value in fine.items():
        assert alter(runnel, topic, name, value) is None


def test_setting_that_is_removed_goes_back_to_the_default_of_the_broker(runnel):
    older = make_topic(runnel)
    runnel.restart(*runnel.options, "--default-retain-age", "1h")
    topic = make_topic(runnel, retention_ms=5000)
    assert alter(runnel, topic, "retention.ms", None) is None
    assert configs_of(runnel, topic) == {"retention.ms": "3600000"}
    assert alter(runnel, older, "segment.ms", "7") is None
    assert configs_of(runnel, older) == {"segment.ms": "7"}


def test_batch_that_is_refused_for_good_holds_up_no_later_one(runnel):
    def send(batch):
        return code_at(
            client.ask(0, 3, short(-1), short(-1), 1000, [("t", [(0, sized(batch))])]), 15
        )

    runnel.cli("topic", "create", "t")
    assert alter(runnel, "t", "max.message.bytes", "500") is None
    with Connection(runnel) as client:
        assert send(batch_of(bytes(1000), producer=1, sequence=0)) == KafkaError.MSG_SIZE_TOO_LARGE
        assert send(idempotent_batch(1)) == 0


def test_topic_that_is_made_again_takes_the_next_batch(runnel):
    producer = Producer(settings(runnel, {"enable.idempotence": True}))
    for value in ("old", "new"):
        runnel.cli("topic", "create", "t")
        producer.produce("t", value)
        assert producer.flush(90) == 0
        assert runnel.cli("consume", "t") == f"{value}\n"
        runnel.cli("topic", "delete", "t")


def test_batch_cannot_overtake_an_earlier_one_that_has_failed(runnel):
    def send(sequence):
        topics = [("t", [(0, sized(idempotent_batch(sequence)))])]
        return code_at(client.ask(0, 3, short(-1), short(-1), 1000, topics), 15)

    with Connection(runnel) as client:
        assert send(5) == KafkaError.UNKNOWN_TOPIC_OR_PART
        runnel.cli("topic", "create", "t")
        assert [send(n) for n in (6, 5, 6)] == [KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, 0, 0]
    runnel.restart(kill=True)
    with Connection(runnel) as client:
        assert [send(n) for n in (5, 6, 7)] == [0, 0, 0]
    assert runnel.cli("consume", "t") == "5\n6\n7\n"


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_batch_that_cannot_be_unpacked_is_refused(runnel, codec):
    runnel.cli("topic", "create", "t")
    bombs = {1: gzip.compress(bytes(65 << 20), 1), 2: b"\xff\xff\xff\xff\x07"}
    with Connection(runnel) as client:
        for records in (b"nonsense", bombs.get(codec, b"")):
            topics = [("t", [(0, sized(batch_of(records, codec=codec)))])]
            code = code_at(client.ask(0, 7, short(-1), short(-1), 1000, topics), 15)
            assert code in (
                KafkaError.INVALID_MSG,
                KafkaError.MSG_SIZE_TOO_LARGE,
                KafkaError.INVALID_RECORD,
            )
    assert runnel.cli("consume", "t") == ""


def test_no_topic_is_made_on_first_use_if_the_broker_makes_none(runnel):
    runnel.restart(*runnel.options, "--auto-create", "off")
    outcomes = produce(runnel, "t", [b"x"], topic_metadata_propagation_max_ms=100)
    assert (outcomes, runnel.json("topic", "list")[0]) == (["UNKNOWN_TOPIC_OR_PART"], [])


def test_exclusive_native_writer_keeps_producers_out(runnel, spawn):
    command = runnel.command("produce", "t", "--exclusive")
    spawn(*command, stdin=subprocess.PIPE)
    eventually(lambda: any(topic["open_writers"] for topic in runnel.json("topic", "list")[0]))
    assert produce(runnel, "t", [b"x"]) == ["POLICY_VIOLATION"]
    assert "has an exclusive writer" in runnel.log()


def test_damage_is_an_error_and_never_a_wrong_record(runnel):
    runnel.cli("produce", "t", stdin="precious\n")
    runnel.stop()
    (segment,) = runnel.data.rglob("*.seg")
    segment.write_bytes(segment.read_bytes().replace(b"precious", b"precarie"))
    runnel.start(*runnel.options)
    with Connection(runnel) as client:
        assert code_at(client.ask(1, 4, *fetch("t", 0)), 19) == KafkaError.INVALID_MSG


def test_transactional_producer_is_told_so(runnel):
    producer = Producer(settings(runnel, {"transactional.id": "t"}))
    with pytest.raises(KafkaException, match="does not offer Kafka's transactions"):
        producer.init_transactions(90)


@pytest.mark.parametrize(
    ("sent", "logged"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "is another protocol"),
        (sized(encode(short(24), short(0), 1, "")), "request 24 is not served in version 0"),
        (sized(encode(short(3), short(99), 1, "")), "request 3 is not served in version 99"),
        (sized(encode(short(3), short(1), 1, "", 2**31 - 1)), "it ends too soon"),
        (sized(encode(short(3), short(1), 1, "", 10**6, bytes(2 * 10**6))), "32 MiB of fields"),
    ],
    ids=["http", "key", "version", "count", "fields"],
)
def test_what_is_not_served_closes_only_its_connection(runnel, sent, logged):
    with Connection(runnel) as bystander, Connection(runnel) as client:
        client.socket.sendall(sent)
        assert client.receive() is None
        assert logged in runnel.log()
        assert code_at(bystander.ask(18, 99), 0) == KafkaError.UNSUPPORTED_VERSION
        assert 0 in bystander.served_keys()


def test_formats_before_batches_are_refused_in_their_own_versions(runnel):
    runnel.cli("topic", "create", "t")
    with Connection(runnel) as client:
        produced = client.ask(0, 2, short(1), 1000, [("t", [(0, sized(b"old"))])])
        fetched = client.ask(1, 0, -1, 0, 1, [("t", [(0, long(0), 1000)])])
    assert code_at(produced, 15) == code_at(fetched, 15) == KafkaError.UNSUPPORTED_VERSION


def test_stop_ends_long_polls_and_joins(runnel):
    runnel.cli("topic", "create", "t")
    join = ("g", 600_000, 600_000, "", "consumer", [("range", sized(b""))])
    with Connection(runnel) as polling, Connection(runnel) as first, Connection(runnel) as second:
        polling.send(1, 4, *fetch("t", 0, wait_ms=300_000))
        assert code_at(first.ask(11, 1, *join), 0) == 0
        second.send(11, 1, *join)
        eventually(lambda: runnel.json("group", "describe", "g")[0]["members"] == 2)
        runnel.restart()
        assert code_at(second.receive(), 0) == KafkaError.COORDINATOR_NOT_AVAILABLE
