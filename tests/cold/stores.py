import json
import random
import urllib.error
import urllib.request

from harness import eventually, run
from harness.brokers import Broker
from harness.seaweed import BUCKET


def lines(count, width=40):
    return "".join(f"{n} {random.randbytes(width // 2).hex()}\n" for n in range(count))


def in_parts():
    """More than two parts of an upload."""
    return lines(900, 20_000)


class Store(Broker):
    def __init__(self, s3, root, number, prefix):
        self.s3, self.prefix = s3, prefix
        self.location = f"s3://{BUCKET}/{prefix}"
        self.plain_options = ["--session-timeout", "2s", "--kafka-anonymous", "admin"]
        super().__init__(root, number, *self.plain_options, "--cold-store", self.location)
        self.catalog = self.data

    def cli(self, *words, **options):
        return run("runnel", *words, "--broker", self.address, **options)

    def refusal(self, *options):
        return run(*self.command(*options), status=2)

    def get(self, path):
        token = (self.data / "token").read_text()
        request = urllib.request.Request(
            f"http://{self.http}{path}", headers={"Authorization": f"Bearer {token}"}
        )
        try:
            with urllib.request.urlopen(request, timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def health(self):
        status, text = self.get("/api/v1.0/healthcheck")
        assert status == 200, text
        return text

    def metric(self, name):
        return float(self.get("/metrics")[1].split(f"\nrunnel_{name} ")[1].split()[0])

    def topic(self, name="t"):
        return json.loads(self.cli("topic", "describe", name, "--json"))

    def files(self, name="t"):
        return sorted((self.data / "topics" / self.topic(name)["id"]).glob("*.seg"))

    def objects(self):
        return self.s3.objects(self.prefix)

    def claims(self):
        return self.s3.keys(self.prefix).keys() - self.objects().keys()

    def copy_objects_to(self, data, *claims):
        for key in [*self.objects(), *claims]:
            path = data / "topics" / key.removeprefix(self.prefix + "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.s3.ask("GET", f"/{key}"))

    def await_cold(self, name="t"):
        eventually(lambda: (now := self.topic(name))["cold_bytes"] == now["bytes"])
        eventually(lambda: not self.files(name))

    def write(self, text, *settings, name="t"):
        self.cli("topic", "create", name, *settings)
        self.cli("produce", name, stdin=text)
        return text

    def cool(self, name="t"):
        self.cli("topic", "alter", name, "--cold-after", "1ms")

    def write_cold(self, text, *settings, name="t"):
        self.write(text, *settings, name=name)
        self.cool(name)
        self.await_cold(name)
        return text

    def restart(self, *options):
        self.stop()
        self.start(*options)
