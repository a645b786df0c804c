"""A commit is acked only once PostgreSQL's synchronous replica has it."""

import signal
from contextlib import closing

import pytest
from harness import eventually, own_host
from harness.postgres import Postgres
from support import Stream

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def postgres():
    with closing(Postgres(own_host())) as server:
        yield server


@pytest.fixture
def replica(pair):
    # Any address of 127.0.0.0/8 is loopback, and no process's own starts like this one.
    host = "127.200." + own_host().split(".", 2)[2]
    with closing(Postgres(host, primary=pair.postgres)) as server:
        pair.postgres.configure("synchronous_standby_names", "*")
        eventually(lambda: pair.sql("SELECT sync_state FROM pg_stat_replication") == "sync")
        yield server


def start_writing(pair):
    for broker in pair.brokers:
        broker.start()
    stream = Stream(pair, "t", "--reconnect-timeout", "5m")
    stream.send(1)
    stream.settle()
    return stream


def last_entry(pair):
    return int(pair.sql("SELECT max(position) FROM runnel_entries"))


def test_cancelled_wait_for_the_replica_is_not_acked(pair, replica):
    pair.postgres.configure("client_min_messages", "error")
    stream = start_writing(pair)
    replica.stop()
    stream.send(1)

    def cancel():
        pair.sql(f"SELECT pg_cancel_backend(pid) {WAITING}")
        assert stream.committed() == 1

    # The first wait is the leader's, and the later ones are of brokers that try to lead.
    for broker in pair.brokers:
        eventually(lambda broker=broker: cancel() or "may not be on its replica" in broker.log())
    assert [broker.log().count("this broker leads") for broker in pair.brokers] == [1, 0]
    replica.start()
    stream.settle()


def test_unacked_entry_that_a_promotion_loses_stops_no_broker(pair, replica):
    stream = start_writing(pair)
    replica.stop()
    replicated = last_entry(pair)
    stream.send(1)
    eventually(lambda: pair.sql(f"SELECT pid {WAITING}"))
    pair.postgres.stop(crash=True)
    pair.postgres.start()
    assert last_entry(pair) == replicated + 1
    # A broker reads all entries before it asks for the lock, and the one that gets it then waits.
    has_read = "query LIKE '%pg_try_advisory_lock%' OR wait_event = 'SyncRep'"
    readers = (
        f"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'runnel' AND ({has_read})"
    )
    eventually(lambda: int(pair.sql(readers)) >= 2)
    pair.postgres.stop(crash=True)

    replica.host = pair.postgres.host
    replica.start()
    replica.sql("SELECT pg_promote()")
    stream.send(1)
    eventually(lambda: stream.committed() == 3 or "gone back" in pair.first.log())
    assert "gone back" not in pair.first.log() + pair.second.log()
    stream.settle()
    pair.leader().stop()
    stream.send(1)
    stream.settle()


def test_standby_has_the_last_entry_once_the_leader_has_marked_it(pair, replica):
    start_writing(pair)
    pair.cli("user", "create", "last")
    eventually(lambda: list(pair.data.glob(f"journal/*/{last_entry(pair)}.reached")))
    # It has caught up by the time it says that it stands by.
    pair.second.stop()
    pair.second.start()
    pair.second.stop()
    pair.first.stop(signal.SIGKILL)
    pair.second.start("--leave-journal")
    assert "last" in pair.cli("user", "list")


def test_commit_waits_for_the_disk_of_the_replica_even_with_remote_write(pair):
    pair.postgres.configure("synchronous_commit", "remote_write")
    pair.first.start()
    noted = (
        "ALTER TABLE runnel_entries ADD level text DEFAULT current_setting('synchronous_commit')"
    )
    pair.sql(noted)
    pair.cli("topic", "create", "t")
    assert pair.sql("SELECT level FROM runnel_entries ORDER BY position DESC LIMIT 1") == "on"


def test_replica_that_is_named_and_never_waited_for_is_refused(pair):
    pair.postgres.configure("max_wal_senders", "0")
    pair.postgres.configure("synchronous_standby_names", "*")
    pair.postgres.stop()
    pair.postgres.start()
    assert "with max_wal_senders = 0" in pair.refusal(pair.first)
