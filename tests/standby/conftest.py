import re
import signal
from contextlib import closing

import pytest
from harness import own_host
from harness.postgres import PASSWORD, Postgres
from support import Pair


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres(own_host())) as server:
        yield server


@pytest.fixture
def pair(postgres, tmp_path):
    """Two brokers that have not been started."""
    made = Pair(postgres, tmp_path)
    yield made
    for process in made.spawned:
        with process:
            process.kill()
    for broker in made.brokers:
        broker.stop(signal.SIGKILL)
        assert not re.search(f"Sanitizer|runtime error:|{PASSWORD}", broker.log()), broker.log()


@pytest.fixture
def running(pair):
    for broker in pair.brokers:
        broker.start()
    return pair
