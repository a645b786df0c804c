"""The exactly-once loops of python.md and of the C++ example, run as services."""

import contextlib
import subprocess
import sys
import time

import runnel
from support import documented, store, stored


@contextlib.contextmanager
def service(broker, *command):
    """Yields a function that waits until the service has written so many records to "out"."""
    admin = runnel.Admin(broker)
    admin.create_topic("out")

    def await_outputs(count):
        deadline = time.monotonic() + 120
        while admin.describe_topic("out").records < count:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)

    with subprocess.Popen(command) as process:
        try:
            yield await_outputs
        finally:
            process.kill()


def miss_a_record(broker, group):
    admin = runnel.Admin(broker)
    store(broker, "in", "missed")
    admin.reset_group(group, "start", "in")
    admin.clean_topic("in")


def test_python_loop_outlives_a_gap_its_sources_writers_and_too_much_output(broker):
    miss_a_record(broker, "g")
    store(broker, "in", "a", "b", "c")
    script = f"""
import logging, runnel
consumer, producer = runnel.Consumer("{broker.address}"), runnel.Producer("{broker.address}")
def transform(value):
    return value * (45 << 20)
{documented("atomic_writer")}"""
    with service(broker, sys.executable, "-c", script) as await_outputs:
        await_outputs(3)
        store(broker, "in", "")
        await_outputs(4)
    assert [value[:1] for value in stored(broker, "out")] == [b"a", b"b", b"c", b""]


def test_cpp_example_outlives_a_gap_its_sources_writers_and_too_much_output(broker):
    miss_a_record(broker, "read-process-write")
    # One flush just short of 128 MiB, which the lengths then push past it.
    with runnel.Producer(broker).atomic_writer(["in"], buffer_bytes=128 << 20) as writer:
        for number in range(512):
            writer.write("in", f"n{number}".ljust((256 << 10) - 16))
        writer.commit()
    command = ["read-process-write", broker.address, "in", "out", "lengths"]
    with service(broker, *command) as await_outputs:
        await_outputs(512)
        store(broker, "in", "n512")
        await_outputs(513)
    assert [value[:8].strip() for value in stored(broker, "out")] == [
        b"N%d" % number for number in range(513)
    ]
    assert len(stored(broker, "lengths")) == 513
