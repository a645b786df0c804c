import json
import os
import subprocess
import unittest

from server import ServerTest, eventually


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
        eventually(lambda: self.call("GET", "/queues")["queues"] == ["q"])
        self.runnel("produce", "queues/q", text="native\n")
        eventually(lambda: any(poller.poll() is not None for poller in pollers))
        self.stop()
        answers = [json.loads(poller.stdout.read() or '{"items": []}') for poller in pollers]
        self.assertEqual([item["value"] for a in answers for item in a["items"]], ["native"])

    def test_window_above_the_floor_is_bounded_and_done_items_free_their_space(self):
        self.add("stuck")
        [stuck] = self.take(lease_ms=600_000)
        self.add(*["x" * 100] * 10_000)
        while items := self.take(count=1000):
            self.settle("ack", *items)
        self.crash()
        self.assertEqual(self.counts(), (1, 1, 0))
        self.settle("ack", stuck)
        self.settle("ack", *self.take())
        folder = self.data / "topics" / self.call("GET", "/topics/queues%2Fq")["id"]
        eventually(lambda: not list(folder.iterdir()))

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
