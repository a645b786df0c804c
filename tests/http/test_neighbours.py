"""What one caller cannot do to another, or learn of it."""

import os
import select
import socket
import unittest.mock

from harness import eventually
from server import ServerTest


class Neighbours(ServerTest):
    def begin(self, request, *headers):
        connection = self.connect()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        lines = [f"{request} HTTP/1.1", f"Authorization: Bearer {self.token}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        return connection

    def test_uploads_that_stall_hold_up_none_of_their_size(self):
        post = "POST /v1/topics/t/records"
        stalled = [self.begin(post, "Content-Length: 8000000") for _ in range(50)]
        self.call("POST", "/topics/t/records", {"value": "x" * 7_000_000}, 201)
        self.assertEqual(select.select(stalled, [], [], 0)[0], [], "they were waited out")

    def test_answers_that_are_not_read_make_way_for_other_readers(self):
        self.runnel("produce", "t", text=("x" * 99_999 + "\n") * 150)
        for offset in range(50):
            stalled = self.begin(f"GET /v1/topics/t/records?from={offset}")
            self.assertTrue(select.select([stalled], [], [], 20)[0], "it waits for the others")
        eventually(lambda: "connections that have stalled" in self.log())
        self.assertTrue(self.call("GET", "/topics/t/records?from=51&limit=10")["records"])

    def test_reader_of_a_group_holds_back_records_before_its_first_ack(self):
        for topic in ("t", "later"):
            self.call("PUT", f"/topics/{topic}", {"retain_until_acked": True}, 201)
        self.call("GET", "/topics/t/records?group=slow")
        for topic in ("t", "later"):
            self.publish(topic, {"value": "x"})
            self.runnel("consume", topic, "--group", "quick")
        eventually(lambda: self.call("GET", "/topics/later")["records"] == 0)
        self.assertEqual(len(self.call("GET", "/topics/t/records?group=slow")["records"]), 1)

    def test_partition_with_no_position_adds_no_lag(self):
        self.call("PUT", "/topics/t", {"partitions": 2}, 201)
        self.publish("t", {"value": "x", "partition": 0}, {"value": "x", "partition": 1})
        self.call("POST", "/groups/g/ack", {"topic": "t", "partition": 0, "next_offset": 1}, 204)
        group = self.call("GET", "/groups/g")
        self.assertEqual([one["position"] for one in group["partitions"]], [1, None])
        figures, labels = self.metrics(), '{group="g",topic="t"}'
        self.assertEqual(figures["runnel_group_lag_records" + labels], "0")
        self.assertEqual(figures["runnel_group_partitions_without_position" + labels], "1")

    def test_trouble_names_a_topic_only_to_those_who_may_know_of_all(self):
        self.stop()
        with socket.create_server(("127.0.0.1", 0)) as silent:
            cold_store = {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ACCESS_KEY_ID": "test",
                "AWS_SECRET_ACCESS_KEY": "test",
            }
            with unittest.mock.patch.dict(os.environ, cold_store):
                self.start("--cold-store", "s3://records/a")
            self.call("PUT", "/topics/secret", {"cold_after_ms": 3_600_000}, 201)
            self.stop(kill=True)
        self.start()
        paths = ("/api/v1.0/healthcheck", "/console/summary")
        for user, pattern in (("narrow", "own"), ("wide", "*")):
            token = self.runnel("user", "create", user).strip()
            self.runnel("user", "grant", user, "monitor", "--topic", pattern)
            for path in paths:
                text = self.curl(path, f"-HAuthorization: Bearer {token}", token=False).text
                self.assertEqual("secret" in text, user == "wide", text)
