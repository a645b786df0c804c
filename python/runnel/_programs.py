"""Starts the programs that the package brings."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    os.execv(Path(__file__).with_name("bin") / name, [name, *sys.argv[1:]])


def broker_server() -> NoReturn:
    _become("broker-server")


def runnel() -> NoReturn:
    _become("runnel")
