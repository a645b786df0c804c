"""Many requests at once share threads, reads and memory, and leave room for the health check."""

import http.client
import json
import os
import resource
import select
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import eventually
from server import ServerTest

POLL = "/v1/topics/t/records?from=0&wait_ms=60000"


class Crowds(ServerTest):
    def setUp(self):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2
        )
        super().setUp()
        self.call("PUT", "/topics/t", {}, 201)

    def send(self, method, target, body=None):
        connection = http.client.HTTPConnection(self.address, timeout=60)
        self.addCleanup(connection.close)
        connection.request(method, target, body, {"Authorization": f"Bearer {self.token}"})
        return connection

    def status_field(self, name):
        return int(Path(f"/proc/{self.broker.pid}/status").read_text().split(name)[1].split()[0])

    def open_files(self):
        return len(list(Path(f"/proc/{self.broker.pid}/fd").iterdir()))

    def test_waiters_cost_a_descriptor_each_and_no_thread_and_each_gets_its_record(self):
        self.call("PUT", "/queues/q", {})
        files = self.open_files()
        polls = [self.send("GET", POLL) for _ in range(300)]
        takes = [self.send("POST", "/v1/queues/q/take", '{"wait_ms": 60000}') for _ in range(300)]
        streams = [self.send("GET", "/v1/topics/t/events?from=start") for _ in range(300)]
        streams = [stream.getresponse() for stream in streams]
        self.assertLess(self.status_field("Threads:"), 30)
        self.assertLess(self.open_files(), files + 920)

        self.call("POST", "/topics/t/records", {"value": "news"}, 201)
        self.call("POST", "/queues/q/items", {"items": [{"value": "job"}] * 300}, 201)
        for poll in polls:
            self.assertEqual(json.load(poll.getresponse())["records"][0]["value"], "news")
        for stream in streams:
            self.assertIn(b'"news"', next(line for line in stream if line.startswith(b"data: ")))
        taken = [json.load(take.getresponse())["items"][0]["id"] for take in takes]
        self.assertEqual(sorted(taken), list(range(300)))

    def test_waiters_that_hang_up_are_let_go_and_take_nothing(self):
        self.call("PUT", "/queues/q", {})
        files = self.open_files()
        waiters = [self.send("GET", POLL) for _ in range(30)]
        waiters += [self.send("GET", "/v1/topics/t/events") for _ in range(30)]
        waiters += [self.send("POST", "/v1/queues/q/take", '{"wait_ms": 60000}') for _ in range(30)]
        eventually(lambda: self.open_files() >= files + 85)
        for waiter in waiters:
            waiter.close()
        eventually(lambda: self.open_files() <= files + 2)
        self.call("POST", "/queues/q/items", {"value": "job"}, 201)
        self.assertEqual(self.call("POST", "/queues/q/take", {})["items"][0]["tries"], 1)

    def test_waiters_hear_that_their_topic_was_deleted(self):
        poll = self.send("GET", POLL)
        stream = self.send("GET", "/v1/topics/t/events").getresponse()
        self.call("DELETE", "/topics/t", status=204)
        self.assertEqual(poll.getresponse().status, 404)
        self.assertIn(b"event: failure", stream.read())

    def test_health_check_answers_at_the_limit_of_connections(self):
        self.stop()
        self.start(prefix=["prlimit", "--nofile=400"])
        streams = [self.send("GET", "/v1/topics/t/events") for _ in range(250)]
        answers = [stream.getresponse() for stream in streams]
        self.assertEqual({answer.status for answer in answers}, {200})
        # Those that connect and say nothing must not use up the room that is kept for it.
        for _ in range(40):
            self.connect()
        self.assertEqual(self.curl("/api/v1.0/healthcheck", token=False).text, "Healthcheck: OK!")
        refused = self.curl("/v1/topics/t/records", body={"value": "x" * 2_000_000})
        self.assertEqual((refused.status, "limit of connections" in refused.text), (503, True))
        streams[0].close()
        eventually(lambda: self.curl("/v1/topics").status == 200)

    def test_large_requests_wait_for_memory_and_all_succeed(self):
        body = json.dumps({"value": "x" * 7_000_000}).encode()

        def round_trip(topic):
            written = self.send("POST", f"/v1/topics/{topic}/records", body).getresponse()
            read = self.send("GET", f"/v1/topics/{topic}/records").getresponse()
            return written.status, len(read.read()) > 7_000_000

        optimised = os.environ.get("RUNNEL_BUILD_TYPE") != "Debug"
        clients = 100 if optimised else 8
        with ThreadPoolExecutor(clients) as pool:
            self.assertEqual(set(pool.map(round_trip, range(clients))), {(201, True)})
        if optimised:  # A sanitizer takes memory of its own.
            self.assertLess(self.status_field("VmHWM:"), 600 << 10)

    def test_uploads_that_stall_hold_up_no_smaller_one_and_no_reader(self):
        self.runnel("produce", "queues/q", text="x" * 20_000_000)
        head = f"POST /v1/topics/t/records HTTP/1.1\r\nAuthorization: Bearer {self.token}\r\n"
        stalled = [self.connect() for _ in range(30)]
        for connection in stalled:
            connection.sendall(f"{head}Content-Length: 8000000\r\n\r\n{{".encode())
        chunked = self.curl(
            "/v1/topics/t/records", "-HTransfer-Encoding: chunked", body={"value": ""}
        )
        self.assertEqual(chunked.status, 201)
        for size in (1, 10_000, 1_000_000):
            self.call("POST", "/topics/t/records", {"value": "x" * size}, 201)
        self.assertEqual(len(self.call("GET", "/topics/t/records")["records"]), 4)
        lease = self.call("POST", "/queues/q/take", {})["items"][0]["lease"]
        self.call("POST", "/queues/q/reject", {"lease": lease}, 204)
        self.assertEqual(select.select(stalled, [], [], 0)[0], [], "they were waited out")

    def test_reader_that_takes_its_answer_slowly_does_not_hold_up_a_stop(self):
        self.runnel("produce", "t", text="x" * 60_000_000)
        answer = self.send("GET", "/v1/topics/t/records").getresponse()
        self.broker.terminate()
        with self.assertRaises(http.client.IncompleteRead):
            while answer.read(50_000):
                if self.broker.poll() is None:
                    time.sleep(0.05)  # At this rate the whole answer would take a minute.

    def test_readers_that_stall_share_one_copy_of_a_large_record(self):
        self.stop()
        self.start(prefix=["env", "ASAN_OPTIONS=quarantine_size_mb=1"])  # It keeps what is freed.
        self.runnel("produce", "t", text="x" * 30_000_000 + "\n")
        before = self.status_field("VmRSS:")  # A sanitizer takes memory of its own.
        stalled = [self.send("GET", "/v1/topics/t/records").getresponse() for _ in range(15)]
        self.assertEqual({answer.status for answer in stalled}, {200})
        self.assertLess(self.status_field("VmRSS:") - before, 270 << 10)
        self.assertEqual(len(json.load(stalled[-1])["records"][0]["value"]), 30_000_000)
