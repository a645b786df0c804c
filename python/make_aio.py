"""Turns the stubs into the base classes of aio.Admin and aio.QueueClient.

Each of their methods runs the blocking call of the same name on the loop's executor. They are
written out as source, so that type checkers, editors and inspect.signature() see the parameters.

usage: make_aio.py STUBS OUTPUT
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

HEAD = '''"""Written by make_aio.py from _native.pyi."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from .. import _native
from ._clients import Client

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._native import _Bytes, _Headers, _ItemState, _Leases, _Place, _Right, _Time
    from .._native import _TopicSettings
'''

# These calls have other docstrings than their blocking forms.
DOCSTRINGS = {
    "add": "Makes a missing queue, and returns the item's id. A `dedup_id` makes repeats safe.",
    "add_many": "The same for up to 10,000 values and 8 MiB, with one sync.",
}


def order_of(client: str, call: str) -> str:
    """The arguments of Client._offload() that say which calls keep their order."""
    if client == "Admin":
        return f'["store"], may_be_overtaken={call == "compact_topic"}'
    return "[queue]" if call in ("add", "add_many", "create", "delete") else "()"


def method(client: str, call: ast.FunctionDef) -> Iterator[str]:
    arguments = [one.arg for one in call.args.args[1:]]
    arguments += [f"{one.arg}={one.arg}" for one in call.args.kwonlyargs]
    if call.args.kwarg:
        arguments.append(f"**{call.args.kwarg.arg}")
    assert call.returns is not None
    result = re.sub(r"\b(?!None)(?=[A-Z])", "_native.", ast.unparse(call.returns))
    blocking = f"lambda native: native.{call.name}({', '.join(arguments)})"
    yield f"\n    async def {call.name}({ast.unparse(call.args)}) -> {result}:"
    yield f'        """{DOCSTRINGS.get(call.name, ast.get_docstring(call))}"""'
    yield f"        return await self._offload({blocking}, {order_of(client, call.name)})"


def main(stubs: str, output: str) -> None:
    lines = [HEAD]
    for client in ast.parse(Path(stubs).read_text()).body:
        if isinstance(client, ast.ClassDef) and client.name in ("Admin", "QueueClient"):
            lines.append(f"\nclass {client.name}(Client[_native.{client.name}]):")
            for call in client.body:
                # A take needs no thread, so aio.QueueClient has its own.
                if isinstance(call, ast.FunctionDef) and call.name not in ("take", "_begin_take"):
                    lines += method(client.name, call)
    Path(output).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
