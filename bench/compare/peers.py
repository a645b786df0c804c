"""Installs, starts and measures Kafka, Aeron, NATS and Redis."""

import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .processes import (
    Json,
    ask,
    free_port,
    json_of,
    output_of,
    peak_memory,
    processor_seconds,
    python_trial,
    running,
    wait_for_port,
)

SOURCES = Path(__file__).parent.parent / "peers"
WARM_UP_SECONDS = 10
IDLE_CONSUMERS = 1000

Process = subprocess.Popen[str]


@dataclass
class KafkaServer:
    """One that speaks Kafka's protocol, with the Java client that measures it."""

    address: str
    process: Process
    client: Process


class Peers:
    """The JVMs stay up between runs, so that they are warm."""

    def __init__(self, stack: ExitStack, build: Path, data: Path, seconds: int) -> None:
        self._build = build
        self._data = data
        self._seconds = seconds
        self._log = build / "peers.log"
        self._java = ["java", "-Xms1g", "-Xmx1g", "-cp", f"{build}/jars/*:{build}/classes"]
        self._install()
        self._kafka = self._with_client(stack, *self._start_kafka(stack))
        self._gateway = self._with_client(stack, *self._start_gateway(stack))
        opens = ["--add-opens=java.base/jdk.internal.misc=ALL-UNNAMED"]
        opens += ["--add-opens=java.base/java.util.zip=ALL-UNNAMED"]
        aeron = [*self._java, *opens, "AeronPeer", str(data / "aeron")]
        self._aeron = stack.enter_context(running(aeron, self._log))
        for mode in ("default", "sync"):
            for server in (self._kafka, self._gateway):
                ask(server.client, f"{mode} {WARM_UP_SECONDS} 0")
                ask(server.client, f"{mode} {WARM_UP_SECONDS} 5000")
            ask(self._aeron, f"{mode} {WARM_UP_SECONDS} 0")
        ask(self._aeron, f"ipc {WARM_UP_SECONDS} 50000")

    def kafka(self, mode: str, rate: int = 0) -> Json:
        return self._trial(self._kafka, mode, rate)

    def gateway(self, rate: int = 0) -> Json:
        """Kafka's Java client on a durable topic of Runnel's."""
        return self._trial(self._gateway, "default", rate)

    def idle_consumers(self) -> Json:
        """On a broker of their own, which has nothing else to do."""
        with ExitStack() as stack:
            address, server = self._start_gateway(stack)
            command = [*self._java, "IdleConsumers", address, str(IDLE_CONSUMERS)]
            ask(stack.enter_context(running(command, self._log)), "")
            time.sleep(WARM_UP_SECONDS)
            began, before = time.monotonic(), processor_seconds(server.pid)
            time.sleep(WARM_UP_SECONDS)
            return {"cores": (processor_seconds(server.pid) - before) / (time.monotonic() - began)}

    def compressed_kafka(self, codec: str, log: Path) -> Json:
        """At its defaults, and after a run that warms up this codec."""
        ask(self._kafka.client, f"default {self._seconds} 0 {codec} {log}")
        return ask(self._kafka.client, f"default {self._seconds} 0 {codec} {log}")

    def python_kafka(self) -> Json:
        return python_trial(self._build.parent, "kafka", self._kafka.address, self._seconds)

    def aeron(self, mode: str, rate: int = 0) -> Json:
        return ask(self._aeron, f"{mode} {self._seconds} {rate}")

    def nats(self, mode: str, rate: int = 0) -> Json:
        with TemporaryDirectory(dir=self._data) as store:
            return self._go("nats", store, mode, rate)

    def redis(self) -> Json:
        port = free_port()
        with TemporaryDirectory(dir=self._data) as store:
            command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", store]
            command += ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
            command += ["--auto-aof-rewrite-percentage", "0", "--logfile", str(self._log)]
            with running(command, self._log) as server:
                wait_for_port(port, server)
                return self._go("redis", f"127.0.0.1:{port}", "sync", 0)

    def _trial(self, server: KafkaServer, mode: str, rate: int) -> Json:
        result = ask(server.client, f"{mode} {self._seconds} {rate}")
        return {**result, "memory_bytes": peak_memory(server.process.pid)}

    def _with_client(self, stack: ExitStack, address: str, server: Process) -> KafkaServer:
        client = stack.enter_context(running([*self._java, "KafkaPeer", address], self._log))
        return KafkaServer(address, server, client)

    def _start_gateway(self, stack: ExitStack) -> tuple[str, Process]:
        port = free_port()
        store = stack.enter_context(TemporaryDirectory(dir=self._data))
        command = [str(self._build.parent / "bin/broker-server"), "--data", store]
        command += ["--listen", "127.0.0.1:0", "--kafka", f"127.0.0.1:{port}"]
        server = stack.enter_context(running([*command, "--kafka-anonymous", "admin"], self._log))
        wait_for_port(port, server)
        return f"127.0.0.1:{port}", server

    def _go(self, peer: str, place: str, mode: str, rate: int) -> Json:
        return json_of([self._build / "peers", peer, place, mode, str(self._seconds), str(rate)])

    def _install(self) -> None:
        jars = self._build / "jars"
        fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
        subprocess.run(["mvn", "-B", "-q", "-f", SOURCES / "java/pom.xml", *fetch], check=True)
        sources = sorted(SOURCES.glob("java/*.java"))
        output_of(
            ["javac", "-proc:none", "-cp", f"{jars}/*", "-d", self._build / "classes", *sources]
        )
        output_of(["go", "build", "-C", SOURCES / "go", "-o", self._build / "peers"])

    def _start_kafka(self, stack: ExitStack) -> tuple[str, Process]:
        port, controller = free_port(), free_port()
        settings = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": str(self._data / "kafka"),
            # Lets the kernel size the socket buffers, which is faster than Kafka's 100 KiB.
            "socket.send.buffer.bytes": "-1",
            "socket.receive.buffer.bytes": "-1",
            # So that one run's files are gone before the next run.
            "log.segment.delete.delay.ms": "100",
            "log.initial.task.delay.ms": "100",
        }
        config = self._data / "kafka.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        tool = [*self._java, "kafka.tools.StorageTool"]
        with self._log.open("a") as log:
            cluster = ["-t", "cnVubmVsLWNvbXBhcmUtMQ", "-c", str(config)]
            subprocess.run([*tool, "format", *cluster], check=True, stdout=log, stderr=log)
        # Nobody reads the server's output, so it must not go to a pipe.
        quiet = ["sh", "-c", 'exec "$@" >&2', "sh"]
        server = stack.enter_context(
            running([*quiet, *self._java, "kafka.Kafka", config], self._log)
        )
        wait_for_port(port, server)
        return f"127.0.0.1:{port}", server
