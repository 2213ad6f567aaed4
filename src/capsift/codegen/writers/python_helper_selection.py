"""Picks the helper functions and the imports that a Python script needs."""

import ast
import sys
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from capsift.codegen.reserved_names import codec_modules

_MODULES = ("client.py", "values.py")
_REQUIREMENTS = {"httpx": "httpx>=0.28,<1", "selectolax": "selectolax>=1.0"}
_PLAIN_IMPORT = ""
"""Stands for the module of a name that is imported without `from`, as in `import json`."""


class Helpers(NamedTuple):
    imports: list[str]
    """Lines of source code, with an empty one before the libraries."""
    definitions: list[str]
    requirements: list[str]


class _Definition(NamedTuple):
    source: str
    names_used: set[str]


class _Library(NamedTuple):
    definitions: dict[str, _Definition]
    module_by_name: dict[str, str]
    """For each imported name, the module that it comes from, or `_PLAIN_IMPORT`."""


def helpers_for(code: str) -> Helpers:
    """Return the imports, the helpers and the packages that the code uses, directly or through its helpers."""
    library = _library()
    used = _names_used_by(code, library)
    imported = {name: module for name, module in library.module_by_name.items() if name in used}
    imported |= {module: _PLAIN_IMPORT for module in codec_modules() if _package_of(module) in used}

    standard = {}
    third_party = {}
    packages = set()
    for name, module in imported.items():
        package = _package_of(name if module == _PLAIN_IMPORT else module)
        packages.add(package)
        if package in sys.stdlib_module_names:
            standard[name] = module
        else:
            third_party[name] = module
    return Helpers(
        imports=[*_import_lines(standard), "", *_import_lines(third_party)],
        definitions=[definition.source for name, definition in library.definitions.items() if name in used],
        requirements=[requirement for package, requirement in _REQUIREMENTS.items() if package in packages],
    )


def _package_of(module: str) -> str:
    return module.partition(".")[0]


def _names_used_by(code: str, library: _Library) -> set[str]:
    """Return the names that the code reads, and those that the helpers among them read in turn."""
    used: set[str] = set()
    pending = _free_names(ast.parse(code))
    while pending:
        name = pending.pop()
        used.add(name)
        if name in library.definitions:
            pending |= library.definitions[name].names_used - used
    return used


def _import_lines(module_by_name: dict[str, str]) -> list[str]:
    lines = [f"import {name}" for name, module in sorted(module_by_name.items()) if module == _PLAIN_IMPORT]
    for module in sorted(set(module_by_name.values()) - {_PLAIN_IMPORT}):
        names = sorted(name for name, other in module_by_name.items() if other == module)
        lines.append(f"from {module} import {', '.join(names)}")
    return lines


@cache
def _library() -> _Library:
    """Return the definitions and imports of the helper modules, read from their source."""
    library = _Library({}, {})
    for file_name in _MODULES:
        source = files("capsift.codegen.helpers").joinpath(file_name).read_text(encoding="utf-8")
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                module = getattr(statement, "module", _PLAIN_IMPORT)  # only `from ... import` has a module
                library.module_by_name.update({alias.name: module for alias in statement.names})
            elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
                text = ast.get_source_segment(source, statement) or ""
                library.definitions[statement.name] = _Definition(text, _free_names(statement))
    return library


def _free_names(tree: ast.AST) -> set[str]:
    """Return the names that the code reads and does not bind itself."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return {node.id for node in names} - bound
