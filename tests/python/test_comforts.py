import ast
import os
import pickle
import pydoc
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
import runnel
from support import documented, store


def test_stubs_and_module_agree_and_all_that_is_public_has_help(stubs):
    classes = [node for name, node in stubs.items() if name[0] != "_"]
    assert len(classes) > 15
    for definition in classes:
        bound = getattr(runnel, definition.name)
        assert bound.__doc__ == ast.get_docstring(definition)
        for member in definition.body[1:]:
            text = ast.get_docstring(member)
            assert text or member.name.startswith("_"), member.name
            assert (text or "") in (getattr(bound, member.name).__doc__ or "")


def test_help_names_every_option():
    text = pydoc.plain(pydoc.render_doc(runnel.Consumer))
    assert "reader(self, *topics: str, group: str=..., subscriber: str=..." in text
    assert "reconnect_timeout: float | timedelta=..." in text
    assert "**options" not in text


def test_version_is_that_of_the_programs():
    assert (
        subprocess.check_output(["runnel", "--version"], text=True)
        == f"runnel {runnel.__version__}\n"
    )


def test_record_is_pickled_whole(broker):
    runnel.Producer(broker).publish("t", None, key="k", headers={"a": None}, timestamp_ns=-7)
    record = next(runnel.Consumer(broker).reader("t"))
    fields = ["value", "key", "headers", "timestamp_ns", "topic", "partition", "offset", "id"]
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        copy = pickle.loads(pickle.dumps(record, protocol))
        assert [getattr(copy, name) for name in fields] == [
            getattr(record, name) for name in fields
        ]


def test_timedelta_stands_wherever_seconds_do(broker):
    week, moment = timedelta(weeks=1), timedelta(milliseconds=1)
    admin = runnel.Admin(broker, reconnect_timeout=week)
    assert admin.create_topic("t", retain_age=week).retain_age == week.total_seconds()
    admin.create_user("u")
    admin.rotate_token("u", timedelta())
    assert admin.describe_user("u").old_tokens_until is None
    assert runnel.Producer(broker).writer("t", flush_interval=week / 7).commit(week)
    assert (
        len(runnel.Consumer(broker).reader("t", until="never", ack_interval=moment).poll(moment))
        == 0
    )
    with pytest.raises(TypeError, match="'retain_age': a time is"):
        admin.alter_topic("t", retain_age="7d")


def test_count_is_readable_after_closing(broker):
    with runnel.Producer(broker).writer("t") as writer:
        writer.write("one")
    assert writer.committed_records == 1


def test_hook_may_use_its_reader_and_members_are_known_by_name(broker):
    store(broker, "t", "a", partitions=2)
    changes = []

    def note(gained, lost):
        changes.append((len(gained), len(lost)))
        first.ack()

    first = runnel.Consumer(broker, name="first").reader(
        "t", group="g", ack="manual", until="never", on_assignment=note
    )
    assert (next(first).value, changes) == (b"a", [(2, 0)])
    second = runnel.Consumer(broker).reader("t", group="g", until="never")
    while not second.assignment or len(changes) < 2:
        first.poll(0.01)
    assert changes == [(2, 0), (0, 1)]

    admin = runnel.Admin(broker)
    group = admin.describe_group("g")
    assert {(member.name, member.pid) for member in group.readers} == {
        ("first", os.getpid()),
        ("pytest", os.getpid()),
    }
    assert group.lag_seconds == 0
    admin.evict_member("g", "first")
    with pytest.raises(runnel.FencedError):
        next(first)
    second.close()
    admin.forget_topic("g", "t")
    assert admin.list_groups() == []


def test_bookmark_is_committed_with_the_records(broker):
    with runnel.Producer(broker).atomic_writer(["t"]) as writer:
        assert writer.bookmark("rows") is None
        writer.write("t", "x")
        writer.set_bookmark("rows", "17")
        writer.commit()
    assert runnel.Producer(broker).atomic_writer(["t"]).bookmark("rows") == b"17"


def test_queues(broker):
    queues = runnel.QueueClient(broker)
    with pytest.raises(runnel.NotFoundError):
        queues.take("q")
    assert queues.create("q", backoff=timedelta(hours=1)).backoff == 3600
    assert [queues.add("q", "a", key="k", headers={"h": "v"}, dedup_id="1") for _ in range(2)] == [
        0,
        0,
    ]
    assert queues.add_many("q", ["b", b"c"], dedup_ids=["2", "3"]) == [1, 2]
    queues.add("q", "later", delay=timedelta(days=1))
    a, b, c = queues.take("q", 9, lease=600)
    assert (a.value, a.key, a.headers, a.tries) == (b"a", b"k", ((b"h", b"v"),), 1)
    queues.extend("q", [a, b.lease], 900)
    queues.ack("q", a)
    with pytest.raises(runnel.ItemDoneError):
        queues.ack("q", a)
    queues.release("q", b)
    queues.reject("q", c, "why")
    listed = [(item.id, item.state, item.tries) for item in queues.items("q", "delayed")]
    assert listed == [(1, "delayed", 1), (3, "delayed", 0)]
    assert queues.items("q", count=1)[0].until > datetime.now(timezone.utc)
    info = queues.describe("q")
    assert (info.ready, info.leased, info.delayed, info.dead) == (0, 0, 2, 1)
    assert (queues.redrive("q"), queues.names()) == (1, ["q"])
    assert queues.take("q", wait=None)[0].value == b"c"
    queues.delete("q")


def test_documented_worker_runs(broker, monkeypatch):
    monkeypatch.setenv("RUNNEL_BROKER", broker.address)
    done = []
    exec(documented("QueueClient", "queues.md"), {"runnel": runnel, "resize": done.append})
    assert done == [b"7.png"]
