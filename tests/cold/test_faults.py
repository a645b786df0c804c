import dataclasses
import signal
import subprocess
import threading
import time

import confluent_kafka
import pytest
from harness import eventually, run
from proxy import Answer, Request, s3_error
from stores import in_parts, lines


def lose_answer(request):
    request.forward()


def test_passing_faults_are_retried_within_one_upload(store, proxy, s3):
    left = proxy.on_first(
        begin=lose_answer,
        part=lambda request: s3_error(503, "SlowDown"),
        complete=lambda request: s3_error(200, "InternalError", lead=b"  \n"),
        list=lambda request: Answer(502, b"<html>Bad gateway"),
        get=lambda request: dataclasses.replace(request.forward(), cut_at=1000),
    )
    text = store.write_cold(in_parts())
    assert not left and not s3.uploads(store.prefix) and len(store.objects()) == 1
    parts = [size for kind, _, size in proxy.seen if kind == "part"]
    assert len(parts) == 4 and min(parts[:-1]) >= 5 << 20
    assert store.cli("consume", "t") == text and "error" not in store.log()


def test_a_request_that_fails_late_is_the_only_one_that_is_made_again(store, proxy):
    stalled = []
    retried = threading.Event()

    def rule(request):
        kinds = [kind for kind, _ in stalled]
        if request.kind == "part" and "part" not in kinds:
            stalled.append(("part", request.path))
            proxy.released.wait()
        elif ("part", request.path) in stalled:
            retried.set()
        elif request.kind == "complete" and "complete" not in kinds:
            stalled.append(("complete", request.path))
            retried.wait(60)
            return s3_error(200, "InternalError")
        return request.forward()

    texts = {name: store.write(lines(450, 20_000), name=name) for name in ("one", "two")}
    proxy.rule = rule
    for name in texts:
        store.cool(name)
    for name, text in texts.items():
        store.await_cold(name)
        assert store.cli("consume", name) == text
    assert len(stalled) == sum(kind == "begin" for kind, _, _ in proxy.seen) == 2


@pytest.mark.parametrize("fault", [lose_answer, lambda request: Answer(200, b" ")])
def test_a_completion_with_no_clear_answer(store, proxy, fault):
    left = proxy.on_first(complete=fault)
    text = store.write_cold(in_parts())
    assert not left and store.cli("consume", "t") == text


@pytest.mark.parametrize(
    "fault",
    [
        lambda request: s3_error(500, "InternalError"),
        lambda request: dataclasses.replace(answer := request.forward(), body=answer.body[::-1]),
        lambda request: dataclasses.replace(request.forward(), headers={}),
        lambda request: None,
        lambda request: s3_error(200, "InternalError"),
    ],
)
def test_a_reader_does_not_notice_a_passing_fault(store, proxy, fault):
    text = store.write_cold(lines(100))
    left = proxy.on_first(get=fault)
    assert store.cli("consume", "t") == text and not left


def test_no_file_goes_for_an_object_that_the_store_has_only_claimed(store, proxy):
    proxy.rule = lambda request: Answer(200) if request.kind == "put" else request.forward()
    text = store.write(lines(100))
    store.cool()
    eventually(lambda: "is missing" in store.health())
    assert store.files() and store.topic()["cold_bytes"] == 0
    proxy.heal()
    store.await_cold()
    assert store.cli("consume", "t") == text and len(store.objects()) == 1


def test_no_file_goes_for_an_object_that_differs_outside_its_batches(store, proxy):
    def garble_the_header(request):
        answer = request.forward()
        garbled = dataclasses.replace(answer, body=b"?" + answer.body[1:])
        return garbled if request.kind == "get" else answer

    proxy.rule = garble_the_header
    store.write(lines(100))
    store.cool()
    eventually(lambda: "other bytes than it was given" in store.health())
    assert store.files() and store.topic()["cold_bytes"] == 0


