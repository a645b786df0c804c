"""A broker, two writers and two readers, each on a host of its own."""

import itertools
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

from hosts import PATIENCE_SECONDS, MooseFs, eventually, make_hosts, run

PROGRAMS = Path(__file__).parents[2] / "build/bin"
CLIENTS = ["writer1", "writer2", "reader1", "reader2"]


def line(writer, number):
    return f"{writer} {number} {'x' * (number % 200)}\n"


class Writer:
    """Feeds numbered lines to runnel produce until it is told to stop."""

    def __init__(self, host, command):
        self.host = host
        self.sent = 0
        self._acks = host.home / "acks"
        with self._acks.open("w") as acks:
            self._process = host.start(*command, stdin=subprocess.PIPE, stdout=acks, text=True)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def _feed(self):
        with self._process.stdin as pipe:
            while not self._stop.wait(0.005):
                pipe.writelines(line(self.host.name, self.sent + n) for n in range(50))
                pipe.flush()
                self.sent += 50

    def committed(self):
        assert self._process.poll() is None, self.host.log()
        return int(("0\n" + self._acks.read_text()).split("\n")[-2])

    def await_progress(self):
        goal = self.sent + 2000
        eventually(lambda: self.committed() > goal, f"commits of {self.host.name}")

    def finish(self):
        self._stop.set()
        assert self._process.wait(PATIENCE_SECONDS) == 0, self.host.log()


class Cluster(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="runnel-cluster")))
        cls.hosts = make_hosts(["master", "chunks1", "chunks2", "broker", *CLIENTS], cls.root)
        cls.moose = MooseFs(cls.hosts["master"], [cls.hosts["chunks1"], cls.hosts["chunks2"]])
        cls.addClassCleanup(cls.stop_moose)
        for name in ["broker", *CLIENTS]:
            cls.moose.mount(cls.hosts[name])
        cls.server = cls.hosts["broker"]
        run(*cls.server.command("mfssetgoal", 2, cls.server.mount))
        cls.certificate = cls.make_certificate("good", days=2)
        cls.stores = itertools.count()

    @classmethod
    def stop_moose(cls):
        for host in cls.hosts.values():
            subprocess.run(["umount", "--lazy", "--quiet", "-c", host.mount], capture_output=True)
        for process in cls.moose.processes:
            process.kill()
            process.wait()

    @classmethod
    def make_certificate(cls, name, days):
        stem = cls.root / name
        key = ["-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc", "-keyout", f"{stem}.key"]
        names = ["-subj", "/CN=broker", "-addext", f"subjectAltName=IP:{cls.server.address}"]
        run("openssl", "req", *key, *names, "-out", f"{stem}.csr")
        signing = ["-key", f"{stem}.key", "-copy_extensions", "copy", "-days", days]
        run("openssl", "x509", "-req", "-in", f"{stem}.csr", *signing, "-out", f"{stem}.pem")
        return stem

    def setUp(self):
        self.store = f"store{next(self.stores)}"
        self.data = self.server.mount / self.store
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

    def runnel(self, host, access, *words, trusted=None):
        """A client sees its own mount or none, and never the broker's."""
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        entry = {
            "direct": ["--mount", host.mount / self.store],
            "relayed": ["--token-file", self.root / "token"],
        }.get(access, [])
        target = ["--broker", f"{self.server.address}:7450", "--reconnect-timeout", "2m"]
        target += ["--tls-ca", f"{trusted or self.certificate}.pem"]
        return [*hide, self.server.home, PROGRAMS / "runnel", *words, *entry, *target]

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
        readers = []
        for host in hosts[2:]:
            with (host.home / "out").open("w") as out:
                command = self.runnel(host, access, "consume", "t", "--follow")
                readers.append(self.enterContext(host.start(*command, stdout=out)))
                self.addCleanup(readers[-1].kill)
        produce = ["produce", "t", "--print-acks"]
        writers = [Writer(host, self.runnel(host, access, *produce)) for host in hosts[:2]]
        for fault in [*faults, lambda _: None]:
            for writer in writers:
                writer.await_progress()
            fault(writers)
        for writer in writers:
            writer.finish()
        self.check_output(writers, list(zip(hosts[2:], readers, strict=True)))
        run(*self.server.command(PROGRAMS / "runnel", "backup", self.data, f"{self.data}-backup"))

    def check_output(self, writers, readers):
        total = sum(writer.sent for writer in writers)
        outputs = []
        for host, process in readers:

            def caught_up(host=host, process=process):
                self.assertIsNone(process.poll(), host.log())
                return (host.home / "out").read_bytes().count(b"\n") >= total

            eventually(caught_up, f"the records of {host.name}")
            outputs.append((host.home / "out").read_text().splitlines(keepends=True))
        self.assertTrue(outputs[0] == outputs[1], "the readers disagree")
        for writer in writers:
            name = writer.host.name
            got = [text for text in outputs[0] if text.startswith(name)]
            self.assertTrue(got == [line(name, n) for n in range(writer.sent)], f"{name} differs")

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
