"""Two brokers go from this version to `broker-server-next`, which has one more migration."""

import shutil
import signal

import pytest
from harness import eventually
from support import Stream, health


def restart_upgraded(broker, how=signal.SIGTERM):
    broker.stop(how)
    broker.program = "broker-server-next"
    broker.start()


def format_of(pair):
    return int(pair.sql("SELECT format / 1000 FROM runnel_head"))


def carry_on(pair, streams):
    """A topic's row is the one that the migration makes wider."""
    for stream in streams:
        stream.send()
        stream.settle()
    pair.cli("topic", "alter", "direct", "--retain-bytes", f"{streams[0].sent}GiB")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
@pytest.mark.parametrize("keeps_its_copy", [True, False], ids=["old copy", "old snapshot"])
def test_clients_carry_on_through_a_rolling_upgrade(running, how, keeps_its_copy):
    streams = [Stream(running, way, "--access", way) for way in ("direct", "relayed")]
    leader = running.leader()
    standby = running.other(leader)
    old_format = format_of(running)
    carry_on(running, streams)

    restart_upgraded(standby)
    carry_on(running, streams)
    assert leader.leads() and format_of(running) == old_format

    for stream in streams:
        stream.send()
    leader.stop(how)
    eventually(standby.leads)
    carry_on(running, streams)
    assert format_of(running) == old_format + 1

    if not keeps_its_copy:
        shutil.rmtree(leader.catalog)
    restart_upgraded(leader)
    carry_on(running, streams)
    standby.stop(how)
    eventually(leader.leads)
    carry_on(running, streams)
    assert "made anew" not in leader.log() + standby.log()


def test_standby_that_is_too_old_says_so_and_follows_once_it_is_upgraded(running):
    leader = running.leader()
    standby = running.other(leader)
    running.cli("produce", "t", stdin="old\n")
    standby.send(signal.SIGSTOP)
    restart_upgraded(leader)
    eventually(leader.leads)
    standby.send(signal.SIGCONT)
    eventually(lambda: "upgrade this broker" in standby.log())
    running.cli("produce", "t", stdin="new\n")
    assert health(standby)[0] == 503

    leader.stop()
    standby.stop()
    journal = "SELECT h.*, (SELECT max(position) FROM runnel_entries) FROM runnel_head h"
    before = running.sql(journal)
    assert "upgrade this broker" in running.refusal(standby)
    assert running.sql(journal) == before

    restart_upgraded(standby)
    assert running.cli("consume", "t") == "old\nnew\n"
    assert "made anew" not in standby.log()
