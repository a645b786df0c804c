import json
import re
import signal
import socket
import struct
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import confluent_kafka
from harness import eventually, run
from harness.seaweed import BUCKET, KEY_ID, SECRET
from stores import in_parts, lines


def read_with_kafka(store, count):
    consumer = confluent_kafka.Consumer({"bootstrap.servers": store.kafka, "group.id": "g"})
    consumer.assign([confluent_kafka.TopicPartition("t", 0, 0)])
    values = []
    eventually(lambda: values.extend(consumer.consume(999, 0.05)) or len(values) >= count)
    consumer.close()
    return "".join(message.value().decode() + "\n" for message in values)


def read_with_http(store, count):
    values = []
    while len(values) < count:
        status, text = store.get(f"/v1/topics/t/records?partition=0&from={len(values)}")
        assert status == 200, text
        values += [record["value"] + "\n" for record in json.loads(text)["records"]]
    return "".join(values)


def test_every_reader_crosses_the_tiers(store, tmp_path):
    text = store.write_cold(in_parts(), "--segment-size", "10MiB")
    store.cli("topic", "alter", "t", "--cold-after", "off")
    text += store.write(lines(100))
    topic = store.topic()
    assert 0 < topic["bytes"] - topic["cold_bytes"] < 10_000
    assert len(store.objects()) == 2 and len(store.files()) == 1

    assert store.cli("consume", "t", "--access", "direct") == text
    assert store.cli("consume", "t", "--access", "relayed") == text
    assert read_with_http(store, 1000) == text
    assert read_with_kafka(store, 1000) == text
    assert run("test-actor", "notified", store.address) == text
    token = tmp_path / "token"
    token.write_text(store.cli("user", "create", "ann"))
    assert "read" in store.cli("consume", "t", "--token-file", token, status=1)
    store.cli("user", "grant", "ann", "read", "--topic", "t")
    assert store.cli("consume", "t", "--token-file", token) == text

    assert " local, 17.2 MiB cold" in store.cli("topic", "describe", "t")
    assert store.metric('topic_cold_bytes{topic="t"}') == topic["cold_bytes"]
    assert (store.metric("cold_objects"), store.metric("cold_store_up")) == (2, 1)
    assert json.loads(store.get("/console/summary")[1])["cold_bytes"] == topic["cold_bytes"]
    assert store.health() == "Healthcheck: OK!"
    store.restart()
    assert store.topic() == topic


