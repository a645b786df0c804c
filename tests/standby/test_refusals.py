"""Moving on to a journal and off it, and all that must not be taken for either."""

import shutil
import signal

import pytest
from harness import eventually, run
from harness.brokers import Broker
from harness.postgres import PASSWORD
from support import health, lines

ALONE = ("--session-timeout", "2s")


def test_store_moves_on_to_a_journal_and_off_it(pair):
    pair.first.start(*ALONE)
    pair.cli("produce", "t", stdin=lines(0, 2))
    assert "another broker is using" in pair.refusal(pair.first)
    pair.first.stop(signal.SIGKILL)
    pair.first.start()
    pair.second.start()
    pair.first.stop()
    pair.cli("produce", "t", stdin=lines(2, 4))
    leaving = [*pair.first.options, "--leave-journal"]
    assert "another broker is using" in pair.refusal(pair.first, *leaving)
    pair.second.stop()
    assert "has a journal: name it with --journal" in pair.refusal(pair.first, *ALONE)

    pair.first.start(*leaving)
    assert pair.cli("consume", "t") == lines(0, 4)
    assert pair.sql("SELECT to_regclass('runnel_head')") == ""
    pair.cli("produce", "t", stdin=lines(4, 6))
    pair.first.stop()
    for options in (ALONE, ()):
        assert "not in step with this store" in pair.refusal(pair.second, *options)

    pair.first.start()
    assert "not in step with this store" in pair.refusal(pair.second)
    shutil.rmtree(pair.second.catalog)
    pair.second.start()
    pair.first.stop()
    assert pair.cli("consume", "t") == lines(0, 6)


def test_broker_without_the_catalog_does_not_start_the_journal(pair):
    pair.first.start(*ALONE)
    pair.cli("user", "create", "billing")
    pair.first.stop()
    # As on another host, which cannot see that directory.
    pair.first.catalog = pair.first.catalog.rename(pair.root / "elsewhere")
    pair.second.start()
    assert not pair.second.leads() and "only the broker that has" in pair.second.log()
    pair.first.start()
    pair.first.stop()
    assert "billing" in pair.cli("user", "list")


def test_journal_of_another_store_is_refused(running, tmp_path_factory):
    stranger = Broker(tmp_path_factory.mktemp("stranger"), 2, "--journal", running.url)
    assert "belongs to another store" in running.refusal(stranger)
    running.stop()
    empty = running.postgres.url(running.postgres.new_database())
    assert "not the one that this store has used" in running.refusal(
        running.first, "--journal", empty
    )


def test_each_broker_needs_a_catalog_of_its_own(running):
    third = Broker(running.root, 2, "--journal", running.url)
    third.catalog = running.second.catalog
    assert "needs a directory of its own" in running.refusal(third)
    third.catalog = running.data
    assert "needs a --catalog of its own" in running.refusal(third)


def test_foreign_file_is_never_discarded(pair):
    pair.first.start()
    pair.second.catalog.mkdir()
    (pair.second.catalog / "catalog.db").write_text("precious")
    assert "cannot use the catalog" in pair.refusal(pair.second)
    assert (pair.second.catalog / "catalog.db").read_text() == "precious"


def test_journal_that_has_gone_back_is_refused_and_can_be_left(running):
    running.cli("produce", "t", stdin=lines(0, 2))
    position = running.sql("SELECT max(position) FROM runnel_entries")
    leader = running.leader()
    standby = running.other(leader)
    standby.stop()
    running.cli("user", "create", "late")
    leader.stop()
    running.sql(f"DELETE FROM runnel_entries WHERE position > {position}")
    assert "gone back in time" in running.refusal(leader)
    assert "gone back in time" in running.refusal(standby)
    assert "the broker that led last" in running.refusal(standby, "--leave-journal")
    shutil.rmtree(standby.catalog)
    assert "gone back in time" in running.refusal(standby)
    leader.start("--leave-journal")
    assert "late" in running.cli("user", "list")
    assert running.cli("consume", "t") == lines(0, 2)


def test_journal_that_goes_back_under_running_brokers_is_refused(running):
    running.cli("topic", "create", "t")
    running.postgres.stop()
    older = running.postgres.directory / "older"
    run("cp", "-a", running.postgres.data, older)
    running.postgres.start()
    running.cli("produce", "t", stdin="kept\n")
    running.postgres.stop()
    newer = running.postgres.data.rename(running.postgres.directory / "newer")
    older.rename(running.postgres.data)
    running.postgres.start()
    for broker in running.brokers:
        eventually(lambda broker=broker: "gone back in time" in broker.log())
        eventually(lambda broker=broker: "cannot lead" in health(broker)[1])
    running.postgres.stop()
    shutil.rmtree(running.postgres.data)
    newer.rename(running.postgres.data)
    running.postgres.start()
    assert running.cli("consume", "t") == "kept\n"


