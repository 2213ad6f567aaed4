"""Finds and loads playbooks, the YAML files that each list tool calls to run: the bundled ones and the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from capsift.errors import CapsiftError, ConfigurationError, InvalidParameter, NotFound, suggestion
from capsift.settings import config_dir

from .playbook import BindArguments, Playbook, parse_playbook

_LARGEST_FILE_KB = 256


@dataclass
class PlaybookCatalog:
    playbooks: dict[str, Playbook] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """The error message for each playbook that could not be loaded, by its name, or for a folder, by its path."""

    def get(self, name: str) -> Playbook:
        """Return the playbook with this name.

        Raises ConfigurationError if its file is not valid, and NotFound if there is none.
        """
        if name in self.problems:
            raise ConfigurationError(self.problems[name])
        if name not in self.playbooks:
            raise NotFound(
                f"There is no playbook {name[:80]}.{suggestion(name, self.playbooks)} Choose from "
                f"{', '.join(self.playbooks)}, or add one to {config_dir() / 'playbooks'}."
            )
        return self.playbooks[name]


def load_catalog(bind: BindArguments) -> PlaybookCatalog:
    """Load the bundled playbooks and the user's. `bind` validates the tool call of each step.

    A user's playbook replaces a bundled one of the same name, even if the user's is invalid.
    """
    catalog = PlaybookCatalog()
    for file in _playbook_files(catalog.problems):
        name = file.name.rpartition(".")[0]
        try:
            data = _read_yaml(file)
            if isinstance(data.get("name"), str):
                name = data["name"] or name
            catalog.playbooks[name] = parse_playbook(name, data, bind)
            catalog.problems.pop(name, None)
        except CapsiftError as error:
            catalog.playbooks.pop(name, None)
            catalog.problems[name] = f"The playbook {file} is not valid: {error}"
    return catalog


def _playbook_files(problems: dict[str, str]) -> Iterator[Traversable]:
    """Yield the playbook files in rising order of precedence. A folder that cannot be listed is added to `problems`."""
    bundled = resources.files("capsift.cases") / "playbooks"
    from_wireshark_mcp = Path.home() / ".wireshark-mcp" / "playbooks"  # its users' playbooks run here too
    for folder in (bundled, from_wireshark_mcp, config_dir() / "playbooks"):
        try:
            files = list(filter(_is_playbook, folder.iterdir())) if folder.is_dir() else []
        except OSError as error:
            problems[str(folder)] = f"The playbooks in {folder} cannot be listed: {error.strerror}."
            continue
        yield from sorted(files, key=lambda file: file.name)


def _is_playbook(file: Traversable) -> bool:
    is_yaml = file.name.lower().endswith((".yaml", ".yml"))
    return is_yaml and not file.name.startswith(".") and file.is_file()


def _read_yaml(file: Traversable) -> dict[str, Any]:
    """Parse a YAML file. Raises InvalidParameter unless it holds a mapping."""
    from ruamel.yaml.error import YAMLError

    content = _read_bytes(file)
    try:
        data = _parse_yaml(content)
    except (YAMLError, RecursionError, ValueError, KeyError, TypeError) as error:
        raise InvalidParameter(_describe_yaml_error(error)) from None
    if not isinstance(data, dict):
        raise InvalidParameter("it must be a mapping with name, description and steps.")
    return data


def _read_bytes(file: Traversable) -> bytes:
    limit = _LARGEST_FILE_KB * 1024
    try:
        with file.open("rb") as opened:
            content: bytes = opened.read(limit + 1)
    except OSError as error:
        raise InvalidParameter(f"it cannot be read ({error.strerror}).") from None
    if len(content) > limit:
        raise InvalidParameter(f"it is larger than {_LARGEST_FILE_KB} KB.")
    return content


@lru_cache(maxsize=64)
def _parse_yaml(content: bytes) -> Any:
    """Parse YAML. The result is cached, because parsing is slow, so the caller must not modify it."""
    from ruamel.yaml import YAML

    return YAML(typ="safe").load(content)


def _describe_yaml_error(error: Exception) -> str:
    problem = getattr(error, "problem", None) or "unreadable"
    mark = getattr(error, "problem_mark", None)
    if mark:
        return f"it is not YAML at line {mark.line + 1}: {problem}."
    return f"it is not YAML: {problem}."
