"""The journal that 0.2.0 left at a kill opens whole, with its cold objects."""

import shutil
import signal
from contextlib import closing

import pytest
from golden import COLD_PREFIX, JOURNAL, Node, assert_answers_as_before, journal_options, use_only
from harness import eventually, own_host, run
from harness.brokers import leader_of
from harness.postgres import Postgres
from harness.seaweed import Seaweed


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres(own_host())) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with closing(Seaweed(own_host())) as server:
        use_only(server)
        yield server


@pytest.fixture
def database(postgres):
    name = postgres.new_database()
    postgres.load(JOURNAL / "postgres.sql", name)
    return name


@pytest.fixture
def pair(postgres, database, s3, nodes, tmp_path):
    """The broker that led, with its old catalog, and one that has none."""
    for key in s3.objects(COLD_PREFIX):
        s3.ask("DELETE", f"/{key}")
    for path in JOURNAL.glob("objects/*/*"):
        s3.ask("PUT", f"/{COLD_PREFIX}/{path.parent.name}/{path.name}", path.read_bytes())
    for name in ("data", "catalog0"):
        shutil.copytree(JOURNAL / name, tmp_path / name)
    nodes.extend(Node(tmp_path, n, *journal_options(postgres.url(database))) for n in range(2))
    return nodes


@pytest.mark.parametrize("first", [0, 1], ids=["old catalog", "empty catalog"])
def test_journal_opens_whole_and_a_standby_takes_over(pair, first):
    leader, standby = pair[first], pair[1 - first]
    leader.start()
    eventually(leader.leads)
    assert_answers_as_before(leader, JOURNAL)
    standby.start()
    leader.cli("produce", "warm", stdin="new\n")
    leader.cli("produce", "cold", "--partition", "0", stdin="new\n")
    leader.cli("user", "grant", "reader", "read", "--topic", "cold")
    leader.cli("queue", "ack", "jobs", leader.take("jobs")["waiting"]["lease"])
    leader.await_cold("cold")
    leader.stop(signal.SIGKILL)

    eventually(standby.leads)
    assert standby.cli("consume", "warm", "--group", "g") == "in an entry\nnew\n"
    assert standby.cli("consume", "cold", "--partition", "0") == "old 0\nolder\nnew\n"
    assert len(standby.json("user", "describe", "reader")[0]["permissions"]) == 2
    assert standby.json("queue", "describe", "jobs")[0]["floor"] == 2
    assert "no topic" in standby.cli("topic", "describe", "dropped", status=1)
    standby.verify()
    assert "made anew" not in leader.log() + standby.log()


def tables(postgres, database):
    """All that a broker of 0.2.0 would go by, but for the epoch."""
    entries = "SELECT min(position), max(position) FROM runnel_entries"
    return postgres.sql(f"SELECT format, snapshot, e.* FROM runnel_head, ({entries}) e", database)


def test_upgrade_that_fails_at_its_last_step_changes_nothing_for_0_2_0(pair, postgres, database):
    before = tables(postgres, database)
    snapshots = sorted(pair[0].data.glob("journal/*/*.snapshot"))
    postgres.sql("ALTER TABLE runnel_head ADD CONSTRAINT stays CHECK (format < 3000)", database)
    for node in pair:
        node.start()
        eventually(lambda node=node: "stays" in node.log())
        assert not node.leads()
    assert tables(postgres, database) == before
    assert sorted(pair[0].data.glob("journal/*/*.snapshot")) == snapshots

    postgres.sql("ALTER TABLE runnel_head DROP CONSTRAINT stays", database)
    leader = leader_of(pair)
    assert_answers_as_before(leader, JOURNAL)
    assert int(tables(postgres, database).split("|")[0]) >= 3000
    leader.stop()
    assert_answers_as_before(leader_of(pair), JOURNAL)
    assert "made anew" not in pair[0].log() + pair[1].log()


@pytest.mark.parametrize("evidence", ["a leader has seen", "older than the segments"])
def test_journal_that_has_gone_back_is_not_upgraded(pair, postgres, database, evidence):
    if evidence == "older than the segments":
        for mark in pair[1].data.glob("journal/*/*.reached"):
            mark.unlink()
    postgres.sql("DELETE FROM runnel_entries WHERE position > 5", database)
    before = tables(postgres, database)
    assert evidence in run(*pair[1].command(*pair[1].options), status=1)
    assert tables(postgres, database) == before


def test_store_leaves_a_journal_of_0_2_0(pair):
    pair[1].start(*pair[1].options, "--leave-journal")
    assert_answers_as_before(pair[1], JOURNAL)
