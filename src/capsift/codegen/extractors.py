"""Python expressions that take a value out of a live response, by its place in the captured one."""

import importlib
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPMessage
from typing import NamedTuple

from capsift.codecs.codec import CODECS, Codec
from capsift.content.field import ENCODED, Content, Field, Step
from capsift.content.walk import walk
from capsift.model import Exchange
from capsift.redaction.redactor import Redactor

from . import runtime
from .codec_expressions import NoExpression, codec_modules, decoding_expression

_BODY_TEXT = "reply.text"
_CONTEXT_SIZES = range(8, 49, 4)
_MAX_NAMESAKES = 5
# How to take each kind of step: from `source`, by the step's `key` or its JSON path as `subscripts`. Where several
# values have the key, `nth` picks one.
_STEP_EXPRESSIONS = {
    "header": "reply.headers[{key!r}]",
    "set-cookie": "cookie(reply, {key!r})",
    "json": "json_in({source}){subscripts}",
    "jwt": "json_in(from_base64({source}.split('.')[1]).decode()){subscripts}",
    "query": "parameter({source}, {key!r})",
    "fragment": "parameter({source}, {key!r})",
    "form": "parameter({source}, {key!r})",
    "path": "unquote(urlsplit({source}).path.split('/')[{key!r}])",
    "scheme": "{source}.split(None, 1)[1]",
    "quoted": "{source}.split('\"')[1]",
    "assigned": "assigned({source}, {key!r})[{nth}]",
    "line": "{source}.strip().splitlines()[{key!r}]",
    "sse": "events({source})[{key!r}]",
    "frame": "grpc_messages(reply.body)[{key!r}]",
}


class CannotDerive(Exception):
    """The program cannot derive a value. The message says why, as the end of a caveat."""


class Extractor(NamedTuple):
    expression: str
    """An expression over the variable `reply`."""
    gives_number: bool = False


def extractor_for(producer: Exchange, place: Field, value: str, redactor: Redactor) -> Extractor:
    """Return an extractor that gives the value when it is tried on the captured response. Raises CannotDerive."""
    if place.steps and place.steps[0].kind == "ws":
        raise CannotDerive("it comes in a WebSocket message")
    for extractor in _candidates(producer, place, value, redactor):
        if _gives(extractor.expression, producer, value):
            return extractor
    raise CannotDerive("neither its place nor the text around it leads to it")


def _candidates(producer: Exchange, place: Field, value: str, redactor: Redactor) -> Iterator[Extractor]:
    """Yield extractors, the sturdiest first: by the place, by context within that place, by context in the body."""
    namesakes = [node.field for node in walk(producer, "response") if node.field.steps == place.steps]
    position = _position_among(namesakes, place)
    if position is not None and place.steps and not redactor.would_hide(repr(place.steps)):
        field = namesakes[position]
        with suppress(CannotDerive):
            # The program's simpler parsers may count namesakes differently from the walk.
            for nth in dict.fromkeys([position, *range(_MAX_NAMESAKES)]):
                yield Extractor(_by_steps(field, nth), field.is_number)
            yield from _by_context(_by_steps(field, position), field.value, value, redactor)
    yield from _by_context(_BODY_TEXT, Content.of(producer.response).text, value, redactor)


def _position_among(namesakes: list[Field], place: Field) -> int | None:
    for position, field in enumerate(namesakes):
        if field.value.startswith(place.value):  # a trace keeps only the start of a long value
            return position
    return None


def _gives(expression: str, producer: Exchange, value: str) -> bool:
    """Try the expression on the captured response. It is our own code, with captured text in it only as literals."""
    response = producer.response
    try:
        headers = HTTPMessage()
        for name, text in response.headers:
            headers[name] = text
        namespace = dict(vars(runtime))
        for module in codec_modules():
            importlib.import_module(module)
            package, _, _ = module.partition(".")
            namespace[package] = importlib.import_module(package)
        namespace["reply"] = runtime.Reply(headers, response.body.data, Content.of(response).text)
        found = eval(expression, namespace)
    except Exception:  # whatever the program would fail with
        return False
    return str(found).replace("\r", "") == value.replace("\r", "")  # a browser sends a form's line breaks as CRLF


