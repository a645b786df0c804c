import pytest
import runnel


@pytest.fixture
def broker(tmp_path):
    with runnel.Broker(tmp_path / "data") as started:
        yield started
