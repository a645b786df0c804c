"""What log shippers send, and reading for a group."""

import base64
import gzip
import json
import os
import subprocess

from harness import eventually
from server import ROOT, ServerTest

SYSLOG_NG = ROOT / "build/syslog-ng"
NOON = "2026-03-01T12:00:00.500000000Z"


def bytes_in(record, field):
    encoded = record.get(f"{field}_base64")
    return base64.b64decode(encoded) if encoded else record[field].encode()


class Shipping(ServerTest):
    def send(self, path, body, kind=None, *options):
        typed = ["-H", f"Content-Type: {kind}"] if kind else []
        return self.curl(f"/v1/topics/{path}", *typed, *options, body=body)

    def stored(self, topic="t"):
        return [json.loads(line) for line in self.runnel("consume", topic, "--json").splitlines()]

    def test_each_form_gives_the_same_records_gzipped_or_not(self):
        lines = ['{"n": 12345678901234567890.10, "log": "é"}', '"text"', "7"]
        forms = [
            ("application/json", " [ " + " ,\n".join(lines) + " ]\n"),
            ("application/json", "\n".join(lines)),
            ("application/x-ndjson", "\ufeff" + "\r\n\r\n".join(lines) + "\r\n"),
            ("text/plain; charset=utf-8", "\ufeff" + "\r\n \r\n".join(lines)),
            (None, "\n".join(lines) + "\n"),
        ]
        for kind, text in forms:
            self.assertEqual(self.send("t/lines", text.encode(), kind).json, {"count": 3})
            halves = gzip.compress(text.encode()[:9]) + gzip.compress(text.encode()[9:])
            self.assertEqual(
                self.send("t/lines", halves, kind, "-HContent-Encoding: gzip").status, 201
            )
        self.assertEqual([record["value"] for record in self.stored()], lines * 2 * len(forms))

    def test_times_and_keys_come_from_the_fields(self):
        seconds = 1772366400
        times = [{"@timestamp": "2026-03-01T13:00:00.5+01:00"}, {"date": seconds + 0.5}]
        times += [{"ts": seconds * 1000 + 500}, {"time": 0.25, "timestamp": f"{seconds}500000000"}]
        self.send("t/lines?key_field=ts&key=none", times, "application/json")
        self.send("t/lines?time_field=at", [{"at": seconds * 10**6 + 500_000}], "application/json")
        self.assertEqual({record["timestamp"] for record in self.stored()}, {NOON})
        self.assertEqual(
            [record["key"] for record in self.stored()][1:3], ["none", f"{seconds}500"]
        )
        found = self.call(
            "GET", "/topics/t/records?event_from=2026-03-01T12:00:00Z&event_to=2026-03-02"
        )
        self.assertEqual(len(found["records"]), 5)

    def test_json_that_a_strict_parser_refuses_is_stored_as_sent_with_its_key_and_time(self):
        oddities = [rb'"thanks \ud83d"', rb'"\ude00 \x1b"', b'"caf\xe9\t"', b"NaN", b"-Infinity"]
        oddities += [b"1e99999999999", b"9" * 400, b'[{"host": ' * 50_000 + b"0" + b"}]" * 50_000]
        rest = b', "h\\u006fst": "w\\u00e9b\\ud83d\\ude00", "time": "%s"}' % NOON.encode()
        lines = [b'{"odd": ' + oddity + rest for oddity in oddities]
        for kind, body in [
            ("application/x-ndjson; charset=iso-8859-1", b"\n".join(lines)),
            ("application/json", b"[" + b",".join(lines) + b"]"),
        ]:
            self.assertEqual(self.send("t/lines?key_field=host", body, kind).status, 201)
        records = self.stored()
        self.assertEqual([bytes_in(record, "value") for record in records], lines * 2)
        self.assertEqual({(r["key"], r["timestamp"]) for r in records}, {("wéb😀", NOON)})

    def test_odd_keys_stay_apart_and_nan_is_no_time(self):
        keys = [rb'"\ud83d"', rb'"\ud83e"', b'"\xe9"', b"1" * 30, b"1" * 29 + b"2", b"NaN"]
        body = b"\n".join(b'{"at": NaN, "k": %s}' % key for key in keys)
        self.send("t/lines?key_field=k&time_field=at", body, "application/x-ndjson")
        self.assertEqual(
            [bytes_in(record, "key") for record in self.stored()],
            [b"\xed\xa0\xbd", b"\xed\xa0\xbe", b"\xe9", *keys[3:]],
        )

    def test_refusals_of_records_name_their_line_and_cause(self):
        for path, body, kind, status, cause in [
            ("topics/t/records", b'{"value": "a"}\n{"valu": "b"}', None, 400, "here, in line 2"),
            ("topics/t/records", b'{"value": "a"}\n{"value": 1}', None, 400, "string, in line 2"),
            ("topics/t/records", b'\n{"value": "\\ud83d"}', None, 400, "surrogate.*in line 2"),
            ("queues/q/items", b'{\n"value": "\xe9"}', None, 400, "not UTF-8.*in line 2"),
            ("queues/q/items", b"\x81\xa5value\xa1a", "application/msgpack", 415, "not text"),
        ]:
            answer = self.curl(f"/v1/{path}", f"-HContent-Type: {kind or 'text/json'}", body=body)
            self.assertEqual(answer.status, status, answer.text)
            self.assertRegex(answer.text, cause)

    def test_records_come_as_an_array_or_as_lines_too(self):
        records = [{"value": "a", "timestamp": NOON}, {"key": "k", "value": None}]
        self.assertEqual(len(self.send("t/records", records).json["records"]), 2)
        packed = gzip.compress("\n".join(map(json.dumps, records)).encode())
        self.assertEqual(
            self.send("t/records", packed, None, "-HContent-Encoding: gzip").status, 201
        )
        self.assertEqual([record["value"] for record in self.stored()], ["a", None] * 2)

    def test_bad_body_is_refused_whole_with_its_cause(self):
        packed = ["-HContent-Encoding: gzip"]
        for path, body, kind, options, status, cause in [
            ("", b'{"a": 1}\n{"b": \n', "application/x-ndjson", [], 400, "in line 2"),
            ("", b"[\n1,\n2\n]", "application/x-ndjson", [], 415, "application/json"),
            ("", b"[1, 2", "application/json", [], 400, "its array lacks"),
            ("?time_field=at", b'[{}, {"at": "soon"}]', "application/json", [], 400, "of record 2"),
            ("?time_field=at", b'{}\n\n{"at": true}', "application/jsonl", [], 400, "in line 3"),
            ("", b'[1,\n{"a":\n x}]', "application/json", [], 400, "in lines 2 to 3"),
            ("", b'1\n"cut\n"whole"', "application/x-ndjson", [], 400, "in line 2"),
            ("", b"\x81\xa1a\x0a", "application/msgpack", [], 415, "not text"),
            ("", b"\n\x01a", "Application/X-Protobuf; proto=Logs", [], 415, "not text"),
            ("", b"\xa1aa\x0a", "application/cbor-seq", [], 415, "not text"),
            ("", b"a\n\x92\xd7\x00\x0a", "application/octet-stream", [], 415, "in line 2"),
            ("", b"\x81\xa1a\x0a", "application/octet-stream", [], 415, "in line 1"),
            ("", b"\xa1aa\x01\x0a", None, [], 415, "in line 1"),
            ("", gzip.compress(b"line\n")[:-3], None, packed, 400, "not whole gzip"),
            ("", gzip.compress(b"line\n"), None, [], 415, "Content-Encoding: gzip"),
            ("", gzip.compress(bytes(33 << 20)), None, packed, 413, "32 MiB"),
            ("", b"x\n" * 250_001, None, [], 413, "250,000"),
            ("", "line\n".encode("utf-16"), None, [], 415, "UTF-16"),
            ("", "line\n".encode("utf-16le"), None, [], 415, "UTF-16"),
            ("", "Привет\n".encode("utf-16le"), None, [], 415, "UTF-16"),
            ("", "こんにちは\n世界\n".encode("utf-16be"), "text/plain", [], 415, "UTF-16"),
            ("", "line\n".encode("utf-32le"), "text/plain", [], 415, "UTF-32"),
            ("", b"\x91\x81\xa3msg\xa2hi", None, [], 415, "in line 1"),
            ("", b"\n\x01a", "application/x-amzn-ion", [], 415, "not text"),
        ]:
            answer = self.send(f"t/lines{path}", body, kind, *options)
            self.assertEqual((answer.status, cause in answer.text), (status, True), answer.text)
        self.assertEqual(self.call("GET", "/topics"), {"topics": []})

    def test_text_in_an_old_code_page_is_not_taken_for_binary(self):
        lines = [
            "„Fehler“".encode("cp1252"),
            "「エラー」".encode("sjis"),
            "Ошибка".encode("cp866"),
        ]
        self.assertEqual(self.send("t/lines", b"\n".join(lines), None).status, 201)
        self.assertEqual(self.call("GET", "/topics/t")["records"], 3)

    def test_text_with_a_zero_beside_a_line_end_is_not_taken_for_utf16(self):
        for body in [b"abcd\0\nefgh\0\n", b"abcd\n\0\0\0efg\n"]:
            self.assertEqual(self.send("t/lines", body, "text/plain").status, 201)
        self.assertEqual(self.call("GET", "/topics/t")["records"], 4)

    def test_group_reads_all_partitions_and_moves_only_with_an_ack(self):
        self.call("PUT", "/topics/t", {"partitions": 3}, 201)
        self.publish("t", {"value": "too early"})
        read = "/topics/t/records?group=g&from=end&limit=2"
        self.assertEqual(self.call("GET", read)["records"], [])
        self.publish("t", *[{"value": str(n), "partition": n % 3} for n in range(9)])
        self.assertEqual(
            self.call("GET", f"{read}&partition=1"), self.call("GET", f"{read}&partition=1")
        )
        self.crash()
        seen = []
        while (page := self.call("GET", read))["records"]:
            seen += [record["value"] for record in page["records"]]
            place = {name: page[name] for name in ("partition", "next_offset", "topic_id")}
            self.call("POST", "/groups/g/ack", {"topic": "t", **place}, 204)
        self.assertEqual(sorted(seen), [str(n) for n in range(9)])
        self.call("POST", "/groups/g/ack", {"topic": "t", "partition": 0, "next_offset": 99}, 400)

        poll = self.spawn(self.curl_command(f"/v1{read}&wait_ms=50000"), stdout=subprocess.PIPE)
        self.publish("t", {"value": "news", "partition": 2})
        self.assertEqual(json.load(poll.stdout)["records"][0]["value"], "news")
        next_event = self.follow(query="?group=g")
        next_event()
        self.assertEqual(json.loads(next_event()["data"])["value"], "news")
        self.assertEqual(self.runnel("consume", "t", "--group", "g"), "news\n")

    def test_console_key_cannot_make_a_group(self):
        self.publish("t", {"value": "x"})
        key = self.curl(self.link, token=False).headers["location"][0].split("#")[1]
        answer = self.curl(
            "/v1/topics/t/records?group=g", f"-HAuthorization: Bearer {key}", token=False
        )
        self.assertEqual(answer.status, 401)

    def test_syslog_ng_ships_a_file_as_the_manual_says(self):
        manual = (ROOT / "docs/shipping.md").read_text()
        log, count = self.scratch / "app.log", 2500
        log.write_text(
            "".join(f"2026-03-01T12:00:00.5Z web app: line {n} é\n" for n in range(count))
        )
        settings = manual.split("```syslog-ng\n")[1].split("```")[0]
        for shown, real in (
            ("http://127.0.0.1:5000", self.url),
            ("TOKEN", self.token),
            ("/var/log/app.log", str(log)),
        ):
            settings = settings.replace(shown, real)
        (self.scratch / "conf").write_text(f"@version: current\n{settings}")
        [modules] = SYSLOG_NG.glob("usr/lib/syslog-ng/*.*/")
        command = [
            SYSLOG_NG / "usr/sbin/syslog-ng",
            "--foreground",
            "--no-caps",
            "--stderr",
            f"--module-path={modules}",
        ]
        command += [
            f"--{name}={self.scratch / file}"
            for name, file in (
                ("cfgfile", "conf"),
                ("persist-file", "persist"),
                ("pidfile", "pid"),
                ("control", "control"),
            )
        ]
        self.spawn(
            command, env={"LD_LIBRARY_PATH": str(modules.parent), "PATH": os.environ["PATH"]}
        )
        eventually(lambda: self.curl("/v1/topics/logs").json.get("records", 0) >= count)
        records = self.stored("logs")
        self.assertEqual(
            [json.loads(r["value"])["message"] for r in records],
            [f"line {n} é" for n in range(count)],
        )
        self.assertEqual(
            {(record["timestamp"], record["key"]) for record in records}, {(NOON, "web")}
        )
