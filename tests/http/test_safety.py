import subprocess

from server import DEQUEUE, ENQUEUE, ServerTest

LINE = {"file": "f", "text": "é"}


class Safety(ServerTest):
    def raw(self, request):
        connection = self.connect()
        connection.sendall(request)
        return connection.makefile("rb").read().decode()

    def test_all_but_the_simple_api_needs_the_token(self):
        for path in ("/v1/topics", "/v1/queues/simple", "/console", "/metrics"):
            self.assertEqual(self.curl(path, token=False).status, 401)
            self.assertEqual(
                self.curl(path, "-H", "Authorization: Bearer x", token=False).status, 401
            )
        self.assertNotIn(self.token, self.link + self.log())

    def test_link_signs_in_once_and_only_to_read(self):
        link = self.runnel("console").strip()
        welcome = self.curl(link, token=False)
        self.assertEqual((welcome.status, self.curl(link, token=False).status), (303, 401))
        cookie = ["-b", welcome.headers["set-cookie"][0].split(";")[0]]
        key = ["-H", "Authorization: Bearer " + welcome.headers["location"][0].split("#")[1]]
        self.assertEqual(self.curl("/console", *cookie, token=False).status, 200)
        self.assertEqual(self.curl("/v1/topics", *cookie, token=False).status, 401)
        self.assertEqual(self.curl("/v1/topics", *key, token=False).status, 200)
        self.assertEqual(self.curl("/v1/topics/t", "-X", "PUT", *key, token=False).status, 401)
        another = self.call("POST", "/console-links", status=201)["link"]
        self.assertEqual(self.curl(another, token=False).status, 303)

    def test_pages_from_elsewhere_are_refused(self):
        self.curl(ENQUEUE, body=LINE)
        for header in (
            "Host: elsewhere.test",
            "Host: localhost.elsewhere.test:80",
            "Origin: http://localhost:1",
            "Origin: null",
            "Referer: http://elsewhere.test/",
            "Sec-Fetch-Site: cross-site",
            "Sec-Fetch-Site: same-site",
            "Sec-Purpose: prefetch",
        ):
            self.assertEqual(self.curl(DEQUEUE, "-H", header, token=False).status, 403, header)
        self.assertEqual(self.curl(DEQUEUE, "-H", "Sec-Fetch-Site: cross-site").status, 403)
        self.assertEqual(self.curl(DEQUEUE, "--head").status, 405)
        own = ["-H", f"Origin: {self.url}", "-H", "Sec-Fetch-Site: same-origin"]
        self.assertEqual(self.curl(DEQUEUE, *own, token=False).status, 200)

    def test_usual_ways_of_sending_a_body_work(self):
        body = '\ufeff{"file": "f", "text": "é"}\r\n'.encode()
        for header in (
            "Transfer-Encoding: chunked",
            "Expect: 100-continue",
            "Content-Type: application/json; charset=UTF-8",
        ):
            answer = self.curl(ENQUEUE, "-H", header, "--expect100-timeout", "100", body=body)
            self.assertEqual(answer.json["item"]["text"], "é")
        latin = ["-H", "Content-Type: application/json; charset=iso-8859-1"]
        self.assertIn("UTF-8", self.curl(ENQUEUE, *latin, body=body).json["detail"])
        twice = self.curl_command("/", "-w", "%{num_connects}", self.url)
        self.assertEqual(subprocess.check_output(twice), b"Hello, World!1Hello, World!0")

    def test_limits(self):
        slow = self.connect()
        slow.sendall(b"GET / HTTP/1.1\r\nHost: loc")
        head = f"POST {ENQUEUE} HTTP/1.1\r\nHost: localhost\r\n".encode()
        self.assertIn(" 413 ", self.raw(head + b"Content-Length: 9000000\r\n\r\n"))
        self.assertIn(" 413 ", self.raw(head + b"Transfer-Encoding: chunked\r\n\r\nffffff\r\nx"))
        self.assertIn(" 431 ", self.raw(head + b"X: " + b"x" * 20_000 + b"\r\n\r\n"))
        self.assertIn(" 400 ", self.raw(b"RUNNEL\x01\x00 nonsense\r\n\r\n"))
        deep = self.curl("/v1/topics/t/records", body=b"[" * 100_000)
        self.assertEqual((deep.status, "nested" in deep.text), (400, True))
        self.call("POST", "/topics/t/records", {"records": [{"value": ""}] * 10_001}, 413)
        self.assertEqual(self.curl(ENQUEUE, body={"x": [[0]] * 1_500_000}).status, 413)
        self.assertIn(b" 408 ", slow.recv(100))

    def test_beyond_loopback_it_needs_tls_and_the_token(self):
        self.stop()
        refused = subprocess.run(
            self.command("--http", "0.0.0.0:0"), capture_output=True, text=True
        )
        self.assertIn("needs TLS", refused.stderr)
        pem, key = self.make_certificate()
        isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*isolated, "true"], capture_output=True).returncode != 0:
            self.skipTest("this machine allows no network namespace")
        self.address = "0.0.0.0:5000"
        self.start("--tls-cert", pem, "--tls-key", key, prefix=isolated)
        outside = self.curl_command
        inside = ["nsenter", f"--net=/proc/{self.broker.pid}/ns/net"]
        self.curl_command = lambda *words, **options: [*inside, *outside(*words, **options)]
        self.url = "https://localhost:5000"
        self.assertEqual(self.curl(ENQUEUE, "--cacert", pem, body=LINE, token=False).status, 401)
        large = {"file": "f", "text": "x" * 3_000_000}
        self.assertEqual(self.curl(ENQUEUE, "--cacert", pem, body=large).status, 200)
        self.assertTrue(self.curl(DEQUEUE, "--cacert", pem).json["item"]["text"] == large["text"])
