import re
from pathlib import Path

from server import ServerTest


class Lists(ServerTest):
    def test_lists_come_in_pages_on_request(self):
        for name in ("1", "2", "3"):
            self.call("PUT", f"/topics/{name}", status=201)
            self.call("POST", f"/groups/{name}/reset", {"topic": name})
            self.call("PUT", f"/queues/{name}")
        self.call("PUT", "/topics/z", status=201)
        for kind in ("topics", "groups"):
            page = self.call("GET", f"/{kind}?after=1&limit=2")[kind]
            self.assertEqual([entry["name"] for entry in page], ["2", "3"])
            self.assertEqual(self.call("GET", f"/{kind}?after=z")[kind], [])
            self.call("GET", f"/{kind}?limit=0", status=400)
        self.assertEqual(self.call("GET", "/queues?limit=1")["queues"], ["1"])
        self.assertEqual(self.call("GET", "/queues?after=1")["queues"], ["2", "3"])

    def peak_mib(self):
        status = Path(f"/proc/{self.broker.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10

    def test_long_list_is_whole_and_is_never_in_memory_at_once(self):
        self.stop()
        # AddressSanitizer would otherwise keep what is freed.
        self.start(prefix=["env", "ASAN_OPTIONS=quarantine_size_mb=1"])
        names = [f"t{number:02}" for number in range(50)]
        for name in names:
            self.call("PUT", f"/topics/{name}", {"partitions": 4096}, 201)
        before = self.peak_mib()
        topics = self.call("GET", "/topics")["topics"]
        self.assertEqual(
            [(t["name"], len(t["partitions"])) for t in topics], [(n, 4096) for n in names]
        )
        self.assertEqual(self.metrics()['runnel_topic_stored_records{topic="t49"}'], "0")
        self.assertLess(self.peak_mib() - before, 60)
        overview = self.curl("/console/topics")
        self.assertEqual((overview.json["count"], overview.json["more"]), (50, True))
        self.assertLess(len(overview.text), 10_000)
