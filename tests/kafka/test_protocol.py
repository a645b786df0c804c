import difflib

from brokers import JAVA
from harness import run


def test_every_version_is_answered_as_kafka_answers_it(runnel, kafka):
    """Kafka's own classes write the requests, and read each answer to its last byte."""
    ours, theirs = (
        run(*JAVA, "Transcript", broker.address, runnel.address).splitlines()
        for broker in (runnel, kafka)
    )
    assert len(ours) > 900
    differences = "\n".join(difflib.unified_diff(theirs, ours, "Kafka", "Runnel", n=0, lineterm=""))
    assert not differences, differences
