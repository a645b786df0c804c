import ast
from pathlib import Path

import pytest
import runnel


@pytest.fixture
def broker(tmp_path):
    with runnel.Broker(tmp_path / "data") as started:
        yield started


@pytest.fixture
def stubs():
    """The classes that the stubs define, by name."""
    module = ast.parse(Path(runnel.__file__).with_name("_native.pyi").read_text())
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
