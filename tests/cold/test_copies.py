import dataclasses
import os
import shutil
import signal
from contextlib import closing

import pytest
from harness import eventually, own_host, run
from harness.postgres import Postgres
from stores import in_parts, lines


def delete_topic_and_wait(store):
    """Objects go in turn, so a later one shows that any of this topic's would have gone."""
    store.cli("topic", "delete", "t", "--yes")
    store.write_cold(lines(1), name="marker")
    marker = store.topic("marker")["id"]
    store.cli("topic", "delete", "marker", "--yes")
    eventually(lambda: not any(marker in key for key in store.objects()))


def test_two_stores_share_a_prefix(store, new_store):
    other = new_store()
    other.start()
    text = store.write_cold(lines(100))
    other.write_cold(lines(100))
    delete_topic_and_wait(other)
    assert len(store.objects()) == 1 and store.cli("consume", "t") == text


def test_a_backup_needs_nothing_of_its_original(store, new_store, proxy):
    text = store.write_cold(lines(100))
    backup, other = new_store(), new_store()
    run("runnel", "backup", store.data, backup.data)
    text += store.write_cold(lines(100))
    proxy.seen.clear()
    run("runnel", "backup", store.data, backup.data)
    assert sum(kind == "get" for kind, _, _ in proxy.seen) == 1
    refusal = run("runnel", "backup", store.data, backup.data, "--without-cold", status=1)
    assert "is a whole backup" in refusal
    store.stop()
    run("runnel", "backup", store.data, other.data)
    store.start()

    other.start()
    other.await_cold()
    delete_topic_and_wait(other)
    assert store.cli("consume", "t") == text
    delete_topic_and_wait(store)
    backup.start(*backup.plain_options)
    assert not store.objects() and backup.cli("consume", "t") == text


def test_a_backup_verifies_the_bytes_that_it_keeps(store, proxy, tmp_path):
    def garble(request):
        answer = request.forward()
        return dataclasses.replace(answer, body=answer.body[:-9] + b"?" + answer.body[-8:])

    store.write_cold(lines(100))
    proxy.on_first(get=garble)
    assert "checksum" in run("runnel", "backup", store.data, tmp_path / "backup", status=1)
    run("runnel", "backup", store.data, tmp_path / "backup")
    run("runnel", "verify", tmp_path / "backup")


def test_what_a_moved_store_has_deleted_goes_once_it_adopts(store):
    store.write_cold(lines(100))
    store.stop()
    store.data = store.catalog = store.data.rename(store.data.with_name("moved"))
    store.start()
    delete_topic_and_wait(store)
    assert store.objects()
    store.restart(*store.options, "--adopt-cold-store")
    eventually(lambda: not store.objects())


def test_a_stopped_store_needs_the_credentials_to_be_verified(store, monkeypatch):
    store.write_cold(lines(100))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    run("runnel", "verify", store.data)
    store.stop()
    assert "AWS_ACCESS_KEY_ID" in run("runnel", "verify", store.data, status=1)


def test_a_copy_reads_the_objects_and_never_deletes_them(store, new_store):
    text = store.write_cold(lines(100))
    objects = store.objects()
    light, copied = new_store(), new_store()
    run("runnel", "backup", store.data, light.data, "--without-cold")
    assert not list(light.data.glob("topics/*/*.seg"))
    store.stop()
    shutil.copytree(store.data, copied.data)
    for copy in (light, copied):
        copy.start()
        assert "is a copy" in copy.log()
        assert text + copy.write_cold(lines(100)) == copy.cli("consume", "t")
        delete_topic_and_wait(copy)
        assert store.objects() == objects
    store.start()
    assert store.cli("consume", "t") == text and "is a copy" not in store.log()


def test_an_original_deletes_nothing_of_a_copy_that_has_run_until_it_adopts(store, new_store):
    text = store.write_cold(lines(100))
    shared = store.objects()
    light = new_store()
    run("runnel", "backup", store.data, light.data, "--without-cold")
    light.start()
    light.stop()
    store.write_cold(lines(100))
    store.cli("topic", "delete", "t", "--yes")
    eventually(lambda: "a copy of this store needs 1 of" in store.log())
    eventually(lambda: store.objects() == shared)
    light.start()
    assert light.cli("consume", "t") == text
    light.stop()
    store.restart(*store.options, "--adopt-cold-store")
    eventually(lambda: not store.objects() and not store.claims())


