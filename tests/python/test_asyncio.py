import asyncio
import gc
import signal
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import runnel
from runnel import aio
from support import documented, store, stored


def thread_ids():
    return set(Path("/proc/self/task").iterdir())


@pytest.fixture
def server(tmp_path):
    command = ["broker-server", "--data", tmp_path / "served", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.address = process.stdout.readline().split()[-1]
        yield process
        process.kill()


def test_documented_example_runs(broker, capsys, monkeypatch):
    monkeypatch.setenv("RUNNEL_BROKER", broker.address)
    exec(documented("async for"), {})
    assert capsys.readouterr().out == "b'hello'\n"


def test_calls_that_wait_take_no_thread_and_leave_the_loop_free(server):
    async def main():
        async with (
            aio.Producer(server.address) as producer,
            producer.writer("t") as writer,
            aio.Consumer(server.address).reader("t", group="g", until="never") as reader,
        ):
            await producer.publish("t", "first")
            await anext(reader)
            before = thread_ids()
            server.send_signal(signal.SIGSTOP)
            await writer.write("written")
            calls = [producer.publish("t", str(n)) for n in range(500)]
            waiting = asyncio.gather(*calls, writer.commit(), reader.ack())
            await asyncio.sleep(0.05)
            # The kernel's own workers for io_uring count as threads.
            assert len(thread_ids() - before) < 10
            assert not waiting.done()
            server.send_signal(signal.SIGCONT)
            offsets = [offset for _, offset in (await waiting)[:500]]
            assert offsets == sorted(set(offsets))
        assert writer.committed_records == 1

    asyncio.run(main())


def test_cancelled_reads_lose_no_record(broker):
    async def main():
        async with (
            aio.Producer(broker) as producer,
            producer.writer("t", buffer_bytes=200) as writer,
            aio.Consumer(broker).reader("t", group="g", until="never") as reader,
        ):

            async def write_all():
                for number in range(300):
                    await writer.write(str(number))

            writing, seen, cancelled = asyncio.create_task(write_all()), [], 0
            while len(seen) < 300:
                reading = asyncio.ensure_future(anext(reader))
                await asyncio.sleep(0)
                cancelled += reading.cancel()
                await asyncio.wait([reading])
                seen += [] if reading.cancelled() else [int(reading.result().value)]
            await writing
            assert seen == list(range(300))
            assert cancelled > 0

    asyncio.run(main())


def test_cancelled_publish_and_commit_leave_their_objects_usable(server):
    async def main():
        async with aio.Producer(server.address) as producer, producer.writer("t") as writer:
            server.send_signal(signal.SIGSTOP)
            await writer.write("one")
            for call in (writer.commit(), producer.publish("other", "two")):
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(call, 0.02)
            server.send_signal(signal.SIGCONT)
            await writer.commit()
            assert await producer.publish("other", "three") == (0, 1)

    asyncio.run(main())
    assert stored(server.address, "t") == [b"one"]


def test_reader_whose_opening_was_cancelled_leaves_its_group(server):
    store(server.address, "t", "one")

    async def main():
        async with aio.Consumer(server.address) as consumer:
            server.send_signal(signal.SIGSTOP)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(consumer.reader("t", group="g"), 0.02)
            server.send_signal(signal.SIGCONT)
            admin = runnel.Admin(server.address)
            while [group.members for group in admin.list_groups()] != [0]:
                await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(main(), 60))


def test_errors_reach_their_caller_and_closing_ends_a_read(broker):
    async def main():
        async with aio.Producer(broker) as producer:
            with pytest.raises(runnel.InvalidArgumentError, match="not a valid topic name"):
                await producer.publish("a b", "x")
            writer = await producer.writer("t")
            reader = await aio.Consumer(broker).reader("t")
            assert len(await reader.poll(timedelta(milliseconds=5))) == 0
            reading = asyncio.ensure_future(anext(reader))
            await asyncio.sleep(0)
            await reader.close()
            with pytest.raises(runnel.ClosedError):
                await reading
            runnel.Admin(broker).delete_topic("t")
            with pytest.raises(runnel.RunnelError):
                await writer.write("x")
                await writer.commit()
            with pytest.raises(runnel.NotFoundError):
                await writer.close()

    asyncio.run(main())
    gc.collect()  # Closing the broker would otherwise report the failed writer again.


def test_exactly_once_with_a_hook_that_is_awaited(broker):
    store(broker, "in", "a", "b")
    changes = []

    async def note(gained, lost):
        await asyncio.sleep(0)
        changes.append((gained, lost))

    async def main():
        async with (
            aio.Consumer(broker).reader(
                "in", group="g", ack="manual", on_assignment=note
            ) as reader,
            aio.Producer(broker).atomic_writer(["out"]) as writer,
        ):
            async for record in reader:
                await writer.write("out", record.value.upper())
            await writer.commit(reader)

    asyncio.run(main())
    assert changes == [([("in", 0)], [])]
    assert stored(broker, "out") == [b"A", b"B"]
    assert runnel.Admin(broker).describe_group("g").lag == 0


def test_hook_outlives_a_cancelled_read(broker):
    store(broker, "t", "a")

    async def main():
        entered, go_on, changes = asyncio.Event(), asyncio.Event(), []

        async def note(gained, lost):
            entered.set()
            await go_on.wait()
            changes.append((gained, lost))

        async with aio.Consumer(broker).reader("t", group="g", on_assignment=note) as reader:
            reading = asyncio.ensure_future(anext(reader))
            await entered.wait()
            reading.cancel()
            await asyncio.wait([reading])
            go_on.set()
            assert (await anext(reader)).value == b"a"
            assert changes == [([("t", 0)], [])]

    asyncio.run(main())


def test_hook_may_read(broker):
    store(broker, "t", "a", "b")

    async def main():
        async def skip_one(gained, lost):
            await anext(reader)

        async with aio.Consumer(broker).reader("t", group="g", on_assignment=skip_one) as reader:
            assert (await asyncio.wait_for(anext(reader), 60)).value == b"b"

    asyncio.run(main())


def test_atomic_commit_takes_no_thread_and_closing_does_not_wait_for_it(tmp_path):
    command = ["broker-server", "--data", tmp_path, "--listen", "127.0.0.1:0"]

    async def main(server, address):
        writer = await aio.Producer(address, reconnect_timeout=3600).atomic_writer(["t"])
        await writer.set_bookmark("rows", "1")
        await writer.commit()
        assert await writer.bookmark("rows") == b"1"
        server.kill()
        await writer.write("t", "x")
        threads = thread_ids()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(writer.commit(), 0.05)
        assert thread_ids() <= threads
        with pytest.raises(runnel.UnavailableError):
            await writer.close(0.05)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            asyncio.run(main(server, server.stdout.readline().split()[-1]))
        finally:
            server.kill()
