import json
import os
import shutil
import signal
import ssl
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer
from harness import eventually, run
from pooler import Pooler
from support import Stream, health, http, lines


def hand_over(pair, leader):
    leader.stop()


def kill(pair, leader):
    leader.stop(signal.SIGKILL)


def lose_the_disk(pair, leader):
    leader.stop(signal.SIGKILL)
    shutil.rmtree(leader.catalog)


def pause(pair, leader):
    leader.send(signal.SIGSTOP)
    eventually(pair.other(leader).leads)
    leader.send(signal.SIGCONT)


@pytest.mark.parametrize("fault", [hand_over, kill, lose_the_disk, pause])
def test_clients_carry_on_with_each_record_once(running, fault):
    ways = [["--access", "direct"], ["--access", "relayed"], ["--exclusive"]]
    streams = [Stream(running, f"t{index}", *way) for index, way in enumerate(ways)]
    for _ in range(2):
        leader = running.leader()
        for stream in streams:
            stream.send()
            stream.settle()
            stream.send()
        fault(running, leader)
        for stream in streams:
            stream.send()
            stream.settle()
        if not leader.runs():
            leader.start()
        assert running.leader() is not leader


def test_brokers_that_start_together_agree(pair):
    for broker in pair.brokers:
        broker.launch()
    leader = pair.leader()
    pair.cli("produce", "t", stdin="one\n")
    leader.stop()
    assert pair.cli("consume", "t") == "one\n"


def test_standby_says_what_it_is(running):
    standby = running.other(running.leader())
    assert health(running.leader())[0] == 200
    status, text = health(standby)
    assert status == 503 and "standing by" in text
    assert http(standby, "/v1/topics")[0] == 503
    assert "standing by" in run("runnel", "info", "--broker", standby.address, status=1)
    assert "closing the connection" not in standby.log()
    running.leader().stop()
    eventually(lambda: health(standby)[0] == 200)


def test_users_groups_settings_and_buffered_offsets_carry_over(running):
    token = running.root / "billing"
    token.write_text(running.cli("user", "create", "billing"))
    running.cli("user", "grant", "billing", "read", "--topic", "t", "--group", "g")
    running.cli("topic", "create", "t", "--durability", "buffered", "--retain-age", "1h")
    running.cli("produce", "t", stdin=lines(0, 5))
    consume = ["consume", "t", "--group", "g", "--token-file", token]
    assert running.cli(*consume, "--count", "2") == lines(0, 2)
    before = running.cli("topic", "describe", "t", "--json")
    lose_the_disk(running, running.leader())
    assert running.cli("topic", "describe", "t", "--json") == before
    assert running.cli(*consume) == lines(2, 5)
    assert "billing" in running.cli("produce", "t", "--token-file", token, stdin="x\n", status=1)


def test_queue_keeps_its_leases_there_and_back(running):
    def ask(verb, body):
        def answer():
            status, text = http(running.leader(), f"/v1/queues/jobs/{verb}", body)
            return status not in (None, 503) and (status, text)

        return eventually(answer)

    def take():
        return json.loads(ask("take", {"lease_ms": 600_000})[1])["items"]

    ask("items", {"items": [{"value": value} for value in "abc"]})
    (first,) = take()
    pause(running, running.leader())
    (second,) = take()
    assert ask("ack", {"lease": first["lease"]})[0] < 300
    kill(running, running.leader())
    (third,) = take()
    assert [item["value"] for item in (first, second, third)] == ["a", "b", "c"]
    assert ask("ack", {"lease": second["lease"]})[0] < 300
    assert take() == []


