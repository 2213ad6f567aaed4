"""Runs a plan against the recording. Given the recorded replies, it must make the recorded requests."""

import html
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote_to_bytes

from capsift.content.json_content import parse_json
from capsift.errors import ExecutionError
from capsift.model import Exchange, Url
from capsift.provenance.request_chain import Chain

from .body_planner import as_raw
from .evaluation import Scope, result_of
from .expressions import Expression
from .helpers import values
from .plan import Assignment, Parameter, Step, variables_needed
from .url_schemes import http_scheme

_REWRITTEN_HEADERS = ("accept", "referer")
"""These are not compared with the recording, since the plan shortens their values on purpose."""


def refuse_unassigned_variables(steps: list[Step], parameters: list[Parameter]) -> None:
    """Raise ExecutionError if a step reads a variable that has no value yet, since any script would crash there.

    `rehearse` cannot be relied on to notice that, since it starts with the recorded values of some variables.
    """
    parameter_names = {parameter.name for parameter in parameters}
    for name in variables_needed(steps):
        if name not in parameter_names:
            raise ExecutionError(
                f"The script would use {name} before it has a value, so it was not written. Please report it. "
                "The language curl still gives the last request alone."
            )


def rehearse(chain: Chain, steps: list[Step], origin: str, given: Mapping[str, Any]) -> Iterator[tuple[int, str]]:
    """Yield the index and the differing part of each request that comes out otherwise than it was recorded.

    `given` holds the recorded values of the parameters, and of the variables that a run cannot repeat, such as a random
    id. The plan's assignments to those are skipped. `origin` is put before each URL that is only a path.
    """
    variables = dict(given)

    def assign(assignments: list[Assignment], scope: Scope) -> None:
        for name, value in assignments:
            if name not in given:
                variables[name] = result_of(value, scope)

    for link, step in zip(chain.links, steps, strict=True):
        scope = Scope(variables, link.exchange, is_answered=False)
        assign(step.before, scope)
        for part in _differing_parts(step, origin, scope, is_document=link.context.document is not None):
            yield step.index, part
        assign(step.after, Scope(variables, link.exchange))


def _differing_parts(step: Step, origin: str, scope: Scope, is_document: bool) -> Iterator[str]:
    recorded = scope.exchange
    url = str(result_of(step.url, scope))
    if url.startswith("/"):
        url = origin + url
    if _normal_url(url) != _normal_url(recorded.url):
        yield "URL"
    for name, value in step.headers:
        header_name = str(result_of(name, scope))
        # The only header that a plan adds is Content-Type, which a recorder may have kept apart from the headers.
        recorded_values = recorded.request.all_headers(header_name) or [recorded.request.content_type]
        if header_name not in _REWRITTEN_HEADERS and result_of(value, scope) not in recorded_values:
            yield f"header {header_name}"
    if step.body and not _is_recorded_body(as_raw(step.body), scope, recorded, is_document):
        yield "body"


def _normal_url(text: str) -> tuple[str, str, int, bytes]:
    url = Url.parse(text)
    return http_scheme(url), url.host, url.port, _unescaped(url.target.encode())


def _is_recorded_body(body: Expression, scope: Scope, recorded: Exchange, is_document: bool) -> bool:
    """Return whether the expression gives the recorded body, but for its escapes and the order of JSON keys.

    `is_document` says that the request writes back a JSON document from an earlier response.
    """
    result = result_of(body, scope)
    if not isinstance(result, str | bytes):
        return False
    data = values.as_bytes(result)
    recorded_data = recorded.request.body.data
    if data == recorded_data:
        return True
    # A value that the script fills in may be escaped otherwise than it was recorded, and a document that the script
    # writes back keeps the order of keys that its response had.
    if is_document or recorded_data.lstrip().startswith((b"{", b"[")):
        try:
            return bool(parse_json(data.decode()) == parse_json(recorded_data.decode()))
        except ValueError:
            return False
    if recorded_data.lstrip().startswith(b"<"):
        return html.unescape(data.decode("latin-1")) == html.unescape(recorded_data.decode("latin-1"))
    return _unescaped(data) == _unescaped(recorded_data)


def _unescaped(data: bytes) -> bytes:
    return unquote_to_bytes(data.replace(b"+", b" "))
