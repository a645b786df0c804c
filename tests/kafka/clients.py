"""Short ways to use confluent-kafka."""

import time
from contextlib import closing

from brokers import fresh_name
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from harness import PATIENCE_SECONDS, eventually


def settings(broker, more):
    own = ("error_cb", "log_level")
    named = {name if name in own else name.replace("_", "."): more[name] for name in more}
    return {"bootstrap.servers": broker.address, "reconnect.backoff.max.ms": 200, **named}


def sasl(user, token, mechanism="SCRAM-SHA-256", protocol="SASL_PLAINTEXT"):
    return {
        "security.protocol": protocol,
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": token,
    }


def admin(broker, **more):
    return AdminClient(settings(broker, more))


def consumer(broker, group=None, **more):
    usual = {"group.id": group or fresh_name(), "auto.offset.reset": "earliest"}
    quick = {"heartbeat.interval.ms": 100, "fetch.wait.max.ms": 50, "enable.auto.commit": False}
    return closing(Consumer(settings(broker, {**usual, **quick, **more})))


def only(futures):
    (future,) = futures.values()
    return future.result(PATIENCE_SECONDS)


def error_of(futures):
    try:
        only(futures)
    except KafkaException as refusal:
        return refusal.args[0].name()
    return None


def make_topic(broker, partitions=1, **config):
    name, client = fresh_name(), admin(broker)
    named = {key.replace("_", "."): str(value) for key, value in config.items()}
    only(client.create_topics([NewTopic(name, partitions, 1, config=named)]))
    eventually(lambda: name in client.list_topics(timeout=PATIENCE_SECONDS).topics)
    return name


def produce(broker, topic, records, **more):
    """Returns each record's offset, or the name of its error."""
    producer = Producer(settings(broker, more))
    outcomes = []

    def note(error, message):
        outcomes.append(error.name() if error else message.offset())

    for record in records:
        fields = record if isinstance(record, dict) else {"value": record}
        producer.produce(topic, **fields, on_delivery=note)
    assert producer.flush(PATIENCE_SECONDS) == 0
    return outcomes


def take(reader, count):
    messages = []
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(messages) < count:
        assert time.monotonic() < deadline, f"only {len(messages)} of {count} came"
        messages += reader.consume(count - len(messages), 0.05)
    assert [message.error() for message in messages if message.error()] == []
    return messages


def read(broker, topic, count, offset=0, **more):
    with consumer(broker, check_crcs=True, **more) as reader:
        reader.assign([TopicPartition(topic, 0, offset)])
        return take(reader, count)


def values(messages):
    return [message.value() for message in messages]


def numbered(count):
    return [b"%d" % number for number in range(count)]