def test_a_snapshot_that_is_the_same_in_every_bit_deletes_nothing_of_its_original(store, tmp_path):
    """The two take turns at one path, and share the file that tells other copies apart."""
    text = store.write_cold(lines(100))
    snapshot, original = tmp_path / "snapshot", tmp_path / "original"
    store.send(signal.SIGSTOP)
    os.waitid(os.P_ALL, 0, os.WSTOPPED)
    shutil.copytree(store.data, snapshot, ignore=shutil.ignore_patterns("cold-owner"))
    os.link(store.data / "cold-owner", snapshot / "cold-owner")
    store.send(signal.SIGCONT)
    store.stop()
    store.data.rename(original)
    snapshot.rename(store.data)
    store.start()
    delete_topic_and_wait(store)
    store.stop()
    store.data.rename(snapshot)
    original.rename(store.data)
    store.start()
    assert store.cli("consume", "t") == text and "is a copy" not in store.log()


@pytest.mark.parametrize("lost", ["catalog", "disk"])
def test_a_salvage_takes_one_store_from_a_prefix_that_a_backup_shares(store, new_store, lost):
    text = store.write_cold(lines(100))
    restored, saved = new_store(), new_store()
    run("runnel", "backup", store.data, restored.data)
    text += store.write_cold(lines(100))
    store.stop()
    own_claims = store.claims()
    restored.start()
    restored.write_cold(lines(100))
    restored.stop()
    if lost == "disk":
        shutil.rmtree(store.data)
    store.copy_objects_to(store.data)
    if lost == "disk":
        assert "of two stores" in run("runnel", "salvage", store.data, saved.data, status=1)
        store.copy_objects_to(store.data, *store.claims())
        assert "several stores" in run("runnel", "salvage", store.data, saved.data, status=1)
        for claim in store.claims() - own_claims:
            (store.data / "topics" / claim.split("/")[-1]).unlink()
    assert "are left out" in run("runnel", "salvage", store.data, saved.data)
    saved.start(*saved.plain_options)
    assert saved.cli("consume", "t") == text


def test_a_store_that_has_moved_adopts_its_objects(store, new_store, s3):
    text = store.write_cold(lines(100))
    store.stop()
    assert f"has records in {store.location}" in store.refusal(*store.plain_options)
    moved = new_store()
    shutil.copytree(store.data, moved.data)
    [key] = store.objects()
    moved.prefix += "-new"
    s3.ask("PUT", "/" + key.replace(store.prefix, moved.prefix), s3.ask("GET", f"/{key}"))
    elsewhere = [*moved.plain_options, "--cold-store", store.location + "-new"]
    assert "--adopt-cold-store" in moved.refusal(*elsewhere)
    mistyped = ["--cold-store", store.location + "-nwe", "--adopt-cold-store"]
    assert "are not found in" in moved.refusal(*mistyped)
    moved.start(*elsewhere, "--adopt-cold-store")
    moved.restart(*elsewhere)
    assert moved.cli("consume", "t") == text
    delete_topic_and_wait(moved)
    assert not moved.objects()


def test_a_standby_takes_over_the_objects_and_a_half_done_upload(new_store, proxy, s3, tmp_path):
    first, second = new_store(), new_store()
    with closing(Postgres(own_host())) as postgres:
        journal = ["--journal", postgres.url(postgres.new_database())]
        for number, broker in enumerate((first, second)):
            broker.data, broker.catalog = tmp_path / "shared", tmp_path / f"catalog{number}"
            broker.start(*broker.options, *journal)
        text = first.write_cold(lines(100))
        first.cli("topic", "alter", "t", "--cold-after", "off")
        text += first.write(in_parts())
        left = proxy.on_first(part=lambda request: first.send(signal.SIGKILL))
        first.cool()
        eventually(lambda: not left and second.leads())
        second.await_cold()
        assert second.cli("consume", "t") == text
        eventually(lambda: len(second.objects()) == 2 and not s3.uploads(second.prefix))
        delete_topic_and_wait(second)
        assert not second.objects()
        second.stop()
