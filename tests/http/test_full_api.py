import json
import re
import subprocess

from server import ROOT, ServerTest


class FullApi(ServerTest):
    def test_publish_is_refused_while_the_topic_has_an_exclusive_writer(self):
        self.publish("t", {"value": "before"})
        command = ["runnel", "produce", "t", "--take-over", "--print-acks", "--broker", self.native]
        only = self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        print("exclusive", file=only.stdin, flush=True)
        self.assertEqual(only.stdout.readline(), "1\n")
        self.call("POST", "/topics/t/records", {"value": "refused"}, 409)
        only.stdin.close()
        self.assertEqual(only.wait(), 0)
        self.assertEqual(self.publish("t", {"value": "after"}), [{"partition": 0, "offset": 2}])

    def test_topics_and_groups(self):
        self.assertEqual(self.call("PUT", "/topics/a%2Fb", {"partitions": 2}, 201)["name"], "a/b")
        self.call("PUT", "/topics/a%2Fb")
        self.call("PUT", "/topics/a%2Fb", {"partitions": 3}, 409)
        self.call("PUT", "/topics/c", {"partitons": 3}, 400)
        self.call("PUT", "/topics/a%20b", status=400)
        self.assertEqual(
            self.call("PATCH", "/topics/a%2Fb", {"retain_ms": 9999})["retain_ms"], 9999
        )
        self.publish("a%2Fb", {"value": "x"})
        self.assertEqual(self.call("POST", "/groups/g/reset", {"topic": "a/b"})["lag"], 1)
        self.call("POST", "/topics/a%2Fb/clean", status=204)
        self.assertEqual([group["lag"] for group in self.call("GET", "/groups")["groups"]], [0])
        self.call("DELETE", "/groups/g", status=204)
        self.call("GET", "/groups/g", status=404)
        self.call("DELETE", "/topics/a%2Fb", status=204)
        self.assertEqual(self.call("GET", "/topics"), {"topics": []})
        self.assertEqual(self.publish("a%2Fb", {"value": "anew"}), [{"partition": 0, "offset": 0}])
        self.call("POST", "/topics", status=405)

    def test_records_are_published_and_read_from_an_offset(self):
        whole = {"key": "k", "value_base64": "/wA=", "headers": [{"name": "n", "value": "v"}]}
        self.call("POST", "/topics/t/records", {"value": "first"}, 201)
        places = self.publish("t", whole, {"value": ""}, {"value": "last"})
        self.assertEqual([place["offset"] for place in places], [1, 2, 3])
        for bad in ({"value": "x", "partition": 1}, {}, {"value_base64": "a=b="}):
            self.call("POST", "/topics/t/records", {"records": [{"value": "no"}, bad]}, 400)
        self.crash()
        page = self.call("GET", "/topics/t/records?from=1&limit=2")
        self.assertEqual(page["records"][0] | whole, page["records"][0])
        self.assertEqual((len(page["records"]), page["next_offset"]), (2, 3))
        self.assertEqual(self.call("GET", "/topics/t/records?from=end")["next_offset"], 4)
        self.call("GET", "/topics/t/records?from=5", status=400)
        self.call("POST", "/topics/t/clean", status=204)
        self.assertEqual(self.call("GET", "/topics/t/records?from=0")["gaps"][0]["end_offset"], 4)

    def test_events_stay_text_and_resume_from_their_id(self):
        uuid = self.call("PUT", "/topics/t", {"partitions": 2}, 201)["id"]
        self.publish("t", {"value": "old", "partition": 1})
        next_event = self.follow()
        self.assertEqual(next_event(), {"id": f"{uuid}:0,1"})
        forged = "x\r\n\nevent: failure\ndata: y\n\n"
        self.publish("t", {"value": forged, "partition": 0}, {"value": "next", "partition": 0})
        event = next_event()
        self.assertEqual((event["id"], json.loads(event["data"])["value"]), (f"{uuid}:1,1", forged))
        resumed = self.follow("-H", f"Last-Event-ID: {uuid}:1,1")
        resumed()
        self.assertEqual(json.loads(resumed()["data"])["value"], "next")
        self.call("DELETE", "/topics/t", status=204)
        self.assertEqual(resumed()["event"], "failure")

    def test_events_resumed_on_a_topic_that_was_made_again_start_with_its_first_record(self):
        self.publish("t", {"value": "old"}, {"value": "older"})
        last_id = self.follow()()["id"]
        self.call("DELETE", "/topics/t", status=204)
        self.publish("t", *({"value": f"new {n}"} for n in range(3)))
        resumed = self.follow("-H", f"Last-Event-ID: {last_id}")
        self.assertEqual(resumed().get("event"), "replaced")
        values = [json.loads(resumed()["data"])["value"] for _ in range(3)]
        self.assertEqual(values, ["new 0", "new 1", "new 2"])

    def test_event_id_that_is_not_of_this_stream_is_refused(self):
        uuid = self.call("PUT", "/topics/t", status=201)["id"]
        for last_id in ("0", f"{uuid}:", f"{uuid}:0,0", f"{uuid}:-1", f"{uuid}:x"):
            answer = self.curl("/v1/topics/t/events", "-H", f"Last-Event-ID: {last_id}")
            self.assertEqual((answer.status, "Last-Event-ID" in answer.text), (400, True), last_id)

    def test_openapi_file_gives_each_integer_its_width_and_says_which_bodies_are_needed(self):
        text = (ROOT / "docs/openapi.yaml").read_text()
        self.assertEqual(re.findall(r".*type: integer(?!, format: int(?:32|64)).*", text), [])
        self.assertEqual(re.findall(r"\w*(?:offset|bytes|position|lag): .*int32", text), [])
        self.call("PUT", "/topics/x", status=201)
        self.call("POST", "/groups/x/reset", {"topic": "x"})
        self.call("PUT", "/queues/x")
        for path, block in re.findall(r"^  (/\S*):\n((?:    .*\n)+)", text, re.MULTILINE):
            for method, operation in re.findall(r"^    (p\w+):\n((?:      .*\n)+)", block, re.M):
                answer = self.curl(path.replace("{name}", "x"), "-X", method.upper())
                self.assertIn(f'"{answer.status}":', operation, path)
                needed = "requestBody: {required: true" in operation
                self.assertEqual(answer.status >= 400, needed, path)

    def test_openapi_file_is_served_and_has_exactly_the_routes(self):
        text = self.curl("/v1/openapi.yaml").text
        self.assertEqual(text, (ROOT / "docs/openapi.yaml").read_text())
        paths = re.findall(r"^  (/\S*):\n((?:    .*\n)+)", text, re.MULTILINE)
        for path, block in paths:
            methods = re.findall(r"^    (get|put|patch|post|delete):", block, re.MULTILINE)
            allowed = self.curl(path.replace("{name}", "x"), "-X", "OPTIONS").headers["allow"][0]
            self.assertCountEqual(methods, allowed.lower().replace(", head", "").split(", "), path)
        sources = "".join(file.read_text() for file in (ROOT / "gateway/http").glob("*_api.cpp"))
        routed = {path.replace("{}", "{name}") for path in re.findall(r'"(/v1/[^"]*)"', sources)}
        self.assertLessEqual(routed, {path for path, _ in paths})
