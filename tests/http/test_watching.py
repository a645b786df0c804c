import json
import re
import subprocess

from harness import eventually
from server import ROOT, ServerTest

ODD_NAME = '<b>"\\é'
MONITORING = ROOT / "packaging/monitoring"


class Watching(ServerTest):
    def setUp(self):
        super().setUp()
        self.runnel("produce", ODD_NAME, text="one\ntwo\nthree\n")
        self.runnel("consume", ODD_NAME, "--group", "billing", "--count", "1")

    def test_metrics_pass_promtool_and_hold_the_figures(self):
        self.call("PUT", "/topics/t", {"partitions": 0}, 400)
        self.call("POST", "/topics", status=405)
        text = self.curl("/metrics").text
        check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True)
        self.assertEqual(check.returncode, 0)
        figures = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
        topic = r'topic="<b>\"\\é"'
        self.assertEqual(figures[f"runnel_topic_records_total{{{topic}}}"], "3")
        self.assertEqual(figures[f'runnel_group_lag_records{{group="billing",{topic}}}'], "2")
        self.runnel("topic", "clean", ODD_NAME)
        missed = f'runnel_group_missed_records_total{{group="billing",{topic}}}'
        self.assertEqual(figures[missed], "0")
        self.assertIn(f"{missed} 2\n", self.curl("/metrics").text)
        self.assertEqual(figures['runnel_errors_total{kind="request"}'], "1")
        self.assertEqual(figures['runnel_http_errors_total{class="4xx"}'], "2")
        positive = ["commit_duration_seconds_count", "connections", "disk_free_bytes"]
        for name in [*positive, f"topic_bytes_total{{{topic}}}"]:
            self.assertGreater(int(figures["runnel_" + name]), 0)

    def join(self, group, name):
        command = [
            "runnel",
            "consume",
            ODD_NAME,
            "--group",
            group,
            "--follow",
            "--client-name",
            name,
        ]
        member = self.spawn(
            [*command, "--broker", self.native], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        eventually(lambda: self.curl(f"/v1/groups/{group}").json.get("readers"))
        return member

    def test_members_and_lag_in_time_are_described_and_are_metrics(self):
        member = self.join("live", 'odd"name')
        [reader] = self.call("GET", "/groups/live")["readers"]
        self.assertEqual((reader["name"], reader["pid"]), ('odd"name', member.pid))
        self.assertIn(
            reader["id"], [client["id"] for client in self.call("GET", "/clients")["clients"]]
        )
        self.assertGreater(self.call("GET", "/groups/billing")["lag_ms"], 0)
        figures = self.metrics()
        [lag] = [value for name, value in figures.items() if 'lag_seconds{group="billing"' in name]
        self.assertGreater(float(lag), 0)
        labels = f'group="live",member="{reader["id"]}",client="odd\\"name",host="{reader["host"]}"'
        self.assertIn(f"runnel_group_member_since_ack_seconds{{{labels}}}", figures)
        self.assertIn(f"runnel_group_member_lag_seconds{{{labels}}}", figures)

    def test_group_that_fills_several_pages_is_described_whole(self):
        for topic in "abc":
            self.call("PUT", f"/topics/{topic}", {"partitions": 1000}, 201)
            self.publish(topic, {"value": "x"})
            self.call("POST", "/groups/wide/reset", {"topic": topic})
        group = self.call("GET", "/groups/wide")
        self.assertEqual((len(group["partitions"]), group["lag"]), (3000, 3))
        printed = json.loads(self.runnel("group", "describe", "wide", "--json"))
        self.assertEqual((len(printed["partitions"]), printed["lag"]), (3000, 3))
        self.assertEqual(len(self.call("GET", "/topics/c/records?group=wide")["records"]), 1)

    def test_member_is_evicted_and_a_topic_forgotten(self):
        member = self.join("billing", "stuck")
        self.call("POST", "/groups/billing/forget", {"topic": ODD_NAME}, 409)
        self.call("POST", "/groups/billing/evict", {"member": "stuck"}, 204)
        self.assertIn(b"evicted", member.communicate()[1])
        self.call("POST", "/groups/billing/forget", {"topic": ODD_NAME}, 204)
        self.assertEqual(self.call("GET", "/groups"), {"groups": []})

    def test_alerts_and_dashboard_pass_promtool_and_name_metrics_that_exist(self):
        self.join("live", "member")
        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        queries = [target["expr"] for panel in panels for target in panel["targets"]]
        rules = [
            {"record": f"panel_{n}", "expr": query.replace("$__rate_interval", "5m")}
            for n, query in enumerate(queries)
        ]
        (self.scratch / "panels.yaml").write_text(
            json.dumps({"groups": [{"name": "g", "rules": rules}]})
        )
        subprocess.run(
            [
                "promtool",
                "check",
                "rules",
                MONITORING / "alerts.yaml",
                self.scratch / "panels.yaml",
            ],
            check=True,
        )
        subprocess.run(
            ["promtool", "test", "rules", ROOT / "tests/http/alerts_test.yaml"], check=True
        )
        used = re.findall(
            r"runnel_\w+", " ".join([*queries, (MONITORING / "alerts.yaml").read_text()])
        )
        absent = set(used) - {name.split("{")[0] for name in self.metrics()}
        self.assertEqual(absent, {"runnel_cold_store_up"})  # This broker has no cold store.

    def test_answer_that_has_not_changed_is_not_sent_again(self):
        tag = ["-H", "If-None-Match: " + self.curl("/console/groups").headers["etag"][0]]
        unchanged = self.curl("/console/groups", *tag)
        self.assertEqual((unchanged.status, unchanged.text), (304, ""))
        self.runnel("produce", ODD_NAME, text="four\n")
        self.assertEqual(self.curl("/console/groups", *tag).json["rows"][0]["lag"], 3)

    def test_pages_of_previews_join_up_on_a_topic_with_holes(self):
        self.call("PUT", "/topics/t", {"compact": True}, 201)
        self.publish(
            "t", *[{"key": str(n if n % 9 == 0 else -1), "value": "é" * n} for n in range(700)]
        )
        self.call("POST", "/topics/t/compact")
        for bound, start, more in (("before", "first", "has_older"), ("from", "end", "has_newer")):
            page, seen = {start: 700 * (bound == "before"), more: True}, []
            while page[more]:
                page = self.curl(f"/console/topics/t?{bound}={page[start]}").json
                seen += [(record["offset"], record["value"]["start"]) for record in page["records"]]
            self.assertEqual(
                sorted(seen), [(n, "é" * min(n, 120)) for n in [*range(0, 700, 9), 699]]
            )
