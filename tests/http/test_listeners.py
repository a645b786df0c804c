"""HTTP and UDP together, with the metrics as the witness of what UDP did."""

import os
import socket

from harness import eventually
from server import DEQUEUE, ServerTest


class Listeners(ServerTest):
    def datagrams(self, fate):
        return int(self.metrics()[f'runnel_udp_datagrams_total{{fate="{fate}"}}'])

    def send(self, host, datagram):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as sender:
            sender.sendto(datagram, (host, int(self.udp.rsplit(":", 1)[1])))

    def restart_with_two_localhosts(self):
        hosts = self.scratch / "hosts"
        hosts.write_text("::1 localhost\n127.0.0.1 localhost\n127.0.0.1 localhost again\n")
        self.address = "localhost:0"
        self.restart_in("--mount", f"mount --bind {hosts} /etc/hosts", "--udp", "localhost:0")

    def test_udp_takes_datagrams_at_every_address_of_its_name(self):
        self.restart_with_two_localhosts()
        for host in ("127.0.0.1", "::1"):
            self.send(host, b"t x")
        eventually(lambda: self.datagrams("stored") == 2)

    def test_http_answers_at_every_address_of_its_name(self):
        self.restart_with_two_localhosts()
        port = self.address.rsplit(":", 1)[1]
        for host in ("127.0.0.1", "[::1]"):
            self.assertIn("empty", self.curl(f"http://{host}:{port}{DEQUEUE}", token=False).text)

    def test_datagrams_that_were_stored_before_the_disk_filled_do_not_count_as_dropped(self):
        self.restart_on_small_disk("--udp", "127.0.0.1:0")
        filler = self.fill_disk()
        os.truncate(filler, filler.stat().st_size - 2_000_000)
        with self.paused():
            for _ in range(100):
                self.send("127.0.0.1", b"t " + bytes(60_000))
        eventually(lambda: self.datagrams("stored") + self.datagrams("dropped") == 100)
        self.assertGreater(self.datagrams("dropped"), 0)
        self.assertEqual(self.datagrams("stored"), self.call("GET", "/topics/t")["records"])
        filler.unlink()
