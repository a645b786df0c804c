import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import eventually
from server import DEQUEUE, ENQUEUE, ROOT, ServerTest

RIGHTS = ["read", "write", "manage", "monitor"]
ANY = set(RIGHTS)
EVERYONE = {*RIGHTS, "none"}
NOBODY = set()
ITEM = {"value": "x"}
LEASE = {"lease": "0-1"}
RIGHT = {"right": "monitor"}
# Who may call each operation, by the one right that it has on topic, group and queue x.
TABLE = {
    ("get", "/api/v1.0/healthcheck"): ({"monitor"}, None),
    ("post", ENQUEUE): ({"write"}, {"file": "f", "text": "t"}),
    ("get", DEQUEUE): ({"read"}, None),
    ("get", "/metrics"): ({"monitor"}, None),
    ("get", "/v1/topics"): (EVERYONE, None),
    ("get", "/v1/topics/{name}"): (ANY, None),
    ("put", "/v1/topics/{name}"): ({"manage"}, None),
    ("patch", "/v1/topics/{name}"): ({"manage"}, None),
    ("post", "/v1/topics/{name}/clean"): ({"manage"}, None),
    ("post", "/v1/topics/{name}/compact"): ({"manage"}, None),
    ("post", "/v1/topics/{name}/records"): ({"write"}, ITEM),
    ("post", "/v1/topics/{name}/lines"): ({"write"}, ITEM),
    ("get", "/v1/topics/{name}/records"): ({"read"}, None),
    ("get", "/v1/topics/{name}/events"): ({"read"}, None),
    ("get", "/v1/groups"): (EVERYONE, None),
    ("get", "/v1/groups/{name}"): (ANY, None),
    ("post", "/v1/groups/{name}/reset"): ({"manage"}, {"topic": "x"}),
    ("post", "/v1/groups/{name}/ack"): ({"read"}, {"topic": "x", "next_offset": 0}),
    ("post", "/v1/groups/{name}/evict"): ({"manage"}, {"member": "m"}),
    ("post", "/v1/groups/{name}/forget"): ({"manage"}, {"topic": "queues/x"}),
    ("delete", "/v1/groups/{name}"): ({"manage"}, None),
    ("delete", "/v1/topics/{name}"): ({"manage"}, None),
    ("get", "/v1/queues"): (EVERYONE, None),
    ("get", "/v1/queues/{name}"): (ANY, None),
    ("put", "/v1/queues/{name}"): ({"manage"}, None),
    ("get", "/v1/queues/{name}/items"): (ANY, None),
    ("post", "/v1/queues/{name}/items"): ({"write"}, ITEM),
    ("post", "/v1/queues/{name}/take"): ({"read"}, None),
    ("post", "/v1/queues/{name}/ack"): ({"read"}, LEASE),
    ("post", "/v1/queues/{name}/release"): ({"read"}, LEASE),
    ("post", "/v1/queues/{name}/reject"): ({"read"}, LEASE),
    ("post", "/v1/queues/{name}/extend"): ({"read"}, LEASE),
    ("post", "/v1/queues/{name}/redrive"): ({"manage"}, None),
    ("delete", "/v1/queues/{name}"): ({"manage"}, None),
    ("get", "/v1/users"): (NOBODY, None),
    ("get", "/v1/users/{name}"): (NOBODY, None),
    ("put", "/v1/users/{name}"): (NOBODY, None),
    ("patch", "/v1/users/{name}"): (NOBODY, None),
    ("delete", "/v1/users/{name}"): (NOBODY, None),
    ("post", "/v1/users/{name}/rotate"): (NOBODY, None),
    ("post", "/v1/users/{name}/grant"): (NOBODY, RIGHT),
    ("post", "/v1/users/{name}/revoke"): (NOBODY, RIGHT),
    ("get", "/v1/clients"): ({"monitor"}, None),
    ("post", "/v1/console-links"): (EVERYONE, None),
    ("get", "/v1/openapi.yaml"): (EVERYONE, None),
}


