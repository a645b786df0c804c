"""Goes before each of the manual's Python examples, with the names that it takes for granted."""

import logging  # noqa: F401
import multiprocessing  # noqa: F401
from datetime import UTC, datetime

import numpy
import pyarrow  # noqa: F401
import runnel

address = "localhost:7450"
admin, producer, consumer = runnel.Admin(), runnel.Producer(), runnel.Consumer()
began = ended = datetime.now(UTC)
for topic in ("logs", "rows"):
    producer.publish(topic, numpy.zeros(16, "float32").tobytes())
producer.publish("in", b"first")
producer.publish("in", b"last")
admin.create_topic("out")
writer = producer.writer("written")
reader = consumer.reader("rows")


def resize(value):
    assert value == b"7.png"


def transform(value):
    if value == b"last":
        print("done")
        raise SystemExit
    return value
