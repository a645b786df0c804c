import re
import time
from pathlib import Path

import runnel

PATIENCE = 60


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)


def store(broker, topic, *values, **options):
    with runnel.Producer(broker).writer(topic, **options) as writer:
        for value in values:
            writer.write(value)


def stored(broker, *topics, **options):
    with runnel.Consumer(broker).reader(*topics, until="current_end", **options) as reader:
        return [record.value for record in reader]


def documented(word, name="python.md"):
    """The block of code in that page that has `word` in it."""
    page = (Path(__file__).parents[2] / "docs" / name).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    [block] = [block for block in blocks if word in block]
    return block
