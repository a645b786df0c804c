"""Runs the broker-server that is on the PATH, and talks to it with curl."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import unittest
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import PATIENCE_SECONDS, eventually

ROOT = Path(__file__).parents[2]
PUBLIC_NAME = "runnel.test"
ENQUEUE = "/api/v1.0/queue/items/enqueue"
DEQUEUE = "/api/v1.0/queue/items/dequeue"


@dataclass
class Answer:
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


class ServerTest(unittest.TestCase):
    def setUp(self):
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="runnel-http")))
        self.data = self.scratch / "data"
        # An address of its own, so that no other test can take the port during a restart.
        pid = os.getpid()
        self.address = f"127.{1 + (pid >> 16)}.{(pid >> 8) & 255}.{pid & 255}:0"
        self.broker = None
        self.addCleanup(self.stop)
        self.start()

    def skipTest(self, reason):
        self.assertFalse(os.environ.get("CI"), f"{reason}, and no test may be skipped in CI")
        super().skipTest(reason)

    def command(self, *options):
        return ["broker-server", "--data", self.data, "--listen", "127.0.0.1:0", *options]

    def start(self, *options, prefix=()):
        with (self.scratch / "log").open("a") as log:
            command = [*prefix, *self.command("--http", self.address, *options)]
            self.broker = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        printed = {}
        while "console" not in printed:
            line = self.broker.stdout.readline().split()
            self.assertTrue(line, self.log())
            printed[line[0]] = line[-1]
        self.native, self.address = printed["listening"], printed["HTTP"]
        self.url = printed["console"].removesuffix("/console")
        self.udp = printed.get("UDP")
        self.token = Path(f"/proc/{self.broker.pid}/root{self.data}/token").read_text()

    @property
    def link(self):
        """A new one each time, which signs in as admin."""
        return self.curl("/v1/console-links", "-X", "POST", "--insecure").json["link"]

    def stop(self, kill=False):
        with self.broker:
            self.broker.kill() if kill else self.broker.terminate()
            status = self.broker.wait(PATIENCE_SECONDS)
        self.assertTrue(kill or status in (0, -9), self.log())
        self.assertNotRegex(self.log(), "Sanitizer|runtime error:")

    def crash(self):
        self.stop(kill=True)
        self.start()

    def restart_in(self, namespace, script, *options):
        """Starts the broker anew in a namespace of its own, which `script` sets up."""
        self.stop()
        prefix = ["unshare", namespace, "sh", "-c", f'{script} && exec "$@"', "sh"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
            self.skipTest(f"this machine does not allow unshare {namespace}")
        self.start(*options, prefix=prefix)

    def restart_on_small_disk(self, *options):
        self.restart_in("--mount", f"mount -t tmpfs -o size=64m none {self.data}", *options)

    def fill_disk(self):
        filler = Path(f"/proc/{self.broker.pid}/root{self.data}/filler")
        with self.assertRaises(OSError), filler.open("ab") as file:
            file.write(bytes(64 << 20))
        return filler

    @contextmanager
    def paused(self):
        self.broker.send_signal(signal.SIGSTOP)
        status = Path(f"/proc/{self.broker.pid}/status")
        eventually(lambda: "stopped" in status.read_text())
        try:
            yield
        finally:
            self.broker.send_signal(signal.SIGCONT)

    def log(self):
        return (self.scratch / "log").read_text()

    def curl_command(self, path, *options, token=True):
        bearer = ["-H", f"Authorization: Bearer {self.token}"] if token else []
        url = path if "://" in path else self.url + path
        return ["curl", "-q", "-sS", "--noproxy", "*", "-m", "60", *bearer, *options, url]

    def curl(self, path, *options, body=None, token=True, prefix=()):
        if body is not None:
            options = [*options, "--data-binary", "@-"]
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        report = ["-w", "%{stderr}%{http_code} %{header_json}"]
        command = self.curl_command(path, *report, *options, token=token)
        result = subprocess.run([*prefix, *command], input=body, capture_output=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        status, headers = result.stderr.split(maxsplit=1)
        return Answer(int(status), result.stdout.decode(), json.loads(headers))

    def call(self, method, path, body=None, status=200):
        answer = self.curl("/v1" + path, "-X", method, body=body)
        self.assertEqual(answer.status, status, answer.text)
        return answer.json if answer.text else None

    def publish(self, topic, *records):
        return self.call("POST", f"/topics/{topic}/records", {"records": records}, 201)["records"]

    def follow(self, *options, query=""):
        """Returns a function that gives topic t's next event."""
        command = self.curl_command(f"/v1/topics/t/events{query}", "-N", *options)
        stream = self.spawn(command, stdout=subprocess.PIPE, text=True).stdout
        return lambda: dict(line[:-1].split(": ", 1) for line in iter(stream.readline, "\n"))

    def metrics(self):
        lines = self.curl("/metrics").text.splitlines()
        return dict(line.rsplit(" ", 1) for line in lines if line[0] != "#")

    def make_certificate(self):
        pem, key = self.scratch / "pem", self.scratch / "key"
        request = ["openssl", "req", "-x509", "-newkey", "rsa", "-noenc", "-subj", "/CN=localhost"]
        subprocess.run([*request, "-out", pem, "-keyout", key], check=True, capture_output=True)
        return pem, key

    def browser_command(self):
        """A Chromium that can reach nothing but this broker."""
        browser = [shutil.which("chromium") or shutil.which("chromium-browser"), "--disable-gpu"]
        browser += ["--no-first-run", "--disable-background-networking", "--disable-sync"]
        browser += ["--disable-component-update", "--disable-quic", "--no-proxy-server"]
        host = self.address.split(":")[0]
        rules = f"MAP {PUBLIC_NAME} {host}, MAP * ~NOTFOUND, EXCLUDE {host}"
        return [*browser, f"--host-resolver-rules={rules}", *["--no-sandbox"] * (os.geteuid() == 0)]

    def render(self, link, *options):
        """The console's page once a browser has run it."""
        command = [*self.browser_command(), "--headless", *options, "--virtual-time-budget=2500"]
        command += [f"--user-data-dir={self.scratch}/browser", "--dump-dom", link]
        run = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE_SECONDS}
        return subprocess.run(command, **run).stdout.split("<script")[0]

    def spawn(self, command, **options):
        process = self.enterContext(subprocess.Popen(command, **options))
        self.addCleanup(process.kill)
        return process

    def connect(self):
        host, port = self.address.split(":")
        return self.enterContext(socket.create_connection((host, port), PATIENCE_SECONDS))

    def runnel(self, *words, text=""):
        command = ["runnel", *words, "--broker", self.native]
        return subprocess.run(
            command, input=text, text=True, check=True, capture_output=True
        ).stdout
