"""A broker, two writers and two readers, each on a host of its own."""

import subprocess
import time

from cluster import CLIENTS, PROGRAMS, ClusterTest, Writer
from harness import eventually, run


class OneBroker(ClusterTest):
    def setUp(self):
        super().setUp()
        self.broker = None
        self.addCleanup(self.kill_broker)

    def kill_broker(self):
        if self.broker:
            with self.broker:
                self.broker.kill()

    def broker_command(self, *options):
        place = ["--data", self.data, "--listen", f"{self.server.address}:7450"]
        return [PROGRAMS / "broker-server", *place, "--session-timeout", "2s", *options]

    def start_broker(self, certificate=None, tls=True):
        self.kill_broker()
        stem = certificate or self.certificate
        options = ["--tls-cert", f"{stem}.pem", "--tls-key", f"{stem}.key"] if tls else ["--no-tls"]
        command = self.broker_command("--catalog", self.server.home / self.store, *options)
        self.broker = self.server.start(*command, stdout=subprocess.PIPE, text=True)
        self.assertIn("listening", self.broker.stdout.readline(), self.server.log())
        (self.root / "token").write_bytes((self.data / "token").read_bytes())

    def assert_refused(self, host, command, message):
        result = subprocess.run(host.command(*command), capture_output=True, text=True)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn(message, result.stderr)

    def stream(self, access, durability, faults):
        self.start_broker()
        hosts = [self.hosts[name] for name in CLIENTS]
        for host in hosts:
            self.assertIn(access, run(*host.command(*self.runnel(host, access, "info"))))
        create = ["topic", "create", "t", "--durability", durability, "--segment-size", "2MiB"]
        run(*hosts[0].command(*self.runnel(hosts[0], access, *create)))
        consume = ["consume", "t", "--follow"]
        readers = [self.follow(host, self.runnel(host, access, *consume)) for host in hosts[2:]]
        produce = ["produce", "t", "--print-acks"]
        writers = [Writer(host, self.runnel(host, access, *produce)) for host in hosts[:2]]
        for fault in [*faults, lambda _: None]:
            for writer in writers:
                writer.await_progress()
            fault(writers)
        for writer in writers:
            writer.finish()
        self.check_output(writers, readers)
        run(*self.server.command(PROGRAMS / "runnel", "backup", self.data, f"{self.data}-backup"))

    def cut_off_a_writer(self, writers):
        given_up = self.server.log().count("went away")
        writers[0].host.set_connected(False)
        eventually(lambda: self.server.log().count("went away") > given_up, "the broker to give up")
        writers[1].await_progress()
        writers[0].host.set_connected(True)

    def kill_a_chunk_server(self, writers):
        newest = sorted(self.data.glob("topics/*/*.seg"))[-1]
        eventually(lambda: self.moose.copies(self.server, newest) == 2, "two copies")
        self.moose.chunk_servers[0].kill()
        self.moose.chunk_servers[0].wait()
        self.addCleanup(self.revive_chunk_server)

    def revive_chunk_server(self):
        self.moose.chunk_servers[0] = self.moose.start_chunk_server(self.hosts["chunks1"])

    def restart_the_broker(self, writers):
        self.start_broker()

    def test_direct_survives_a_dead_chunk_server_a_cut_off_writer_and_a_restart(self):
        faults = [self.kill_a_chunk_server, self.cut_off_a_writer, self.restart_the_broker]
        self.stream("direct", "durable", faults)

    def test_direct_buffered_topic_is_whole_on_other_hosts(self):
        self.stream("direct", "buffered", [])

    def test_relayed_survives_a_cut_off_writer_and_a_restart(self):
        self.stream("relayed", "durable", [self.cut_off_a_writer, self.restart_the_broker])

    def test_refusals_name_their_cause(self):
        host = self.hosts["reader1"]
        self.assert_refused(self.server, self.broker_command("--no-tls"), "network file system")
        self.assert_refused(self.server, self.broker_command(), "needs TLS")
        self.start_broker()
        self.assert_refused(host, self.runnel(host, "", "info"), "no token")
        self.assert_refused(
            host, self.runnel(host, "", "info", "--mount", host.mount), "wrong mount"
        )
        (self.root / "token").write_text("another")
        self.assert_refused(host, self.runnel(host, "relayed", "info"), "wrong token")
        expired = self.make_certificate("expired", days=0)
        lapse = time.time() + 1
        self.start_broker(expired)
        eventually(lambda: time.time() > lapse, "the certificate to lapse")
        self.assert_refused(host, self.runnel(host, "direct", "info", trusted=expired), "expired")
        self.start_broker(tls=False)
        self.assert_refused(host, self.runnel(host, "direct", "info"), "does not use TLS")
        run(*host.command(*self.runnel(host, "direct", "info", "--tls", "off")))
