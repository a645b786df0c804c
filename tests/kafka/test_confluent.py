"""confluent-kafka, on Runnel and on Kafka."""

from contextlib import ExitStack

import pytest
from brokers import fresh_name
from clients import (
    admin,
    consumer,
    error_of,
    make_topic,
    numbered,
    only,
    produce,
    read,
    take,
    values,
)
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic
from harness import eventually


def partitions_of(readers):
    for reader in readers:
        reader.poll(0.02)
    return [sorted(place.partition for place in reader.assignment()) for reader in readers]


def are_shared(readers):
    held = partitions_of(readers)
    return all(held) and sorted(p for own in held for p in own) == [0, 1, 2, 3]


@pytest.mark.parametrize("acks", [0, 1, -1])
def test_records_come_back(broker, acks):
    topic = make_topic(broker)
    produce(broker, topic, numbered(1000), acks=acks, batch_num_messages=7, max_in_flight=1)
    assert values(read(broker, topic, 1000)) == numbered(1000)
    assert values(read(broker, topic, 500, 500)) == numbered(1000)[500:]


def test_offsets_by_time(broker):
    topic = make_topic(broker)
    produce(broker, topic, [{"value": b"", "timestamp": time} for time in (100, 300, 200, 400)])
    with consumer(broker) as reader:
        found = [
            reader.offsets_for_times([TopicPartition(topic, 0, time)], 90)[0].offset
            for time in (0, 100, 101, 200, 301, 401)
        ]
        assert found == [0, 0, 1, 1, 3, -1]
        assert reader.get_watermark_offsets(TopicPartition(topic, 0), 90) == (0, 4)


@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
def test_members_share_the_partitions(broker, assignor):
    topic, group = make_topic(broker, 4), fresh_name()
    with ExitStack() as stack:
        readers = []
        for _ in range(3):
            member = consumer(broker, group, partition_assignment_strategy=assignor)
            readers.append(stack.enter_context(member))
            readers[-1].subscribe([topic])
            eventually(lambda: are_shared(readers))
        readers.pop(0).close()
        eventually(lambda: are_shared(readers))
        client = admin(broker)
        assert len(only(client.describe_consumer_groups([group])).members) == 2
        assert error_of(client.delete_consumer_groups([group])) == "NON_EMPTY_GROUP"


def test_static_member_comes_back_with_no_rebalance(broker):
    topic, group, revoked = make_topic(broker, 4), fresh_name(), []
    with consumer(broker, group, group_instance_id="stays") as stays:
        stays.subscribe([topic], on_revoke=lambda *_: revoked.append(True))
        held = []
        for _ in range(2):
            with consumer(broker, group, group_instance_id="restarts") as restarts:
                restarts.subscribe([topic])
                eventually(lambda restarts=restarts: are_shared([stays, restarts]))
                held.append((partitions_of([restarts]), len(revoked)))
        assert held[0] == held[1]


def test_positions_are_stored_with_their_metadata_and_reset(broker):
    topic, group, client = make_topic(broker), fresh_name(), admin(broker)
    produce(broker, topic, numbered(5))
    with consumer(broker, group) as reader:
        reader.commit(offsets=[TopicPartition(topic, 0, 99, "a note")], asynchronous=False)
        (stored,) = reader.committed([TopicPartition(topic, 0)], 90)
        assert (stored.offset, stored.metadata) == (99, "a note")
    reset = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, 3)])
    only(client.alter_consumer_group_offsets([reset]))
    with consumer(broker, group) as reader:
        reader.subscribe([topic])
        assert values(take(reader, 2)) == [b"3", b"4"]
    eventually(lambda: error_of(client.delete_consumer_groups([group])) is None)
    assert error_of(client.delete_consumer_groups([group])) == "GROUP_ID_NOT_FOUND"


def test_consumer_finds_partitions_that_are_added(broker):
    topic, client = make_topic(broker), admin(broker)
    with consumer(broker, topic_metadata_refresh_interval_ms=100) as reader:
        reader.subscribe([topic])
        eventually(lambda: partitions_of([reader]) == [[0]])
        only(client.create_partitions([NewPartitions(topic, 2)]))
        eventually(lambda: partitions_of([reader]) == [[0, 1]])
        produce(broker, topic, [{"value": b"new", "partition": 1}])
        assert values(take(reader, 1)) == [b"new"]


def test_refusals(broker):
    topic, client = (
        make_topic(broker, cleanup_policy="compact", max_message_bytes=200),
        admin(broker),
    )
    assert produce(broker, topic, [b"no key"]) == ["INVALID_RECORD"]
    assert produce(broker, topic, [{"key": b"k", "value": bytes(200)}]) == ["MSG_SIZE_TOO_LARGE"]
    assert error_of(client.create_topics([NewTopic(topic)])) == "TOPIC_ALREADY_EXISTS"
    assert error_of(client.create_topics([NewTopic("a b")])) == "TOPIC_EXCEPTION"
    assert error_of(client.create_partitions([NewPartitions(topic, 1)])) == "INVALID_PARTITIONS"
    assert error_of(client.delete_topics([fresh_name()])) == "UNKNOWN_TOPIC_OR_PART"
