"""Notes on a flow what rules did to it, for capsift to show with the request."""

from typing import Any

from capsift_active_rules_and_hits import HitCounts, Rule  # type: ignore[import-not-found]
from capsift_spool import CHANGES  # type: ignore[import-not-found]


def add_change(flow: Any, tool: str, name: str = "", *, sets_outcome: bool = False) -> bool:
    """Note that a tool changed the flow, and return whether that is new. The note has the fields of `model.Change`."""
    changes = flow.metadata.setdefault(CHANGES, [])
    for change in changes:
        if (change["tool"], change["name"]) == (tool, name):
            change["sets_outcome"] |= sets_outcome
            return False
    changes.append({"tool": tool, "name": name, "sets_outcome": sets_outcome})
    return True


def add_hit(flow: Any, rule: Rule, hits: HitCounts, *, sets_outcome: bool = False) -> None:
    """Note that a rule changed the flow. It counts once for each flow."""
    if add_change(flow, rule.tool, rule.name, sets_outcome=sets_outcome):
        hits.add(rule)


def add_comment(flow: Any, text: str) -> None:
    """Add the text to the flow's comments, which are joined by semicolons, unless it is one of them already."""
    if not flow.comment:
        flow.comment = text
    elif f"; {text}; " not in f"; {flow.comment}; ":
        flow.comment += f"; {text}"
