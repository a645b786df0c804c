"""Stands between a broker and S3, and does what a test tells it to."""

import http.client
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None


def s3_error(status, code, lead=b""):
    text = f'<?xml version="1.0"?><Error><Code>{code}</Code><Message>No.</Message></Error>'
    return Answer(status, lead + text.encode())


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    server: tuple

    @property
    def kind(self):
        if "claim-" in self.path:
            return "claim"
        if self.method == "GET":
            return (
                "probe" if self.path.endswith("/probe") else "list" if "?" in self.path else "get"
            )
        if self.method == "POST":
            return "begin" if "uploads=" in self.path else "complete"
        if self.method == "PUT":
            return "part" if "partNumber" in self.path else "put"
        return "abort" if "uploadId" in self.path else "delete"

    def forward(self):
        connection = http.client.HTTPConnection(*self.server, timeout=60)
        try:
            connection.request(self.method, self.path, self.body or None, self.headers)
            answer = connection.getresponse()
            kept = {name: answer.getheader(name) for name in ("ETag", "Content-Range")}
            return Answer(answer.status, answer.read(), {k: v for k, v in kept.items() if v})
        finally:
            connection.close()


class Proxy(ThreadingHTTPServer):
    """`rule` gives the answer to a request, or None to drop the connection."""

    def __init__(self, server, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream = server
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.seen = []
        self.released = threading.Event()
        self.heal()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def heal(self):
        self.rule = Request.forward

    def stall(self, request):
        self.released.wait()
        return request.forward()

    def on_first(self, **faults):
        """Each fault meets the first request of its kind. Returns those that are yet to."""
        self.rule = lambda request: faults.pop(request.kind, Request.forward)(request)
        return faults

    def close(self):
        self.rule = lambda request: None
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # A broker that is killed leaves broken connections.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        request = Request(self.command, self.path, headers, body, self.server.upstream)
        self.server.seen.append((request.kind, headers.get("Range"), len(body)))
        answer = self.server.rule(request)
        self.close_connection = answer is None or answer.cut_at is not None
        if answer is None:
            return
        self.send_response(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body[: answer.cut_at])

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *arguments):
        pass
