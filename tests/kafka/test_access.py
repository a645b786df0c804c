"""Who gets in, and what each may do."""

import signal

import pytest
from brokers import Runnel
from clients import admin, produce, read, sasl, values
from confluent_kafka import KafkaError, KafkaException
from harness import eventually, own_host, run
from wire import (
    Connection,
    Member,
    assignment,
    code_at,
    encode,
    fetch,
    long,
    short,
    sized,
    subscription,
)

RIGHTS = ["read", "write", "manage", "monitor"]
ANY = set(RIGHTS)
NO_TEXT = short(-1)
ONE_PARTITION = [("t", [0])]
MEMBER = ("g", 1, "member")
# By key: the version, the fields, where the answer has its error, and the rights on topic t and on
# group g that it needs. None is for no right at all.
TABLE = {
    0: (3, (NO_TEXT, short(1), 1000, [("t", [(0, sized(b""))])]), 15, {"write"}, None),
    1: (4, fetch("t", 0), 19, {"read"}, None),
    2: (1, (-1, [("t", [(0, long(-1))])]), 15, ANY, None),
    3: (1, (["t"],), -10, ANY, None),
    8: (0, ("g", [("t", [(0, long(0), "")])]), 15, {"read"}, {"read"}),
    9: (1, ("g", ONE_PARTITION), -2, ANY, ANY),
    10: (0, ("g",), 0, None, ANY),
    11: (0, ("g", 1, "", "consumer", []), 0, None, {"read"}),
    12: (0, MEMBER, 0, None, {"read"}),
    13: (0, ("g", "member"), 0, None, {"read"}),
    14: (0, (*MEMBER, []), 0, None, {"read"}),
    15: (0, (["g"],), 4, None, ANY),
    16: (0, (), 0, None, None),
    19: (0, ([("t", 1, short(1), [], [])], 1000), 7, {"manage"}, None),
    21: (0, ([("t", [(0, long(0))])], 1000), -2, {"manage"}, None),
    22: (0, (NO_TEXT, 1000), 4, None, None),
    32: (0, ([(b"\2", "t", -1)],), 8, ANY, None),
    33: (0, ([(b"\2", "t", [])], b"\0"), 8, {"manage"}, None),
    37: (0, ([("t", 1, -1)], 1000, b"\0"), 11, {"manage"}, None),
    44: (0, ([(b"\2", "t", [])], b"\0"), 8, {"manage"}, None),
    47: (0, ("g", []), 0, None, {"manage"}),
    42: (0, (["g"],), -2, None, {"manage"}),
    20: (0, (["t"], 1000), -2, {"manage"}, None),
}
FOR_ENTERING = {17, 18, 36}
DENIALS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


def refusal_of(broker, **more):
    errors = []
    client = admin(broker, error_cb=errors.append, **more)
    return eventually(lambda: client.poll(0.05) is None or errors)[0]


def make_certificate(directory):
    files = directory / "cert.pem", directory / "key.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    names = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{own_host()}"]
    run("openssl", "req", "-x509", *key, *names, "-out", files[0], "-keyout", files[1])
    return files


def test_table_has_every_request(closed):
    with Connection(closed) as client:
        assert client.served_keys() == set(TABLE) | FOR_ENTERING


@pytest.mark.parametrize("on_topic", [None, *RIGHTS])
def test_every_request_against_every_right(closed, on_topic):
    for on_group in [None, *RIGHTS]:
        grants = [f"{right} --topic g --group t" for right in RIGHTS]
        grants += [f"{on_topic} --topic t"] * bool(on_topic)
        grants += [f"{on_group} --group g"] * bool(on_group)
        token = closed.add_user(f"u-{on_group}", *grants)
        closed.cli("topic", "create", "t")
        with Connection(closed) as client:
            assert client.sign_in(f"u-{on_group}", token) == 0
            for key, (version, fields, place, for_topic, for_group) in TABLE.items():
                is_denied = code_at(client.ask(key, version, *fields), place) in DENIALS
                needs = [(on_topic, for_topic), (on_group, for_group)]
                lacks = any(wanted is not None and held not in wanted for held, wanted in needs)
                assert is_denied == lacks, f"request {key} with {on_topic} and {on_group}"


def test_no_request_is_served_before_signing_in(closed):
    for key, (version, fields, *_) in TABLE.items():
        with Connection(closed) as client:
            assert client.ask(key, version, *fields) is None
    assert "Set security.protocol=SASL_PLAINTEXT" in closed.log()
    assert "--kafka-anonymous USER" in closed.log()


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "PLAIN"])
def test_token_is_the_password(closed, mechanism):
    old = closed.add_user("u", "write --topic t", "read --topic t --group *")
    new = closed.cli("user", "rotate", "u").strip()
    for offset, (user, token) in enumerate([("u", old), ("u", new), ("admin", closed.token)]):
        assert produce(closed, "t", [b"x"], **sasl(user, token, mechanism)) == [offset]
    for user, token in [("u", closed.token), ("admin", new), ("nobody", new), ("no one", "x")]:
        refusal = refusal_of(closed, **sasl(user, token, mechanism))
        assert "wrong user name or password" in refusal.str()
    assert old not in closed.log() and new not in closed.log() and closed.token not in closed.log()


