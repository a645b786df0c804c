"""One work queue of a broker-server that runs with --http."""

import argparse
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", default="http://127.0.0.1:5000", help="default: %(default)s")
    parser.add_argument("--queue", default="files", help="default: %(default)s")
    parser.add_argument(
        "--token-file",
        type=Path,
        default=os.environ.get("RUNNEL_TOKEN_FILE") or "runnel-data/token",
        help="default: RUNNEL_TOKEN_FILE, or runnel-data/token",
    )


class Queue:
    def __init__(self, options: argparse.Namespace) -> None:
        self._url = f"{options.url.rstrip('/')}/v1/queues/{urllib.parse.quote(options.queue, '')}"
        token = options.token_file.read_text("utf-8-sig").strip()
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # With no proxy, which would get to see the token.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, action: str, body: object = None, method: str | None = None) -> Any:
        """Tries again while the broker is away, so a request may take effect twice."""
        data = None if body is None else json.dumps(body).encode()
        url = f"{self._url}/{action}" if action else self._url
        request = urllib.request.Request(url, data, self._headers, method=method)
        deadline = None
        while True:
            try:
                with self._opener.open(request, timeout=90) as response:
                    return json.loads(response.read() or "{}")
            except (OSError, http.client.HTTPException) as error:
                if isinstance(error, urllib.error.HTTPError) and error.code != 503:
                    raise Refused(error.code, error.read().decode().strip()) from None
                if deadline is None:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                    print(f"waiting for the broker: {error}", file=sys.stderr)
                if time.monotonic() > deadline:
                    raise Refused(503, f"gave up on {url}: {error}") from None
            time.sleep(0.2)
