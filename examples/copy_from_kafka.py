"""Copies a topic from Kafka into an empty one of the same name, with confluent-kafka.

Settings such as those for SASL can follow, as from.NAME=VALUE and to.NAME=VALUE.
"""

import argparse
import sys
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

LARGEST_RECORD_BYTES = 64 << 20


def settings_of(side: str, address: str, given: list[str]) -> dict[str, Any]:
    pairs = (one.removeprefix(side).split("=", 1) for one in given if one.startswith(side))
    return {"bootstrap.servers": address, **{name: value for name, value in pairs}}


def end_on(error: KafkaError | None, *_: object) -> None:
    if error:
        sys.exit(f"the copy is not whole: {error.str()}")


def copy(reader: Consumer, writer: Producer, topic: str) -> int:
    source = reader.list_topics(topic, timeout=30).topics[topic]
    end_on(source.error)
    unfinished = set(source.partitions)
    reader.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in unfinished])
    count = 0
    while unfinished:
        for message in reader.consume(1000, 0.1):
            error, partition = message.error(), message.partition() or 0
            if error and error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(partition)
                continue
            end_on(error)
            fields: dict[str, Any] = {"key": message.key(), "headers": message.headers()}
            fields |= {"partition": partition, "timestamp": message.timestamp()[1]}
            writer.produce(topic, message.value(), **fields, on_delivery=end_on)
            count += 1
        writer.flush()
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("kafka", "runnel", "topic"):
        parser.add_argument(name)
    parser.add_argument("settings", nargs="*")
    given = parser.parse_args()
    reading = {"group.id": "copy", "enable.auto.commit": False, "enable.partition.eof": True}
    writing = {"enable.idempotence": True, "message.max.bytes": LARGEST_RECORD_BYTES}
    writing["queue.buffering.max.kbytes"] = 2**31 - 1
    reader = Consumer(reading | settings_of("from.", given.kafka, given.settings))
    writer = Producer(writing | settings_of("to.", given.runnel, given.settings))
    print(f"copied {copy(reader, writer, given.topic)} records")


main()
