from datetime import datetime, timezone

import pytest
import runnel


def test_compaction_with_tombstones_and_compression(broker):
    with runnel.Admin(broker) as admin, runnel.Producer(broker) as producer:
        made = admin.create_topic("t", compact=True, compression="lz4", tombstone_age=60)
        assert (made.compact_after, admin.alter_topic("t", compact_after=5).compact_after) == (
            3600,
            5,
        )
        assert (made.compact, made.compression, made.tombstone_age) == (True, "lz4", 60)
        with producer.writer("t") as writer:
            for number in range(1000):
                writer.write(str(number), key=str(number % 3))
            writer.write(b"", key="1", headers={"none": None, "empty": b""})
            with pytest.raises(runnel.InvalidArgumentError, match="no key"):
                writer.write(b"x")
            with pytest.raises(TypeError, match="tombstone"):
                writer.write(None)
        producer.publish("t", None, key="2")
        admin.compact_topic("t")
    with runnel.Consumer(broker) as consumer, consumer.reader("t", until="never") as reader:
        assert not reader.caught_up
        batch = reader.poll()
        assert reader.caught_up
    assert [(r.offset, r.value) for r in batch] == [(999, b"999"), (1000, b""), (1001, None)]
    assert list(batch.tombstones()) == [0, 0, 1]
    assert list(batch)[1].headers == ((b"none", None), (b"empty", b""))


def test_event_time_and_an_end(broker):
    def at(second):
        return datetime.fromtimestamp(second, timezone.utc)

    with runnel.Producer(broker) as producer, producer.writer("t") as writer:
        for second in (5, 1, 9, 4, 30, 6):
            writer.write(str(second), timestamp_ns=second * 10**9)
    with runnel.Consumer(broker) as consumer:
        window = consumer.reader("t", start=at(4), end=at(9), event_time=True)
        assert [record.value for record in window] == [b"5", b"4", b"6"]
        reader = consumer.reader("t", end=5)
        reader.seek("t", at(6), event_time=True)
        assert [record.value for record in reader] == [b"9", b"4", b"30"]


def test_broker_with_rules_for_its_store(tmp_path):
    rules = {"auto_create": False, "max_bytes": 10_000, "topic_defaults": {"partitions": 2}}
    with (
        runnel.Broker(tmp_path / "data", **rules) as broker,
        runnel.Admin(broker) as admin,
        runnel.Producer(broker) as producer,
    ):
        with pytest.raises(runnel.NotFoundError):
            producer.writer("t")
        assert len(admin.create_topic("t").partitions) == 2
        assert len(admin.alter_topic("t", partitions=3).partitions) == 3
        with pytest.raises(runnel.StorageError):
            producer.publish("t", bytes(20_000))