class Users(ServerTest):
    def make_user(self, name, *rights, limits=None):
        """Each right is its name, a topic pattern and a group pattern."""
        token = self.call("PUT", f"/users/{name}", limits, 201)["token"]
        for right, topic, group in rights:
            scope = {"right": right, "topic": topic, "group": group}
            self.call("POST", f"/users/{name}/grant", scope)
        return token

    def ask(self, token, path, *options, body=None):
        bearer = ["-H", f"Authorization: Bearer {token}"]
        return self.curl(path, *bearer, *options, body=body, token=False)

    def stream(self, token, topic):
        bearer = ["-H", f"Authorization: Bearer {token}"]
        command = self.curl_command(f"/v1/topics/{topic}/events", "-N", *bearer, token=False)
        stream = self.spawn(command, stdout=subprocess.PIPE, text=True).stdout
        self.assertTrue(stream.readline().startswith("id: "))
        return stream

    def test_table_has_every_operation_of_the_openapi_file(self):
        text = (ROOT / "docs/openapi.yaml").read_text()
        operations = {
            (method, path)
            for path, block in re.findall(r"^  (/\S*):\n((?:    .*\n)+)", text, re.MULTILINE)
            for method in re.findall(r"^    (get|put|patch|post|delete):", block, re.MULTILINE)
        }
        self.assertEqual(operations | {("get", "/metrics")}, set(TABLE))

    def test_every_operation_against_every_right(self):
        for right in sorted(EVERYONE):
            names = [] if right == "none" else ["x", "queues/x", "queues/simple"]
            elsewhere = [(other, "y", "y") for other in RIGHTS[:3]]
            token = self.make_user(right, *elsewhere, *[(right, name, "x") for name in names])
            self.publish("x", ITEM)
            self.call("POST", "/groups/x/reset", {"topic": "x"})
            for queue in ("x", "simple"):
                self.call("POST", f"/queues/{queue}/items", ITEM, 201)
            for (method, path), (allowed, body) in TABLE.items():
                how = ["-I"] if path.endswith("events") else ["-X", method.upper()]
                answer = self.ask(token, path.replace("{name}", "x"), *how, body=body)
                expected = (200, 201, 204, 409) if right in allowed else (403,)
                self.assertIn(answer.status, expected, (right, method, path, answer.text))
                if right not in allowed and how != ["-I"]:
                    self.assertIn(f"user '{right}' lacks the right to", answer.text)

    def test_users_are_managed(self):
        first = self.make_user("bob", ("read", "a/*", None), ("monitor", None, None))
        self.call("PUT", "/users/bob", status=409)
        self.call("PUT", "/users/a%20b", status=400)
        self.call("POST", "/users/bob/grant", {"right": "read"}, 400)
        self.call("POST", "/users/bob/revoke", {"right": "read", "topic": "a/1"}, 409)
        self.call("POST", "/users/bob/revoke", RIGHT)
        self.call("PATCH", "/users/bob", {"max_connections": 3})
        described = self.ask(first, "/v1/users/bob").json
        self.assertEqual(described["permissions"], [{"right": "read", "topic": "a/*"}])
        self.assertEqual(described["max_connections"], 3)
        self.assertEqual(self.call("GET", "/users"), {"users": [described]})
        second = self.call("POST", "/users/bob/rotate")["token"]
        statuses = lambda *tokens: [self.ask(one, "/v1/topics").status for one in tokens]  # noqa: E731
        self.crash()
        self.assertEqual(statuses(first, second, second[:-1] + "x"), [200, 200, 401])
        third = self.call("POST", "/users/bob/rotate", {"overlap_ms": 100})["token"]
        eventually(lambda: statuses(first, second, third) == [401, 401, 200])
        self.call("DELETE", "/users/bob", status=204)
        self.call("GET", "/users/bob", status=404)
        self.assertEqual(statuses(third), [401])
        self.assertEqual(self.ask(third, DEQUEUE).status, 401)
        for token in (first, second, third):
            self.assertNotIn(token[-40:-1], self.log())

    def test_lists_and_metrics_name_only_what_the_user_has_a_right_to(self):
        for name in ("own", "secret"):
            self.publish(name, ITEM)
            self.call("PUT", f"/queues/{name}")
            for topic in ("own", name):
                self.call("POST", f"/groups/{name}/reset", {"topic": topic})
        self.call("POST", "/groups/own/reset", {"topic": "secret"})
        token = self.make_user("a", ("monitor", "*/own", "own"))
        lists = ["topics", "groups", "groups/own", "queues"]
        for path in [*lists, *(f"../console/{one}" for one in lists), "../metrics"]:
            answer = self.ask(token, f"/v1/{path}")
            self.assertIn("own", answer.text)
            self.assertNotIn("secret", answer.text)

    def test_only_a_writer_makes_a_topic_or_a_queue_and_the_log_says_who(self):
        reader = self.make_user("r", ("read", "*", None))
        writer = self.make_user("w", ("write", "*", None))
        self.assertEqual(self.ask(reader, "/v1/queues/q/take", body={}).json["items"], [])
        self.assertEqual(self.ask(reader, "/v1/queues/q/items", body=ITEM).status, 403)
        self.assertEqual(self.call("GET", "/topics"), {"topics": []})
        self.assertEqual(self.ask(writer, "/v1/queues/q/items", body=ITEM).status, 201)
        self.assertEqual(self.ask(writer, "/v1/topics/t/records", body=ITEM).status, 201)
        self.assertEqual(len(self.ask(reader, "/v1/queues/q/take", body={}).json["items"]), 1)
        for deed in ("made topic 'queues/q'", "made topic 't'"):
            self.assertRegex(self.log(), rf"user 'w' at 127[\d.:]+ {deed}")
        self.assertRegex(self.log(), r"user 'r' at 127[\d.:]+ was refused")

    def test_streams_and_waits_end_with_the_right_or_the_user(self):
        for topic in ("kept", "lost"):
            self.call("PUT", f"/topics/{topic}", status=201)
        self.call("PUT", "/queues/q")
        rights = [("read", name, None) for name in ("kept", "lost", "queues/q")]
        token = self.make_user("a", *rights, limits={"max_connections": 4})
        kept, lost = self.stream(token, "kept"), self.stream(token, "lost")

        def wait(path, body=None):
            while (answer := self.ask(token, path, body=body)).status == 429:
                pass
            return answer.status

        with ThreadPoolExecutor() as pool:
            poll = pool.submit(wait, "/v1/topics/lost/records?wait_ms=60000")
            take = pool.submit(wait, "/v1/queues/q/take", {"wait_ms": 60000})
            eventually(lambda: "limit of 4 connections" in self.ask(token, "/v1/topics").text)
            for topic in ("lost", "queues/q"):
                self.runnel("user", "revoke", "a", "read", "--topic", topic)
            self.assertEqual((poll.result(), take.result()), (403, 403))
        for topic in ("lost", "kept"):
            self.publish(topic, {"value": "later"})
        rest = lost.read()
        self.assertIn("lacks the right to read topic 'lost'", rest)
        self.assertNotIn("later", rest)
        next(line for line in kept if "later" in line)
        self.call("DELETE", "/users/a", status=204)
        self.assertIn("wrong token", kept.read())

    def test_user_over_its_rate_is_held_back_and_others_are_not(self):
        token = self.make_user("a", ("write", "t", None), limits={"max_bytes_per_second": 100})
        large = {"value": "x" * 100_000}
        self.assertEqual(self.ask(token, "/v1/topics/t/records", body=large).status, 201)
        refused = self.ask(token, "/v1/topics/t/records", body=ITEM)
        self.assertEqual((refused.status, "100 bytes a second" in refused.text), (429, True))
        self.publish("t", large)
        self.call("PATCH", "/users/a", {"max_bytes_per_second": 0})
        self.assertEqual(self.ask(token, "/v1/topics/t/records", body=large).status, 201)

    def test_reads_that_wait_together_do_not_pass_the_rate_together(self):
        token = self.make_user("a", ("read", "t", None), limits={"max_bytes_per_second": 100})
        self.call("PUT", "/topics/t", status=201)
        path = "/v1/topics/t/records?from=0&wait_ms=60000"
        with ThreadPoolExecutor(8) as pool:
            reads = [pool.submit(self.ask, token, path) for _ in range(8)]
            eventually(lambda: self.connections() >= 8)
            self.publish("t", {"value": "x" * 500_000})
            self.assertEqual(sorted(read.result().status for read in reads), [200] + [429] * 7)

    def connections(self):
        listing = ["ss", "-Htn", "state", "established", "src", self.address]
        return subprocess.run(listing, capture_output=True, check=True).stdout.count(b"\n")

    def test_looking_at_a_topic_as_a_queue_changes_nothing(self):
        token = self.make_user("m", ("monitor", None, None))
        self.publish("queues%2Fplain", ITEM)
        before = self.call("GET", "/topics")
        self.assertEqual(self.ask(token, "/v1/queues/plain").json["ready"], 1)
        self.assertEqual(self.call("GET", "/topics"), before)

    def test_console_key_has_its_users_rights_and_ends_with_its_token(self):
        self.publish("t", {"value": "confidential"})
        token = self.make_user("m", ("monitor", None, None))
        link = self.ask(token, "/v1/console-links", body={}).json["link"]
        key = self.curl(link, token=False).headers["location"][0].split("#")[1]
        self.assertEqual(self.ask(key, "/console/summary").json["topics"], 1)
        self.assertEqual(self.ask(key, "/console/topics/t").status, 403)
        self.assertEqual(self.ask(key[:-1] + "admin", "/console/summary").status, 401)
        self.call("POST", "/users/m/rotate", {"overlap_ms": 0})
        self.assertEqual(self.ask(key, "/console/summary").status, 401)


