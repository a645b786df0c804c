import sys
from pathlib import Path

import runnel

original = Path(sys.argv[1]).read_bytes()
with runnel.Broker("data") as broker:
    with runnel.Producer(broker).writer("file") as writer:
        for line in original.splitlines(keepends=True):
            writer.write(line)
    assert b"".join(record.value for record in runnel.Consumer(broker).reader("file")) == original
assert Path(runnel.__file__).with_name("py.typed").exists()
