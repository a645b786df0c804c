import re
import signal

import pytest

pytest.register_assert_rewrite("golden")


@pytest.fixture
def nodes():
    """The brokers that a test puts here end with it."""
    made = []
    yield made
    for node in made:
        node.stop(signal.SIGKILL)
    for node in made:
        assert not re.search("Sanitizer|runtime error:|bug", node.log()), node.log()
