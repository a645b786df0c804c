import html
import os
import re
import shutil
import subprocess

from server import PATIENCE_SECONDS, ServerTest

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
        self.assertEqual(figures['runnel_errors_total{kind="request"}'], "1")
        self.assertEqual(figures['runnel_http_errors_total{class="4xx"}'], "2")
        positive = ["commit_duration_seconds_count", "connections", "disk_free_bytes"]
        for name in [*positive, f"topic_bytes_total{{{topic}}}"]:
            self.assertGreater(int(figures["runnel_" + name]), 0)

    def test_console_shows_the_store_as_text(self):
        browser = [shutil.which("chromium") or "chromium-browser", "--headless", "--disable-gpu"]
        browser += ["--no-first-run", "--disable-background-networking", "--disable-sync"]
        browser += ["--disable-component-update", "--disable-quic", "--no-proxy-server"]
        browser += [f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {self.address.split(':')[0]}"]
        browser += [f"--user-data-dir={self.scratch}/browser", "--virtual-time-budget=2500"]
        browser += ["--no-sandbox"] * (os.geteuid() == 0)
        options = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE_SECONDS}
        page = subprocess.run([*browser, "--dump-dom", self.link], **options).stdout
        page = page.split("<script")[0]
        cells = [html.unescape(text) for text in re.findall(r">([^<>]+)</(?:td|button)>", page)]
        for expected in (ODD_NAME, MARKUP, "billing", "direct"):
            self.assertIn(expected, cells)
        self.assertIn("<title>Runnel</title>", page)
        self.assertRegex(page, r'id="curve" d="M\d+')
        self.assertNotRegex(self.curl("/console").text, "https?://")
