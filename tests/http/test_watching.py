import subprocess

from server import ServerTest

ODD_NAME = '<b>"\\é'
MARKUP = "<img src=x onerror=\"document.title='taken'\">"


class Watching(ServerTest):
    def setUp(self):
        super().setUp()
        self.runnel("produce", ODD_NAME, text=f"one\ntwo\n{MARKUP}\n")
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

    def test_console_shows_the_store_as_text(self):
        page, cells = self.render(self.link)
        for expected in (ODD_NAME, MARKUP, "billing", "direct"):
            self.assertIn(expected, cells)
        self.assertIn("<title>Runnel</title>", page)
        self.assertRegex(page, r'id="curve" d="M\d+')
        self.assertNotRegex(self.curl("/console").text, "https?://")
