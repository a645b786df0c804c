"""Who gets to see a link that signs in to the console."""

import os
import pty
import subprocess

from server import ServerTest


class SignIn(ServerTest):
    def user_of(self, link):
        key = self.curl(link, token=False).headers["location"][0].split("#")[1]
        summary = link.split("?")[0] + "/summary"
        return self.curl(summary, f"-HAuthorization: Bearer {key}", token=False).json["user"]

    def printed_by(self, reading, writing):
        self.stop()
        self.spawn(self.command("--http", self.address), stdout=writing)
        os.close(writing)
        lines = self.enterContext(os.fdopen(reading))
        return next(line for line in lines if line.startswith("console on")).split()[-1]

    def test_terminal_gets_a_link(self):
        self.assertEqual(self.user_of(self.printed_by(*pty.openpty())), "admin")

    def test_any_other_output_gets_only_the_address(self):
        self.assertEqual(self.printed_by(*os.pipe()), f"http://{self.address}/console")

    def test_command_signs_in_as_the_user_of_its_token(self):
        file = self.scratch / "bob"
        file.write_text(self.runnel("user", "create", "bob"))
        first, second = (self.runnel("console", "--token-file", file).strip() for _ in range(2))
        self.assertEqual(self.user_of(first), "bob")
        self.assertNotIn(first.split("=")[1], self.log())
        self.runnel("user", "delete", "bob")
        key = self.curl(second, token=False).headers["location"][0].split("#")[1]
        answer = self.curl("/console/summary", f"-HAuthorization: Bearer {key}", token=False)
        self.assertEqual(answer.status, 401)

    def test_link_of_a_gateway_that_listens_everywhere_has_the_brokers_host(self):
        pem, key = self.make_certificate()
        self.address = "0.0.0.0:0"
        self.restart_in("--net", "ip link set lo up", "--tls-cert", pem, "--tls-key", key)
        inside = ["nsenter", f"--net=/proc/{self.broker.pid}/ns/net"]
        broker = self.native.replace("127.0.0.1", "localhost")
        command = [*inside, "runnel", "console", "--broker", broker, "--tls-ca", pem]
        link = subprocess.check_output(command, text=True).strip()
        self.assertRegex(link, r"^https://localhost:\d+/console\?code=")
        self.assertEqual(self.curl(link, "--cacert", pem, token=False, prefix=inside).status, 303)
