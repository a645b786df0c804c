"""The console in Chromium. With SCREENSHOTS set to a folder, each page is saved there."""

import base64
import os
import re
import signal
import subprocess

from harness import PATIENCE_SECONDS, eventually
from playwright.sync_api import expect, sync_playwright
from server import ServerTest

MARKUP = "<img src=x onerror=\"document.title='taken'\">"
ODD_NAME = '<b>"\\é/a&b=#?'

# The least contrast of any text against what lies behind it, as WCAG measures that.
LEAST_CONTRAST = """() => {
  const parts = colour => colour.match(/[\\d.]+/g).map(Number);
  const linear = part => (part /= 255) <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4;
  const light = colour => parts(colour).slice(0, 3).map(linear)
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return parts(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  const shown = [...document.body.querySelectorAll("*")].filter(node => node.checkVisibility());
  return Math.min(...shown.map(node => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


class Console(ServerTest):
    def open(self, view="", link=None):
        program, *flags = self.browser_command()
        browser = self.enterContext(sync_playwright()).chromium.launch(
            executable_path=program, args=flags
        )
        self.page = browser.new_page(ignore_https_errors=True)
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.addCleanup(lambda: self.assertEqual(self.faults, []))
        self.page.goto(link or self.link)
        if view:
            self.go(view)
        return self.page

    def go(self, view):
        self.page.goto(f"{self.url}/console#/{view}")

    def column(self, table, title):
        return self.page.locator(f'table[aria-label="{table}"] td[data-title="{title}"]')

    def press(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def await_refreshes(self, count=2):
        for _ in range(count + 1):
            self.page.wait_for_event("response", lambda answer: "/console/summary" in answer.url)

    def test_empty_store_shows_a_command_that_fills_it(self):
        page = self.open()
        command = page.locator("#view pre").inner_text()
        subprocess.run(f"{command} --broker {self.native}", shell=True, check=True)
        expect(self.column("Topics", "Topic")).to_have_text(["greetings"])
        self.assertNotRegex(self.curl("/console").text, "https?://")

    def test_groups_come_worst_first_and_open_to_members_topics_and_partitions(self):
        for number in range(7):
            self.runnel("topic", "create", f"logs/{number}", "--partitions", "2")
        self.runnel("consume", "logs/+", "--group", "z-oldest")
        self.runnel("produce", "logs/6", "--partition", "1", text="old\n")
        self.runnel("produce", "busy", text="new\n" * 50)
        self.runnel("group", "reset", "many", "--topic", "busy")
        self.runnel("consume", "busy", "--group", "a-level")
        stuck = [
            "runnel",
            "consume",
            "logs/+",
            "--group",
            "z-oldest",
            "--follow",
            "--client-name",
            "biller",
        ]
        self.spawn([*stuck, "--broker", self.native], stdout=subprocess.PIPE)
        self.open("groups")
        expect(self.column("Groups", "Group")).to_have_text(["z-oldest", "many", "a-level"])
        expect(self.column("Groups", "Topics").first).to_have_text("logs/0 and 6 more")
        self.press("z-oldest")
        expect(self.column("Members", "Name")).to_have_text(["biller"])
        expect(self.column("Topics", "Topic")).to_have_text(
            [f"logs/{n}" for n in (6, 0, 1, 2, 3, 4, 5)]
        )
        self.press("logs/6")
        expect(self.column("Partitions", "Partition")).to_have_text(["1", "0"])
        expect(self.column("Partitions", "Member").first).to_contain_text("biller")
        self.column("Partitions", "Position").first.get_by_role("link").click()
        expect(self.column("Records", "Value")).to_have_text(["old"])

    def test_partition_with_no_position_says_so_and_has_no_lag(self):
        self.runnel("topic", "create", "t", "--partitions", "2")
        for partition in "01":
            self.runnel("produce", "t", "--partition", partition, text="x\n")
        self.runnel("group", "reset", "g", "--topic", "t", "--partition", "0")
        self.open("group?name=g")
        expect(self.column("Partitions", "Position")).to_have_text(["0", "no position"])
        expect(self.column("Partitions", "Lag in records")).to_have_text(["1", "0"])

    def test_records_are_paged_paused_and_found_and_the_address_holds_the_view(self):
        self.publish(
            "t", *[{"value": str(n), "timestamp": f"2026-03-01T12:{n:02}:00Z"} for n in range(60)]
        )
        page, offsets = self.open("topic?name=t"), self.column("Records", "Offset")

        def expect_offsets(first, end):
            expect(offsets).to_have_text([str(n) for n in reversed(range(first, end))])

        expect_offsets(35, 60)
        self.publish("t", {"value": "live"})
        expect_offsets(36, 61)
        self.press("Pause")
        self.publish("t", {"value": "unseen"})
        self.await_refreshes()
        expect_offsets(36, 61)
        self.press("Older")
        expect_offsets(11, 36)
        page.reload()
        expect_offsets(11, 36)
        self.press("Newer")
        expect_offsets(36, 61)
        page.go_back()
        expect_offsets(11, 36)
        for text, by, first in (
            ("7", "", 7),
            ("2026-03-01 12:30", "event", 30),
            ("2020-01-01", "", 0),
        ):
            page.get_by_label("The time is").select_option(by)
            page.get_by_label("Offset, or a time").fill(text)
            page.keyboard.press("Enter")
            expect_offsets(first, first + 25)

    def test_record_opens_whole_and_absent_empty_and_binary_differ(self):
        headers = [{"name": "trace", "value": MARKUP}, {"name": "none", "value": None}]
        text = '{"id":12345678901234567890,"tags":[],"a":{"b":"x, {y}"}}'
        binary = base64.b64encode(b"\xff\x00AB").decode()
        self.publish(
            "t",
            {"key": "k", "value": None},
            {"key": "", "value": ""},
            {"value_base64": binary},
            {"value": text, "headers": headers},
        )
        self.runnel("produce", "t", text=f"{'x' * 9_000_000}\n{'y' * 9_000_000}\n{'z' * 900}end\n")
        page = self.open("topic?name=t")
        starts = [
            "^z+ … 903 B",
            "^y+ … 8.6 MiB",
            "^x+ … 8.6 MiB",
            "^{",
            "^binary ff 00 41 42$",
            "^empty$",
            "^absent$",
        ]
        expect(self.column("Records", "Value")).to_have_text(
            [re.compile(start) for start in starts]
        )
        self.press("3")
        formatted = (
            '{\n  "id": 12345678901234567890,\n  "tags": [],\n  "a": {\n    "b": "x, {y}"\n  }\n}'
        )
        self.assertEqual(page.locator("#view pre").inner_text(), formatted)
        expect(self.column("Headers", "Value")).to_have_text([MARKUP, "absent"])
        self.press("Hex")
        expect(page.locator("#view pre")).to_contain_text("00000000  7b 22 69 64")
        self.go("record?name=t&offset=6")
        expect(page.locator("#view pre")).to_have_text("z" * 900 + "end")
        with page.expect_download() as download:
            self.press("Download")
        self.assertEqual(download.value.path().read_text(), "z" * 900 + "end")

    def test_topics_are_searched_and_paged_by_keyboard(self):
        for name in [ODD_NAME, *(f"Sensors/{n:02}" for n in range(60))]:
            self.runnel("topic", "create", name)
        page, names = self.open("topics"), self.column("Topics", "Topic")
        expect(names).to_have_count(50)
        self.press("Next page")
        expect(names).to_have_count(11)
        page.get_by_role("searchbox").press_sequentially("sensors/5")
        expect(names).to_have_text([f"Sensors/{n}" for n in range(50, 60)])
        page.get_by_role("searchbox").fill("a&b")
        expect(names).to_have_text([ODD_NAME])
        page.keyboard.press("Tab")
        self.await_refreshes()
        page.keyboard.press("Enter")
        expect(page.locator("#view h1")).to_have_text(f"Topic {ODD_NAME}")

    def test_queue_shows_waiting_leased_delayed_and_dead(self):
        self.runnel("queue", "add", "jobs", *"abcdefg")
        self.runnel("queue", "add", "jobs", *"hij", "--delay", "1h")
        taken = self.runnel("queue", "take", "jobs", "--count", "3", "--lease", "1h")
        self.runnel("queue", "reject", "jobs", taken.split()[0])
        page = self.open("queues")
        expect(page.locator("tbody td")).to_have_text(["jobs", "4", "2", "3", "1", "5"])
        self.press("1")
        expect(self.column("Records", "Value")).to_have_text(["a"])

    def test_frozen_or_stopped_broker_shows_as_such(self):
        self.publish("t", {"value": "x"})
        page = self.open()
        rate, trouble = page.locator("dd").first, page.locator("#trouble")
        expect(rate).to_have_text("0")
        with self.paused():
            expect(trouble).to_contain_text("not answering")
            expect(rate).to_have_text("unknown")
        expect(trouble).to_be_empty()
        expect(rate).to_have_text("0")
        self.broker.send_signal(signal.SIGKILL)
        expect(trouble).to_contain_text("stopped")
        expect(rate).to_have_text("unknown")
        self.crash()
        expect(page.locator("#sign-in")).to_contain_text("You are signed out")

    def test_token_signs_in_over_tls_with_its_users_rights_and_keeps_the_view(self):
        pem, key = self.make_certificate()
        for topic in ("own", "figures", "secret"):
            self.runnel("produce", topic, text=f"in {topic}\n")
        token = self.runnel("user", "create", "bob").strip()
        self.runnel("user", "grant", "bob", "read", "--topic", "own")
        self.runnel("user", "grant", "bob", "write", "--topic", "figures")
        self.stop()
        self.start("--tls-cert", pem, "--tls-key", key)
        self.assertTrue(self.url.startswith("https://"))
        page = self.open(link=f"{self.url}/console#/topic?name=own")
        for tried, outcome in (
            ("wrong", page.get_by_text("wrong token")),
            (token, page.get_by_text("in own")),
        ):
            page.get_by_label("A user's token").fill(tried)
            page.keyboard.press("Enter")
            expect(outcome).to_be_visible()
        self.assertNotIn(
            token.split(".")[-1],
            page.evaluate("JSON.stringify([localStorage, sessionStorage])") + page.url,
        )
        self.press("Topics")
        expect(self.column("Topics", "Topic")).to_have_text(["figures", "own"])
        self.press("figures")
        expect(page.locator("#view")).to_contain_text("lacks the right to read")
        page.get_by_role("button", name="Sign out").click()
        page.goto(f"{self.url}/console?code=spent")
        expect(page.locator("#sign-in")).to_contain_text("That link has been used")

    def test_refresh_keeps_a_click_and_a_selection_and_downloads_only_news(self):
        self.publish("t", *[{"value": f"record {n}"} for n in range(25)])
        page, values = self.open("topic?name=t"), self.column("Records", "Value")
        expect(values).to_have_count(25)
        self.await_refreshes(1)
        answers = []
        page.on("response", lambda answer: answers.append(answer))
        self.await_refreshes()
        self.assertEqual({answer.status for answer in answers}, {304})

        values.last.select_text()
        with page.expect_response(lambda answer: "/console/topics/t" in answer.url) as news:
            self.publish("t", {"value": "news"})
        self.assertEqual([record["offset"] for record in news.value.json()["records"]], [25])
        self.await_refreshes()
        self.assertEqual(page.evaluate("getSelection().toString()").strip(), "record 0")

        page.get_by_role("link", name="24", exact=True).hover()
        page.mouse.down()
        self.publish("t", *[{"value": "more"}] * 30)
        self.await_refreshes()
        page.mouse.up()
        expect(page.locator("#view h1")).to_have_text("Record 24")

    def test_wide_group_downloads_only_the_rows_that_changed(self):
        self.call("PUT", "/topics/t", {"partitions": 1000}, 201)
        self.call("POST", "/groups/g/reset", {"topic": "t"})
        sizes = []
        page = self.open("group?name=g")
        expect(self.column("Partitions", "Partition").first).to_have_text("0")
        page.on(
            "response",
            lambda answer: answer.ok and "/groups/g" in answer.url and sizes.append(answer.headers),
        )
        self.publish("t", {"value": "x", "partition": 777})
        expect(self.column("Partitions", "Partition").first).to_have_text("777")
        expect(self.column("Topics", "Partitions")).to_have_text(["1,000"])
        whole = len(self.curl("/console/groups/g").text)
        self.assertLess(int(sizes[0]["content-length"]), whole / 10)
        self.go("topic?name=t")
        expect(self.column("Records", "Value")).to_have_text(["x"])

    def test_selection_shows_as_a_pause_and_signing_out_ends_the_key(self):
        self.publish("t", {"value": "word"})
        page = self.open("topic?name=t")
        self.column("Records", "Value").get_by_text("word").dblclick()
        expect(page.get_by_role("status")).to_have_text("Paused while text is selected")
        key = f"-HAuthorization: Bearer {page.evaluate('localStorage.key_of_console')}"
        self.assertEqual(self.curl("/v1/topics", key, token=False).status, 200)
        with page.expect_response("**/sign-out"):
            page.get_by_role("button", name="Sign out").click()
        self.assertEqual(self.curl("/v1/topics", key, token=False).status, 401)
        expect(page.locator("#paused")).to_be_hidden()
        page.goto(page.url.split("#")[0] + "/")
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    def test_every_page_fits_a_phone_and_has_enough_contrast(self):
        self.call("PUT", "/topics/orders", {"partitions": 3, "compression": "zstd"}, 201)
        order = '{"order": %d, "customer": "c-%d", "items": [{"sku": "A-17"}], "total": 59.90}'
        headers = [{"name": "trace", "value": "4bf92f3577b34da6"}]
        self.publish(
            "orders",
            *[{"key": f"c-{n}", "value": order % (n, n), "headers": headers} for n in range(90)],
        )
        odd = [
            {"value": ""},
            {"key": "gone", "value": None},
            {"value_base64": "/wAQgA=="},
            {"value": "x" * 400},
        ]
        self.publish("orders", *[{**record, "partition": 0} for record in odd])
        self.runnel("produce", "logs/" + "long" * 20, text="x\n")
        self.runnel("consume", "orders", "--group", "billing", "--count", "20")
        self.runnel("queue", "add", "thumbnails", *"abc")
        member = f"runnel consume orders --group search --follow --broker {self.native}".split()
        members = [
            self.spawn([*member, "--client-name", name], stdout=subprocess.DEVNULL)
            for name in ("indexer-1", "indexer-2")
        ]
        eventually(lambda: len(self.curl("/v1/groups/search").json.get("readers", [])) == 2)
        eventually(lambda: self.curl("/v1/groups/search").json["lag"] == 0)
        members[0].send_signal(signal.SIGSTOP)
        self.publish("orders", *[{"key": f"c-{n}", "value": order % (n, n)} for n in range(60)])
        page = self.open()
        views = {
            "": "Overview",
            "groups": "Groups",
            "group?name=search": "search",
            "topics": "Topics",
            "topic?name=orders": "orders",
            "record?name=orders&offset=0&key=Hex": "Record 0",
            "queues": "Queues",
            "clients": "Clients",
        }

        def check(name):
            for width, scheme in ((375, "dark"), (375, "light"), (1200, "light")):
                page.set_viewport_size({"width": width, "height": 760})
                page.emulate_media(color_scheme=scheme)
                self.assertLessEqual(
                    page.evaluate("document.documentElement.scrollWidth"), width, name
                )
                self.assertGreaterEqual(page.evaluate(LEAST_CONTRAST), 4.5, (name, scheme))
                if folder := os.environ.get("SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")

        for view, title in views.items():
            self.go(view)
            expect(page.locator("#view h1")).to_contain_text(title)
            check(view.split("?")[0] or "overview")
        page.get_by_role("button", name="Sign out").click()
        check("sign-in")
