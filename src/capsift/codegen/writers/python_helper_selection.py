"""Picks the helper functions and the imports that a Python script needs."""

import ast
import sys
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from capsift.codegen.codec_imports import codec_modules

_MODULES = ("client.py", "values.py")
_REQUIREMENTS = {"httpx": "httpx>=0.28,<1", "selectolax": "selectolax>=1.0"}


class Helpers(NamedTuple):
    imports: list[str]
    """Lines of source code, with an empty one before the libraries."""
    definitions: list[str]
    requirements: list[str]


class _Definition(NamedTuple):
    source: str
    names_used: set[str]


class _Import(NamedTuple):
    name: str
    from_module: str = ""
    """Empty for a name that is imported without `from`, as in `import json`."""

    @property
    def package(self) -> str:
        return (self.from_module or self.name).partition(".")[0]


class _Library(NamedTuple):
    """What the helper modules define and import, by name."""

    definitions: dict[str, _Definition]
    imports: dict[str, _Import]


def helpers_for(code: str) -> Helpers:
    """Return the imports, the helpers and the packages that the code uses, directly or through its helpers."""
    library = _library()
    used = _names_used_by(code, library)
    imports = _imports_for(used, library)
    standard = [each for each in imports if each.package in sys.stdlib_module_names]
    third_party = [each for each in imports if each not in standard]
    packages = {each.package for each in imports}
    return Helpers(
        imports=[*_import_lines(standard), "", *_import_lines(third_party)],
        definitions=[definition.source for name, definition in library.definitions.items() if name in used],
        requirements=[requirement for package, requirement in _REQUIREMENTS.items() if package in packages],
    )


def _imports_for(names: set[str], library: _Library) -> set[_Import]:
    """Return the imports, of the helpers or of the codecs' expressions, that bind one of the names."""
    of_helpers = {library.imports[name] for name in names if name in library.imports}
    of_codecs = {_Import(module) for module in codec_modules()}
    return of_helpers | {each for each in of_codecs if each.package in names}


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


def _import_lines(imports: list[_Import]) -> list[str]:
    whole_modules = sorted(each.name for each in imports if not each.from_module)
    lines = [f"import {module}" for module in whole_modules]
    for module in sorted({each.from_module for each in imports if each.from_module}):
        names = sorted(each.name for each in imports if each.from_module == module)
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
                module = getattr(statement, "module", "")  # only `from ... import` has a module
                library.imports.update({alias.name: _Import(alias.name, module) for alias in statement.names})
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