class Reloading(ServerTest):
    def hang_up(self):
        count = lambda: len(re.findall("the (?:old )?token (?:is|stays)", self.log()))  # noqa: E731
        before = count()
        self.broker.send_signal(signal.SIGHUP)
        eventually(lambda: count() > before)

    def certificates(self):
        def shown(address):
            command = ["openssl", "s_client", "-connect", address]
            text = subprocess.run(command, input="", capture_output=True, text=True).stdout
            return re.search("-----BEGIN.*END CERTIFICATE-----\n", text, re.DOTALL)[0]

        return {shown(self.native), shown(self.address)}

    def test_certificate_is_replaced_unless_the_new_one_is_bad(self):
        self.stop()
        pem, key = self.make_certificate()
        old_key = key.read_text()
        self.start("--tls-cert", pem, "--tls-key", key)
        self.make_certificate()
        good = pem.read_text()
        self.assertNotIn(good, self.certificates())
        self.hang_up()
        self.assertEqual(self.certificates(), {good})
        self.make_certificate()
        for spoil in (lambda: key.write_text(old_key), lambda: pem.write_text("junk"), pem.unlink):
            spoil()
            self.hang_up()
            self.assertEqual(self.certificates(), {good})
        self.assertEqual(self.log().count("the old certificate stays"), 3)

    def test_token_is_replaced_unless_the_new_one_is_bad(self):
        for file in (self.data / "token", self.scratch / "chosen"):
            if file.name == "chosen":
                self.stop()
                file.write_text("c" * 40)
                self.start("--token-file", file)
            self.publish("t", ITEM)
            event = self.follow()
            event()
            command = ["runnel", "consume", "t", "--follow", "--json", "--broker", self.native]
            follower = self.spawn(command, stdout=subprocess.PIPE, text=True).stdout
            for bad in ("", "short", "runnel.bob." + "0" * 64):
                file.write_text(bad)
                self.hang_up()
                self.call("GET", "/topics")
                self.runnel("info")
            file.write_text(f"\ufeff{file.name * 10}\r\n")
            self.hang_up()
            self.assertEqual(event()["event"], "failure")
            self.call("GET", "/topics", status=401)
            self.token = file.name * 10
            self.publish("t", {"value": file.name})
            next(line for line in follower if json.loads(line)["value"] == file.name)
