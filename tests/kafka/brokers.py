"""The broker-server that is on the PATH, and a real Kafka to hold it against."""

import json
import re
import socket
import subprocess
import uuid
from pathlib import Path

from harness import PATIENCE_SECONDS, eventually, own_host, run

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build/kafka"
# They start sooner with only the quick compiler.
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-Xmx512m", "-cp", f"{BUILD}/jars/*:{BUILD}/classes"]
JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


def free_address():
    with socket.create_server((own_host(), 0)) as listener:
        return f"{own_host()}:{listener.getsockname()[1]}"


def split(address):
    host, port = address.rsplit(":", 1)
    return host, int(port)


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(split(address)) == 0


def fresh_name():
    return uuid.uuid4().hex[:12]


def write_properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


class Runnel:
    def __init__(self, directory, *options):
        self.data = directory / "data"
        self.log_file = directory / "broker.log"
        self.address = self.native = f"{own_host()}:0"
        self.start(*options)

    def start(self, *options):
        command = ["broker-server", "--data", self.data, "--listen", self.native]
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*command, "--kafka", self.address, *options],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        lines = [self.process.stdout.readline().split() for _ in range(2)]
        assert all(lines), self.log()
        self.native, self.address = (line[-1] for line in lines)
        self.options = options
        self.token = (self.data / "token").read_text().strip()

    def stop(self, kill=False):
        with self.process:
            self.process.kill() if kill else self.process.terminate()
            status = self.process.wait(PATIENCE_SECONDS)
        assert kill or status == 0, self.log()
        assert not re.search("Sanitizer|runtime error:|\\[error\\]", self.log()), self.log()

    def restart(self, *options, kill=False):
        self.stop(kill)
        self.start(*(options or self.options))

    def log(self):
        return self.log_file.read_text()

    def command(self, *words):
        return ["runnel", *words, "--broker", self.native]

    def cli(self, *words, **options):
        return run(*self.command(*words), **options)

    def json(self, *words):
        return [json.loads(line) for line in self.cli(*words, "--json").splitlines()]

    def add_user(self, name, *grants):
        token = self.cli("user", "create", name).strip()
        for grant in grants:
            self.cli("user", "grant", name, *grant.split())
        return token


class Kafka:
    def __init__(self, directory):
        self.address, controller = free_address(), free_address()
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": directory / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # Runnel's defaults.
            "log.retention.ms": -1,
            "log.message.timestamp.after.max.ms": 2**63 - 1,
        }
        config = write_properties(directory / "kafka.properties", settings)
        run(*JAVA, "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", config)
        with (directory / "broker.log").open("w") as log:
            self.process = subprocess.Popen([*JAVA, "kafka.Kafka", config], stdout=log, stderr=log)
        eventually(lambda: listens(self.address) or self.process.poll() is not None)

    def stop(self):
        with self.process:
            self.process.kill()
