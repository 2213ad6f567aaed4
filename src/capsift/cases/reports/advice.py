"""Loads `advice.yaml`, which says in plain words what each kind of finding means and what to do about it."""

from functools import cache
from importlib import resources

import msgspec


class Advice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cause: str
    impact: str
    next_step: str
    exposure: bool = False
    """Whether the finding is a weakness that has broken nothing yet."""


_FOR_OTHER_KINDS = Advice(
    cause="",
    impact="The case does not measure it.",
    next_step="Review the evidence of this finding with the owner of the systems involved.",
)


def advice_for(kind: str) -> Advice:
    """Return the advice for a kind of finding. An analyst's finding, or a kind without an entry, gets a general one."""
    return all_advice().get(kind, _FOR_OTHER_KINDS)


@cache
def all_advice() -> dict[str, Advice]:
    from ruamel.yaml import YAML

    text = (resources.files(__package__) / "advice.yaml").read_text(encoding="utf-8")
    return msgspec.convert(YAML(typ="safe").load(text), dict[str, Advice])
