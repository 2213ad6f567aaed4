"""Shows where values came from and went: trace_value and token_map.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

import re
from typing import Any

from rich.text import Text

from capsift.wording import counted

from .fields import pair
from .printable_values import inline, moment, numbered
from .screen import Node, Screen

_PLACEHOLDER = re.compile(r"<REDACTED len=\d+ id=(?P<id>\w+)>")
_ORIGIN_VERBS = {"server": "Issued by the server in", "client": "First sent by the client in"}
# Each list of places in trace_value's reply: its key, its title, and what its indexes are the numbers of.
_PLACE_LISTS = (
    ("set_by", "Set by", "response"),
    ("used_in", "Used in", "request"),
    ("echoed_in", "Echoed in", "response"),
)


def trace_value(screen: Screen, data: dict[str, Any]) -> None:
    screen.heading(inline(data.pop("value")))
    origin = data.pop("origin")
    screen.tree([*_origin_nodes(origin), *_pop_place_lists(data, origin), *_jwt_nodes(data.pop("jwt", None))])
    del data["timeline"]  # The tree has shown the same uses.
    if "note" in data:
        screen.paragraph(inline(data.pop("note")))
    _write_other_values(screen, data.pop("other_values", []))


def _pop_place_lists(data: dict[str, Any], origin: dict[str, Any] | None) -> list[Node]:
    """Return a node for each of the `_PLACE_LISTS` that tells more than the origin does."""
    nodes = []
    for key, title, noun in _PLACE_LISTS:
        places = data.pop(key)
        repeats_origin = key == "set_by" and _is_only_the_origin(places, origin)
        if places and not repeats_origin:
            nodes.append(Node(title, tuple(_place_node(place, noun) for place in places)))
    return nodes


def _write_other_values(screen: Screen, others: list[dict[str, Any]]) -> None:
    if others:
        screen.heading("The header also had these values:")
    for other in others:
        screen.blank_line()
        screen.paragraph(inline(other["value"]))
        screen.tree(_summary_nodes(other))


def _is_only_the_origin(places: list[dict[str, Any]], origin: dict[str, Any] | None) -> bool:
    """Return whether the only place that sets the value is its origin, which is shown already."""
    if origin is None or len(places) != 1:
        return False
    place = places[0]
    if "count" in place:  # It stands for several places, as `items[*].id` does.
        return False
    return bool(place["where"] == origin["where"] and place["indexes"] == [origin["index"]])


def _where(place: dict[str, Any]) -> Text:
    """Return a place, with the encodings that the value has there."""
    text = Text.assemble((inline(place["where"]), "cyan"))
    if place.get("name"):
        text.append(f" ({inline(place['name'])})")
    if place.get("via"):
        text.append(f" via {inline(place['via'])}")
    return text


def _origin_nodes(origin: dict[str, Any] | None) -> list[Node]:
    if origin is None:
        return []
    verb = _ORIGIN_VERBS.get(origin["kind"], "Of unknown origin, first seen in")
    details = [Node(Text.assemble("at ", _where(origin)))]
    uncaptured = origin.get("uncaptured_earlier_responses")
    if uncaptured:
        details.append(Node(f"It may come from what was not captured of {numbered('response', uncaptured)}"))
    if origin.get("note"):
        details.append(Node(inline(origin["note"])))
    sentence = f"{verb} {inline(origin['side'])} {origin['index']}, {inline(origin['request'])}"
    return [Node(sentence, tuple(details))]


def _place_node(place: dict[str, Any], noun: str) -> Node:
    label = Text.assemble(f"{numbered(noun, place['indexes'])} at ", _where(place))
    if "count" in place:  # It stands for several places, as `items[*].id` does.
        label.append(f", {place['count']} times (* is {inline(place['numbers'])})")
    return Node(label)


def _jwt_nodes(jwt: dict[str, Any] | None) -> list[Node]:
    if not jwt:
        return []
    facts = dict(jwt)
    label = "A JWT"
    if facts.get("expires"):
        label += f", expiring {moment(facts.pop('expires'))}"
    claims = {}
    if isinstance(facts.get("claims"), dict):
        claims = facts.pop("claims")
    pairs = [pair(name, value) for name, value in [*claims.items(), *facts.items()]]
    if not pairs:
        return [Node(label)]
    details = Node(Text("   ").join(pairs))
    return [Node(label, children=(details,))]


def _summary_nodes(summary: dict[str, Any]) -> list[Node]:
    """Return the short form of a value's trace: its origin, the requests that used it, and any JWT claims."""
    use_count = summary["uses"]
    if use_count:
        places = Node(Text.assemble("at ", (inline(summary["used_as"]), "cyan")))
        uses = Node(f"Used in {numbered('request', summary['used_in'], total=use_count)}", (places,))
    else:
        uses = Node("Never sent")
    return [*_origin_nodes(summary["origin"]), uses, *_jwt_nodes(summary.get("jwt"))]


def token_map(screen: Screen, data: dict[str, Any]) -> None:
    tokens = data.pop("tokens")
    screen.heading(f"{counted(data['total'], '[token|tokens]')}.")
    for token in tokens:
        screen.blank_line()
        screen.paragraph((inline(token["token"]), "bold"), f" ({inline(token['kind'])})")
        screen.tree(_summary_nodes(token))
    screen.blank_line()
    never_sent = data.pop("never_sent", 0)
    if never_sent:
        screen.paragraph(f"{counted(never_sent, 'more [was|were]')} never sent: see --all-tokens.")
    if tokens:
        _suggest_tracing(screen, tokens[0]["token"])


def _suggest_tracing(screen: Screen, token: str) -> None:
    """Write the command that traces the token by its masked id. A revealed token has no id, and gets no command."""
    placeholder = _PLACEHOLDER.fullmatch(token)
    if placeholder:
        screen.paragraph("For every use of one, trace its id:")
        screen.command(screen.commands.for_tool("trace_value", value=placeholder["id"]))
