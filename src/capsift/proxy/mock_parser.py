"""Parses a mock as a caller writes it: a response given inline, or a capture to serve."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from capsift.content.host_names import site_of
from capsift.content.json_numbers import Number, write_json
from capsift.content.text import well_formed
from capsift.model import Headers

from .header_syntax import FRAMING_HEADERS, is_header_name, is_header_value
from .input_validation import invalid, non_null_fields, to_struct
from .location_parser import names_a_host, parse_location
from .rules import Location, Mock, Recording
from .secret_placeholders_in_rules import holds_masked_id, json_text

_MOCK_FIELDS = ("from", "method", "operation", "status", "headers", "body", "delay_ms", "abort", "times", "name")
_RECORDING_FIELDS = ("capture", "from", "delay_ms", "name")
_STATUSES = range(200, 600)
_STATUSES_WITHOUT_BODY = (204, 304)
_LONGEST_DELAY_MS = 3_600_000
_LONGEST_BODY = 8 << 20
_METHOD = re.compile(r"[A-Z_-]*")
# capsift's lists show an operation as `mutation Pay`, and the caller may copy that.
_OPERATION_TYPE = re.compile(r"\A(?:query|mutation|subscription|persisted) +")
_HTML_START = re.compile(r"\s*<(?:!doctype html|html)", re.IGNORECASE)
_JSON_TYPE = "application/json"


def parse_mock(item: Any, where: str, resolve: Callable[[str], str]) -> Mock | Recording:
    """Parse a mock. Raises InvalidParameter, whose message names the item as `where`.

    A caller who saw a secret only masked may write its id instead. `resolve` puts the secrets for such ids in a text.
    """
    if isinstance(item, dict) and item.get("capture") is not None:
        return _parse_recording(item, where)
    return _parse_inline_mock(item, where, resolve)


def _parse_inline_mock(item: Any, where: str, resolve: Callable[[str], str]) -> Mock:
    fields = non_null_fields(item, where, any_text=("body",))
    if "from" not in fields:
        raise invalid(where, "needs from, the URL to answer; or capture, a recording to serve")
    fields["from"] = parse_location(fields["from"], f"{where}.from")
    # These two may be given in several forms, so they are parsed apart from the rest.
    given_body = fields.pop("body", "")
    given_headers = fields.pop("headers", {})
    given = to_struct(fields, Mock, where, allowed=_MOCK_FIELDS)
    describes_response = given_body or given_headers or "status" in fields
    if given.abort and describes_response:
        raise invalid(f"{where}.abort", "sends no response. Leave out status, headers and body, or abort")

    mock = replace(
        _with_response(given, given_headers, given_body, where, resolve),
        method=given.method.strip().upper(),
        operation=_OPERATION_TYPE.sub("", given.operation.strip()),
    )
    _check_mock(mock, where)
    return mock


def _with_response(mock: Mock, given_headers: Any, given_body: Any, where: str, resolve: Callable[[str], str]) -> Mock:
    """Return the mock with these headers and this body.

    If they hold a secret, the mock's `sites` is set, so that pages of other sites on the web cannot read the response.
    """
    header_pairs = _header_pairs(given_headers, f"{where}.headers")
    if holds_masked_id([given_body, header_pairs]):
        mock = replace(mock, sites=(_own_site(mock.source, where),))
    body, content_type = _parse_body(given_body, f"{where}.body", resolve)
    headers = _parse_headers(header_pairs, f"{where}.headers", resolve)
    has_content_type = any(name.lower() == "content-type" for name, _ in headers)
    if body and not has_content_type:
        headers.append(("Content-Type", content_type))
    return replace(mock, headers=tuple(headers), body=body)


def _own_site(source: Location, where: str) -> str:
    """Return the site of a mock that sends a secret. Raises InvalidParameter if `source` names no host.

    `source` is the location that the caller gave as `from`.
    """
    if not names_a_host(source):
        raise invalid(f"{where}.from", "must name a host, since the mock sends a secret")
    return site_of(source.host.removeprefix("*."))


def _parse_recording(item: dict[str, Any], where: str) -> Recording:
    fields = non_null_fields(item, where)
    if isinstance(fields["capture"], os.PathLike):
        fields["capture"] = os.fspath(fields["capture"])
    fields["from"] = parse_location(fields["from"], f"{where}.from") if "from" in fields else Location()
    recording = to_struct(fields, Recording, where, allowed=_RECORDING_FIELDS)
    if not recording.capture.strip():
        raise invalid(f"{where}.capture", "is empty. Give a capture's path or name")
    _check_delay(recording.delay_ms, where)
    return recording


def _parse_body(given: Any, where: str, resolve: Callable[[str], str]) -> tuple[str, str]:
    """Return the body as text, and the content type that suits it. A value that is not a string is sent as JSON."""
    if not isinstance(given, str):
        return json_text(given, where, resolve), _JSON_TYPE
    body = well_formed(resolve(given))
    if _HTML_START.match(body):
        return body, "text/html; charset=utf-8"
    try:
        json.loads(body)
    except (ValueError, RecursionError):
        return body, "text/plain; charset=utf-8"
    return body, _JSON_TYPE


def _parse_headers(pairs: list[tuple[Any, Any]], where: str, resolve: Callable[[str], str]) -> Headers:
    """Return the headers, without those of framing and compression: the proxy sends the body as it is given."""
    headers = []
    for name, value in pairs:
        if not isinstance(name, str) or not is_header_name(name):
            raise invalid(where, "holds a name that is no header name")
        text = _parse_header_value(value, f"{where}.{name}", resolve)
        if name.lower() not in (*FRAMING_HEADERS, "content-encoding"):
            headers.append((name, text))
    return headers


def _parse_header_value(value: Any, where: str, resolve: Callable[[str], str]) -> str:
    if type(value) not in (str, int, float, Number, bool):
        raise invalid(where, "must be text")
    text = resolve(value).strip(" \t") if isinstance(value, str) else write_json(value)
    if not is_header_value(text):
        raise invalid(where, "must be one line, without control characters")
    return text


def _header_pairs(given: Any, where: str) -> list[tuple[Any, Any]]:
    """Return the headers as pairs of name and value, still unchecked.

    They may be given as `{"A": "1", "B": ["2", "3"]}`, as `[["A", "1"]]`, or as the JSON text of either.
    """
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):  # Other text is refused below.
            given = json.loads(given or "{}", parse_float=Number)
    if isinstance(given, dict):
        return _pairs_of_object(given)
    if isinstance(given, list) and all(map(_is_pair, given)):
        return [(name, value) for name, value in given]
    raise invalid(where, 'must be an object of names and values, such as {"Retry-After": "5"}')


def _is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2


def _pairs_of_object(headers: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """Return a pair for each value that is not null. A list gives its name several values."""
    pairs = []
    for name, values in headers.items():
        if not isinstance(values, list):
            values = [values]
        pairs += [(name, value) for value in values if value is not None]
    return pairs


def _check_mock(mock: Mock, where: str) -> None:
    if not _METHOD.fullmatch(mock.method):
        raise invalid(f"{where}.method", "must be one method, such as POST. Leave it out for any")
    if mock.status not in _STATUSES:
        raise invalid(f"{where}.status", "must be from 200 to 599")
    if mock.body and mock.status in _STATUSES_WITHOUT_BODY:
        raise invalid(f"{where}.body", f"cannot be sent with the status {mock.status}")
    if len(mock.body) > _LONGEST_BODY:
        raise invalid(f"{where}.body", "is above 8 MB. Save it as a file, and serve that with map_local")
    if mock.times is not None and mock.times < 1:
        raise invalid(f"{where}.times", "must be 1 or more. Leave it out to answer every time")
    _check_delay(mock.delay_ms, where)


def _check_delay(delay_ms: int, where: str) -> None:
    if not 0 <= delay_ms <= _LONGEST_DELAY_MS:
        raise invalid(f"{where}.delay_ms", f"must be from 0 to {_LONGEST_DELAY_MS}")