def test_an_open_segment_is_sealed_by_age_and_its_writer_goes_on(store):
    store.cli("topic", "create", "t", "--cold-after", "100ms", "--durability", "buffered")
    command = ["runnel", "produce", "t", "--exclusive", "--broker", store.address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as writer:
        for count in (1, 2):
            writer.stdin.write(f"{count}\n")
            writer.stdin.flush()
            eventually(lambda count=count: store.topic()["records"] == count)
            eventually(lambda: (now := store.topic())["cold_bytes"] == now["bytes"])
    assert writer.returncode == 0
    assert store.cli("consume", "t") == "1\n2\n"


def test_young_records_stay(store):
    store.write(lines(10), "--cold-after", "1h", name="young")
    store.write_cold(lines(10))
    assert store.topic("young")["cold_bytes"] == 0 and len(store.objects()) == 1


def test_small_files_are_merged_first_and_times_are_still_found(store):
    for number in range(20):
        if number == 12:
            time.sleep(0.002)
            middle = datetime.now(UTC).isoformat()
        store.cli("produce", "t", stdin=f"{number}\n")
    store.cool()
    store.await_cold()
    assert len(store.objects()) == 1
    rest = "".join(f"{number}\n" for number in range(12, 20))
    assert store.cli("consume", "t", "--from", middle) == rest
    assert store.cli("consume", "t", "--from", middle, "--event-time") == rest
    store.cli("group", "reset", "g", "--topic", "t", "--to", middle, "--yes")
    assert store.cli("consume", "t", "--group", "g") == rest


def test_one_partition_of_64_takes_large_requests_and_a_bounded_cache(store, proxy):
    keyed = "".join(f"{n}\t{line}" for n, line in enumerate(lines(40_000, 1000).splitlines(True)))
    store.cli("topic", "create", "t", "--partitions", "64")
    store.cli("produce", "t", "--key-separator", "\t", "--flush-interval", "1h", stdin=keyed)
    expected = store.cli("consume", "t", "--partition", "5")
    store.cool()
    store.await_cold()
    store.restart(*store.options, "--cold-cache", "16MiB")
    proxy.seen.clear()
    assert store.cli("consume", "t", "--partition", "5") == expected
    [size] = store.objects().values()
    assert sum(kind == "get" for kind, _, _ in proxy.seen) <= 2 * (size // (4 << 20) + 1)
    assert 0 < store.metric("cold_cache_bytes") <= 16 << 20


def test_a_kafka_consumer_keeps_its_cold_partitions_in_step(store):
    store.cli("topic", "create", "t", "--partitions", "64")
    # Every fourth has the same key, so the partitions fill at different rates.
    keyed = "".join(f"{n * (n % 4)}\t{n:1000}\n" for n in range(100_000))
    store.cli("produce", "t", "--key-separator", "\t", "--flush-interval", "1h", stdin=keyed)
    store.cool()
    store.await_cold()
    store.restart(*store.options, "--cold-cache", "64MiB")
    consumer = confluent_kafka.Consumer({"bootstrap.servers": store.kafka, "group.id": "g"})
    consumer.assign([confluent_kafka.TopicPartition("t", index, 0) for index in range(64)])
    read = []
    eventually(lambda: read.extend(consumer.consume(9999, 0.05)) or len(read) >= 100_000)
    consumer.close()
    assert sorted(int(message.value()) for message in read) == list(range(100_000))
    assert store.metric("cold_fetched_bytes_total") < 1.5 * store.topic()["bytes"]


def test_a_cold_partition_that_waits_does_not_take_the_turn_of_a_local_one(store):
    store.cli("topic", "create", "t", "--partitions", "3", "--cold-after", "1ms")
    for partition, value in enumerate(["oldest", "waiting"]):
        store.cli("produce", "t", "--partition", partition, stdin=f"{value}\n")
        store.await_cold()
    store.cli("topic", "alter", "t", "--cold-after", "off")
    store.cli("produce", "t", "--partition", "2", stdin="local\n")
    store.cli("consume", "t")
    # A Fetch of version 4 with room for one batch, in the order of a client that has had "oldest".
    fetch = struct.pack(">hhihiiiibih1si", 1, 4, 7, 0, -1, 500, 1, 1, 0, 1, 1, b"t", 3)
    fetch += b"".join(struct.pack(">iqi", partition, 0, 1 << 20) for partition in (1, 2, 0))
    with socket.create_connection(store.kafka.split(":"), 60) as line, line.makefile("rb") as heard:
        line.sendall(struct.pack(">i", len(fetch)) + fetch)
        answer = heard.read(int.from_bytes(heard.read(4), "big"))
    assert re.findall(b"oldest|waiting|local", answer) == [b"local"]


def test_retention_cleaning_and_deletion_remove_objects(store):
    text = store.write_cold(lines(400, 20_000), "--segment-size", "2MiB")
    before = len(store.objects())
    store.cli("topic", "alter", "t", "--retain-bytes", "2MiB")
    eventually(lambda: len(store.objects()) <= 3 < before)
    store.await_cold()
    kept = store.cli("consume", "t")
    assert len(kept) >= 2_000_000 and text.endswith(kept)
    store.write_cold(lines(10), name="other")
    store.cli("topic", "clean", "t", "--yes")
    store.cli("topic", "delete", "other", "--yes")
    eventually(lambda: not store.objects() and not store.claims())


def test_compaction_replaces_only_the_objects_that_change(store):
    store.cli("topic", "create", "t", "--compact", "on", "--cold-after", "1ms")
    store.cli("produce", "t", "--key-separator", "=", stdin="a=old\nb=kept\n")
    store.await_cold()
    first = store.objects()
    store.cli("topic", "compact", "t")
    assert store.objects() == first and not store.files()
    store.cli("produce", "t", "--key-separator", "=", stdin="a=new\n")
    store.cli("topic", "compact", "t")
    store.await_cold()
    eventually(lambda: not first.keys() & store.objects().keys())
    assert store.cli("consume", "t") == "kept\nnew\n"


def test_a_tombstone_erases_its_value_from_an_object_that_is_otherwise_in_use(store):
    table = "".join(f"{key}={'SECRET' if key == 75 else key:>20000}\n" for key in range(150))
    store.cli("produce", "t", "--key-separator", "=", "--flush-bytes", "100k", stdin=table)
    store.cool()
    store.await_cold()
    store.cli("topic", "alter", "t", "--compact", "on", "--segment-size", "400k")
    store.cli("produce", "t", "--json", stdin='{"key": "75", "value": null}\n')
    store.cli("topic", "compact", "t")
    store.await_cold()
    assert not any(b"SECRET" in store.s3.ask("GET", f"/{key}") for key in store.objects())
    assert store.topic()["records"] == 150


def test_an_object_goes_when_its_middle_is_replaced_before_its_ends(store, tmp_path):
    def replace(keys):
        store.cli("produce", "t", "--key-separator", "=", stdin="".join(f"{k}=\n" for k in keys))
        store.cli("topic", "compact", "t")

    table = "".join(f"{key}={key:20000}\n" for key in range(150))
    store.cli("produce", "t", "--key-separator", "=", "--flush-bytes", "100k", stdin=table)
    store.cool()
    store.await_cold()
    [first] = store.objects()
    store.cli("topic", "alter", "t", "--compact", "on", "--segment-size", "400k")
    replace(range(50, 100, 10))
    store.await_cold()
    replace([*range(0, 40, 10), *range(110, 150, 10)])
    assert first not in store.objects()
    run("runnel", "backup", store.data, tmp_path / "backup")
    copied = sum(file.stat().st_size for file in tmp_path.glob("backup/topics/*/*"))
    assert copied < 1.5 * store.topic()["bytes"]


def test_the_cap_counts_only_the_disk(store):
    store.restart(*store.options, "--max-bytes", "1MiB")
    text = "".join(store.write_cold(lines(30, 20_000)) for _ in range(3))
    assert len(text) > 1 << 20 and store.cli("consume", "t") == text


def test_a_damaged_or_missing_object_is_damage(store, s3):
    store.write_cold(lines(100))
    [key] = store.objects()
    sound = s3.ask("GET", f"/{key}")
    store.cli("consume", "t")
    for bytes_now, cause in [
        (sound[:-9] + b"?" + sound[-8:], "checksum"),
        (sound[:400], "cannot read offsets 0 to 99"),
        (None, f"{key} is missing"),
    ]:
        s3.ask("DELETE" if bytes_now is None else "PUT", f"/{key}", bytes_now)
        report = run("runnel", "verify", store.data, status=1)
        assert cause in report and f"of 's3://{BUCKET}/{key}'" in report
        failure = store.cli("consume", "t", status=1)
        assert cause in failure and "the cold store's copy of" in failure
        assert store.get("/v1/topics/t/records?partition=0&from=0")[0] == 500
    store.cli("topic", "alter", "t", "--cold-after", "off")
    store.write("after\n")
    assert "after\n" in store.cli("consume", "t", "--skip-damage", status=1)
    s3.ask("PUT", f"/{key}", b"?" + sound[1:])
    assert f"header of 's3://{BUCKET}/{key}'" in run("runnel", "verify", store.data, status=1)
    s3.ask("PUT", f"/{key}", sound)
    assert "problems: 0" in run("bash", "-c", 'runnel verify "$0" 2>&1', store.data)


def test_a_damaged_file_stays_and_holds_up_no_other(store):
    store.write(lines(100), name="bad")
    [file] = store.files("bad")
    file.write_bytes(file.read_bytes()[:500] + b"?" + file.read_bytes()[501:])
    store.cool("bad")
    eventually(lambda: "of topic 'bad' stays out" in store.health())
    store.write_cold(lines(100))
    assert file.exists() and store.topic("bad")["cold_bytes"] == 0
    store.cli("topic", "delete", "bad", "--yes")
    eventually(lambda: store.health().endswith("OK!") and len(store.objects()) == 1)


def test_salvage_takes_objects_that_were_copied_back(store, new_store):
    text = store.write_cold(lines(100))
    store.stop(signal.SIGKILL)
    store.copy_objects_to(store.data)
    saved = new_store()
    assert "cold store" in run("runnel", "salvage", store.data, saved.data)
    saved.start()
    assert saved.cli("consume", "t") == text


def test_the_example_of_the_manual(new_store):
    store = new_store()
    manual = (Path(__file__).parents[2] / "docs/cold.md").read_text()
    [script] = re.findall(r"```sh\n(.*?)```", manual, re.S)
    own = {"=KEY": f"={KEY_ID}", "=SECRET": f"={SECRET}", "BUCKET": BUCKET}
    own[" &"] = f" --data {store.data} --listen {store.address} & trap 'kill $!; wait' EXIT"
    for theirs, mine in own.items():
        script = script.replace(theirs, mine)
    printed = run("env", f"RUNNEL_BROKER={store.address}", "bash", "-ec", script)
    assert "0 B local, 0 B cold" in printed
