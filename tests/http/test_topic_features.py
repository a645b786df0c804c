import json
import shutil
import subprocess

from server import ROOT, ServerTest


class TopicFeatures(ServerTest):
    def pages(self, query):
        found, start = [], ""
        while True:
            page = self.call("GET", f"/topics/t/records?limit=3{query and '&'}{query}{start}")
            self.assertEqual(page["gaps"], [])
            found += page["records"]
            start = f"&from={page['next_offset']}"
            if page["next_offset"] == page["end_offset"]:
                return found

    def test_compacted_and_compressed_topic_is_read_by_page_and_by_stream(self):
        made = self.call("PUT", "/topics/t", {"compact": True, "compression": "zstd"}, 201)
        self.assertEqual((made["compact"], made["compression"]), (True, "zstd"))
        self.call("PATCH", "/topics/t", {"compression": "gzip"}, 400)
        self.call("POST", "/topics/t/records", {"value": "no key"}, 400)
        self.publish("t", *({"key": str(n % 10), "value": "x" * 9000} for n in range(100)))
        self.publish("t", {"key": "3", "value": None}, {"key": "4", "value": ""})
        self.assertLess(self.call("POST", "/topics/t/compact")["bytes"], 1000)
        offsets = [90, 91, 92, *range(95, 102)]
        records = self.pages("")
        self.assertEqual([record["offset"] for record in records], offsets)
        self.assertEqual([record["value"] for record in records[-2:]], [None, ""])
        next_event = self.follow(query="?from=start&mark=1")
        next_event()
        self.assertEqual([json.loads(next_event()["data"])["offset"] for _ in offsets], offsets)
        self.assertEqual(next_event()["event"], "caught-up")

    def test_health_check_names_the_damage_that_compaction_goes_around(self):
        self.call("PUT", "/topics/t", {"compact": True}, 201)
        self.publish("t", {"key": "a", "value": "sound"})
        [file] = self.data.glob("topics/*/*.seg")
        self.stop()
        file.write_bytes(file.read_bytes().replace(b"sound", b"ROUND"))
        self.start()
        self.publish("t", *({"key": "b", "value": str(number)} for number in range(100)))
        self.call("POST", "/topics/t/compact", status=500)
        self.assertEqual(self.call("GET", "/topics/t")["records"], 2)
        health = self.curl("/api/v1.0/healthcheck")
        self.assertEqual(health.status, 200)
        self.assertRegex(health.text, f"DEGRADED: .* of topic 't'.*{file.name}")
        stranger = self.curl("/api/v1.0/healthcheck", token=False)
        self.assertRegex(stranger.text, "DEGRADED: a topic is in trouble: [^/']*$")

    def test_window_of_event_time_and_an_end(self):
        seconds = [5, 1, 9, 4, 30, 6, 2, 40, 41, 42, 7, 50]
        for second in seconds:
            self.publish("t", {"value": str(second), "timestamp": f"2020-01-01T00:00:{second:02}Z"})
        self.call("POST", "/topics/t/records", {"value": "", "timestamp": "soon"}, 400)
        window = "event_from=2020-01-01T00:00:04Z&event_to=2020-01-01T00:00:09Z"
        for _ in range(2):
            self.assertEqual([r["value"] for r in self.pages(window)], ["5", "4", "6", "7"])
            self.assertEqual([r["offset"] for r in self.pages("to=5")], [0, 1, 2, 3, 4])
            self.assertEqual(self.pages("to=2021-01-01"), [])
            self.call("POST", "/topics/t/compact")
        reset = {"topic": "t", "event_time": "2020-01-01T00:00:10Z"}
        self.assertEqual(
            self.call("POST", "/groups/g/reset", reset)["partitions"][0]["position"], 4
        )

    def test_stream_takes_on_new_partitions_also_when_it_is_resumed(self):
        uuid = self.call("PUT", "/topics/t", status=201)["id"]
        self.publish("t", {"value": "old"})
        live = self.follow()
        self.assertEqual(live(), {"id": f"{uuid}:1"})
        self.call("PATCH", "/topics/t", {"partitions": 3})
        self.publish("t", {"value": "new", "partition": 2})
        resumed = self.follow("-H", f"Last-Event-ID: {uuid}:1")
        resumed()
        for event in (live(), resumed()):
            self.assertEqual(
                (event["id"], json.loads(event["data"])["value"]), (f"{uuid}:1,0,1", "new")
            )

    def test_without_auto_creation_and_at_the_cap(self):
        self.stop()
        self.start("--auto-create", "off", "--max-bytes", "1MiB", "--default-partitions", "2")
        self.call("POST", "/topics/t/records", {"value": "x"}, 404)
        self.call("POST", "/queues/q/items", {"value": "x"}, 404)
        self.call("PUT", "/queues/q")
        self.call("PUT", "/topics/t", status=201)
        self.publish("t", {"value": "x" * 900_000})
        self.call("POST", "/topics/t/records", {"value": "x" * 100_000}, 507)
        self.call("POST", "/queues/q/items", {"value": "x"}, 201)
        self.assertEqual(len(self.call("POST", "/queues/q/take", {})["items"]), 1)

    def test_queue_and_subscriber_of_the_first_release_carry_on(self):
        self.stop()
        shutil.rmtree(self.data)
        shutil.copytree(ROOT / "tests/golden/version-1-queue", self.data)
        self.start()
        for topic in ("queues%2Fjobs", "news%2Fa"):
            self.call("POST", f"/topics/{topic}/compact")
        items = self.call("POST", "/queues/jobs/take", {"count": 10})["items"]
        self.assertEqual(
            [(item["value"], item["tries"]) for item in items], [("2", 2), ("3", 1), ("4", 1)]
        )
        self.assertEqual(self.runnel("consume", "dead-letters/jobs"), "1\n")
        self.runnel("produce", "news/b", text="later\n")
        desk = self.spawn(
            ["runnel", "subscribe", "desk", "--broker", self.native],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        rest = {desk.stdout.readline(), desk.stdout.readline()}
        self.assertEqual(rest, {"news/a unread\n", "news/b later\n"})
