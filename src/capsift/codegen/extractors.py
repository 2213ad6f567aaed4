"""Python expressions that take a value out of a live response, by its place in the captured one."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from html import escape
from http.client import HTTPMessage
from urllib.parse import quote

from capsift.content.field import Content, Field, JsonPath, Step
from capsift.content.walk import Node, walk
from capsift.model import Exchange
from capsift.redaction.redactor import Redactor

from . import runtime

_CONTEXT = 48
_MOST_NAMESAKES = 5
_UNESCAPERS: tuple[tuple[Callable[[str], str], str], ...] = (
    (str, "{}"),
    (lambda value: quote(value, safe=""), "unquote({})"),
    (escape, "unescape_html({})"),
    (lambda value: json.dumps(value)[1:-1].replace("/", "\\/"), "json.loads('\"' + {} + '\"')"),
)


class CannotDerive(Exception):
    pass


def extraction(producer: Exchange, place: Field, value: str, redactor: Redactor) -> tuple[str, bool]:
    """An expression over `reply`, and whether it gives a number."""
    if place.steps and place.steps[0].kind == "ws":
        raise CannotDerive("it comes in a WebSocket message")
    same_place = [node for node in walk(producer, "response") if node.field.steps == place.steps]
    position = next((at for at, node in enumerate(same_place) if node.field.value.startswith(place.value)), None)
    texts = {"reply.text": Content.of(producer.response).text}
    if position is not None and place.steps and not redactor.would_hide(repr(place.steps)):
        node = same_place[position]
        with suppress(CannotDerive):
            for nth in dict.fromkeys([position, *range(_MOST_NAMESAKES)]):
                expression = _along(node, nth)
                if _gives(expression, producer, value):
                    return expression, node.field.is_number
            texts = {_along(node, position): node.field.value, **texts}
    for source, text in texts.items():
        for expression in _by_context(source, text, value, redactor):
            if _gives(expression, producer, value):
                return expression, False
    raise CannotDerive("neither its place nor the text around it leads to it")


def _gives(expression: str, producer: Exchange, value: str) -> bool:
    """Try the expression on the captured response. It is our own code, with captured text in it only as literals."""
    response, headers = producer.response, HTTPMessage()
    try:
        for name, text in response.headers:
            headers[name] = text
        reply = runtime.Reply(headers, response.body.data, Content.of(response).text)
        found = eval(expression, {**vars(runtime), "reply": reply})
    except Exception:  # whatever the program would fail with
        return False
    return str(found).replace("\r", "") == value.replace("\r", "")  # a browser sends a form's line breaks as CRLF


def _along(node: Node, position: int) -> str:
    steps, expression = node.field.steps, "reply.text"
    for at, step in enumerate(steps):
        rest = steps[at + 1 :]
        is_last = all(later.kind == "attribute" for later in rest)
        if step.kind == "html":
            attribute = rest[0].key if rest and rest[0].kind == "attribute" else ""
            is_script = bool(rest) and rest[0].kind == "assigned"
            if not is_script and not is_last and "[" not in str(step.key):
                raise CannotDerive("its element cannot be told from others like it")
            if not is_script:  # an assignment is found by its name, in whichever script
                expression = f"{_elements(expression, str(step.key), str(attribute))}[{position if is_last else 0}]"
        elif step.kind in ("protobuf", "grpc-web"):
            expression = _protobuf(
                "reply.body" if expression == "reply.text" else expression, step, node.field.is_number
            )
        elif step.kind != "attribute" or steps[at - 1].kind != "html":
            expression = _simple(expression, step, position if is_last else 0)
    return expression


def _simple(source: str, step: Step, position: int) -> str:
    key = step.key
    subscripts = "".join(f"[{part!r}]" for part in key) if isinstance(key, tuple) else ""
    by_kind = {
        "header": f"reply.headers[{key!r}]",
        "set-cookie": f"cookie(reply, {key!r})",
        "json": f"json_in({source}){subscripts}",
        "jwt": f"json_in(from_base64({source}.split('.')[1]).decode()){subscripts}",
        **dict.fromkeys(("query", "fragment", "form"), f"parameter({source}, {key!r})"),
        "path": f"unquote(urlsplit({source}).path.split('/')[{key!r}])",
        "scheme": f"{source}.split(None, 1)[1]",
        "quoted": f"{source}.split('\"')[1]",
        "base64": f"from_base64({source}).decode()",
        "assigned": f"assigned({source}, {key!r})[{position}]",
        "line": f"{source}.strip().splitlines()[{key!r}]",
        "sse": f"events({source})[{key!r}]",
        "frame": f"grpc_messages(reply.body)[{key!r}]",
    }
    if step.kind not in by_kind:
        raise CannotDerive(f"it comes in a {step.kind} field")
    return by_kind[step.kind]


def _elements(source: str, selector: str, attribute: str) -> str:
    tag, _, condition = selector.partition("[")
    key, _, wanted = condition[:-1].partition("=")
    where = ", " + repr({key: wanted}) if key else ""
    return f"in_html({source}, {tag!r}, {attribute!r}{where})"


def _protobuf(source: str, step: Step, is_number: bool) -> str:
    path: JsonPath = step.key if isinstance(step.key, tuple) else ()
    for part, following in zip(path, (*path[1:], None), strict=True):
        if isinstance(part, str):
            if not part.isdecimal():
                raise CannotDerive("it comes in a field of bytes")
            source = f"protobuf({source}, {part})[{following if isinstance(following, int) else 0}]"
    return source if is_number else f"{source}.decode()"


def _by_context(source: str, text: str, value: str, redactor: Redactor) -> Iterator[str]:
    for spell, unescaper in _UNESCAPERS:
        if (at := text.find(spelled := spell(value))) < 0:
            continue
        after = text[at + len(spelled) : at + len(spelled) + 1]
        # The shortest context that leads here is the least likely to change.
        for start in (max(at - size, 0) for size in range(8, _CONTEXT + 1, 4)):
            before = text[start:at]
            is_steady = redactor.excerpt(text, start, at) == before and (not after or after not in spelled)
            if is_steady and text.find(before) == start:
                yield unescaper.format(f"between({source}, {before!r}, {after!r})")
