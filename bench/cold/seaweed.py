"""SeaweedFS on loopback, as the S3 server of one test or benchmark."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from standby.brokers import eventually

KEY_ID = "runnel"
SECRET = "open/sesame+42"
BUCKET = "records"


class Seaweed:
    """`prefix` goes before its command."""

    def __init__(self, host: str, prefix: Sequence[str] = (), parent: Path | None = None) -> None:
        self.address = (host, 8333)
        self.url = f"http://{host}:8333"
        self._directory = Path(tempfile.mkdtemp(prefix="runnel-s3", dir=parent))
        credentials = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        user = {"name": "runnel", "credentials": credentials, "actions": ["Admin"]}
        (self._directory / "users.json").write_text(json.dumps({"identities": [user]}))
        options = {
            "dir": ".",
            "ip": host,
            "ip.bind": host,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": "2048",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "1s",
            "volume.port": "8400",
            "volume.max": "100",
            "volume.minFreeSpace": "0",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "users.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": "0",
        }
        command = [*prefix, "weed", "server", *(f"-{name}={it}" for name, it in options.items())]
        with (self._directory / "log").open("w") as log:
            self._process = subprocess.Popen(command, cwd=self._directory, stdout=log, stderr=log)
        try:
            eventually(self._takes_objects)
        except BaseException:
            self.close()
            raise

    def _takes_objects(self) -> bool:
        assert self._process.poll() is None, (self._directory / "log").read_text()
        # Unasked, it would make its volumes only after 15 seconds.
        grow = f"http://{self.address[0]}:9333/vol/grow?count=4&collection={BUCKET}"
        return all(
            subprocess.run([*self.curl(), *words], capture_output=True).returncode == 0
            for words in ([self.url + "/"], [grow], ["-X", "PUT", self.url_of("")])
        )

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._directory)

    def export(self) -> None:
        """Leads the brokers that start from now on here, and nowhere else."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
        os.environ.update(AWS_ENDPOINT_URL=self.url, no_proxy="*")

    def url_of(self, target: str) -> str:
        return f"{self.url}/{BUCKET}{target}"

    def curl(self) -> list[str]:
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET}"]
        unsigned_body = ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        return ["curl", "-sS", "--fail", "--noproxy", "*", *signing, *unsigned_body]

    def ask(self, method: str, target: str, body: bytes | None = None) -> bytes:
        sending = [] if body is None else ["--data-binary", "@-", "-H", "Content-Type: a/b"]
        command = [*self.curl(), "-X", method, *sending, self.url_of(target)]
        return subprocess.check_output(command, input=body)

    def objects(self, prefix: str) -> dict[str, int]:
        """The sizes by key."""
        listed = ElementTree.fromstring(self.ask("GET", f"?list-type=2&prefix={prefix}%2F"))
        return {
            entry.findtext("{*}Key", ""): int(entry.findtext("{*}Size", ""))
            for entry in listed.findall("{*}Contents")
        }

    def uploads(self, prefix: str) -> list[str]:
        """The keys of those that are unfinished."""
        listed = ElementTree.fromstring(self.ask("GET", "?uploads="))
        keys = [entry.findtext("{*}Key", "") for entry in listed.findall("{*}Upload")]
        return [key for key in keys if key.startswith(prefix + "/")]
