import json
import subprocess
import urllib.error
import urllib.request

from harness import PATIENCE_SECONDS, eventually, run
from harness.brokers import Broker, leader_of


def lines(first, end):
    return "".join(f"{number}\n" for number in range(first, end))


def http(broker, path, body=None):
    """The status and the text, or nothing while the port is closed."""
    token = (broker.data / "token").read_text()
    request = urllib.request.Request(
        f"http://{broker.http}{path}",
        None if body is None else json.dumps(body).encode(),
        {"Authorization": f"Bearer {token}"},
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=PATIENCE_SECONDS) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()
    except OSError:
        return None, ""


def health(broker):
    return http(broker, "/api/v1.0/healthcheck")


class Pair:
    def __init__(self, postgres, root):
        self.postgres = postgres
        self.root = root
        self.database = postgres.new_database()
        self.url = postgres.url(self.database)
        options = ["--journal", self.url, "--session-timeout", "2s", "--kafka-anonymous", "admin"]
        self.brokers = [Broker(root, number, *options) for number in range(2)]
        self.first, self.second = self.brokers
        self.data = self.first.data
        self.addresses = ",".join(broker.address for broker in self.brokers)
        self.spawned = []

    def leader(self):
        return leader_of(self.brokers)

    def other(self, broker):
        return self.second if broker is self.first else self.first

    def cli(self, *words, **options):
        return run("runnel", *words, "--broker", self.addresses, **options)

    def spawn(self, *words, **options):
        command = ["runnel", *words, "--broker", self.addresses]
        self.spawned.append(subprocess.Popen(command, text=True, **options))
        return self.spawned[-1]

    def sql(self, statement):
        return self.postgres.sql(statement, self.database)

    def refusal(self, broker, *options):
        command = broker.command(*(options or broker.options))
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        assert done.returncode > 0, done.stderr
        return done.stderr

    def stop(self):
        """The leader goes last, so that its catalog is the latest."""
        leader = self.leader()
        self.other(leader).stop()
        leader.stop()


class Stream:
    """A writer and a reader that both outlive all faults."""

    def __init__(self, pair, topic, *options):
        pair.cli("topic", "create", topic)
        self._acks, self._read = pair.root / f"{topic}.acks", pair.root / f"{topic}.read"
        with self._acks.open("w") as acks, self._read.open("w") as read:
            produce = ["produce", topic, "--print-acks", *options]
            self._writer = pair.spawn(*produce, stdin=subprocess.PIPE, stdout=acks)
            shared = [option for option in options if option != "--exclusive"]
            self._reader = pair.spawn("consume", topic, "--follow", *shared, stdout=read)
        self.sent = 0

    def send(self, count=200):
        self._writer.stdin.write(lines(self.sent, self.sent + count))
        self._writer.stdin.flush()
        self.sent += count

    def committed(self):
        assert self._writer.poll() is None and self._reader.poll() is None
        return int(("0\n" + self._acks.read_text()).split("\n")[-2])

    def settle(self):
        eventually(lambda: self.committed() == self.sent)
        eventually(lambda: self.committed() <= self._read.read_text().count("\n"))
        assert self._read.read_text() == lines(0, self.sent)
