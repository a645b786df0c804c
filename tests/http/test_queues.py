import json
import os
import shutil
import socket
import subprocess
import unittest

from harness import eventually
from server import DEQUEUE, ENQUEUE, ServerTest


class Queues(ServerTest):
    def add(self, *values):
        return self.call("POST", "/queues/q/items", {"items": [{"value": v} for v in values]}, 201)

    def take(self, **options):
        return self.call("POST", "/queues/q/take", options)["items"]

    def settle(self, action, *items, status=204, **more):
        leases = [item["lease"] for item in items]
        self.call("POST", f"/queues/q/{action}", {"leases": leases, **more}, status)

    def counts(self):
        queue = self.call("GET", "/queues/q")
        return queue["ready"], queue["leased"], queue["floor"]

    def test_fault21_late_ack_is_refused_and_no_unacked_item_is_skipped(self):
        self.add("slow", "quick")
        [slow] = self.take(lease_ms=50)
        eventually(lambda: self.counts() == (2, 0, 0))
        self.settle("ack", slow, status=409)
        again, quick = self.take(count=2, lease_ms=600_000)
        self.assertEqual((again["value"], again["tries"]), ("slow", 2))
        self.settle("ack", quick, slow, status=409)
        self.settle("ack", quick)
        self.assertEqual(self.counts(), (0, 1, 0))
        self.settle("ack", again)
        self.assertEqual(self.counts(), (0, 0, 2))

    def test_leases_acks_and_tries_survive_a_crash(self):
        self.add("a", "b", "c", "d")
        a, b, c = self.take(count=3, lease_ms=600_000)
        self.settle("ack", b)
        self.settle("release", c)
        self.crash()
        self.assertEqual(
            [(i["value"], i["tries"]) for i in self.take(count=9)], [("c", 2), ("d", 1)]
        )
        self.settle("extend", a, lease_ms=1)
        self.assertEqual([item["value"] for item in self.take(count=9, wait_ms=20_000)], ["a"])

    def test_item_goes_to_the_dead_letters_after_its_tries_or_when_rejected(self):
        self.call("PUT", "/queues/q", {"max_tries": 2})
        self.add("poison", "rejected")
        self.settle("release", *self.take())
        self.crash()
        self.take(lease_ms=1)
        eventually(lambda: self.runnel("consume", "dead-letters/q") == "poison\n")
        self.settle("reject", *self.take())
        self.crash()
        self.assertEqual(self.runnel("consume", "dead-letters/q"), "poison\nrejected\n")
        self.assertEqual(self.counts(), (0, 0, 2))

    def test_long_poll_gets_an_item_from_any_producer_and_does_not_delay_a_stop(self):
        command = self.curl_command("/v1/queues/q/take", "-d", '{"wait_ms": 50000}')
        pollers = [self.spawn(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        self.runnel("produce", "queues/q", text="native\n")
        eventually(lambda: any(poller.poll() is not None for poller in pollers))
        self.stop()
        answers = [json.loads(poller.stdout.read() or '{"items": []}') for poller in pollers]
        self.assertEqual([item["value"] for a in answers for item in a["items"]], ["native"])

    def send_take(self):
        connection, body = self.connect(), '{"lease_ms": 3600000, "wait_ms": 50000}'
        head = f"POST /v1/queues/q/take HTTP/1.1\r\nHost: {self.address}\r\n"
        head += f"Authorization: Bearer {self.token}\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        return connection

    def test_taker_that_hangs_up_before_it_has_the_answer_costs_no_try(self):
        self.call("PUT", "/queues/q", {"max_tries": 1})
        self.add("short")
        with self.paused():
            self.send_take().close()
        [short] = self.take(wait_ms=20_000, lease_ms=600_000)
        with self.send_take() as connection:
            self.runnel("produce", "queues/q", text="x" * (16 << 20))
            connection.recv(1)
        [long] = self.take(wait_ms=20_000)
        self.assertEqual((short["tries"], long["tries"]), (1, 1))

    def test_taker_that_has_only_finished_sending_keeps_its_item(self):
        self.add("one")
        with self.paused():
            connection = self.send_take()
            connection.shutdown(socket.SHUT_WR)
        with connection.makefile() as answer:
            self.settle("ack", *json.loads(answer.readlines()[-1])["items"])
        self.assertEqual(self.counts(), (0, 0, 1))

    def test_taking_from_a_missing_queue_makes_nothing_and_says_so(self):
        answer = self.call("POST", "/queues/jbos/take", {"wait_ms": 10})
        self.assertEqual(answer, {"items": [], "warning": "there is no queue 'jbos'"})
        self.assertEqual(self.curl(DEQUEUE).status, 500)
        self.assertEqual(self.call("GET", "/topics"), {"topics": []})

    def test_delays_ids_reasons_and_redrive(self):
        self.assertEqual(
            self.call("PUT", "/queues/q", {"backoff_ms": 600_000})["backoff_ms"], 600_000
        )
        items = [
            {"value": "later", "delay_ms": 600_000},
            *({"value": v, "dedup_id": v} for v in "abc"),
        ]
        self.call("POST", "/queues/q/items", {"items": items}, 201)
        self.crash()
        self.assertEqual(self.call("POST", "/queues/q/items", items[2], 201), {"ids": [2]})
        a, b, c = self.take(count=9)
        self.settle("release", a)
        self.settle("release", b, delay_ms=20)
        self.settle("reject", c, reason="no such file")
        [letter] = self.call("GET", "/topics/dead-letters%2Fq/records")["records"]
        self.assertEqual(letter["headers"][0], {"name": "reason", "value": "no such file"})
        [b] = self.take(count=9, wait_ms=20_000)
        self.settle("ack", b)
        self.assertTrue(self.call("POST", "/queues/q/ack", {"lease": b["lease"]}, 409)["done"])
        self.assertNotIn("done", self.call("POST", "/queues/q/ack", {"lease": a["lease"]}, 409))
        self.assertEqual(
            [self.call("POST", "/queues/q/redrive")["count"] for _ in range(2)], [1, 0]
        )
        self.assertEqual(self.runnel("queue", "take", "q").split(" ")[1], "c\n")
        queue = self.call("GET", "/queues/q")
        self.assertEqual(
            [queue[name] for name in ("ready", "leased", "delayed", "dead")], [0, 1, 2, 0]
        )

    def test_items_are_listed_by_state(self):
        self.add("leased", "waiting")
        self.call("POST", "/queues/q/items", {"value": "later", "delay_ms": 600_000}, 201)
        self.take(lease_ms=600_000)
        listed = self.call("GET", "/queues/q/items")["items"]
        self.assertEqual(
            [(item["id"], item["state"], item["tries"], bool(item["until"])) for item in listed],
            [(1, "waiting", 0, False), (0, "leased", 1, True), (2, "delayed", 0, True)],
        )
        for query, ids in (("state=delayed", [2]), ("limit=2", [1, 0])):
            listed = self.call("GET", f"/queues/q/items?{query}")["items"]
            self.assertEqual([item["id"] for item in listed], ids)
        self.call("GET", "/queues/q/items?state=dead", status=400)
        self.call("GET", "/queues/other/items", status=404)

    def drain(self):
        ids = []
        while items := self.take(count=1000):
            self.settle("ack", *items)
            ids += [item["id"] for item in items]
        return ids

    def test_items_flow_far_past_a_held_lease_and_done_items_free_their_space(self):
        self.add("stuck")
        [stuck] = self.take(lease_ms=600_000)
        for _ in range(2):
            self.add(*["x" * 100] * 10_000)
        self.assertEqual(len(self.drain()), 20_000)
        self.crash()
        self.assertEqual(self.counts(), (0, 1, 0))
        self.add("last")
        self.settle("release", stuck)
        again, last = self.take(count=9)
        self.assertEqual((again["value"], again["tries"], last["value"]), ("stuck", 2, "last"))
        self.settle("ack", again, last)
        folder = self.data / "topics" / self.call("GET", "/topics/queues%2Fq")["id"]
        eventually(lambda: not list(folder.iterdir()))

    def test_large_items_on_lease_hold_up_no_other_and_can_be_rejected_together(self):
        held = []
        for _ in range(9):
            self.runnel("produce", "queues/q", text="x" * 8_000_000)
            held += self.take(lease_ms=600_000)
        self.add("small")
        self.assertEqual([item["value"] for item in self.take()], ["small"])
        self.settle("reject", *held)
        self.assertEqual(self.call("GET", "/topics/dead-letters%2Fq")["records"], 9)

    def test_take_gets_many_small_items_out_of_one_large_batch(self):
        self.add("first")
        one_flush = ["--flush-bytes", "12MiB", "--flush-interval", "1m"]
        self.runnel("produce", "queues/q", *one_flush, text=("x" * 4000 + "\n") * 3000)
        taken = [self.take(count=1000, lease_ms=600_000) for _ in range(2)]
        self.assertEqual([len(items) for items in taken], [1000, 1000])
        self.settle("release", *taken[0])
        self.assertEqual([item["id"] for item in self.take(count=1000)], list(range(1000)))

    def test_key_and_headers_stay_with_an_item_and_its_dead_letter(self):
        headers = [{"name": "tenant", "value": "acme"}, {"name": "id", "value_base64": "/w=="}]
        whole = {"key": "order-7", "value": "refund", "headers": headers}
        self.call("POST", "/topics/queues%2Fq/records", whole, 201)
        [item] = self.take()
        self.assertEqual(item | whole, item)
        self.call("POST", "/queues/q/items", whole, 201)
        self.crash()
        self.settle("reject", item, *self.take())
        letters = self.call("GET", "/topics/dead-letters%2Fq/records")["records"]
        self.assertEqual(len(letters), 2)
        for number, letter in enumerate(letters):
            added = {"reason": "rejected", "id": str(number), "tries": "1"}
            added = [{"name": name, "value": value} for name, value in added.items()]
            self.assertEqual(letter | whole | {"headers": added + headers}, letter)

    def test_queue_is_drained_on_a_full_disk_which_frees_its_space(self):
        self.restart_on_small_disk()
        records = {"records": [{"value": "x" * 100_000}] * 50}
        self.call("POST", "/topics/queues%2Fq/records", records, 201)
        self.fill_disk()
        first, second = self.take(count=2, lease_ms=600_000)
        self.settle("ack", second)
        # More than its writer can have allocated ahead.
        self.call("POST", "/queues/q/items", {"value": "x" * 7_000_000}, 507)
        self.assertEqual(self.drain(), list(range(2, 50)))
        self.settle("ack", first)
        self.assertEqual(self.counts(), (0, 0, 50))
        eventually(lambda: self.curl("/api/v1.0/healthcheck").status == 200)

    def test_what_a_full_disk_could_not_take_is_stored_once_it_has_room(self):
        self.restart_on_small_disk()
        self.add("rejected", "leased", "acked", *["x"] * 500)
        filler = self.fill_disk()
        rejected, leased, *others = self.take(count=1000, lease_ms=600_000)
        self.settle("reject", rejected)
        self.settle("ack", *others)
        for _ in range(10):
            self.assertEqual(self.counts(), (0, 1, 0))
        self.assertLess(len(list(filler.parent.glob("topics/*/*.seg"))), 5)
        filler.unlink()
        eventually(lambda: self.counts() == (0, 1, 1))
        with self.paused():
            small_disk, self.data = filler.parent, self.scratch / "copy"
            shutil.copytree(small_disk, self.data)
        self.crash()
        self.assertEqual(self.counts(), (0, 1, 1))
        self.assertEqual(self.runnel("consume", "dead-letters/q"), "rejected\n")
        self.settle("ack", leased)

    def test_stalled_dequeue_holds_up_neither_a_deletion_nor_another_queue(self):
        self.curl(ENQUEUE, body={"file": "f", "text": "x" * 7_000_000})
        stalled = self.connect()
        stalled.sendall(f"GET {DEQUEUE} HTTP/1.1\r\n\r\n".encode())
        stalled.recv(1)
        self.call("DELETE", "/queues/simple", status=204)
        for number in range(5):
            self.runnel("produce", "queues/q", text=f"{number}\n")
            self.settle("ack", *self.take(wait_ms=20_000))
        stalled.close()
        self.assertEqual(self.call("GET", "/queues")["queues"], ["q"])

    def test_long_poll_goes_on_after_the_topic_is_cleaned(self):
        command = self.curl_command("/v1/queues/q/take", "-d", '{"wait_ms": 50000}')
        self.add("old")
        self.take(lease_ms=600_000)
        poller = self.spawn(command, stdout=subprocess.PIPE, text=True)
        self.call("POST", "/topics/queues%2Fq/clean", status=204)
        self.runnel("produce", "queues/q", text="new\n")
        self.assertEqual([item["value"] for item in json.load(poller.stdout)["items"]], ["new"])

    def test_topic_that_a_producer_made_is_freed_too(self):
        self.runnel("produce", "queues/q", text="item\n")
        self.settle("ack", *self.take())
        eventually(lambda: self.call("GET", "/topics/queues%2Fq")["records"] == 0)

    @unittest.skipIf(os.environ.get("RUNNEL_BUILD_TYPE") == "Debug", "too slow unoptimised")
    def test_largest_record_can_be_a_dead_letter(self):
        self.runnel("produce", "queues/q", text="x" * ((64 << 20) - 4))
        self.settle("reject", *self.take(lease_ms=600_000))
        self.assertEqual(self.call("GET", "/topics/dead-letters%2Fq")["records"], 1)

    def test_queue_follows_its_topic_when_that_is_cleaned_or_deleted(self):
        for remove in (("POST", "/topics/queues%2Fq/clean"), ("DELETE", "/topics/queues%2Fq")):
            self.add("old", "older")
            self.take()
            self.call(*remove, status=204)
            self.add("new")
            [item] = self.take(count=9)
            self.assertEqual(item["value"], "new")
        self.call("DELETE", "/queues/q", status=204)
        self.settle("ack", item, status=404)
        self.assertEqual(self.call("GET", "/groups"), {"groups": []})
