import array
import ast
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy
import pyarrow
import pytest
import runnel
from support import store, stored


def test_records_cross_between_cpp_and_python(broker):
    def cli(*words, text=b""):
        return subprocess.check_output(["runnel", *words, "--broker", broker.address], input=text)

    cli("produce", "t", "--key-separator", "=", text=b"k=from C++\xff\n")
    fields = {"key": "", "headers": {"n": b"v"}, "timestamp_ns": 5}
    assert runnel.Producer(broker.address, access="relayed").publish("t", "é", **fields) == (0, 1)
    first, second = runnel.Consumer(broker).reader("t", until="current_end")
    assert (first.key, first.value, first.headers) == (b"k", b"from C++\xff", ())
    assert (second.key, second.headers, second.timestamp_ns) == (b"", ((b"n", b"v"),), 5)
    printed = json.loads(cli("consume", "t", "--from", "1", "--json"))
    assert (printed["value"], printed["id"]) == ("é", second.id)
    assert printed["headers"] == [{"name": "n", "value": "v"}]


def test_group_carries_on_where_it_stopped(broker):
    store(broker, "t", "a", "b", "c", "d")
    with runnel.Consumer(broker).reader("t", group="g", ack="manual") as reader:
        next(reader)
        reader.ack()
        second, _ = next(reader), next(reader)
        reader.ack(second)
    assert runnel.Admin(broker).describe_group("g").lag == 2
    with pytest.raises(KeyError), runnel.Consumer(broker).reader("t", group="g") as reader:
        for record in reader:
            {b"c": "handled"}[record.value]
    assert stored(broker, "t", group="g") == [b"d"]


def test_patterns_steering_and_admin(broker):
    admin = runnel.Admin(broker)
    assert admin.create_topic("s/a", retain_age=86_400.5).retain_age == 86_400.5
    store(broker, "s/a", "old")
    reader = runnel.Consumer(broker).reader("s/+", start="end")
    assert not reader.poll(0.01)
    store(broker, "s/b", "new")
    assert next(reader).topic == "s/b"
    reader.seek("s/a", datetime.now().astimezone() - timedelta(hours=1))
    assert [record.value for record in reader.poll()] == [b"old"]
    assert sorted(reader.assignment) == [("s/a", 0), ("s/b", 0)]
    admin.clean_topic("s/a")
    admin.delete_topic("s/b")
    assert [(topic.name, topic.records) for topic in admin.list_topics()] == [("s/a", 0)]


def test_atomic_commit_covers_records_and_position(broker):
    store(broker, "in", "a", "b")
    with (
        runnel.Consumer(broker).reader("in", group="g", ack="manual") as reader,
        runnel.Producer(broker).atomic_writer(["out"]) as writer,
    ):
        writer.write("out", next(reader).value.upper())
        writer.commit(reader)
        writer.write("out", next(reader).value.upper())
    assert (stored(broker, "out"), stored(broker, "in", group="g")) == ([b"A"], [b"b"])


def test_batches_go_to_and_from_numpy_and_arrow_and_outlive_everything(broker):
    rows = numpy.arange(30_000, dtype=numpy.float32).reshape(-1, 3)
    words = pyarrow.array([b"one", b"", b"three"])
    with runnel.Producer(broker).writer("rows", buffer_bytes=4096) as writer:
        writer.write_batch(rows, keys=numpy.arange(len(rows)))
    with runnel.Producer(broker).writer("words") as writer:
        writer.write_batch(words.buffers()[2], memoryview(words.buffers()[1]).cast("i"))
    with runnel.Consumer(broker).reader("rows") as reader:
        batches = list(iter(lambda: reader.poll() or None, None))
    data, bounds = runnel.Consumer(broker).reader("words").poll().values()
    broker.close()
    gc.collect()
    values = b"".join(batch.values()[0] for batch in batches)
    assert (numpy.frombuffer(values, numpy.float32).reshape(-1, 3) == rows).all()
    assert all(batch.keys()[0] == batch.offsets().tobytes() for batch in batches)
    buffers = [None, pyarrow.py_buffer(bounds), pyarrow.py_buffer(data)]
    copy = pyarrow.Array.from_buffers(pyarrow.large_binary(), 3, buffers)
    assert copy.to_pylist() == words.to_pylist()


