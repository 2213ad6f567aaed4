"""Playbooks: their format, where they are found, and what makes one valid. docs/cases.md describes the format."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from capsift.errors import CapsiftError, ConfigurationError, InvalidParameter, NotFound, suggestion
from capsift.settings import config_dir

from . import wireshark_mcp

FORMAT_VERSION = 1
ANY_KIND = "any"
VARIABLES: dict[str, Any] = {
    "$frame": 1,
    "$index": 0,
    "$filter": "tcp",
    "$transport": "tcp",
    "$stream": 0,
    "$host": "192.0.2.1",
    "$peer": "192.0.2.2",
}
"""What a `for_each` step may take from its finding, each with a value of its type to check the step with."""
_LARGEST_FILE = 256 * 1024
_MOST_STEPS = 100
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_LISTS = ("needs", "keep", "when", "unless", "for_each")

CallCheck = Callable[[str, Mapping[str, Any]], None]
"""Raises if a step may not call this tool with these arguments."""


class Step(Struct, forbid_unknown_fields=True):
    tool: str
    id: str = ""
    description: str = ""
    arguments: dict[str, Any] = {}
    needs: list[str] = []
    keep: list[str] = msgspec.field(default_factory=lambda: [ANY_KIND])
    when: list[str] = []
    unless: list[str] = []
    for_each: list[str] = []
    on_finding: str = "continue"


class Trigger(Struct):
    anomaly_type: str


class _Document(Struct, forbid_unknown_fields=True):
    steps: list[Any]
    name: str = ""
    description: str = ""
    version: int = FORMAT_VERSION
    triggers: list[str | Trigger] = []
    report: Any = None
    """Wireshark-MCP's choice of sections. Our reports have them all."""


class Playbook(Struct):
    name: str
    description: str
    triggers: list[str]
    steps: list[Step]


@dataclass
class PlaybookCatalog:
    playbooks: dict[str, Playbook] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """What is wrong with each file that could not be loaded, by the name that it would have had."""

    def get(self, name: str) -> Playbook:
        if name in self.problems:
            raise ConfigurationError(self.problems[name])
        if name not in self.playbooks:
            raise NotFound(
                f"There is no playbook {name[:80]}.{suggestion(name, self.playbooks)} Choose from "
                f"{', '.join(self.playbooks)}, or add one to {config_dir() / 'playbooks'}."
            )
        return self.playbooks[name]


def load_library(check: CallCheck) -> PlaybookCatalog:
    """A user's playbook takes the place of a bundled one of its name, even when it is broken."""
    library = PlaybookCatalog()
    for file in _files():
        name = file.name.rpartition(".")[0]
        try:
            data = _parsed(file)
            name = data["name"] if isinstance(data.get("name"), str) and data["name"] else name
            library.playbooks[name] = _playbook(name, data, check)
            library.problems.pop(name, None)
        except CapsiftError as error:
            library.playbooks.pop(name, None)
            library.problems[name] = f"The playbook {file} is not valid: {error}"
    return library


def _files() -> Iterator[Traversable]:
    bundled = resources.files("capsift.cases") / "playbooks"
    for folder in (bundled, Path.home() / ".wireshark-mcp" / "playbooks", config_dir() / "playbooks"):
        for file in sorted(folder.iterdir(), key=lambda file: file.name) if folder.is_dir() else ():
            if file.name.lower().endswith((".yaml", ".yml")) and not file.name.startswith(".") and file.is_file():
                yield file


@lru_cache(maxsize=64)
def _yaml(content: bytes) -> Any:
    """Parsing the library anew would be most of the time that resuming a case takes. Treat the result as read-only."""
    from ruamel.yaml import YAML

    return YAML(typ="safe").load(content)


def _parsed(file: Traversable) -> dict[str, Any]:
    from ruamel.yaml.error import YAMLError

    try:
        with file.open("rb") as opened:
            content = opened.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InvalidParameter(f"it is larger than {_LARGEST_FILE // 1024} KB.")
        data = _yaml(content)
    except OSError as error:
        raise InvalidParameter(f"it cannot be read ({error.strerror}).") from None
    except (YAMLError, RecursionError, ValueError) as error:
        place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InvalidParameter(f"it is not YAML{place}: {getattr(error, 'problem', None) or 'unreadable'}.") from None
    if not isinstance(data, dict):
        raise InvalidParameter("it must be a mapping with name, description and steps.")
    return data


def _playbook(name: str, data: dict[str, Any], check: CallCheck) -> Playbook:
    if isinstance(version := data.get("version"), int) and version > FORMAT_VERSION:
        raise InvalidParameter(f"its version is {version}, and this capsift reads {FORMAT_VERSION}. Upgrade capsift.")
    try:
        document = msgspec.convert(_given(data), _Document)
    except msgspec.ValidationError as error:
        raise InvalidParameter(f"{error}.") from None
    if not _NAME.fullmatch(name):
        raise InvalidParameter("its name must be letters, digits, dashes and underscores.")
    if not 0 < len(document.steps) <= _MOST_STEPS:
        raise InvalidParameter(f"it must have between 1 and {_MOST_STEPS} steps.")
    steps = [_step(number, given, check) for number, given in enumerate(document.steps, 1)]
    ids = [step.id for step in steps]
    for number, step in enumerate(steps, 1):
        if step.id in (*ids[: number - 1], "continue", "stop") or not _NAME.fullmatch(step.id):
            raise InvalidParameter(f"step {number}: its id must be a word that no other step has.")
        if step.on_finding not in ("continue", "stop", *ids[number:]):
            raise InvalidParameter(f"step {number}: on_finding must be continue, stop or the id of a later step.")
    triggers = [trigger if isinstance(trigger, str) else trigger.anomaly_type for trigger in document.triggers]
    return Playbook(name, document.description, triggers, steps)


def _given(mapping: dict[str, Any]) -> dict[str, Any]:
    """A key with nothing after it counts as absent."""
    return {key: value for key, value in mapping.items() if value is not None}


def _step(number: int, given: Any, check: CallCheck) -> Step:
    try:
        if isinstance(given, dict):
            given = wireshark_mcp.translated(_given(given))
            given |= {key: [given[key]] for key in _LISTS if isinstance(given.get(key), str)}
        step = msgspec.convert(given, Step)
        step.id = step.id or str(number)
        for value in step.arguments.values():
            if isinstance(value, str) and re.fullmatch(r"\$[a-z]+", value):
                _check_variable(step, value)
        check(step.tool, filled(step.arguments, VARIABLES))
    except (msgspec.ValidationError, CapsiftError) as error:
        raise InvalidParameter(f"step {number}: {str(error).rstrip('.')}.") from None
    return step


def _check_variable(step: Step, variable: str) -> None:
    if variable not in VARIABLES:
        raise InvalidParameter(f"there is no variable {variable}. Choose from {', '.join(VARIABLES)}.")
    if not step.for_each:
        raise InvalidParameter(f"{variable} comes from a finding, so the step needs for_each.")


def filled(arguments: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A variable is a whole argument, never a part of one, so captured text is spliced into no filter or query."""
    return {name: values[v] if isinstance(v, str) and v in VARIABLES else v for name, v in arguments.items()}
