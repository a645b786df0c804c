"""kcat and Kafka's own tools, on Runnel and on Kafka."""

import json

import pytest
from brokers import JAVA, fresh_name, write_properties
from clients import make_topic
from harness import eventually, run


def tool(broker, name, *words, **options):
    program = f"org.apache.kafka.tools.{name}"
    return run(*JAVA, program, "--bootstrap-server", broker.address, *words, **options)


def events_in(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_kcat(broker, codec):
    kcat, topic = ["kcat", "-q", "-b", broker.address], fresh_name()
    lines = f"a:{'x' * 5000}\nb:\n"
    run(*kcat, "-P", "-t", topic, "-z", codec, "-K:", "-Z", "-H", "h=1", stdin=lines)
    shown = ["-e", "-Z", "-f", "%o %k %S %h\n"]
    assert run(*kcat, "-C", "-t", topic, *shown) == "0 a 5000 h=1\n1 b -1 h=1\n"
    assert run(*kcat, "-C", "-t", topic, "-o", "-1", *shown) == "1 b -1 h=1\n"
    assert f'topic "{topic}" with 1 partitions' in run(*kcat, "-L")


def test_kcat_signs_in_and_reads_in_a_group(closed):
    kcat = ["kcat", "-q", "-b", closed.address, "-X", "security.protocol=SASL_PLAINTEXT"]
    for setting in ("mechanism=SCRAM-SHA-256", "username=admin", f"password={closed.token}"):
        kcat += ["-X", f"sasl.{setting}"]
    for line in ("first\n", "second\n"):
        run(*kcat, "-P", "-t", "t", stdin=line)
        assert run(*kcat, "-G", "g", "-X", "auto.offset.reset=earliest", "-e", "t") == line


def test_topic_tools(broker):
    topic = fresh_name()
    named = ["--topic", topic]
    tool(broker, "TopicCommand", *named, "--create", "--config", "retention.ms=5000")
    tool(broker, "TopicCommand", *named, "--alter", "--partitions", "2")
    tool(
        broker,
        "ConfigCommand",
        *named,
        "--alter",
        "--add-config",
        "cleanup.policy=[compact,delete]",
    )
    described = tool(broker, "TopicCommand", *named, "--describe")
    for part in ("PartitionCount: 2", "retention.ms=5000", "cleanup.policy=compact,delete"):
        assert part in described
    assert "already exists" in tool(broker, "TopicCommand", *named, "--create", status=1)
    tool(broker, "TopicCommand", *named, "--delete")
    eventually(lambda: topic not in tool(broker, "TopicCommand", "--list"))


def test_console_and_group_tools(broker):
    topic, group = make_topic(broker), fresh_name()
    tool(
        broker,
        "ConsoleProducer",
        "--topic",
        topic,
        "--compression-codec",
        "snappy",
        stdin="a\nb\nc\n",
    )
    read = ["consumer.ConsoleConsumer", "--topic", topic, "--group", group, "--max-messages", "2"]
    assert tool(broker, *read, "--from-beginning").splitlines()[-2:] == ["a", "b"]
    groups = ["consumer.group.ConsumerGroupCommand", "--group", group]
    assert [group, "Empty"] in map(
        str.split, tool(broker, groups[0], "--list", "--state").splitlines()
    )
    row = tool(broker, *groups, "--describe").strip().splitlines()[-1].split()
    assert row[:6] == [group, topic, "0", "2", "3", "1"]
    tool(broker, *groups, "--reset-offsets", "--topic", topic, "--shift-by", "-1", "--execute")
    assert tool(broker, *read).splitlines()[-2:] == ["b", "c"]
    assert tool(broker, "GetOffsetShell", "--topic", topic) == f"{topic}:0:3\n"
    assert "was successful" in tool(broker, *groups, "--delete")


def test_verifiable_tools(broker):
    named = ["--topic", make_topic(broker, 3), "--max-messages", "2000"]
    written = events_in(tool(broker, "VerifiableProducer", *named))
    assert (written[-1]["sent"], written[-1]["acked"]) == (2000, 2000)
    read = events_in(tool(broker, "VerifiableConsumer", *named, "--group-id", fresh_name()))
    assert sum(event["count"] for event in read if event["name"] == "records_consumed") == 2000
    assert all(event["success"] for event in read if event["name"] == "offsets_committed")


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_java_signs_in_and_compresses(closed, tmp_path, codec):
    module = "org.apache.kafka.common.security.scram.ScramLoginModule"
    settings = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.jaas.config": f'{module} required username="admin" password="{closed.token}";',
    }
    options = ["--command-config", write_properties(tmp_path / "client", settings)]
    options += ["--compression-codec", codec, "--batch-size", "500000"]
    lines = "".join(f"{number:0100}\n" for number in range(3000))
    tool(closed, "ConsoleProducer", "--topic", "t", *options, stdin=lines)
    assert closed.cli("consume", "t") == lines


def test_java_is_told_of_what_is_not_served(runnel):
    perf = ["--topic", "t", "--num-records", "1", "--record-size", "1", "--throughput", "-1"]
    refusal = tool(runnel, "ProducerPerformance", *perf, "--transactional-id", "t", status=1)
    assert "Runnel does not offer Kafka's transactions" in refusal
    read = ["--topic", "t", "--command-property", "group.protocol=consumer", "--max-messages", "1"]
    command = [*JAVA, "org.apache.kafka.tools.consumer.ConsoleConsumer", *read]
    assert "0 messages" in run(
        "sh", "-c", '"$@" 2>&1', "sh", *command, "--bootstrap-server", runnel.address
    )
