"""The gateway behind nginx, set up as docs/http.md says."""

import json
import os
import re
import shutil
import socket
import subprocess

from harness import eventually
from server import DEQUEUE, ENQUEUE, PUBLIC_NAME, ROOT, ServerTest


class Proxy(ServerTest):
    def start_nginx(self, location=None):
        """From then on, requests go through it."""
        if location is None:
            location = re.search("```nginx\n(.*?)```", (ROOT / "docs/http.md").read_text(), re.S)[1]
        pem, key = self.make_certificate()
        host = self.address.split(":")[0]
        with socket.create_server((host, 0)) as free:
            port = free.getsockname()[1]
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.scratch / "nginx.conf").write_text(f"""
            daemon off; pid nginx.pid; events {{}}
            http {{
                access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen {host}:{port} ssl; ssl_certificate {pem}; ssl_certificate_key {key};
                    {location.replace("127.0.0.1:5000", self.address)}
                }}
            }}""")
        self.scratch.chmod(0o755)
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        command = [program, "-p", self.scratch, "-c", "nginx.conf", "-e", "stderr"]
        nginx = self.enterContext(subprocess.Popen(command))
        self.addCleanup(nginx.terminate)
        eventually((self.scratch / "nginx.pid").exists)
        self.url = f"https://{PUBLIC_NAME}:{port}"
        direct = self.curl_command
        route = ["--insecure", "--resolve", f"{PUBLIC_NAME}:{port}:{host}"]
        self.curl_command = lambda path, *words, **more: direct(path, *route, *words, **more)

    def test_api_works_with_the_token_and_not_without(self):
        self.start_nginx()
        self.call("POST", "/topics/a%2Fb/records", {"value": "x" * 2_000_000}, 201)
        page = ["-H", f"Origin: {self.url}", "-H", f"Referer: {self.url}/console"]
        self.assertEqual(self.curl("/v1/topics/a%2Fb", *page).json["records"], 1)
        self.assertEqual(self.curl(ENQUEUE, body={"file": "f", "text": "t"}).status, 200)
        for path in (DEQUEUE, "/v1/topics", "/console"):
            self.assertEqual(self.curl(path, token=False).status, 401)
        self.assertEqual(self.curl(DEQUEUE).json["item"]["text"], "t")

    def test_events_are_not_held_back(self):
        self.start_nginx()
        self.call("POST", "/topics/t/records", {"value": "at once"}, 201)
        command = self.curl_command("/v1/topics/t/events?from=start", "-N")
        stream = self.spawn(command, stdout=subprocess.PIPE, text=True).stdout
        data = next(line for line in stream if line.startswith("data: "))
        self.assertEqual(json.loads(data.removeprefix("data: "))["value"], "at once")

    def test_console_works_from_a_link_that_names_the_proxy(self):
        self.runnel("produce", "seen-through-nginx", text="x\n")
        self.start_nginx()
        first, second = (self.call("POST", "/console-links", status=201)["link"] for _ in range(2))
        self.assertTrue(first.startswith(self.url + "/console?code="), first)
        self.assertIn("; Secure", self.curl(first, token=False).headers["set-cookie"][0])
        self.assertIn(">seen-through-nginx<", self.render(second, "--ignore-certificate-errors"))

    def test_proxy_that_sets_no_header_does_not_open_the_simple_queue(self):
        if os.geteuid() != 0:
            self.skipTest("only root can run nginx's workers as another user")
        self.start_nginx("location / { proxy_pass http://127.0.0.1:5000; }")
        self.assertEqual(self.curl(DEQUEUE, token=False).status, 401)
        self.assertEqual(self.curl("/v1/topics", "-H", f"Origin: {self.url}").status, 200)
