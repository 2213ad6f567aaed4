"""Python expressions that build a request, with variables in the places of its inputs."""

import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, unquote

from capsift.content.cookies import sent_cookies
from capsift.content.decoders import decode
from capsift.content.decoders.json import Json
from capsift.content.field import Content, Field, JsonPath, Step
from capsift.content.forms import boundary_of
from capsift.content.json_content import parse_json
from capsift.content.text import well_formed
from capsift.content.walk import body_field, children, header_fields, url_fields
from capsift.model import Url
from capsift.provenance.dependencies import Input, Link
from capsift.provenance.inputs import is_automatic, is_in_body

from .variables import Variables, joined

_KEPT_HEADERS = ("accept", "content-type", "origin", "referer", "user-agent")
_SAFE_IN_PATH = "%!$&'()*+,;=:@~"
_SAFE_IN_QUERY = _SAFE_IN_PATH + "/?[]"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Builder:
    def __init__(self, link: Link, variables: Variables) -> None:
        self._exchange, self._variables = link.exchange, variables
        self._inputs = [given for given in link.inputs if given.source.kind != "constant"]
        self.notes: list[str] = []

    def url(self) -> str:
        url, literal = self._exchange.target, self._variables.literal
        fields = list(url_fields(self._exchange.url))
        varying = {field.steps[0].key: field for field in fields if field.kind == "path" and self._within(field)}
        parts, fixed = [], f"{url.scheme.replace('ws', 'http')}://{url.address}"
        for position, segment in enumerate(url.path.split("/")[1:], 1):
            if position in varying:
                parts += [literal(fixed + "/"), f"escaped({self._text(varying[position])})"]
                fixed = ""
            else:
                fixed += "/" + quote(segment, safe=_SAFE_IN_PATH)
        query = [field for field in fields if field.kind == "query"]
        if any(map(self._within, query)) or self._variables.redactor.would_hide(url.query):
            return joined([*parts, literal(fixed + "?"), self._pairs(query, url.query)])
        if url.query:
            fixed += "?" + quote(url.query, safe=_SAFE_IN_QUERY)
        return joined([*parts, literal(fixed)])

    def headers(self) -> dict[str, str]:
        """Expressions by lower-case name."""
        built = {}
        for name, value in self._exchange.request.headers:
            lower = name.lower()
            if lower == "referer":
                page = Url.parse(value)
                path = "/" if self._variables.redactor.would_hide(page.path) else page.path
                built[lower] = self._variables.literal(f"{page.scheme}://{page.address}{path}")
            elif lower == "accept" and value.startswith("text/html,"):
                built[lower] = repr("text/html,*/*;q=0.8")
            elif lower == "content-type":
                built[lower] = repr(value) if "boundary=" in value else self._variables.literal(value)
            elif _is_sent_as_captured(name):
                built[lower] = self._text(next(header_fields([(name, value)])))
        if self._exchange.request.body.data and not self._exchange.request.header("content-type"):
            built["content-type"] = repr(self._exchange.request.content_type)
        if cookies := self._cookies_outside_the_jar():
            built["cookie"] = " + '; ' + ".join(cookies)
        return built

    def _cookies_outside_the_jar(self) -> list[str]:
        cookies = []
        for header in self._exchange.request.all_headers("cookie"):
            for (name, raw), field in zip(sent_cookies(header), header_fields([("cookie", header)]), strict=True):
                producers = [given.source.producer for given in self._within(field)]
                if not any(producer and producer.field.steps == (Step("set-cookie", name),) for producer in producers):
                    cookies.append(self._cookie(name, raw, field))
        return cookies

    def _cookie(self, name: str, raw: str, field: Field) -> str:
        if not self._within(field):
            value = self._variables.literal(raw)
        elif field.via:
            value = f"escaped({self._text(field)})"
        else:
            value = self._text(field)
        return joined([self._variables.literal(f"{name}="), value])

    def body(self) -> str | None:
        request = self._exchange.request
        if not request.body.data:
            return None
        content = Content.of(request)
        root, decoded = body_field(content), decode(content)
        if type(decoded) is Json and content.text.lstrip().startswith(("{", "[")):
            return f"json_text({self._tree(decoded.value, root, ())})"
        if decoded.kind == "form":
            return self._pairs(list(children(root)), content.text.rstrip("\r\n"))
        if self._within(root) and not content.is_text:
            self.notes.append(
                "its binary body is patched in place, which holds only while the values keep their length"
            )
        if boundary := boundary_of(request.content_type):
            self._variables.harmless.add(boundary.strip("-"))
        is_utf8 = content.is_text and content.text.encode() == content.data
        return self._template(content.text if is_utf8 else content.data, root)

    def _within(self, field: Field) -> list[Input]:
        """The inputs at this field or inside it."""
        if not field.steps:
            return [given for given in self._inputs if is_in_body(given.field)]
        inside = (given for given in self._inputs if given.field.steps[: len(field.steps)] == field.steps)
        return [given for given in inside if given.field.steps != field.steps or given.field.value == field.value]

    def _value(self, field: Field) -> str:
        """An expression that may give a number."""
        if not (inputs := self._within(field)):
            return self._variables.literal(field.value)
        if inputs[0].field.steps == field.steps:
            return self._variables.expression(inputs[0].source)
        inner = list(children(field))
        match inner[0].kind if inner else "":
            case "scheme":
                return joined([repr(f"{inner[0].steps[-1].key} "), self._text(inner[0])])
            case "quoted":
                return joined([repr(field.value.partition('"')[0] + '"'), self._text(inner[0]), "'\"'"])
            case "basic":
                return f"to_base64({self._text(inner[0])} + ':' + {self._text(inner[1])})"
            case "base64":
                return f"to_base64({self._text(inner[0])})"
            case "json" if field.value.lstrip().startswith(("{", "[")):
                return f"json_text({self._tree(parse_json(field.value), field, ())})"
            case "form":
                return self._pairs(inner, field.value)
        return self._template(field.value, field)

    def _text(self, field: Field) -> str:
        expression = self._value(field)
        return f"str({expression})" if expression in self._variables.numbers else expression

    def _pairs(self, fields: list[Field], spelled: str) -> str:
        as_sent = [pair for pair in spelled.split("&") if pair]
        if not all("=" in pair and "\ufffd" not in unquote(pair) for pair in as_sent):
            # `urlencode` would change these: a name without a value, or another character set than UTF-8.
            parts = (self._pair_as_sent(pair, field) for pair, field in zip(as_sent, fields, strict=True))
            return f"'&'.join([{', '.join(parts)}])"
        pairs = [(self._variables.name(field.name), self._value(field)) for field in fields]
        if len(dict(pairs)) == len(pairs):
            return f"urlencode({{{', '.join(f'{name}: {value}' for name, value in pairs)}}})"
        return f"urlencode([{', '.join(f'({name}, {value})' for name, value in pairs)}])"

    def _pair_as_sent(self, pair: str, field: Field) -> str:
        if not self._within(field):
            return self._variables.literal(pair)
        name, equals, _ = pair.rpartition("=")
        return joined([self._variables.literal(name + equals), f"escaped({self._value(field)})"])

    def _tree(self, node: Any, holder: Field, path: JsonPath) -> str:
        if isinstance(node, dict):
            items = (
                f"{self._variables.name(well_formed(key))}: {self._tree(item, holder, (*path, key))}"
                for key, item in node.items()
            )
            return f"{{{', '.join(items)}}}"
        if isinstance(node, list):
            return f"[{', '.join(self._tree(item, holder, (*path, at)) for at, item in enumerate(node))}]"
        if node is None or isinstance(node, bool):
            return repr(node)
        leaf = Field((*holder.steps, Step("json", path)), "", well_formed(str(node)))
        if isinstance(node, str):
            return self._text(leaf)
        expression = self._value(leaf)
        if expression == repr(leaf.value):
            survives_as_literal = isinstance(node, int) or repr(float(node)) == leaf.value
            if survives_as_literal:
                return leaf.value
        return expression if expression in self._variables.numbers else f"Number({expression})"

    def _template(self, text: str | bytes, holder: Field) -> str:
        """For formats that are not rebuilt: the text, cut where it spells an input."""
        data = text.encode() if isinstance(text, str) else text
        fillers: dict[bytes, str] = {}
        for given in self._within(holder):
            value, expression = given.field.value, f"str({self._variables.expression(given.source)})"
            spellings = {quote(value, safe="").encode(): f"escaped({expression})", value.encode(): expression}
            if not any(spelling in data for spelling in spellings):
                self.notes.append(
                    "one of its inputs is encoded in a way that cannot be rebuilt, and is sent as captured"
                )
            fillers |= {spelling: filler for spelling, filler in spellings.items() if spelling}
        parts = []
        for position, piece in enumerate(_split_at(data, fillers)):
            if position % 2:
                parts.append(fillers[piece] if isinstance(text, str) else f"{fillers[piece]}.encode()")
            else:
                parts.append(self._variables.literal(piece.decode() if isinstance(text, str) else piece))
        return joined(parts)


def _is_sent_as_captured(header: str) -> bool:
    lower = header.lower()
    is_wanted = lower in _KEPT_HEADERS or not is_automatic(lower)
    return is_wanted and lower != "cookie" and bool(_HEADER_NAME.fullmatch(header))


def _split_at(data: bytes, spellings: Collection[bytes]) -> list[bytes]:
    """Text and spellings by turns. The longest spelling wins, and a number counts only where it is whole."""
    if not spellings:
        return [data]
    patterns = (
        rb"(?<![0-9])%b(?![0-9])" % spelling if spelling.isdigit() else re.escape(spelling)
        for spelling in sorted(spellings, key=len, reverse=True)
    )
    return re.split(b"(%b)" % b"|".join(patterns), data)
