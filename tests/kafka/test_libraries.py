"""One round trip, written for each library: it makes a topic, writes three records, reads two in a
group, and reads the third with a new member."""

import sys

import pytest
from brokers import BUILD, HERE, fresh_name
from harness import run

EXPECTED = "0 a=1 h:x 1000\n1 b=null h:x 2000\n2 c=3 h:x 3000\n"


def kafka_python(release):
    script = HERE / "python/round_trip.py"
    return ["env", f"PYTHONPATH={BUILD}/kafka-python-{release}", sys.executable, script]


CURRENT = {
    "kafka-python": kafka_python("3.0.13"),
    "franz-go": [BUILD / "round-trip", "franz"],
    "sarama": [BUILD / "round-trip", "sarama"],
    "kafkajs": ["env", f"NODE_PATH={BUILD}/node_modules", "node", HERE / "node/round_trip.js"],
}
# Kafka 4 no longer serves this one.
ALL = {**CURRENT, "kafka-python-2.0": kafka_python("2.0.2")}


@pytest.mark.parametrize("library", CURRENT)
def test_round_trip(broker, library):
    assert run(*CURRENT[library], broker.address, fresh_name()) == EXPECTED


@pytest.mark.parametrize("library", ALL)
def test_round_trip_with_sasl(closed, library):
    rights = (f"{right} --topic t --group t" for right in ("read", "write", "manage"))
    assert run(*ALL[library], closed.address, "t", "u", closed.add_user("u", *rights)) == EXPECTED
