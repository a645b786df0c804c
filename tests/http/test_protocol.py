"""What clients and proxies expect of any HTTP/1.1 server."""

import email.utils
import http.client
import json
import socket
import time

from server import ServerTest


class Protocol(ServerTest):
    def client(self):
        connection = http.client.HTTPConnection(self.address, timeout=60)
        self.addCleanup(connection.close)
        return connection

    def ask(self, connection, method, target, body=None, **headers):
        connection.request(
            method, target, body, {"Authorization": f"Bearer {self.token}", **headers}
        )
        return connection.getresponse()

    def raw(self, request):
        connection = self.connect()
        connection.sendall(request.encode())
        return connection.makefile("rb").read().decode()

    def test_head_has_the_headers_of_get_and_no_body(self):
        self.call("POST", "/topics/t/records", {"value": "x" * 200_000}, 201)
        connection = self.client()
        for target in ("/", "/api/v1.0/healthcheck", "/v1/topics/t", "/v1/topics/t/records", "/no"):
            head = self.ask(connection, "HEAD", target)
            head.read()
            # A body behind the answer to HEAD would be taken for the start of this answer.
            get = self.ask(connection, "GET", target)
            self.assertTrue(get.read())
            self.assertEqual(head.status, get.status)
            for name in ("Content-Type", "Content-Length", "Transfer-Encoding"):
                self.assertEqual(head.headers[name], get.headers[name], target)

    def test_head_of_an_event_stream_ends(self):
        self.call("PUT", "/topics/t", {}, 201)
        connection = self.client()
        head = self.ask(connection, "HEAD", "/v1/topics/t/events")
        self.assertEqual((head.headers["Content-Type"], head.read()), ("text/event-stream", b""))
        self.assertEqual(self.ask(connection, "GET", "/").read(), b"Hello, World!")

    def test_every_answer_has_the_date(self):
        for request in ("GET / HTTP/1.0\r\nHost: localhost\r\n\r\n", "nonsense\r\n\r\n"):
            date = self.raw(request).split("\r\nDate: ")[1].split("\r\n")[0]
            moment = email.utils.parsedate_to_datetime(date)
            self.assertEqual(email.utils.format_datetime(moment, usegmt=True), date)
            self.assertAlmostEqual(moment.timestamp(), time.time(), delta=120)

    def test_absolute_target_stands_for_the_path_and_the_host(self):
        def status(target, host):
            answer = self.raw(f"GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
            return int(answer.split()[1])

        self.assertEqual(status("http://localhost/api/v1.0/healthcheck", "elsewhere.test"), 200)
        self.assertEqual(status("HTTP://localhost:5000", "localhost"), 200)
        self.assertEqual(status("http://elsewhere.test/", "localhost"), 403)
        self.assertEqual(status("ftp://localhost/", "localhost"), 400)

    def test_requests_that_are_sent_ahead_are_answered_in_order(self):
        request = "GET {} HTTP/1.1\r\nHost: localhost\r\n{}\r\n"
        both = request.format("/api/v1.0/healthcheck", "") + request.format(
            "/", "Connection: close\r\n"
        )
        self.assertRegex(self.raw(both), "(?s)Healthcheck: OK!.*Hello, World!$")

    def post_text(self, path, body, version="1.1", more=""):
        head = f"Host: localhost\r\nAuthorization: Bearer {self.token}\r\n{more}"
        return f"POST /v1{path} HTTP/{version}\r\n{head}Content-Length: {len(body)}\r\n\r\n{body}"

    def test_client_that_has_closed_its_side_gets_every_answer(self):
        connection = self.connect()
        take = self.post_text("/queues/q/take", '{"wait_ms": 60000}')
        # A line end between two requests is ignored.
        add = "\r\n" + self.post_text("/queues/q/items", '{"value": "job"}')
        connection.sendall((take + add).encode())
        connection.shutdown(socket.SHUT_WR)
        answers = connection.makefile("rb").read().decode()
        self.assertRegex(answers, r'(?s){"items":\[\].*{"ids":\[0\]}')

    def test_client_of_http_1_0_is_not_told_to_continue(self):
        request = self.post_text("/queues/q/take", "{}", "1.0", "Expect: 100-continue\r\n")
        self.assertTrue(self.raw(request).startswith("HTTP/1.1 200"))

    def test_upload_that_a_stop_cuts_off_is_not_blamed_on_the_client(self):
        connection = self.connect()
        request = self.post_text("/queues/q/take", "{}", more="Expect: 100-continue\r\n")
        connection.sendall(request[:-2].encode())
        self.assertIn(b"100 Continue", connection.recv(1000))
        self.stop()
        self.assertIn(b"503", connection.recv(1000).split())

    def test_topic_that_is_made_again_with_more_partitions_takes_records_for_them(self):
        self.call("POST", "/topics/t/records", {"value": "old"}, 201)
        self.call("DELETE", "/topics/t", status=204)
        self.call("PUT", "/topics/t", {"partitions": 2}, 201)
        self.call("POST", "/topics/t/records", {"value": "new", "partition": 1}, 201)
        self.call("POST", "/topics/t/records", {"value": "new", "partition": 2}, 400)

    def test_refusal_reaches_a_client_that_sends_its_whole_body_first(self):
        for size, token, status in ((30_000_000, self.token, 413), (7_000_000, "wrong", 401)):
            headers = {"Authorization": f"Bearer {token}"}
            answer = self.ask(self.client(), "POST", "/v1/topics/t/records", bytes(size), **headers)
            self.assertEqual(answer.status, status)
            self.assertIn("error", json.load(answer))

    def test_event_stream_is_chunked_and_ends_properly_when_the_broker_stops(self):
        self.call("POST", "/topics/t/records", {"value": "one"}, 201)
        stream = self.ask(self.client(), "GET", "/v1/topics/t/events?from=start")
        self.assertTrue(stream.chunked)
        self.assertIn(b'"one"', next(line for line in stream if line.startswith(b"data: ")))
        self.stop()
        self.assertEqual(stream.read(), b"\n")

    def test_long_answer_reaches_a_client_of_http_1_0(self):
        self.call("POST", "/topics/t/records", {"value": "é" * 200_000}, 201)
        answer = self.curl("/v1/topics/t/records", "--http1.0")
        self.assertNotIn("transfer-encoding", answer.headers)
        self.assertTrue(answer.json["records"][0]["value"] == "é" * 200_000)
