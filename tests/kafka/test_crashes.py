"""The broker is killed under idempotent producers and a group that rebalances."""

import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from clients import consumer, make_topic, settings
from confluent_kafka import KafkaException, Producer
from harness import eventually

PRODUCERS = 3
PARTITIONS = 3
KILLS = 6


def write_until(stop, broker, topic, source):
    """Returns the place of each record, in the order of writing."""
    options = {"enable.idempotence": True, "linger.ms": 0, "batch.num.messages": 5}
    producer = Producer(settings(broker, {**options, "log_level": 0, "retry.backoff.ms": 10}))
    places = {}

    def note(error, message):
        places[message.value()] = error or (message.partition(), message.offset())

    written = []
    while not stop.is_set():
        for _ in range(20 if len(producer) < 200 else 0):
            written.append(b"%d %d" % (source, len(written)))
            producer.produce(topic, written[-1], partition=len(written) % PARTITIONS, callback=note)
        producer.poll(0)
        time.sleep(0.002)
    assert producer.flush(90) == 0
    return [(value, places[value]) for value in written]


def read_in_turns(stop, broker, topic, seen):
    """Joins, reads for a while and leaves, over and over."""
    while not stop.is_set():
        with consumer(broker, "g", session_timeout_ms=6000) as reader:
            reader.subscribe([topic])
            leave_at = time.monotonic() + random.uniform(1, 3)
            while time.monotonic() < leave_at and not stop.is_set():
                messages = [m for m in reader.consume(5000, 0.05) if not m.error()]
                for message in messages:
                    seen[message.partition(), message.offset()].add(message.value())
                try:
                    if messages:
                        reader.commit(asynchronous=False)
                except KafkaException:
                    continue


def test_each_record_is_stored_once_and_in_order_and_the_group_reads_it(runnel):
    topic = make_topic(runnel, PARTITIONS)
    written, all_read = threading.Event(), threading.Event()
    seen = defaultdict(set)

    def stored():
        partitions = runnel.json("topic", "describe", topic)[0]["partitions"]
        return sum(partition["end_offset"] for partition in partitions)

    with ThreadPoolExecutor(PRODUCERS + 2) as pool:
        try:
            writers = [
                pool.submit(write_until, written, runnel, topic, n) for n in range(PRODUCERS)
            ]
            readers = [pool.submit(read_in_turns, all_read, runnel, topic, seen) for _ in range(2)]
            for _ in range(KILLS):
                goal = stored() + 3000
                eventually(lambda goal=goal: stored() > goal)
                runnel.restart(kill=True)
            written.set()
            histories = [writer.result() for writer in writers]
            eventually(lambda: len(seen) >= stored())
        finally:
            written.set()
            all_read.set()
        for reader in readers:
            reader.result()

    acked = {place: {value} for history in histories for value, place in history}
    log = {
        (r["partition"], r["offset"]): {r["value"].encode()} for r in runnel.json("consume", topic)
    }
    assert len(acked) == sum(map(len, histories))
    assert acked == log == seen
    for history in histories:
        for lane in range(PARTITIONS):
            places = [place for _, place in history[lane::PARTITIONS]]
            assert places == sorted(places)