def write_cold_table(store, *settings):
    """3 MB of cold records, of which local ones replace every fifth."""
    store.cli("topic", "create", "t", "--compact", "on", "--cold-after", "1ms", *settings)
    for part in range(5):
        table = "".join(f"{part}-{key}={key:20000}\n" for key in range(30))
        store.cli("produce", "t", "--key-separator", "=", "--flush-bytes", "100k", stdin=table)
        store.await_cold()
    store.cli("topic", "alter", "t", "--cold-after", "off")
    changes = "".join(f"{part}-{key}=new\n" for part in range(5) for key in range(0, 30, 5))
    store.cli("produce", "t", "--key-separator", "=", stdin=changes)


@pytest.mark.parametrize("limit", ["cap", "segment size"])
def test_a_cold_table_comes_back_one_copy_at_a_time(store, proxy, limit):
    if limit == "cap":
        store.restart(*store.options, "--max-bytes", "1MiB")
    write_cold_table(store, *([] if limit == "cap" else ["--segment-size", "400k"]))
    proxy.rule = lambda request: (
        s3_error(403, "AccessDenied") if request.kind == "put" else request.forward()
    )
    store.cool()
    for _ in range(3):
        assert "AccessDenied" in store.cli("topic", "compact", "t", status=1)
    topic = store.topic()
    assert topic["bytes"] - topic["cold_bytes"] < 600_000
    store.cli("produce", "other", stdin=lines(10, 20_000))
    proxy.heal()
    eventually(lambda: store.health().endswith("OK!"))
    store.cli("topic", "compact", "t")
    store.await_cold()
    assert store.cli("consume", "t").count("\n") == 150


def test_a_fetch_that_has_failed_slowly_does_not_hold_back_the_next_compaction(store, proxy):
    write_cold_table(store)

    def refuse_slowly(request):
        eventually(lambda: "takes seconds to answer" in store.health())
        return s3_error(403, "AccessDenied")

    proxy.on_first(get=refuse_slowly)
    assert "AccessDenied" in store.cli("topic", "compact", "t", status=1)
    store.cli("topic", "compact", "t")


def test_compaction_waits_for_each_slow_upload_whatever_ails_another_topic(store, proxy):
    store.restart(*store.options, "--max-bytes", "1MiB")
    write_cold_table(store)
    store.write(lines(100), name="bad")
    [file] = store.files("bad")
    file.write_bytes(file.read_bytes()[:500] + b"?" + file.read_bytes()[501:])
    store.cool("bad")
    eventually(lambda: "of topic 'bad' stays out" in store.health())
    local_bytes = []

    def look_and_linger(request):
        if request.kind == "put":
            time.sleep(0.2)
            local_bytes.append((now := store.topic())["bytes"] - now["cold_bytes"])
        return request.forward()

    proxy.rule = look_and_linger
    store.cool()
    store.cli("topic", "compact", "t")
    store.await_cold()
    assert len(local_bytes) >= 5 and max(local_bytes) < 600_000


def test_a_cold_table_that_would_stay_on_the_disk_leaves_writers_their_room(store):
    store.restart(*store.options, "--max-bytes", "1MiB")
    write_cold_table(store)
    assert "cap has no room" in store.cli("topic", "compact", "t", status=1)
    store.cli("produce", "other", stdin=lines(30, 20_000))


def test_a_missing_object_stops_only_its_own_kafka_partition(store, s3):
    store.cli("topic", "create", "t", "--partitions", "3", "--cold-after", "1ms")
    for partition in range(3):
        store.cli("produce", "t", "--partition", partition, stdin=f"{partition}\n")
        store.await_cold()
    s3.ask("DELETE", f"/{min(store.objects())}")
    consumer = confluent_kafka.Consumer({"bootstrap.servers": store.kafka, "group.id": "g"})
    consumer.assign([confluent_kafka.TopicPartition("t", index, 0) for index in range(3)])
    got = {}

    def has_heard_of_all():
        got.update({message.partition(): message for message in consumer.consume(9, 0.05)})
        return len(got) == 3

    eventually(has_heard_of_all)
    consumer.close()
    assert got[0].error().code() == confluent_kafka.KafkaError.INVALID_MSG
    assert [got[1].value(), got[2].value()] == [b"1", b"2"]


