"""Who may use the simple queue without the token."""

import os
import shutil
import socket
import unittest

from harness import eventually
from server import DEQUEUE, ENQUEUE, ServerTest

LINE = {"file": "f", "text": "private"}
needs_root = unittest.skipUnless(
    os.geteuid() == 0 or os.environ.get("CI"), "only root can act as other users"
)


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


class Callers(ServerTest):
    def enqueue(self, *options, **more):
        return self.curl(ENQUEUE, *options, body=LINE, **{"token": False, **more})

    @needs_root
    def test_only_the_brokers_user_and_root_need_no_token(self):
        self.stop()
        shutil.rmtree(self.data)
        os.chown(self.scratch, 4001, 4001)
        program = shutil.copy(shutil.which("broker-server"), self.scratch)
        usual = self.command
        self.command = lambda *options: [program, *usual(*options)[1:]]
        self.start(prefix=as_user(4001))
        self.assertEqual(self.enqueue().status, 200)
        self.assertEqual(self.enqueue(prefix=as_user(4001)).status, 200)
        other = {"prefix": as_user(4002), "token": False}
        for answer in (self.enqueue(**other), self.curl(DEQUEUE, **other)):
            self.assertEqual((answer.status, "broker's user" in answer.text), (401, True))
        self.assertEqual(self.curl("/api/v1.0/healthcheck", **other).status, 200)
        self.assertEqual(self.enqueue(prefix=as_user(4002), token=True).json["queue_size"], 3)

    def test_request_that_was_forwarded_needs_the_token(self):
        for header in ("Forwarded: for=x", "X-Forwarded-For: x", "X-Real-IP: x", "Via: 1.1 x"):
            self.assertEqual(self.enqueue("-H", header).status, 401, header)
            self.assertEqual(self.enqueue("-H", header, token=True).status, 200, header)

    def test_socket_that_was_closed_does_not_pass_for_roots(self):
        with self.paused(), self.connect() as caller:
            body = '{"file": "f", "text": "x"}'
            head = f"POST {ENQUEUE} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            caller.sendall((head + body).encode())
        refused = 'runnel_http_errors_total{class="4xx"}'
        eventually(lambda: self.metrics()[refused] == "1")
        self.assertEqual(self.call("GET", "/queues")["queues"], [])

    def test_caller_is_known_after_it_has_stopped_sending_and_through_an_ipv6_socket(self):
        self.enqueue()
        host, port = self.address.split(":")
        # Java reaches IPv4 addresses this way, and nc ends its side first.
        caller = self.enterContext(socket.socket(socket.AF_INET6))
        with self.paused():
            caller.connect((f"::ffff:{host}", int(port)))
            caller.sendall(f"GET {DEQUEUE} HTTP/1.0\r\n\r\n".encode())
            caller.shutdown(socket.SHUT_WR)
        self.assertIn(b"private", caller.makefile("rb").read())
