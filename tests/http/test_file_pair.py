import json
import subprocess
import sys

from harness import PATIENCE_SECONDS, eventually
from server import ROOT, ServerTest

FILES = {
    "saved.txt": "\ufeffone\r\n\r\ntwo\rthree\0\u2028é".encode(),
    "empty": b"",
    "long é": "é".encode() * 300_000 + b"\n",
    "many.log": b"".join(b"line %d\n" % number for number in range(12_000)),
}


class FilePair(ServerTest):
    def example(self, name, *words):
        target = ["--url", self.url, "--token-file", self.data / "token"]
        return [
            sys.executable,
            "-B",
            ROOT / f"examples/file_queue/{name}_files.py",
            *target,
            *words,
        ]

    def send(self, files):
        for name, content in files.items():
            (self.scratch / name).write_bytes(content)
        command = self.example("send", *(self.scratch / name for name in files))
        return self.spawn(command, stderr=subprocess.PIPE, text=True)

    def receive(self):
        command = self.example("receive", self.scratch / "out", "--until-empty", "--lease-ms=4000")
        return self.spawn(command)

    def copies(self):
        return {p.name: p.read_bytes() for p in (self.scratch / "out").iterdir() if p.is_file()}

    def test_copies_are_identical_after_the_broker_and_the_writer_are_killed(self):
        sender = self.send(FILES)
        eventually(lambda: self.curl("/v1/queues/files").json.get("ready", 0) > 100)
        self.crash()
        self.assertEqual(sender.wait(PATIENCE_SECONDS), 0)
        receiver = self.receive()
        eventually(lambda: self.call("GET", "/queues/files")["floor"] > 0)
        receiver.kill()
        receiver = self.receive()
        eventually(lambda: self.call("GET", "/queues/files")["floor"] > 3000)
        self.crash()
        self.assertEqual(receiver.wait(2 * PATIENCE_SECONDS), 0)
        self.assertTrue(self.copies() == FILES)

    def test_file_that_is_not_utf8_is_refused_and_the_others_go(self):
        sender = self.send({"bad": b"fine\n\xe9\n", "good": b"old, and longer"})
        self.assertIn("line 2 of", sender.stderr.read())
        self.assertEqual(sender.wait(), 1)
        self.send({"good": b"new"}).wait()
        self.receive().wait()
        self.assertEqual(self.copies(), {"good": b"new"})

    def test_lines_wait_for_as_long_as_their_file_cannot_be_written(self):
        (self.scratch / "out/blocked").mkdir(parents=True)
        self.send({"blocked": b"1", "good": b"2"}).wait()
        self.assertEqual([self.receive().wait() for _ in range(6)], [1] * 6)
        (self.scratch / "out/blocked").rmdir()
        self.assertEqual(self.receive().wait(), 0)
        self.assertEqual(self.copies(), {"blocked": b"1", "good": b"2"})

    def test_name_cannot_leave_the_folder(self):
        (self.scratch / "out").mkdir()
        (self.scratch / "out/link").symlink_to(self.scratch / "escaped")
        empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
        for name in ("../escaped", str(self.scratch / "escaped"), "..", "link"):
            item = {"file": name, "sent": 1, "size": 0, "sha256": empty, "at": 0, "text": ""}
            self.call("POST", "/queues/files/items", {"value": json.dumps(item)}, 201)
        self.assertEqual(self.receive().wait(), 1)
        self.assertFalse((self.scratch / "escaped").exists())
        self.assertEqual(self.copies(), {"link": b""})
        self.assertEqual(self.call("GET", "/topics/dead-letters%2Ffiles")["records"], 3)