def test_kafka_clients_find_the_leader_through_their_bootstrap_list(running):
    bootstrap = ",".join(broker.kafka for broker in running.brokers)
    common = {"bootstrap.servers": bootstrap, "reconnect.backoff.max.ms": 200, "log_level": 0}
    producer = Producer({**common, "enable.idempotence": True, "batch.num.messages": 10})
    sent = 0
    for fault in (kill, pause, hand_over):
        leader = running.leader()
        for number in range(sent, sent := sent + 2000):
            producer.produce("t", str(number))
        eventually(lambda: len(producer) < 1900 or producer.poll(0.001) < 0)
        fault(running, leader)
        assert producer.flush(60) == 0
        if not leader.runs():
            leader.start()
    assert running.cli("consume", "t") == lines(0, sent)

    group = {"group.id": "g", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({**common, **group})
    consumer.subscribe(["t"])
    (message,) = eventually(lambda: consumer.consume(1, 0.05))
    consumer.commit(message, asynchronous=False)
    consumer.close()
    kill(running, running.leader())
    assert running.cli("consume", "t", "--group", "g", "--count", "1") == "1\n"


def test_deposed_leader_answers_nothing(running):
    old = running.leader()
    alone = ["--broker", old.address, "--reconnect-timeout", "1s"]
    command = ["runnel", "produce", "t", "--print-acks", *alone]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as writer:
        print("before", file=writer.stdin, flush=True)
        assert writer.stdout.readline() == "1\n"
        # Its session lives on, so only the epoch can stop it.
        old.send(signal.SIGSTOP)
        running.other(old).send(signal.SIGSTOP)
        running.sql("UPDATE runnel_head SET epoch = epoch + 1")
        position = running.sql("SELECT max(position) FROM runnel_entries")
        running.sql("ALTER DATABASE " + running.database + " SET synchronous_commit = off")
        old.send(signal.SIGCONT)
        acks, errors = writer.communicate("after\n")
    assert writer.returncode == 1 and acks == "" and "standing by" in errors
    assert running.sql("SELECT max(position) FROM runnel_entries") == position
    assert "no longer takes this broker for leader" in old.log()


@pytest.mark.parametrize("crash", [False, True])
def test_commits_wait_while_postgres_is_away(running, crash):
    stream = Stream(running, "t")
    stream.send()
    stream.settle()
    running.postgres.stop(crash)
    try:
        stream.send()
        refusal = running.cli("produce", "t", "--reconnect-timeout", "1s", stdin="x\n", status=1)
        assert "no broker leads" in refusal and "cannot use its journal" in refusal
        eventually(lambda: [health(broker)[0] for broker in running.brokers] == [503, 503])
        assert stream.committed() == 200
    finally:
        running.postgres.start()
    stream.settle()
    eventually(lambda: health(running.leader())[0] == 200)


def test_leader_gives_up_on_a_postgres_that_does_not_answer(running):
    stream = Stream(running, "t")
    backend = int(running.sql("SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted"))
    leader = running.leader()
    os.kill(backend, signal.SIGSTOP)
    try:
        stream.send()
        eventually(lambda: "PostgreSQL does not answer" in leader.log())
    finally:
        os.kill(backend, signal.SIGCONT)
    stream.settle()


def test_damaged_copy_is_made_anew(running):
    running.cli("produce", "t", stdin=lines(0, 3))
    leader = running.leader()
    running.stop()
    with (leader.catalog / "catalog.db").open("r+b") as catalog:
        catalog.seek(200)
        catalog.write(b"rot")
    leader.start()
    assert running.cli("consume", "t") == lines(0, 3)
    assert "made anew" in leader.log()


def test_journal_stays_bounded_and_an_empty_broker_joins_from_a_snapshot(pair):
    def oldest_entry():
        return int(pair.sql("SELECT min(position) FROM runnel_entries"))

    pair.second.start()
    pair.second.stop()
    pair.first.start()
    pair.cli("topic", "create", "t", "--partitions", "1024")
    keyed = "".join(json.dumps({"key": str(n), "value": ""}) + "\n" for n in range(4000))
    rounds = 0
    # The records go again, so that the catalog stays small while the journal grows.
    while oldest_entry() == 0:
        pair.cli("topic", "clean", "t")
        pair.cli("produce", "t", "--json", "--flush-bytes", "16KiB", stdin=keyed * 20)
        rounds += 1
        assert rounds < 100
    eventually(lambda: len(list(pair.data.glob("journal/*/*.snapshot"))) <= 2)
    before = pair.cli("topic", "describe", "t", "--json")
    pair.second.start()
    lose_the_disk(pair, pair.first)
    assert (
        json.loads(pair.cli("topic", "describe", "t", "--json"))["partitions"]
        == (json.loads(before)["partitions"])
    )
    pair.first.start()
    pair.second.stop()
    assert pair.cli("consume", "t").count("\n") == 80_000


def test_replaced_token_does_not_come_back(pair):
    token = pair.root / "given"
    token.write_text("old" * 11)
    for broker in pair.brokers:
        broker.start(*broker.options, "--token-file", str(token))
    token.write_text("new" * 11)
    pair.first.send(signal.SIGHUP)
    eventually(lambda: "the token is reloaded" in pair.first.log())
    pair.first.stop()
    assert pair.leader() is pair.second
    assert (pair.data / "token").read_text() == "new" * 11


def test_last_good_certificate_serves_after_a_take_over(pair):
    pem, key = pair.root / "pem", pair.root / "key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa", "-noenc", "-subj", "/CN=hub"]
    run(*request, "-out", pem, "-keyout", key)
    for broker in pair.brokers:
        broker.start(*broker.options, "--tls-cert", str(pem), "--tls-key", str(key))
    good = pem.read_text()
    pem.write_text("junk")
    pair.second.send(signal.SIGHUP)
    eventually(lambda: "the old certificate stays" in pair.second.log())
    pair.first.stop()
    host, port = pair.leader().http.split(":")
    assert ssl.get_server_certificate((host, int(port))) == good


def test_leader_with_a_full_disk_gives_way(pair):
    # So it cannot make its ballast, as on a disk that is full.
    (pair.first.catalog / "ballast").mkdir(parents=True)
    pair.first.start()
    eventually(lambda: "offers the lead" in pair.first.log())
    eventually(lambda: pair.first.log().count("this broker leads") > 1)
    pair.second.start()
    eventually(pair.second.leads)
    pair.cli("produce", "t", stdin="room\n")


def test_standby_leads_behind_a_pool_that_fills_its_tls_records(pair):
    pair.first.start()
    with closing(Pooler(pair.postgres.host, pair.root)) as pooler:
        url = f"{pair.url}?port={pooler.port}&sslmode=require&gssencmode=disable"
        # Their entries are longer than a record.
        for name in ("a", "b"):
            pair.cli("topic", "create", name, "--partitions", "1000")
        pair.second.start("--journal", url, "--session-timeout", "2s")
        assert "does not answer" not in pair.second.log() and pooler.full_records > 0
        pair.first.stop()
        eventually(pair.second.leads)
        pair.second.stop()
