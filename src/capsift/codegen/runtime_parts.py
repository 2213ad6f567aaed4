"""Picks the parts of `runtime` that a generated program needs."""

import ast
import inspect
from typing import NamedTuple

from . import runtime
from .codec_expressions import codec_modules


class RuntimeParts(NamedTuple):
    """Parts of the runtime as source code, with one statement in each item."""

    imports: list[str]
    definitions: list[str]


def runtime_parts_for(code: str) -> RuntimeParts:
    """Return the imports and definitions that the code uses, directly or through one another."""
    source = inspect.getsource(runtime)
    statements = ast.parse(source).body
    definitions = {_defined_name(statement): statement for statement in statements}
    used = _names_used_by(code, definitions)

    copied = []
    for name, statement in definitions.items():
        if name in used:
            copied.append(ast.get_source_segment(source, statement) or "")
    return RuntimeParts(_imports(statements, used), copied)


def _names_used_by(code: str, definitions: dict[str, ast.stmt]) -> set[str]:
    used: set[str] = set()
    pending = _names_in(ast.parse(code))
    while pending:
        name = pending.pop()
        used.add(name)
        if name in definitions:
            pending |= _names_in(definitions[name]) - used
    return used


def _imports(statements: list[ast.stmt], used: set[str]) -> list[str]:
    def is_used(module: str) -> bool:
        top_level_name, _, _ = module.partition(".")
        return top_level_name in used

    imports = []
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [alias for alias in statement.names if is_used(alias.name)]
            if statement.names:
                imports.append(ast.unparse(statement))
    imports += [f"import {module}" for module in codec_modules() if is_used(module)]
    return list(dict.fromkeys(imports))


def _defined_name(statement: ast.stmt) -> str:
    if isinstance(statement, ast.Assign):
        return ast.unparse(statement.targets[0])
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name
    return ""


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