@pytest.mark.parametrize(
    "rule, cause",
    [
        (lambda request: s3_error(403, "AccessDenied"), "403 AccessDenied"),
        (lambda request: s3_error(404, "NoSuchBucket"), "404 NoSuchBucket"),
        (lambda request: None, "Empty reply"),
    ],
)
def test_an_outage_is_named_and_stops_only_cold_reads(store, proxy, tmp_path, rule, cause):
    old = store.write_cold(lines(100))
    store.write_cold(lines(1), name="doomed")
    proxy.rule = rule
    eventually(lambda: cause in store.health())
    assert "DEGRADED" in store.health() and store.metric("cold_store_up") == 0
    new = store.write(lines(100))
    assert store.cli("consume", "t", "--from", "100") == new
    store.cli("topic", "delete", "doomed", "--yes")
    assert cause in store.cli("consume", "t", "--skip-damage", status=1)
    status, text = store.get("/v1/topics/t/records?partition=0&from=0")
    assert status == 503 and cause in text
    report = run("runnel", "backup", store.data, tmp_path / "backup", status=1)
    assert cause in report and "cannot read offsets" not in report
    proxy.heal()
    store.await_cold()
    eventually(lambda: store.health().endswith("OK!") and len(store.objects()) == 2)
    assert store.cli("consume", "t") == old + new


def test_readers_that_wait_for_a_stalled_store_hold_up_nobody(store, proxy):
    old = store.write_cold(in_parts())
    proxy.rule = proxy.stall
    command = ["runnel", "consume", "t", "--access", "relayed", "--broker", store.address]
    waiting = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(16)]
    eventually(lambda: "takes seconds to answer" in store.health())
    text = lines(100, 20_000)
    store.cli("produce", "live", "--access", "relayed", stdin=text)
    assert store.cli("consume", "live", "--access", "relayed") == text
    assert all(reader.poll() is None for reader in waiting)
    proxy.released.set()
    assert all(reader.communicate()[0] == old for reader in waiting)


def test_a_kafka_consumer_gets_its_live_partitions_while_its_cold_ones_wait(store, proxy):
    old = store.write_cold(lines(5))
    store.write("", name="live")
    proxy.seen.clear()
    proxy.rule = lambda request: (proxy.stall if request.kind == "get" else Request.forward)(
        request
    )
    consumer = confluent_kafka.Consumer({"bootstrap.servers": store.kafka, "group.id": "g"})
    consumer.assign([confluent_kafka.TopicPartition(name, 0, 0) for name in ("t", "live")])
    eventually(lambda: consumer.poll(0.01) or any(kind == "get" for kind, _, _ in proxy.seen))
    store.cli("produce", "live", stdin="new\n")
    assert eventually(lambda: consumer.consume(1, 0.05))[0].value() == b"new"
    assert sum(kind == "get" for kind, _, _ in proxy.seen) == 1, "it has waited for a time-out"
    eventually(lambda: "takes seconds to answer" in store.health())
    proxy.released.set()
    assert eventually(lambda: consumer.consume(1, 0.05))[0].value().decode() == old.split("\n")[0]
    consumer.close()


def test_no_second_copy_is_made_while_the_first_cannot_be_deleted(store, proxy):
    refusal = s3_error(403, "AccessDenied")
    proxy.rule = lambda request: refusal if request.kind == "list" else request.forward()
    text = store.write(in_parts())
    store.cool()
    eventually(lambda: sum(kind == "delete" for kind, _, _ in proxy.seen) >= 3)
    assert sum(kind == "begin" for kind, _, _ in proxy.seen) == 1
    assert not store.objects() and "cannot list the uploads" in store.health()
    proxy.heal()
    store.await_cold()
    assert store.cli("consume", "t") == text


