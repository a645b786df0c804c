import re
import signal
from contextlib import closing

import pytest
from harness import own_host
from harness.seaweed import SECRET, Seaweed
from proxy import Proxy
from stores import Store


@pytest.fixture(scope="session")
def s3():
    with closing(Seaweed(own_host())) as server:
        server.export()
        yield server


@pytest.fixture
def proxy(s3, monkeypatch):
    with closing(Proxy(s3.address)) as made:
        monkeypatch.setenv("AWS_ENDPOINT_URL", made.url)
        yield made


@pytest.fixture
def new_store(s3, proxy, tmp_path):
    """Makes stores that have not been started, and that share one prefix."""
    stores = []

    def make():
        root = tmp_path / str(len(stores))
        root.mkdir()
        stores.append(Store(s3, root, len(stores), tmp_path.name))
        return stores[-1]

    yield make
    for store in stores:
        store.stop(signal.SIGKILL)
        banned = f"Sanitizer|runtime error:|bug|{re.escape(SECRET)}"
        assert not re.search(banned, store.log()), store.log()


@pytest.fixture
def store(new_store):
    made = new_store()
    made.start()
    return made
