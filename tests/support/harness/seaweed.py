"""SeaweedFS on loopback, as the S3 server of one test or benchmark."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

from harness import eventually

KEY_ID = "runnel"
SECRET = "open/sesame+42"
BUCKET = "records"


def free_ports(host: str) -> dict[str, int]:
    """An address of its own is not enough, since it also names sockets in /tmp by their ports."""
    parts = ("master", "volume", "filer", "s3")
    with ExitStack() as held:
        return {
            f"{part}.{kind}": held.enter_context(socket.create_server((host, 0))).getsockname()[1]
            for part in parts
            for kind in ("port", "port.grpc")
        }


class Seaweed:
    """`prefix` goes before its command."""

    def __init__(self, host: str, prefix: Sequence[str] = (), parent: Path | None = None) -> None:
        self._ports = free_ports(host)
        self.address = (host, self._ports["s3.port"])
        self.url = f"http://{host}:{self._ports['s3.port']}"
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
            "volume.max": "100",
            "volume.minFreeSpace": "0",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "users.json",
            "s3.domainName": "localhost",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": "0",
            **self._ports,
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
        master = f"http://{self.address[0]}:{self._ports['master.port']}"
        grow = f"{master}/vol/grow?count=4&collection={BUCKET}"
        return all(
            subprocess.run([*self.curl(), *words], capture_output=True).returncode == 0
            for words in ([self.url + "/"], [grow], ["-X", "PUT", self.url_of("")])
        )

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._directory)
        for port in self._ports.values():
            for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                path.unlink()

    def export(self) -> None:
        """Leads the brokers that start from now on here, and nowhere else."""
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
        os.environ.update(AWS_ENDPOINT_URL=self.url, AWS_EC2_METADATA_DISABLED="true", no_proxy="*")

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
        """The sizes of the segments, by key."""
        return {key: size for key, size in self.keys(prefix).items() if key.endswith(".seg")}

    def keys(self, prefix: str) -> dict[str, int]:
        """The same with the claims."""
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
