"""Measures one Python client end to end, with a writing and a reading process, and prints JSON.

usage: trial.py records|batches|kafka ADDRESS SECONDS
"""

import json
import multiprocessing
import random
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

import confluent_kafka
import confluent_kafka.admin
import numpy
import runnel

RECORD_BYTES = 100
MOST_RECORDS = 20_000_000
STEP = 10_000
TOPIC = f"python-{time.time_ns()}"
# Record n is VALUES[n % STEP], so the reader checks order and content with one comparison.
NOISE = random.Random(1).randbytes(STEP * RECORD_BYTES)
VALUES = [NOISE[at : at + RECORD_BYTES] for at in range(0, len(NOISE), RECORD_BYTES)]
END = b""

Steps = Iterator[None]
Ready = Callable[[], None]


def write_records(address: str, steps: Steps) -> None:
    with runnel.Producer(address).writer(TOPIC) as writer:
        for _ in steps:
            for value in VALUES:
                writer.write(value)


def read_records(address: str, ready: Ready) -> int:
    runnel.Admin(address).create_topic(TOPIC)
    reader = runnel.Consumer(address).reader(TOPIC)
    ready()
    count = 0
    for record in reader:
        assert record.value == VALUES[count % STEP]
        count += 1
    return count


def write_batches(address: str, steps: Steps) -> None:
    rows = numpy.frombuffer(NOISE, numpy.uint8).reshape(STEP, RECORD_BYTES)
    with runnel.Producer(address).writer(TOPIC) as writer:
        for _ in steps:
            writer.write_batch(rows.data)


def read_batches(address: str, ready: Ready) -> int:
    runnel.Admin(address).create_topic(TOPIC)
    reader = runnel.Consumer(address).reader(TOPIC)
    twice = NOISE * 2
    ready()
    count = 0
    while batch := reader.poll(max_records=STEP):
        values, bounds = batch.values()
        assert (numpy.diff(bounds) == RECORD_BYTES).all()
        assert twice.startswith(values, count % STEP * RECORD_BYTES)
        count += len(batch)
    return count


def write_kafka(address: str, steps: Steps) -> None:
    settings = {"linger.ms": 10, "batch.size": 1_000_000, "delivery.report.only.error": True}
    producer = confluent_kafka.Producer({"bootstrap.servers": address, **settings})
    producer.list_topics(TOPIC)
    for _ in steps:
        for value in VALUES:
            producer.produce(TOPIC, value)
        while len(producer) > 5 * STEP:
            producer.poll(0.001)
    producer.produce(TOPIC, END)
    producer.flush()


def read_kafka(address: str, ready: Ready) -> int:
    admin = confluent_kafka.admin.AdminClient({"bootstrap.servers": address})
    admin.create_topics([confluent_kafka.cimpl.NewTopic(TOPIC, 1)])[TOPIC].result()
    # By default it rests for a second whenever its queue has been full.
    settings = {"group.id": TOPIC, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = confluent_kafka.Consumer({"bootstrap.servers": address, **settings})
    consumer.assign([confluent_kafka.TopicPartition(TOPIC, 0, 0)])
    consumer.poll(1)
    ready()
    count = 0
    while True:
        for message in consumer.consume(STEP, 0.05):
            if (value := message.value()) == END:
                admin.delete_topics([TOPIC])
                admin.poll(0)
                return count
            assert value == VALUES[count % STEP]
            count += 1


def reading(read: Callable[[str, Ready], int], address: str, pipe: Connection) -> None:
    pipe.send((read(address, lambda: pipe.send(None)), time.monotonic()))


def main(mode: str, address: str, seconds: str) -> None:
    write, read = {
        "records": (write_records, read_records),
        "batches": (write_batches, read_batches),
        "kafka": (write_kafka, read_kafka),
    }[mode]
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(
        target=reading, args=(read, address, theirs), daemon=True
    ).start()
    theirs.close()
    ours.recv()
    start, written = 0.0, 0

    def steps() -> Steps:
        nonlocal start, written
        start = time.monotonic()
        while written < MOST_RECORDS and time.monotonic() < start + float(seconds):
            yield
            written += STEP

    write(address, steps())
    count, end = ours.recv()
    assert count == written
    print(json.dumps({"records_per_second": count / (end - start)}))


main(*sys.argv[1:])
