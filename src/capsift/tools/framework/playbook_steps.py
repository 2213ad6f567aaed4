"""Which tools a playbook's step may call, and with which arguments."""

from collections.abc import Mapping
from typing import Any

from capsift.errors import InvalidParameter, suggestion
from capsift.tools import all_tools
from capsift.wording import echoed

from .definition import Tool

# These tools write or send only when they are given this argument.
_SIDE_EFFECT_ARGUMENT = {"extract_files": "directory", "detect_threats": "urlhaus"}


def step_tools() -> dict[str, Tool]:
    """Return the tools that a playbook's step may call: those that only read a capture.

    The tools in `_SIDE_EFFECT_ARGUMENT` are among them, because `bind_step` refuses that argument.
    """
    readers = {}
    for name, definition in all_tools().items():
        takes_capture = "capture" in definition.parameters and definition.toolset != "cases"
        only_reads = definition.read_only and not definition.sends
        if takes_capture and (only_reads or name in _SIDE_EFFECT_ARGUMENT):
            readers[name] = definition
    return readers


def bind_step(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a step's arguments, checked and converted as the tool defines them. Raises InvalidParameter."""
    readers = step_tools()
    if name not in readers:
        raise InvalidParameter(
            f"{echoed(name)} is not a tool that only reads a capture.{suggestion(name, readers)} "
            f"A step may call: {', '.join(readers)}."
        )
    # `other` is the second capture of a comparison, and `reveal` turns masking off.
    for refused in ("capture", "other", "reveal", _SIDE_EFFECT_ARGUMENT.get(name)):
        if refused in arguments:
            raise InvalidParameter(f"a step only reads its case's capture, masked, so it takes no {refused}.")
    # `bind` requires a capture. A placeholder will do, since the step runs on the case's capture.
    bound = readers[name].bind({**arguments, "capture": "-"})
    del bound["capture"]
    return bound