def test_a_topic_that_has_lost_its_cold_store_is_named(store):
    store.write(lines(1), "--cold-after", "1d")
    store.restart(*store.plain_options)
    assert "DEGRADED: the old records of topic 't' stay" in store.health()
    store.cli("topic", "alter", "t", "--cold-after", "off")
    assert store.health().endswith("OK!")


def test_a_stalled_store_does_not_keep_the_broker_from_stopping(store, proxy):
    proxy.rule = lambda request: (proxy.stall if request.kind == "put" else Request.forward)(
        request
    )
    store.write(lines(10), "--cold-after", "1ms")
    eventually(lambda: any(kind == "put" for kind, _, _ in proxy.seen))
    store.stop()
    assert list(store.data.glob("topics/*/*.seg"))


@pytest.mark.parametrize("step", ["begin", "part", "complete", "get", "delete"])
def test_a_kill_at_any_step_loses_nothing_and_leaves_nothing(store, proxy, s3, step):
    killed = threading.Event()

    def kill(request):
        request.forward()
        store.send(signal.SIGKILL)
        killed.set()

    text = store.write(in_parts())
    store.write_cold(lines(1), name="doomed")
    proxy.on_first(**{step: kill})
    if step != "delete":
        store.cool()
        assert killed.wait(60)
        store.restart()
    store.cli("topic", "delete", "doomed", "--yes")
    if step == "delete":
        assert killed.wait(60)
        store.restart()
        store.cool()
    store.await_cold()
    eventually(lambda: len(store.objects()) == 1 and not s3.uploads(store.prefix))
    assert store.cli("consume", "t") == text


def test_wrong_credentials_are_named(new_store, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    store = new_store()
    store.start()
    eventually(lambda: "SignatureDoesNotMatch" in store.health())


def test_variables_from_a_file_with_crlf_work(new_store, proxy, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url + "/\r")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "runnel\r")
    store = new_store()
    store.start(*store.plain_options, "--cold-store", store.location + "/")
    text = store.write_cold(lines(10))
    store.restart()
    assert store.cli("consume", "t") == text


def test_bad_settings_are_refused(new_store, monkeypatch):
    store = new_store()
    for url in ["bucket", "s3://", "s3:///a", "s3://b//a", "s3://b/../a", "s3://b/a?b", "s3://b/é"]:
        assert "s3://BUCKET/PREFIX" in store.refusal("--cold-store", url)
    assert "--cold-cache must be" in store.refusal(*store.options, "--cold-cache", "1MiB")
    assert "need --cold-store" in store.refusal("--default-cold-after", "1d")
    monkeypatch.setenv("AWS_S3_ADDRESSING_STYLE", "host")
    assert "must be auto, path or virtual" in store.refusal(*store.options)
    monkeypatch.setenv("AWS_S3_ADDRESSING_STYLE", "virtual")
    assert "no IP address" in store.refusal(*store.options)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "localhost:9000")
    assert "AWS_ENDPOINT_URL must be" in store.refusal(*store.options)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "AWS_ACCESS_KEY_ID" in store.refusal(*store.options)
    store.start(*store.plain_options)
    assert "--cold-store" in store.cli("topic", "create", "t", "--cold-after", "1d", status=2)


def test_rejecting_a_cold_item_needs_no_cold_store(store, proxy):
    def take():
        return store.cli("queue", "take", "jobs", "--lease", "1h").split()[0]

    store.cli("queue", "add", "jobs", "old")
    old = take()
    store.cool("queues/jobs")
    store.await_cold("queues/jobs")
    store.cli("topic", "alter", "queues/jobs", "--cold-after", "off")
    store.cli("queue", "add", "jobs", "acked", "rejected")
    proxy.rule = lambda request: s3_error(503, "SlowDown")
    store.restart()
    store.cli("queue", "reject", "jobs", old)
    store.cli("queue", "ack", "jobs", take())
    store.cli("queue", "reject", "jobs", take())
    assert store.cli("consume", "dead-letters/jobs") == "rejected\n"
    proxy.heal()
    eventually(lambda: store.cli("consume", "dead-letters/jobs") == "rejected\nold\n")