def _by_steps(field: Field, nth: int) -> str:
    """Return an expression that follows the field's steps. `nth` picks among the values at the last step."""
    expression = _BODY_TEXT
    previous_kind = ""
    for number, step in enumerate(field.steps, 1):
        later_steps = field.steps[number:]
        is_last = all(later.kind == "attribute" for later in later_steps)
        choice = nth if is_last else 0
        if step.kind == "html":
            expression = _html_step(expression, step, later_steps, choice, is_last)
        elif step.kind in ("protobuf", "grpc-web"):
            expression = _protobuf_step(expression, step, field.is_number)
        elif step.kind == ENCODED:
            expression = _decoding_step(expression, step)
        elif step.kind == "attribute" and previous_kind == "html":
            pass  # the element's step has read its attribute
        else:
            expression = _simple_step(expression, step, choice)
        previous_kind = step.kind
    return expression


def _simple_step(source: str, step: Step, nth: int) -> str:
    if step.kind not in _STEP_EXPRESSIONS:
        raise CannotDerive(f"it comes in a {step.kind} field")
    subscripts = ""
    if isinstance(step.key, tuple):
        subscripts = "".join(f"[{part!r}]" for part in step.key)
    return _STEP_EXPRESSIONS[step.kind].format(source=source, key=step.key, subscripts=subscripts, nth=nth)


def _decoding_step(source: str, step: Step) -> str:
    try:
        return decoding_expression(CODECS[str(step.key)], source)
    except NoExpression:
        raise CannotDerive(f"it comes in {step.key}") from None


def _html_step(source: str, step: Step, later_steps: tuple[Step, ...], nth: int, is_last: bool) -> str:
    attribute = ""
    if later_steps:
        if later_steps[0].kind == "assigned":
            return source  # an assignment is found by its name, in whichever script
        if later_steps[0].kind == "attribute":
            attribute = str(later_steps[0].key)

    tag, has_condition, condition = str(step.key).partition("[")
    if not has_condition and not is_last:
        raise CannotDerive("its element cannot be told from others like it")
    arguments = f"{source}, {tag!r}, {attribute!r}"
    if has_condition:
        naming_attribute, _, name = condition.removesuffix("]").partition("=")
        arguments += ", " + repr({naming_attribute: name})
    return f"in_html({arguments})[{nth}]"


def _protobuf_step(source: str, step: Step, is_number: bool) -> str:
    """Return the expression for a step into a protobuf message.

    In the step's path, a field's number is a string. An int after it picks one value of a repeated field.
    """
    if source == _BODY_TEXT:
        source = "reply.body"
    path = step.key if isinstance(step.key, tuple) else ()
    for part, following in zip(path, (*path[1:], None), strict=False):
        if isinstance(part, int):
            continue
        if not part.isdecimal():
            raise CannotDerive("it comes in a field of bytes")
        nth = following if isinstance(following, int) else 0
        source = f"protobuf({source}, {part})[{nth}]"
    if is_number:
        return source
    return f"{source}.decode()"


def _by_context(source: str, text: str, value: str, redactor: Redactor) -> Iterator[Extractor]:
    """Yield extractors that find the value, plain or encoded, by the text around it. `source` gives that text."""
    for expression in _between_expressions(source, text, value, redactor):
        yield Extractor(expression)
    for codec, encoded in _encoded_forms(value):
        with suppress(NoExpression):
            for expression in _between_expressions(source, text, encoded, redactor):
                yield Extractor(decoding_expression(codec, expression))


def _encoded_forms(value: str) -> list[tuple[Codec, str]]:
    forms = []
    for codec in CODECS.escapes + CODECS.alphabets:
        with CODECS.guarding(codec.name), suppress(ValueError):
            forms += [(variant, variant.encode(value.encode()).decode()) for variant in codec.variants()]
    return forms


def _between_expressions(source: str, text: str, wanted: str, redactor: Redactor) -> Iterator[str]:
    position = text.find(wanted)
    if position < 0:
        return
    end = position + len(wanted)
    after = text[end : end + 1]
    if after and after in wanted:
        return
    # The shortest context that leads here is the least likely to change.
    for size in _CONTEXT_SIZES:
        start = max(position - size, 0)
        before = text[start:position]
        holds_no_secret = redactor.excerpt(text, start, position) == before
        if holds_no_secret and text.find(before) == start:
            yield f"between({source}, {before!r}, {after!r})"
