"""The hosts that all tests share, and writers whose every line is known."""

import atexit
import itertools
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

from harness import PATIENCE_SECONDS, eventually, run
from hosts import MooseFs, make_hosts

PROGRAMS = Path(__file__).parents[2] / "build/bin"
BROKERS = ["broker", "broker2"]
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


class ClusterTest(unittest.TestCase):
    hosts = None

    @classmethod
    def setUpClass(cls):
        if not cls.hosts:
            ClusterTest.set_up_hosts()

    @classmethod
    def set_up_hosts(cls):
        cls.root = Path(tempfile.mkdtemp(prefix="runnel-cluster"))
        servers = ["master", "chunks1", "chunks2", "postgres", *BROKERS]
        cls.hosts = make_hosts([*servers, *CLIENTS, "kafka"], cls.root)
        cls.moose = MooseFs(cls.hosts["master"], [cls.hosts["chunks1"], cls.hosts["chunks2"]])
        atexit.register(cls.stop_moose)
        for name in [*BROKERS, *CLIENTS]:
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
        shutil.rmtree(cls.root)

    @classmethod
    def make_certificate(cls, name, days):
        stem = cls.root / name
        key = ["-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc", "-keyout", f"{stem}.key"]
        addresses = ",".join(f"IP:{cls.hosts[name].address}" for name in BROKERS)
        names = ["-subj", "/CN=broker", "-addext", f"subjectAltName={addresses}"]
        run("openssl", "req", *key, *names, "-out", f"{stem}.csr")
        signing = ["-key", f"{stem}.key", "-copy_extensions", "copy", "-days", days]
        run("openssl", "x509", "-req", "-in", f"{stem}.csr", *signing, "-out", f"{stem}.pem")
        return stem

    def setUp(self):
        self.store = f"store{next(self.stores)}"
        self.data = self.server.mount / self.store
        self.addresses = f"{self.server.address}:7450"

    def follow(self, host, command):
        with (host.home / "out").open("w") as out:
            reader = self.enterContext(host.start(*command, stdout=out))
        self.addCleanup(reader.kill)
        return host, reader

    def runnel(self, host, access, *words, trusted=None):
        """A client sees its own mount or none, and never the broker's."""
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']
        entry = {
            "direct": ["--mount", host.mount / self.store],
            "relayed": ["--token-file", self.root / "token"],
        }.get(access, [])
        target = ["--broker", self.addresses, "--reconnect-timeout", "2m"]
        target += ["--tls-ca", f"{trusted or self.certificate}.pem"]
        return [*hide, self.server.home, PROGRAMS / "runnel", *words, *entry, *target]

    def check_output(self, writers, readers):
        total = sum(writer.sent for writer in writers)
        outputs = []
        for host, process in readers:

            def caught_up(host=host, process=process):
                self.assertIsNone(process.poll(), host.log())
                return (host.home / "out").read_bytes().count(b"\n") >= total

            eventually(caught_up, f"the records of {host.name}")
            outputs.append((host.home / "out").read_text().splitlines(keepends=True))
        self.assertTrue(all(output == outputs[0] for output in outputs), "the readers disagree")
        for writer in writers:
            name = writer.host.name
            got = [text for text in outputs[0] if text.startswith(name)]
            self.assertTrue(got == [line(name, n) for n in range(writer.sent)], f"{name} differs")
