"""Queues from asyncio, and takes that end before their caller has the items."""

import asyncio
import inspect
import operator
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import runnel
from harness import PATIENCE_SECONDS, eventually
from runnel import aio
from support import documented

HOUR = 3600


@pytest.fixture
def queues(broker):
    """With a queue in which a lost try would kill the item."""
    with runnel.QueueClient(broker) as client:
        client.create("q", max_tries=1, backoff=HOUR)
        yield client


def add_and_see_it_leased(queues, value="item"):
    queues.add("q", value)
    eventually(lambda: queues.describe("q").leased == 1)


def assert_no_try_is_lost(queues):
    [item] = queues.take("q", wait=PATIENCE_SECONDS)
    assert item.tries == 1
    queues.ack("q", item)


@pytest.mark.parametrize("name", ["Admin", "QueueClient"])
def test_asyncio_has_every_call_with_the_same_parameters(name, stubs):
    for call in stubs[name].body[1:]:
        if call.name.startswith("_"):
            continue
        method, given = getattr(getattr(aio, name), call.name), call.args
        assert inspect.iscoroutinefunction(method) and method.__doc__
        assert list(inspect.signature(method).parameters) == [
            one.arg for one in [*given.args, *given.kwonlyargs, given.kwarg] if one
        ]


def test_queue_calls_from_asyncio(broker):
    async def main():
        async with aio.QueueClient(broker) as queues:
            with pytest.raises(runnel.NotFoundError):
                await queues.take("q")
            with pytest.raises(runnel.InvalidArgumentError):
                await queues.take("a b")
            made = await queues.create("q", max_tries=3, backoff=HOUR, max_backoff=2 * HOUR)
            assert (made.max_tries, made.backoff, made.max_backoff) == (3, HOUR, 2 * HOUR)
            assert await queues.take("q", wait=0.01) == []
            await queues.add("q", "a", key="k", headers={"h": "v"})
            assert await queues.add_many("q", ["b", "c", "c"], dedup_ids=["1", "2", "2"]) == [
                1,
                2,
                2,
            ]
            await queues.add("q", "later", delay=HOUR)
            a, b, c = await queues.take("q", 9, lease=HOUR)
            assert (a.value, a.key, a.headers, a.tries) == (b"a", b"k", ((b"h", b"v"),), 1)
            await queues.extend("q", a, HOUR)
            await queues.ack("q", a)
            await queues.release("q", b, 0)
            await queues.reject("q", c, "why")
            info = await queues.describe("q")
            assert (info.ready, info.leased, info.delayed, info.dead) == (1, 0, 1, 1)
            assert (await queues.redrive("q"), await queues.names()) == (1, ["q"])
            await queues.delete("q")
            assert await queues.names() == []

    asyncio.run(main())


def test_admin_calls_from_asyncio(broker):
    async def main():
        async with aio.Admin(broker) as admin:
            await admin.create_topic("t", compact=True)
            for value in "ab":
                runnel.Producer(broker).publish("t", value, key="k")
            assert (await admin.compact_topic("t")).compact
            runnel.Consumer(broker).reader("t", group="g").close()
            assert (await admin.reset_group("g", "end", "t", 0)).lag == 0
            assert [group.name for group in await admin.list_groups()] == ["g"]
            await admin.delete_group("g")
            await admin.clean_topic("t")
            assert (await admin.describe_topic("t")).records == 0
            await admin.delete_topic("t")
            assert await admin.list_topics() == []
            token = await admin.create_user("u", max_connections=3)
            assert await admin.rotate_token("u", 0) != token
            assert (await admin.grant("u", "read", topic="t")).permissions[0].topic == "t"
            assert (await admin.revoke("u", "read")).permissions == []
            assert (await admin.alter_user("u", max_bytes_per_second=10**6)).max_connections == 3
            await admin.delete_user("u")
            with pytest.raises(runnel.NotFoundError):
                await admin.describe_user("u")

    asyncio.run(main())


def test_documented_asyncio_worker_runs(broker, monkeypatch):
    monkeypatch.setenv("RUNNEL_BROKER", broker.address)
    done = []
    exec(documented("aio.QueueClient"), {"resize": done.append})
    assert done == [b"7.png"]


def test_waiting_takes_need_no_thread_and_cancelled_ones_get_nothing(broker, queues):
    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with aio.QueueClient(broker) as client:
            takes = [asyncio.create_task(client.take("q", wait=None)) for _ in range(200)]
            await client.describe("q")
            for take in takes[:-1]:
                take.cancel()
            await client.add("q", "item")
            [item] = await asyncio.wait_for(takes[-1], PATIENCE_SECONDS)
            assert item.tries == 1

    asyncio.run(main())


@pytest.mark.parametrize("steps", range(3))
def test_take_that_is_cancelled_with_its_answer_on_the_way_costs_no_try(broker, queues, steps):
    async def main():
        async with aio.QueueClient(broker) as client:
            take = asyncio.create_task(client.take("q", lease=HOUR, wait=None))
            await asyncio.sleep(0)
            add_and_see_it_leased(queues)
            for _ in range(steps):
                await asyncio.sleep(0)
            assert take.cancel()
            await asyncio.wait([take])
            assert_no_try_is_lost(queues)

    asyncio.run(main())


def test_closing_ends_takes_and_gives_their_items_back(broker, queues):
    async def main():
        async with aio.QueueClient(broker) as client:
            takes = [asyncio.create_task(client.take("q", lease=HOUR, wait=None)) for _ in "ab"]
            await asyncio.sleep(0)
            add_and_see_it_leased(queues)
        for take in takes:
            with pytest.raises(runnel.ClosedError):
                await take

    asyncio.run(main())
    assert queues.describe("q").ready == 1
    assert_no_try_is_lost(queues)


def test_ctrl_c_with_the_answer_on_its_way_costs_no_try(broker, queues):
    def interrupt(*_):
        add_and_see_it_leased(queues)
        raise KeyboardInterrupt

    taker = runnel.QueueClient(broker)
    # No Python code runs between the two, so the handler runs inside the take.
    calls = [
        partial(signal.setitimer, signal.ITIMER_REAL, 0.01),
        partial(taker.take, "q", lease=HOUR, wait=None),
    ]
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(map(operator.call, calls))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert_no_try_is_lost(queues)


def take_command(broker):
    return ["runnel", "queue", "take", "q", "--lease=1h", "--wait=1h", "--broker", broker.address]


def test_command_that_is_interrupted_costs_no_try(broker, queues):
    with subprocess.Popen(take_command(broker), stdout=subprocess.PIPE) as command:
        add_and_see_it_leased(queues, "more than a pipe holds" * 50_000)
        assert command.stdout.read(1)
        command.send_signal(signal.SIGINT)
        assert command.wait(PATIENCE_SECONDS) == 1
    assert_no_try_is_lost(queues)


def test_command_whose_reader_has_gone_costs_no_try(broker, queues):
    queues.add("q", "item")
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run(take_command(broker), stdout=writing, timeout=PATIENCE_SECONDS)
    os.close(writing)
    assert_no_try_is_lost(queues)
