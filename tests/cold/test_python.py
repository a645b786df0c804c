import pytest
import runnel
from harness import eventually
from harness.seaweed import BUCKET
from proxy import s3_error


def test_a_broker_in_python_has_a_cold_store(proxy, tmp_path):
    with runnel.Broker(tmp_path, cold_store=f"s3://{BUCKET}/python") as broker:
        admin = runnel.Admin(broker)
        assert admin.create_topic("t", cold_after=0.001).cold_after == 0.001
        runnel.Producer(broker).publish("t", b"old")
        eventually(lambda: not any(tmp_path.glob("topics/*/*.seg")))
        assert admin.describe_topic("t").cold_bytes == admin.describe_topic("t").bytes > 0
        proxy.rule = lambda request: s3_error(403, "AccessDenied")
        reader = runnel.Consumer(broker).reader("t", until="current_end")
        with pytest.raises(runnel.StorageError, match="AccessDenied"):
            next(iter(reader))
        proxy.heal()
        assert [record.value for record in reader] == [b"old"]