@pytest.mark.parametrize(
    "arguments",
    [
        (b"plain",),
        (b"abc", array.array("q", [0, 4])),
        (b"abc", array.array("i", [-1, 2])),
        (b"abc", array.array("q", [2, 1])),
        (b"abc", array.array("d", [0, 1])),
        (numpy.zeros((4, 4))[:, ::2],),
        (numpy.array(["text"], dtype=object),),
        (numpy.array([(1, "text")], dtype=[("a", "i8"), ("b", "O")]),),
    ],
)
def test_bad_batch_writes_nothing(broker, arguments):
    with runnel.Producer(broker).writer("t") as writer, pytest.raises((TypeError, ValueError)):
        writer.write_batch(*arguments)
    assert stored(broker, "t") == []


def test_batch_that_is_cut_short_says_how_many_records_it_took(tmp_path):
    rows = numpy.arange(100_000)
    with runnel.Broker(tmp_path) as first:
        address = first.address
        writer = runnel.Producer(address, reconnect_timeout=0.2).writer("t", buffer_bytes=4096)
    with pytest.raises(runnel.UnavailableError) as failure:
        writer.write_batch(rows)
    assert failure.value.outcome_unknown
    with runnel.Broker(tmp_path, address) as second:
        writer.write_batch(rows[failure.value.records_taken : 1000])
        writer.close()
        assert b"".join(stored(second, "t")) == rows[:1000].tobytes()


def test_interrupted_batch_says_how_many_records_it_took(tmp_path):
    rows = numpy.arange(1000)
    with runnel.Broker(tmp_path) as first:
        address = first.address
        writer = runnel.Producer(address).writer("t", buffer_bytes=4096)

    def interrupt_inside_the_call(_, frame):
        if frame.f_code is write.__code__:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def write():
        writer.write_batch(rows)

    previous = signal.signal(signal.SIGALRM, interrupt_inside_the_call)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        write()
    signal.signal(signal.SIGALRM, previous)
    with runnel.Broker(tmp_path, address) as second:
        writer.write_batch(rows[getattr(interrupt.value, "records_taken", 0) :])
        writer.close()
        assert b"".join(stored(second, "t")) == rows.tobytes()


def test_time_with_no_zone_is_refused_wherever_a_place_is_taken(broker):
    store(broker, "t", "fresh")
    west = datetime.now(timezone(timedelta(hours=-5))) - timedelta(minutes=5)
    assert stored(broker, "t", start=west) == [b"fresh"]
    naive, reader = west.replace(tzinfo=None), runnel.Consumer(broker).reader("t")
    for call in [
        lambda: stored(broker, "t", start=naive),
        lambda: reader.seek("t", naive),
        lambda: reader.subscribe("other/*", naive),
        lambda: runnel.Admin(broker).reset_group("g", naive, "t"),
    ]:
        with pytest.raises(runnel.InvalidArgumentError, match="no time zone"):
            call()


def test_exceptions_come_by_kind(broker):
    consumer, producer = runnel.Consumer(broker), runnel.Producer(broker)
    closed = producer.writer("t")
    closed.close()
    closed.close()
    for kind, call in [
        (runnel.NotFoundError, lambda: consumer.reader("missing")),
        (ValueError, lambda: producer.writer("a b")),
        (TypeError, lambda: producer.writer("t", flush_byte=1)),
        (runnel.ConflictError, lambda: producer.writer("t", partitions=2)),
        (runnel.LimitError, lambda: producer.publish("t", bytes(65 << 20))),
        (runnel.AccessDeniedError, lambda: runnel.Admin(broker.address, token="wrong")),
        (runnel.ClosedError, lambda: closed.write("late")),
    ]:
        with pytest.raises(kind):
            call()


def test_waiting_reader_lets_other_threads_run_and_close_it(broker):
    store(broker, "t")
    reader = runnel.Consumer(broker).reader("t", until="never")
    seen = threading.Event()

    def read():
        with pytest.raises(runnel.ClosedError):
            for _ in reader:
                seen.set()

    thread = threading.Thread(target=read)
    thread.start()
    store(broker, "t", "wake")
    assert seen.wait(60)
    reader.close()
    thread.join()


