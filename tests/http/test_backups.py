"""runnel backup into an earlier backup."""

import resource
import subprocess

from server import ServerTest


def lines(first, end):
    return "".join(f"{number:01000}\n" for number in range(first, end))


class Backups(ServerTest):
    def setUp(self):
        super().setUp()
        self.copy = self.scratch / "copy"
        self.runnel("topic", "create", "t", "--segment-size", "1MiB")

    def back_up(self, status=0, **options):
        command = ["runnel", "backup", self.data, self.copy]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        self.assertEqual(done.returncode == 0, status == 0, done.stderr)
        return done.stderr

    def restored(self, *words):
        """What the command prints on a store that is restored from the backup as it stands."""
        subprocess.run(["runnel", "verify", self.copy], check=True, capture_output=True)
        restored = self.scratch / "restored"
        subprocess.run(["rm", "-rf", restored], check=True)
        subprocess.run(["cp", "-a", self.copy, restored], check=True)
        command = ["broker-server", "--data", restored, "--listen", "127.0.0.1:0"]
        for _ in range(2):
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
                address = broker.stdout.readline().split()[-1]
                try:
                    text = subprocess.check_output(
                        ["runnel", *words, "--broker", address], text=True
                    )
                finally:
                    broker.terminate()
        return text

    def segments(self):
        return {path: path.stat().st_mtime_ns for path in self.copy.glob("topics/*/*.seg")}

    def test_only_what_is_new_is_copied(self):
        command = ["runnel", "produce", "t", "--print-acks", "--broker", self.native]
        writer = self.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

        def write(first, end):
            writer.stdin.write(lines(first, end))
            writer.stdin.flush()
            while int(writer.stdout.readline()) < end:
                pass

        write(0, 3000)
        write(3000, 3001)
        self.back_up()
        before = self.segments()
        self.assertIn("copied 0 B of", self.back_up())
        self.assertEqual(self.segments(), before)
        write(3001, 3002)
        self.assertRegex(self.back_up(), r"copied [\d.]+ KiB of")
        self.assertEqual(len(self.segments().items() - before.items()), 1)
        self.assertEqual(self.restored("consume", "t"), lines(0, 3002))

    def test_what_the_store_has_dropped_goes(self):
        for topic in ("t", "gone"):
            for number in range(40):
                self.runnel("produce", topic, text=lines(number, number + 1))
        self.back_up()
        self.call("DELETE", "/topics/gone", status=204)
        self.runnel("topic", "compact", "t")
        self.back_up()
        self.assertLess(len(self.segments()), 5)
        self.assertEqual(self.restored("consume", "t"), lines(0, 40))

    def test_failed_run_leaves_the_earlier_backup(self):
        self.runnel("produce", "t", text=lines(0, 10))
        self.back_up()
        self.runnel("produce", "new", text="a topic that the backup does not know\n")
        self.runnel("produce", "t", text=lines(10, 3000))
        limit = (500_000, 500_000)
        self.back_up(1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
        self.assertGreater(len(self.segments()), 1)
        self.assertEqual(self.restored("consume", "t"), lines(0, 10))
        self.back_up()
        self.assertEqual(self.restored("consume", "t"), lines(0, 3000))

    def test_run_that_is_killed_leaves_the_earlier_backup_or_the_new_one(self):
        self.back_up()
        ends = [0]
        for sign in ("backup-under-way", "topics/*/*.seg", "catalog.draft"):
            self.runnel("produce", "t", text=lines(ends[-1], ends[-1] + 5000))
            ends.append(ends[-1] + 5000)
            known = set(self.copy.glob("topics/*/*.seg"))
            with subprocess.Popen(["runnel", "backup", self.data, self.copy]) as run:
                while run.poll() is None and not set(self.copy.glob(sign)) - known:
                    pass
                run.kill()
            self.assertIn(self.restored("consume", "t"), [lines(0, end) for end in ends])
        self.back_up()
        self.assertEqual(self.restored("consume", "t"), lines(0, ends[-1]))

    def test_damage_is_reported_until_it_is_mended_and_then_goes_from_the_backup(self):
        self.runnel("produce", "t", text=lines(0, 10))
        (segment,) = self.data.glob("topics/*/*.seg")
        with segment.open("r+b", buffering=0) as file:
            file.seek(500)
            file.write(b"X")
            self.back_up(1)
            self.back_up(1)
            file.seek(500)
            file.write(b"0")
        self.back_up()
        self.assertIn("copied 0 B of", self.back_up())
        self.assertEqual(self.restored("consume", "t"), lines(0, 10))

    def test_other_directories_are_not_written_over(self):
        self.runnel("produce", "t", text="first\n")
        self.stop()
        older = self.scratch / "older"
        subprocess.run(["cp", "-a", self.data, older], check=True)
        self.start()
        self.runnel("produce", "t", text="second\n")
        self.back_up()
        self.stop()
        self.data = older
        self.assertIn("has records that", self.back_up(1))
        self.start()
        for text in ("other!\n", "and more\n"):
            self.runnel("produce", "t", text=text)
            self.assertIn("has records that", self.back_up(1))
        self.stop()
        self.data = self.scratch / "another"
        self.start()
        self.assertIn("a backup of another store", self.back_up(1))
        self.stop()
        self.data = self.copy
        self.start()
        self.assertEqual(self.runnel("consume", "t"), "first\nsecond\n")
        self.stop()
        self.data = older
        self.assertIn("is not empty", self.back_up(1))
