"""What a group's Kafka members hold back, and the figures that are shown of them."""

import signal
import time

import pytest
from brokers import fresh_name
from clients import consumer, take
from confluent_kafka import KafkaError
from harness import eventually
from wire import Member, assignment, long, subscription


def joined(connection, *topics, **options):
    member = Member(connection, subscription(*topics), **options)
    member.join()
    member.sync((member, assignment(*topics)))
    return member


def group(runnel):
    return runnel.json("group", "describe", "g")[0]


def records_in(runnel, topic):
    return runnel.json("topic", "describe", topic)[0]["records"]


def make_acked_topic(runnel, topic):
    runnel.cli("topic", "create", topic, "--retain-until-acked", "on")


def write_and_ack(runnel, topic):
    runnel.cli("produce", topic, stdin="a\nb\nc\n")
    runnel.cli("consume", topic, "--group", "quick")


def left_by_retention(runnel, topic):
    """Retention has looked at the topic once it has emptied one that was acked later."""
    later = fresh_name()
    make_acked_topic(runnel, later)
    write_and_ack(runnel, later)
    eventually(lambda: records_in(runnel, later) == 0)
    return records_in(runnel, topic)


def ms_since_ack(runnel):
    return sorted(reader["since_ack_ms"] for reader in group(runnel)["readers"])


def test_consumer_that_has_not_committed_holds_back_its_records_until_it_leaves(runnel):
    make_acked_topic(runnel, "t")
    with consumer(runnel, "g") as reader:
        reader.subscribe(["t"])
        eventually(lambda: reader.poll(0.05) or reader.assignment())
        write_and_ack(runnel, "t")
        assert left_by_retention(runnel, "t") == 3
        assert len(take(reader, 3)) == 3
    eventually(lambda: records_in(runnel, "t") == 0)
    assert [one["name"] for one in runnel.json("group", "list")[0]] == ["quick"]


def test_hold_lasts_through_a_rebalance_and_a_restart(runnel, connect):
    make_acked_topic(runnel, "t")
    first = joined(connect(), "t")
    write_and_ack(runnel, "t")
    second = Member(connect(), subscription("later"))
    second.begin_join()
    eventually(lambda: first.heartbeat() == KafkaError.REBALANCE_IN_PROGRESS)
    first.join()
    second.end_join()
    make_acked_topic(runnel, "later")
    write_and_ack(runnel, "later")
    assert left_by_retention(runnel, "t") == records_in(runnel, "later") == 3
    runnel.restart(kill=True)
    back = joined(connect(), "later")
    assert left_by_retention(runnel, "t") == records_in(runnel, "later") == 3
    assert back.commit("later", 3) == 0
    eventually(lambda: records_in(runnel, "later") == 0)


def test_hold_and_time_since_an_ack_outlast_a_pause_of_the_broker(runnel, connect):
    make_acked_topic(runnel, "t")
    joined(connect(), "t", session_ms=6000)
    write_and_ack(runnel, "t")
    runnel.process.send_signal(signal.SIGSTOP)
    session_end = time.monotonic() + 6.5
    eventually(lambda: time.monotonic() > session_end)
    runnel.process.send_signal(signal.SIGCONT)
    eventually(lambda: group(runnel)["members"] == 0)
    assert left_by_retention(runnel, "t") == 3
    back = joined(connect(), "t")
    assert ms_since_ack(runnel)[0] > 6000
    assert back.leave() == 0
    eventually(lambda: records_in(runnel, "t") == 0)


def test_member_holds_back_no_topic_that_its_user_may_not_read(runnel, connect):
    make_acked_topic(runnel, "t")
    connection = connect()
    connection.sign_in("u", runnel.add_user("u", "read --group g", "monitor --topic t"))
    joined(connection, "t")
    write_and_ack(runnel, "t")
    eventually(lambda: records_in(runnel, "t") == 0)


@pytest.mark.parametrize(("reset_to", "missed"), [(-2, 5), (-1, 2)], ids=["earliest", "latest"])
def test_what_a_member_misses_before_its_first_commit_is_counted(runnel, connect, reset_to, missed):
    runnel.cli("produce", "t", stdin="a\nb\nc\n")
    joined(connect(), "t")
    connect().ask(2, 1, -1, [("t", [(0, long(reset_to))])])
    runnel.cli("produce", "t", stdin="d\ne\n")
    runnel.cli("topic", "clean", "t")
    assert group(runnel)["missed"] == missed
    runnel.restart(kill=True)
    assert joined(connect(), "t").commit("t", 5) == 0
    assert group(runnel)["missed"] == missed


def test_partition_with_no_position_is_shown_and_has_no_lag(runnel, connect):
    runnel.cli("topic", "create", "t", "--partitions", "2")
    for partition in "01":
        runnel.cli("produce", "t", "--partition", partition, stdin="a\nb\nc\n")
    member = joined(connect(), "t")
    before = group(runnel)
    assert [one["position"] for one in before["partitions"]] == [None, None]
    assert before["partitions"][0]["member"] == before["readers"][0]["id"]
    assert (before["lag"], before["lag_ms"]) == (0, 0)
    assert member.commit("t", 1) == 0
    assert [(one["position"], one["lag"]) for one in group(runnel)["partitions"]] == [
        (1, 2),
        (None, 0),
    ]
    assert runnel.cli("group", "describe", "g").count("no position") == 1


def test_time_since_an_ack_outlasts_a_restart_and_a_commit_that_moves_nothing(runnel, connect):
    runnel.cli("produce", "t", stdin="a\nb\n")
    stuck, busy = joined(connect(), "t"), Member(connect(), subscription("t"))
    busy.begin_join()
    eventually(lambda: stuck.heartbeat() == KafkaError.REBALANCE_IN_PROGRESS)
    stuck.join()
    busy.end_join()
    stuck.sync((busy, assignment("t")))
    eventually(lambda: ms_since_ack(runnel)[0] > 1000)
    before_ack = time.monotonic()
    assert busy.commit("t", 1) == 0
    eventually(lambda: ms_since_ack(runnel)[0] > 500)
    assert busy.commit("t", 1) == 0
    runnel.restart(kill=True)
    # The two look alike, so only its former id tells which of them this is.
    busy.connection = connect()
    assert busy.heartbeat() == KafkaError.UNKNOWN_MEMBER_ID
    busy.id = ""
    busy.join()
    assert 500 < ms_since_ack(runnel)[0] < 1000 * (time.monotonic() - before_ack)
    Member(connect(), subscription("t")).begin_join()
    eventually(lambda: group(runnel)["members"] == 2)
    least, most = ms_since_ack(runnel)
    assert most >= least + 1000