@pytest.mark.parametrize("setting", ["fsync", "synchronous_commit", "full_page_writes"])
def test_setting_that_may_lose_a_commit_is_refused_even_under_a_leader(pair, setting):
    pair.first.start()
    pair.sql(f"ALTER SYSTEM SET {setting} = off")
    pair.sql("SELECT pg_reload_conf()")
    try:
        eventually(lambda: f"with {setting} = off" in pair.first.log())
        assert f"with {setting} = off" in pair.refusal(pair.second)
        assert "cannot lead" in pair.cli("info", "--reconnect-timeout", "1s", status=1)
    finally:
        pair.sql(f"ALTER SYSTEM RESET {setting}")
        pair.sql("SELECT pg_reload_conf()")
    pair.cli("produce", "t", stdin="again\n")


def test_unlogged_table_is_refused_even_under_a_leader(pair):
    pair.first.start()
    pair.sql("ALTER TABLE runnel_entries SET UNLOGGED")
    pair.cli("topic", "create", "t", "--reconnect-timeout", "1s", status=1)
    eventually(lambda: "an unlogged table" in pair.first.log())
    assert "an unlogged table" in pair.refusal(pair.second)


def test_operator_vouches_for_storage_one_setting_at_a_time(pair):
    def vouching(settings):
        return [*pair.first.options, "--journal-safe-without", settings]

    config = pair.root / "broker.conf"
    config.write_text("journal-safe-without = full_page_writes, fsync\n")
    try:
        for setting in ("fsync", "full_page_writes"):
            pair.postgres.configure(setting, "off")
        eventually(lambda: pair.sql("SHOW full_page_writes") == "off")
        assert "name fsync in --journal-safe-without" in pair.refusal(pair.first)
        assert "full_page_writes = off" in pair.refusal(pair.first, *vouching("fsync"))
        for wrong in ("synchronous_commit", "fsync,"):
            assert "takes fsync and full_page_writes" in pair.refusal(pair.first, *vouching(wrong))
        assert "needs --journal" in pair.refusal(pair.first, "--journal-safe-without", "fsync")

        pair.first.start(*vouching("fsync,full_page_writes"))
        pair.second.start(*pair.second.options, "--config", str(config))
        pair.cli("produce", "t", stdin="kept\n")
        pair.first.stop()
        assert pair.cli("consume", "t") == "kept\n"
        pair.postgres.configure("synchronous_commit", "off")
        eventually(lambda: "with synchronous_commit = off" in pair.second.log())
    finally:
        pair.sql("ALTER SYSTEM RESET ALL")
        pair.sql("SELECT pg_reload_conf()")


def test_journal_that_a_later_version_has_upgraded_is_refused_even_by_a_standby(running):
    running.sql("UPDATE runnel_head SET format = format + 1000, epoch = epoch + 1")
    for broker in running.brokers:
        eventually(lambda broker=broker: "upgrade this broker" in broker.log())
    running.first.stop()
    assert "upgrade this broker" in running.refusal(running.first)
    assert not running.second.leads()


def test_password_comes_from_the_environment_too(pair, monkeypatch):
    bare = pair.url.replace(f":{PASSWORD}", "")
    monkeypatch.setenv("PGPASSWORD", "wrong-" + PASSWORD)
    pair.first.start("--journal", bare)
    assert not pair.first.leads() and "password authentication failed" in pair.first.log()
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    pair.second.start("--journal", bare)
    assert pair.second.leads()


@pytest.mark.parametrize("secret", [f"a@{PASSWORD}", f"{PASSWORD}/a", f"{PASSWORD}%zz"])
def test_malformed_url_is_refused_without_its_password(pair, secret):
    refusal = pair.refusal(pair.first, "--journal", pair.url.replace(PASSWORD, secret))
    assert "--journal must be a URL" in refusal and PASSWORD not in refusal


def test_backup_of_a_store_with_a_journal_stands_alone(running):
    running.cli("produce", "t", stdin=lines(0, 3))
    copy = Broker(running.root / "restored", 0)
    run("runnel", "backup", running.data, copy.data)
    running.leader().stop()
    running.cli("produce", "t", stdin=lines(3, 5))
    run("runnel", "backup", running.data, copy.data)
    running.stop()
    assert "needs its leader" in run("runnel", "verify", running.data, status=1)
    copy.catalog = copy.data
    running.brokers.append(copy)
    copy.start(*ALONE)
    assert running.cli("consume", "t") == lines(0, 5)


def test_role_or_schema_that_cannot_hold_a_journal_is_refused_with_no_trace(pair):
    role = f"guest_of_{pair.database}"
    pair.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    pair.sql("REVOKE CREATE ON SCHEMA public FROM public")
    for url in (pair.url.replace("runnel:", f"{role}:"), pair.url + "?options=-csearch_path%3Dno"):
        assert "the journal cannot be made" in pair.refusal(pair.first, "--journal", url)
    pair.first.start(*ALONE)


def test_schema_of_its_own_serves_beside_another_store(running):
    running.sql("CREATE SCHEMA own")
    other = Broker(running.root / "other", 2)
    other.data.parent.mkdir()
    running.brokers.append(other)
    other.start("--journal", running.url + "?options=-csearch_path%3Down,public")
    assert other.leads() and running.first.leads()


def test_standby_finds_out_at_its_start_that_a_port_is_taken(running):
    third = Broker(running.root, 2, "--journal", running.url)
    third.kafka = running.leader().kafka
    assert "already in use" in running.refusal(third)