def test_lists_have_only_what_the_user_may_know(closed):
    for name in ("own", "secret"):
        closed.cli("produce", name, stdin="x\n")
        closed.cli("consume", name, "--group", name)
    client = admin(closed, **sasl("u", closed.add_user("u", "read --topic own --group own")))
    assert list(client.list_topics(timeout=90).topics) == ["own"]
    assert [group.group_id for group in client.list_consumer_groups().result().valid] == ["own"]
    for name in ("secret", "missing"):
        error = client.list_topics(name, timeout=90).topics[name].error
        assert error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_group_shows_no_topic_that_the_user_may_not_know(runnel, connect):
    for name in ("own", "secret"):
        runnel.cli("topic", "create", name)
    token = runnel.add_user("u", "read --topic own --group g", "manage --group g")
    user = connect()
    user.sign_in("u", token)
    other = Member(connect(), subscription("own", "secret", user_data=b"secret"), instance="i")
    other.join()
    other.sync((other, assignment("own", "secret")))
    assert connect().ask(15, 0, ["g"]).count(b"secret") == 3
    described = user.ask(15, 0, ["g"])
    assert described.endswith(sized(subscription("own")) + sized(assignment("own")))
    deletions = [user.ask(47, 0, "g", [(name, [0])]) for name in ("secret", "missing")]
    assert {code_at(answer, -2) for answer in deletions} == {KafkaError.TOPIC_AUTHORIZATION_FAILED}
    in_its_place = Member(user, subscription("own"), instance="i")
    in_its_place.join()
    assert in_its_place.sync().endswith(sized(assignment("own")))


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        (subscription("own", "secret", user_data=b"secret"), subscription("own")),
        (subscription("own", user_data=encode([("secret", [0])])), subscription("own")),
        (b"\0\1" + subscription("own")[2:] + encode([("secret", [0])]), encode(["own"], 0, 0)),
        (subscription("own", user_data=b"needed"), subscription("own", user_data=b"needed")),
    ],
    ids=["subscribed", "once assigned", "owned", "nothing to hide"],
)
def test_leader_is_told_of_no_topic_that_its_user_may_not_know(runnel, connect, sent, shown):
    leader = Member(connect(), subscription(), assignor="sticky")
    leader.connection.sign_in("u", runnel.add_user("u", "read --topic own --group g"))
    leader.join()
    Member(connect(), sent, assignor="sticky").begin_join()
    eventually(lambda: leader.heartbeat() == KafkaError.REBALANCE_IN_PROGRESS)
    members = leader.join()
    assert shown in members and b"secret" not in members


def test_anonymous_client_has_the_rights_of_its_user(closed):
    closed.restart("--kafka-anonymous", "guest")
    with Connection(closed) as client:
        assert client.ask(3, 1, []) is None
    assert "there is no user 'guest'" in closed.log()
    closed.add_user("guest", "write --topic open")
    assert produce(closed, "open", [b"x"]) == [0]
    assert produce(closed, "other", [b"x"]) == ["TOPIC_AUTHORIZATION_FAILED"]
    assert values(read(closed, "open", 1, **sasl("admin", closed.token))) == [b"x"]
    assert "user 'guest' at" in closed.log() and "made topic 'open'" in closed.log()


def test_open_connection_loses_its_right_and_then_its_token(closed):
    closed.cli("topic", "create", "t")
    token = closed.add_user("u", "read --topic t")
    with Connection(closed) as client:
        client.sign_in("u", token)
        client.send(1, 4, *fetch("t", 0, wait_ms=300_000))
        closed.cli("user", "revoke", "u", "read")
        assert code_at(client.receive(), 19) == KafkaError.TOPIC_AUTHORIZATION_FAILED
        closed.cli("user", "rotate", "u", "--overlap", "0s")
        assert client.receive() is None


def test_user_keeps_to_its_limits(closed):
    closed.cli("produce", "t", stdin="x" * 100_000)
    token = closed.add_user("u", "read --topic t")
    closed.cli("user", "alter", "u", "--max-connections", "1", "--max-rate", "10")
    with Connection(closed) as first, Connection(closed) as second:
        assert first.sign_in("u", token) == 0
        assert second.sign_in("u", token) == KafkaError.SASL_AUTHENTICATION_FAILED
        assert len(first.ask(1, 4, *fetch("t", 0))) > 100_000
        assert len(first.ask(1, 4, *fetch("t", 0))) < 100
    assert len(values(read(closed, "t", 1, **sasl("admin", closed.token)))[0]) == 100_000


def test_tls_with_a_certificate_that_is_replaced(tmp_path):
    certificate, key = make_certificate(tmp_path)
    server = Runnel(tmp_path, "--tls-cert", certificate, "--tls-key", key)
    try:
        secure = sasl("admin", server.token, protocol="SASL_SSL")
        secure["ssl.ca.location"] = str(certificate)
        large = [b"x" * 500_000] * 4
        assert produce(server, "t", large, **secure) == [0, 1, 2, 3]
        make_certificate(tmp_path)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: "certificate is reloaded" in server.log())
        assert values(read(server, "t", 4, **secure)) == large
        with pytest.raises(KafkaException):
            admin(server).list_topics(timeout=0.5)
        eventually(lambda: "security.protocol=SASL_SSL" in server.log())
    finally:
        server.stop()


def test_beyond_loopback_it_needs_tls(tmp_path):
    command = ["broker-server", "--data", tmp_path / "data", "--listen", "127.0.0.1:0"]
    refusal = run(
        "unshare",
        "-rn",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
        *command,
        "--kafka",
        "0.0.0.0:0",
        status=2,
    )
    assert "--tls-cert" in refusal
