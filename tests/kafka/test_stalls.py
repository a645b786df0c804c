"""Connections that stall, and requests that are very large, hold up no others."""

import select
import socket
import struct

from clients import produce
from confluent_kafka import KafkaError
from harness import eventually
from wire import code_at, encode, long, short

MIB = 1 << 20


def store_megabytes(runnel, count):
    runnel.cli("produce", "t", stdin=("x" * 9999 + "\n") * 100 * count)


def large_fetch(offset=0):
    return (-1, 0, 1, 16 * MIB, b"\0", [("t", [(0, long(offset), 16 * MIB)])])


def begin_produce(connection, size, sent=0):
    connection.socket.sendall(encode(size, short(0), short(3), 1, "", bytes(sent)))


def test_request_takes_memory_only_as_it_arrives(runnel, connect):
    store_megabytes(runnel, 4)
    sizes = [96 * MIB] * 8 + [4 * MIB] * 16 + [MIB // 4] * 96
    stalled = [connect() for _ in sizes]
    for connection, size in zip(stalled, sizes, strict=True):
        begin_produce(connection, size)
    assert len(connect().ask(1, 4, *large_fetch())) > 4_000_000
    runnel.cli("topic", "create", "other")
    assert produce(runnel, "other", [b"x" * 900_000]) == [0]
    assert select.select([one.socket for one in stalled], [], [], 0)[0] == []


def test_upload_that_stalls_is_closed_once_memory_is_short(runnel, connect):
    stalled = [connect() for _ in range(3)]
    for connection in stalled:
        begin_produce(connection, 63 * MIB, sent=33 * MIB)
    assert connect().ask(3, 1, [], bytes(20 * MIB)) is not None
    eventually(lambda: "connections that have stalled" in runnel.log())
    assert select.select([one.socket for one in stalled], [], [], 30)[0]


def test_answers_that_are_not_taken_leave_memory_for_other_fetches(runnel, connect):
    store_megabytes(runnel, 32)
    for turn in range(30):
        # These share no batch, since more is fetched in between than is kept.
        stalled = connect()
        stalled.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.send(1, 4, *large_fetch(turn % 2 * 1600))
        assert select.select([stalled.socket], [], [], 90)[0]
    assert len(connect().ask(1, 4, *large_fetch())) > MIB


def test_partition_that_is_named_many_times_costs_no_searches(runnel, connect):
    runnel.cli("topic", "create", "t", "--partitions", "2")
    seeks = struct.pack(">iq", 0, 1) * 200_000
    answer = connect().ask(2, 1, -1, 1, "t", 200_001, seeks, 1, long(-1))
    assert (code_at(answer, 15), code_at(answer, -18)) == (KafkaError.INVALID_REQUEST, 0)


def test_others_are_served_in_the_middle_of_a_long_request(runnel, connect):
    long_one, other = connect(), connect()
    long_one.sign_in("u", runnel.add_user("u"))
    long_one.send(42, 0, 200_000, encode("g") * 200_000)
    eventually(lambda: "lacks the right" in runnel.log())
    assert code_at(other.ask(18, 0), 0) == 0
    assert select.select([long_one.socket], [], [], 0)[0] == []
    # An orderly stop would wait for the rest of it.
    runnel.restart(kill=True)
