"""Two brokers on MooseFS and PostgreSQL, with direct, relayed and Kafka clients."""

import json
import shutil
import signal
from contextlib import closing

from cluster import BROKERS, PROGRAMS, ClusterTest, Writer
from harness import eventually, run
from harness.postgres import Postgres

KAFKA_SETTINGS = {
    "security.protocol": "ssl",
    "ssl.endpoint.identification.algorithm": "none",
    "reconnect.backoff.max.ms": 300,
    "socket.connection.setup.timeout.ms": 1000,
    "socket.timeout.ms": 2000,
}


class KafkaWriter(Writer):
    """kcat tells of no acks. It has at least those records that no other writer has sent."""

    def __init__(self, host, command, describe, others):
        self._describe, self._others = describe, list(others)
        super().__init__(host, command)

    def committed(self):
        super().committed()
        (partition,) = json.loads(run(*self.host.command(*self._describe)))["partitions"]
        return partition["end_offset"] - sum(other.sent for other in self._others)


class Standby(ClusterTest):
    def setUp(self):
        super().setUp()
        host = self.hosts["postgres"]
        self.postgres = self.enterContext(closing(Postgres(host.address, host.command())))
        self.journal = self.postgres.url(self.postgres.new_database())
        self.servers = [self.hosts[name] for name in BROKERS]
        self.addresses = ",".join(f"{host.address}:7450" for host in self.servers)
        self.brokers = {}
        self.addCleanup(lambda: [self.end(host, signal.SIGKILL) for host in list(self.brokers)])
        for host in self.servers:
            self.start_broker(host)
        (self.root / "token").write_bytes((self.data / "token").read_bytes())

    def start_broker(self, host):
        place = ["--data", host.mount / self.store, "--catalog", host.home / self.store]
        ports = ["--listen", f"{host.address}:7450", "--kafka", f"{host.address}:9092"]
        tls = ["--tls-cert", f"{self.certificate}.pem", "--tls-key", f"{self.certificate}.key"]
        more = ["--journal", self.journal, "--session-timeout", "2s", "--kafka-anonymous", "admin"]
        with (host.home / "said").open("w") as said:
            command = [PROGRAMS / "broker-server", *place, *ports, *tls, *more]
            self.brokers[host] = host.start(*command, stdout=said)
        eventually(lambda: self.last_word(host), f"the start of {host.name}")

    def last_word(self, host):
        self.assertIsNone(self.brokers[host].poll(), host.log())
        words = [line.split()[0] for line in (host.home / "said").read_text().splitlines()]
        return [word for word in words if word != "Kafka"][-1:]

    def leader(self):
        def leaders():
            return [host for host in self.brokers if self.last_word(host) == ["listening"]]

        eventually(lambda: len(leaders()) == 1, "one leader")
        return leaders()[0]

    def end(self, host, number):
        with self.brokers.pop(host) as broker:
            broker.send_signal(number)
        self.assertIn(broker.returncode, (0, -signal.SIGKILL), host.log())

    def kcat(self, *words):
        bootstrap = ",".join(f"{host.address}:9092" for host in self.servers)
        settings = {**KAFKA_SETTINGS, "ssl.ca.location": f"{self.certificate}.pem"}
        options = [f"-X{name}={value}" for name, value in settings.items()]
        return ["kcat", "-q", "-E", "-b", bootstrap, "-t", "t", *options, *words]

    # Each returns what undoes it.

    def hand_over(self, host):
        self.end(host, signal.SIGTERM)
        return lambda: self.start_broker(host)

    def kill(self, host):
        self.end(host, signal.SIGKILL)
        return lambda: self.start_broker(host)

    def lose_the_disk(self, host):
        undo = self.kill(host)
        shutil.rmtree(host.home / self.store)
        return undo

    def cut_off(self, host):
        host.set_connected(False)
        self.addCleanup(host.set_connected, True)
        return lambda: host.set_connected(True)

    def pause(self, host):
        self.brokers[host].send_signal(signal.SIGSTOP)
        return lambda: self.brokers[host].send_signal(signal.SIGCONT)

    def test_twenty_take_overs_and_a_restart_of_postgres_lose_and_repeat_nothing(self):
        ways = {"1": "direct", "2": "relayed"}
        host, kafka = self.hosts["writer1"], self.hosts["kafka"]
        run(*host.command(*self.runnel(host, "direct", "topic", "create", "t")))
        readers = [self.follow(kafka, self.kcat("-C", "-u", "-o", "beginning"))]
        producing = ["-P", "-Xenable.idempotence=true", "-Xrequest.timeout.ms=2000"]
        writers = []
        for number, access in ways.items():
            host = self.hosts[f"reader{number}"]
            readers.append(self.follow(host, self.runnel(host, access, "consume", "t", "--follow")))
            host = self.hosts[f"writer{number}"]
            writers.append(Writer(host, self.runnel(host, access, "produce", "t", "--print-acks")))
        describe = self.runnel(kafka, "relayed", "topic", "describe", "t", "--json")
        writers.append(KafkaWriter(kafka, self.kcat(*producing), describe, writers))
        writers[-1].await_progress()
        # kcat gives up if its first question finds no broker, as it may in a take-over.
        eventually(lambda: (kafka.home / "out").stat().st_size, "the first records of kcat")

        faults = [self.hand_over, self.kill, self.lose_the_disk, self.cut_off, self.pause]
        for index, fault in enumerate(faults * 4):
            leader = self.leader()
            undo = fault(leader)
            for writer in writers:
                writer.await_progress()
            undo()
            self.assertIsNot(self.leader(), leader)
            if index == 9:
                self.postgres.stop(crash=True)
                self.postgres.start()
                writers[0].await_progress()
        for writer in writers:
            writer.finish()
        self.check_output(writers, readers)
        leader = self.leader()
        run(*leader.command(PROGRAMS / "runnel", "verify", leader.mount / self.store))
