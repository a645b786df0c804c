"""An event stream as requests reads it, which passes on nothing early unless it is chunked."""

import json
import subprocess

import requests


def test_each_event_arrives_before_the_next_is_published(tmp_path):
    command = [
        "broker-server",
        "--data",
        tmp_path,
        "--listen",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
    ]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker,
        requests.Session() as web,
    ):
        try:
            address = next(line for line in broker.stdout if line.startswith("HTTP")).split()[-1]
            topic = f"http://{address}/v1/topics/t"
            web.trust_env = False
            web.headers["Authorization"] = "Bearer " + (tmp_path / "token").read_text()
            web.put(topic).raise_for_status()
            lines = web.get(topic + "/events", stream=True, timeout=60).iter_lines()
            for value in ("one", "two"):
                web.post(topic + "/records", json={"value": value}).raise_for_status()
                data = next(line for line in lines if line.startswith(b"data: "))
                assert json.loads(data.removeprefix(b"data: "))["value"] == value
        finally:
            broker.terminate()
