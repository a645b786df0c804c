import subprocess
from contextlib import ExitStack

import pytest
from brokers import Kafka, Runnel
from wire import Connection

OPEN = ("--kafka-anonymous", "admin")


@pytest.fixture
def runnel(tmp_path):
    server = Runnel(tmp_path, *OPEN)
    yield server
    server.stop()


@pytest.fixture
def connect(runnel):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Connection(runnel))


@pytest.fixture
def closed(tmp_path):
    """A Runnel at its defaults, which wants SASL."""
    server = Runnel(tmp_path)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    server = Kafka(tmp_path_factory.mktemp("kafka"))
    yield server
    server.stop()


@pytest.fixture(params=["runnel", "kafka"])
def broker(request):
    """What a test expects of Runnel is what Kafka does."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def spawn(tmp_path):
    started = []

    def start(*command, **pipes):
        with (tmp_path / "programs.log").open("a") as log:
            words = [str(word) for word in command]
            streams = {"stdout": log, "stderr": log, **pipes}
            started.append(subprocess.Popen(words, text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
