"""Uses the programs and the package of an installed wheel together."""

import os
import subprocess
import urllib.request

import runnel

command = ["broker-server", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
    os.environ["RUNNEL_BROKER"], http = (broker.stdout.readline().split()[-1] for _ in range(2))
    subprocess.run(["runnel", "topic", "create", "t", "--compression", "zstd"], check=True)
    subprocess.run(["runnel", "produce", "t"], input=b"hello\n", check=True)
    assert [record.value for record in runnel.Consumer().reader("t")] == [b"hello"]
    runnel.QueueClient().add("jobs", "one")
    assert subprocess.check_output(["runnel", "queue", "take", "jobs"]).endswith(b" one\n")
    subprocess.run(["runnel", "verify", "runnel-data"], check=True)
    assert urllib.request.urlopen(f"http://{http}/api/v1.0/healthcheck").status == 200
    broker.terminate()
assert broker.returncode == 0
print("the wheel works")
