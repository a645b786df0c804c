"""Turns the stubs into the table of signatures and docstrings that the module is built with.

usage: make_help.py STUBS OUTPUT
"""

import ast
import copy
import json
import sys
from collections.abc import Iterator
from pathlib import Path

Entry = tuple[str, str, str]


class Stubs(ast.NodeTransformer):
    """As a transformer, it spells out the aliases that only the stubs know."""

    def __init__(self, text: str) -> None:
        body = ast.parse(text).body
        self.classes = {node.name: node for node in body if isinstance(node, ast.ClassDef)}
        self.aliases = {
            ast.unparse(node.target): node.value
            for node in body
            if isinstance(node, ast.AnnAssign) and node.value is not None
        }

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.aliases:
            spelled: ast.expr = self.visit(copy.deepcopy(self.aliases[node.id]))
            return spelled
        return ast.Name("dict") if node.id.startswith("_") else node

    def signature(self, function: ast.FunctionDef) -> str:
        """Keywords that are given as a TypedDict are listed one by one."""
        arguments = copy.deepcopy(function.args)
        if arguments.kwarg and isinstance(arguments.kwarg.annotation, ast.Subscript):
            for field in self.classes[ast.unparse(arguments.kwarg.annotation.slice)].body:
                if isinstance(field, ast.AnnAssign):
                    arguments.kwonlyargs.append(
                        ast.arg(ast.unparse(field.target), field.annotation)
                    )
                    arguments.kw_defaults.append(ast.Constant(...))
            arguments.kwarg = None
        assert function.returns is not None
        parameters = ast.unparse(self.visit(arguments))
        result = ast.unparse(self.visit(copy.deepcopy(function.returns)))
        return f"def {function.name}({parameters}) -> {result}"

    def members(self, definition: ast.ClassDef) -> Iterator[ast.FunctionDef]:
        for base in map(ast.unparse, definition.bases):
            if base in self.classes:
                yield from self.members(self.classes[base])
        yield from (node for node in definition.body if isinstance(node, ast.FunctionDef))

    def entries(self) -> Iterator[Entry]:
        for name, definition in self.classes.items():
            yield name, "", ast.get_docstring(definition) or ""
            # One of the class's own comes after its base's, and replaces it.
            for member in {node.name: node for node in self.members(definition)}.values():
                yield (
                    f"{name}.{member.name}",
                    self.signature(member),
                    ast.get_docstring(member) or "",
                )


def main(stubs: str, output: str) -> None:
    entries = Stubs(Path(stubs).read_text()).entries()
    lines = ("{{{}, {{{}, {}}}}},\n".format(*map(json.dumps, entry)) for entry in entries)
    Path(output).write_text("".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
