from datetime import UTC, datetime

import pytest
import runnel


def test_user_has_just_its_rights(broker):
    admin = runnel.Admin(broker)
    token = admin.create_user("bob", max_connections=5)
    admin.grant("bob", "write", topic="a/*")
    user = admin.grant("bob", "read", topic="a/*", group="g")
    assert [(one.right, one.topic, one.group) for one in user.permissions] == [
        ("write", "a/*", None),
        ("read", "a/*", None),
        ("read", None, "g"),
    ]
    producer = runnel.Producer(broker, token=token)
    producer.publish("a/1", b"x")
    with pytest.raises(runnel.AccessDeniedError, match="'bob' lacks the right to write topic 'b'"):
        producer.publish("b", b"x")
    with runnel.Consumer(broker.address, token=token).reader("a/1", group="g") as reader:
        assert next(iter(reader)).value == b"x"
    assert admin.revoke("bob", "read").permissions[0].right == "write"
    with pytest.raises(runnel.InvalidArgumentError):
        admin.grant("bob", "everything", topic="*")


def test_console_link_needs_a_broker_that_serves_http(broker):
    with pytest.raises(runnel.ConflictError, match="--http"):
        runnel.Admin(broker).console_link()


def test_tokens_and_limits_change(broker):
    admin = runnel.Admin(broker)
    first = admin.create_user("bob")
    admin.rotate_token("bob")
    assert admin.describe_user("bob").old_tokens_until > datetime.now(UTC)
    assert runnel.Admin(broker, token=first).list_topics() == []
    admin.rotate_token("bob", overlap=0)
    with pytest.raises(runnel.AccessDeniedError, match="wrong token"):
        runnel.Admin(broker, token=first)
    with pytest.raises(runnel.InvalidArgumentError, match="overlap"):
        admin.rotate_token("bob", overlap=float("nan"))
    assert admin.alter_user("bob", max_bytes_per_second=7).max_bytes_per_second == 7
    assert [user.name for user in admin.list_users()] == ["bob"]
    admin.delete_user("bob")
    with pytest.raises(runnel.NotFoundError):
        admin.describe_user("bob")
