"""Shows cookie_map's reply: what happened to each cookie, and which requests sent it.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

from typing import Any

from capsift.wording import counted

from .printable_values import inline, moment, numbered
from .screen import Node, Screen

_COOKIE_VERBS = {
    "set": "Set by",
    "rotate": "Replaced by",
    "refresh": "Set again, unchanged, by",
    "expire": "Expired",
    "delete": "Deleted by",
    "reject": "Rejected, as set by",
    "client": "Set by no response, but sent in",
}
# Most cookie events happen in a response, as in "Set by response 3". These happen at a request.
_WORDS_BEFORE_INDEX = {"client": "request", "expire": "at request"}


def cookie_map(screen: Screen, data: dict[str, Any]) -> None:
    screen.heading(f"{counted(data['total'], '[cookie|cookies]')}.")
    for cookie in data.pop("cookies"):
        screen.blank_line()
        screen.paragraph((inline(cookie["name"]), "bold"), f" for {_cookie_scope(cookie)}", hanging=screen.glyphs.rail)
        nodes = [Node(_cookie_event(event)) for event in cookie["events"]]
        if cookie["sent"]:
            nodes.append(Node(f"Sent in {numbered('request', cookie['sent_in'], total=cookie['sent'])}"))
        else:
            nodes.append(Node("Never sent"))
        screen.tree(nodes)


def _cookie_scope(cookie: dict[str, Any]) -> str:
    """Return the cookie's domain, path and attributes, such as `shop.test/ (secure; samesite=Lax)`."""
    attributes = []
    for name, value in cookie["attributes"].items():
        attributes.append(inline(name) if value is True else f"{inline(name)}={inline(value)}")
    scope = f"{inline(cookie['domain'])}{inline(cookie['path'])}"
    if attributes:
        scope += f" ({'; '.join(attributes)})"
    return scope


def _cookie_event(event: dict[str, Any]) -> str:
    kind = event["event"]
    if kind == "omitted":
        return f"{counted(event['count'], 'more [event|events]')}: see --name"
    sentence = _COOKIE_VERBS.get(kind, inline(kind))
    if "index" in event:
        noun = _WORDS_BEFORE_INDEX.get(kind, "response")
        sentence += f" {noun} {event['index']}"
    elif event.get("time"):
        sentence += f" at {moment(event['time'])}"
    if "repeats" in event:
        sentence += f" and {counted(event['repeats'], 'more [time|times]')}"
    if "value" in event:
        sentence += f": {inline(event['value'])}"
    return sentence