@pytest.mark.parametrize(
    "wait",
    [
        "next(reader)",
        "reader.poll()",
        "admin.list_topics()",
        "writer.write('x'); writer.commit()",
        "while True: writer.write(bytes(1 << 20))",
        "with writer: writer.write('x'); writer.commit()",
    ],
)
def test_ctrl_c_ends_a_wait_and_the_program(broker, wait):
    script = f"""
import runnel
options = dict(broker="{broker.address}", reconnect_timeout=3600)
writer, admin = runnel.Producer(**options).writer("t"), runnel.Admin(**options)
reader = runnel.Consumer(**options).reader("t")
print(flush=True)
input()
print(flush=True)
{wait}"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as child:
        child.stdout.readline()
        broker.close()
        print(file=child.stdin, flush=True)
        child.stdout.readline()
        for _ in range(30):
            try:
                child.wait(0.3)
            except subprocess.TimeoutExpired:
                child.send_signal(signal.SIGINT)
        child.kill()
        assert "KeyboardInterrupt" in child.stderr.read()
    assert child.returncode != -signal.SIGKILL


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_child_of_a_fork_gets_a_clear_error_and_harms_nothing(broker):
    writer = runnel.Producer(broker).writer("t")
    address = broker.address
    if (child := os.fork()) == 0:
        try:
            writer.write("child")
        except runnel.ForkError:
            del writer
            runnel.Producer(address).publish("t", "new client")
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    writer.write("parent")
    writer.close()
    assert stored(broker, "t") == [b"new client", b"parent"]


def run_script(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=25)
    errors = [line for line in result.stderr.splitlines() if b"refuses io_uring" not in line]
    assert (result.returncode, errors) == (0, [])


def test_exit_commits_open_writers_whatever_daemon_threads_do(broker):
    run_script(f"""
import runnel, threading
producer = runnel.Producer("{broker.address}")
writer = producer.writer("t", flush_interval=3600)
writer.write("kept")
def read():
    list(runnel.Consumer("{broker.address}").reader("t", until="never"))
def publish():
    while True:
        producer.publish("other", "x")
for work in (read, publish):
    threading.Thread(target=work, daemon=True).start()
producer.publish("other", "x")""")
    assert stored(broker, "t") == [b"kept"]


def test_signal_handler_can_close_the_reader_that_it_interrupts():
    run_script("""
import runnel, signal
reader = runnel.Consumer(runnel.Broker()).reader("*")
signal.signal(signal.SIGALRM, lambda *_: reader.close())
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    next(reader)
except runnel.ClosedError:
    pass""")


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_closing_a_broker_closes_its_clients_and_frees_it_despite_a_fork(tmp_path):
    with runnel.Broker(tmp_path) as first:
        address, writer = first.address, runnel.Producer(first).writer("t", flush_interval=3600)
        writer.write("kept")
        child = multiprocessing.get_context("fork").Process(target=signal.pause, daemon=True)
        child.start()
    with runnel.Broker(tmp_path, address) as second:
        assert stored(second, "t") == [b"kept"]
    child.kill()


def test_poll_without_a_time_out_is_never_empty_while_members_come_and_go(broker):
    with runnel.Producer(broker).writer("t", partitions=2) as writer:
        writer.write_batch(numpy.arange(200_000))
    consumer = runnel.Consumer(broker)
    reader = consumer.reader("t", group="g", until="never")
    visitor = threading.Thread(
        target=lambda: [consumer.reader("t", group="g").close() for _ in range(30)]
    )
    visitor.start()
    for _ in range(20_000):
        assert reader.poll(max_records=1)
    visitor.join()


def test_stubs_name_what_the_module_has():
    stubs = ast.parse(Path(runnel.__file__).with_name("_native.pyi").read_text())
    for node in stubs.body:
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
            members = [n for n in node.body if isinstance(n, ast.FunctionDef | ast.AnnAssign)]
            names = {getattr(n, "name", None) or n.target.id for n in members}
            names |= {"close"} if node.bases else set()
            public = {name for name in dir(getattr(runnel, node.name)) if name[0] != "_"}
            assert {name for name in names if name[0] != "_"} == public


def test_exclusive_writer_keeps_others_out_until_one_takes_over(broker):
    producer = runnel.Producer(broker)
    reader = None
    with pytest.raises(runnel.FencedError), producer.writer("t", exclusive=True) as old:
        old.write(b"old")
        old.commit()
        reader = runnel.Consumer(broker).reader("t", until="never", spin=True)
        with pytest.raises(runnel.ConflictError, match="has an exclusive writer"):
            producer.writer("t")
        with producer.writer("t", take_over=True) as new:
            new.write(b"new")
        old.write(b"too late")
    assert [next(reader).value for _ in range(2)] == [b"old", b"new"]
    assert not reader.poll(timeout=0.05)
