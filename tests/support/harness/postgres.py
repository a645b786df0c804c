"""A PostgreSQL server from the distribution's package, for one test or benchmark."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness import PATIENCE_SECONDS

PASSWORD = "open-sesame-42"
ACCESS_RULES = "local all,replication all trust\nhost all all all password\n"


def program(name: str) -> Path:
    versions = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(versions, key=lambda path: int(path.parts[-3]))


class Postgres:
    """`prefix` goes before each of its commands, to run them on a test host.

    With a `primary`, it is a replica of that.
    """

    def __init__(
        self,
        host: str,
        prefix: Sequence[str] = (),
        parent: Path | None = None,
        primary: "Postgres | None" = None,
    ) -> None:
        self.host = host
        self.directory = Path(tempfile.mkdtemp(prefix="runnel-postgres", dir=parent))
        self.data = self.directory / "data"
        self._prefix = list(prefix)
        if os.geteuid() == 0:
            shutil.chown(self.directory, "postgres")
            self._prefix += ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        self._databases = 0
        if primary:
            source = ["-h", str(primary.directory), "-U", "runnel"]
            self._run("pg_basebackup", *source, "-D", "data", "-R", "-c", "fast", "--no-sync")
            self.start()
            return
        self._run(
            "initdb", "-D", "data", "-U", "runnel", "--auth=trust", "--no-sync", "--no-locale"
        )
        (self.data / "pg_hba.conf").write_text(ACCESS_RULES)
        self.start()
        self.sql(f"ALTER USER runnel PASSWORD '{PASSWORD}'")

    def _run(self, name: str, *words: str) -> str:
        command = [*self._prefix, str(program(name)), *words]
        done = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def start(self) -> None:
        command = [*self._prefix, str(program("postgres")), "-D", "data", "-h", self.host]
        command += ["-k", str(self.directory), "-c", "shared_buffers=32MB"]
        with (self.directory / "log").open("a") as log:
            self._server = subprocess.Popen(command, cwd=self.directory, stderr=log)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and self._server.poll() is None:
            with suppress(AssertionError):
                self.sql("SELECT")
                return
            time.sleep(0.02)
        raise RuntimeError((self.directory / "log").read_text())

    def stop(self, crash: bool = False) -> None:
        self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._server.wait(PATIENCE_SECONDS)

    def close(self) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.directory)

    def _run_client(self, name: str, database: str, *words: str) -> str:
        return self._run(name, "-h", str(self.directory), "-U", "runnel", "-d", database, *words)

    def sql(self, statement: str, database: str = "postgres") -> str:
        return self._run_client("psql", database, "-XAtq", "-c", statement)

    def configure(self, setting: str, value: str) -> None:
        self.sql(f"ALTER SYSTEM SET {setting} = '{value}'")
        self.sql("SELECT pg_reload_conf()")

    def dump(self, database: str) -> str:
        """As plain SQL, which any version of psql reads."""
        lines = self._run_client("pg_dump", database, "--no-owner").splitlines()
        left_out = ("--", "\\restrict", "\\unrestrict")
        return "".join(f"{line}\n" for line in lines if line and not line.startswith(left_out))

    def load(self, dump: Path, database: str) -> None:
        readable = shutil.copyfile(dump, self.directory / "dump.sql")
        self._run_client("psql", database, "-Xq", "-v", "ON_ERROR_STOP=1", "-f", str(readable))

    def new_database(self) -> str:
        self._databases += 1
        name = f"journal{self._databases}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def url(self, database: str) -> str:
        return f"postgresql://runnel:{PASSWORD}@{self.host}/{database}"
