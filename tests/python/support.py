import re
from pathlib import Path

import runnel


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
