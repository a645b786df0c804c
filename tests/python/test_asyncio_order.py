"""Calls that are started in order take effect in that order."""

import asyncio
import random

import numpy
import pyarrow
import pytest
import runnel
from runnel import aio
from support import store, stored


def numbered(count):
    """Of mixed sizes, so that a small one would fit where the one before it does not."""
    return [b"%d " % number + b"x" * (number * 37 % 150) for number in range(count)]


@pytest.mark.parametrize("options", [{}, {"buffer_bytes": 4000}], ids=["room", "full"])
def test_writes_are_stored_in_order(broker, options):
    values = numbered(1000)

    async def main():
        async with aio.Producer(broker).writer("t", **options) as writer:
            await asyncio.gather(*map(writer.write, values))

    asyncio.run(main())
    assert stored(broker, "t") == values


@pytest.mark.parametrize("seed", range(4))
def test_all_calls_on_a_writer_keep_their_order_among_cancellations(broker, seed):
    draw, values = random.Random(seed), numbered(300)

    def call(writer, value):
        kind = draw.choice(["write"] * 6 + ["batch", "table"])
        if kind == "batch":
            return kind, writer.write_batch(value, numpy.array([0, len(value)]))
        if kind == "table":
            return kind, writer.write_table(pyarrow.table({"value": [value]}))
        return kind, writer.write(value)

    async def commit(writer, earlier):
        await writer.commit()
        done = [task for _, task in earlier if task.done() and not task.cancelled()]
        assert writer.committed_records >= len(done)

    async def main():
        writer = await aio.Producer(broker).writer("t", buffer_bytes=2000)
        calls, commits = [], []
        for value in values:
            kind, coroutine = call(writer, value)
            calls.append((kind, asyncio.create_task(coroutine)))
            if draw.random() < 0.05:
                commits.append(asyncio.create_task(commit(writer, list(calls))))
            if draw.random() < 0.3:
                await asyncio.sleep(0)
                draw.choice(calls[-20:])[1].cancel()
        await asyncio.gather(*commits, writer.close())
        return calls

    calls = asyncio.run(main())
    found = stored(broker, "t")
    assert found == [value for value in values if value in found]
    for value, (kind, task) in zip(values, calls, strict=True):
        if not task.cancelled():
            assert task.exception() is None and value in found
        elif kind == "write":
            assert value not in found


def test_atomic_writer_commits_just_what_was_started_before(broker):
    async def main():
        writer = await aio.Producer(broker).atomic_writer(["t"])
        calls = []
        for turn in range(5):
            calls += [writer.write("t", "dropped"), writer.abort()]
            calls += [writer.write("t", f"{turn} {number}") for number in range(100)]
            calls += [writer.set_bookmark("b", str(turn)), writer.commit(), writer.bookmark("b")]
        results = await asyncio.gather(*calls, writer.write("t", "late"), writer.close())
        assert [result for result in results if result] == [b"0", b"1", b"2", b"3", b"4"]

    asyncio.run(main())
    assert stored(broker, "t") == [b"%d %d" % (turn, n) for turn in range(5) for n in range(100)]


def test_commit_that_waits_for_its_turn_covers_no_later_read(broker):
    store(broker, "in", "a", "b")

    async def main():
        async with (
            aio.Consumer(broker).reader("in", group="g", ack="manual") as reader,
            aio.Producer(broker).atomic_writer(["out"]) as writer,
        ):
            await writer.write("out", (await anext(reader)).value)
            await asyncio.gather(writer.bookmark("b"), writer.commit(reader), anext(reader))

    asyncio.run(main())
    assert runnel.Admin(broker).describe_group("g").lag == 1


def test_publishes_keep_their_order_while_the_producer_connects_and_opens(broker):
    async def main(topic):
        producer, calls = aio.Producer(broker), []
        while len(calls) < 20_000 and not (calls and calls[0].done()):
            calls.append(asyncio.create_task(producer.publish(topic, b"x")))
            await asyncio.sleep(0)
        *places, _ = await asyncio.gather(*calls, producer.close())
        assert places == [(0, offset) for offset in range(len(calls))]

    for topic in "abc":
        asyncio.run(main(topic))


def test_small_publish_does_not_pass_a_large_one_that_waits_for_room(broker):
    async def main():
        async with aio.Producer(broker) as producer:
            await producer.publish("t", "first")
            values = [bytes(7 << 20), b"small"] * 12
            places = await asyncio.gather(*(producer.publish("t", value) for value in values))
            assert places == sorted(places)

    asyncio.run(main())


def test_opening_publishing_and_closing_keep_their_order(broker):
    async def main():
        producer = aio.Producer(broker)
        writer, place, _, late = await asyncio.gather(
            producer.writer("t", partitions=3),
            producer.publish("t", "x", partition=2),
            producer.close(),
            producer.publish("t", "late"),
            return_exceptions=True,
        )
        assert (place, type(late)) == ((2, 0), runnel.ClosedError)
        await writer.close()

    asyncio.run(main())


def test_adds_and_an_admins_calls_keep_their_order(broker):
    async def main():
        queues, admin = aio.QueueClient(broker), aio.Admin(broker)
        adds = [queues.add("q", "x", dedup_id=str(n) if n % 2 else None) for n in range(20)]
        assert await asyncio.gather(*adds, queues.close()) == [*range(20), None]
        changes = [admin.alter_topic("t", partitions=count) for count in range(2, 9)]
        await asyncio.gather(admin.create_topic("t"), *changes, admin.close())

    asyncio.run(main())
    assert len(runnel.Admin(broker).describe_topic("t").partitions) == 8
