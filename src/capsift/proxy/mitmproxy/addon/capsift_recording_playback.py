"""Answers requests from a recording. `capsift.proxy.mitmproxy.playback_files` writes its folder."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable
from email.utils import formatdate, mktime_tz, parsedate_tz
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from capsift_json_editor import edit_values, replace_values  # type: ignore[import-not-found]
from capsift_mocks import make_response, to_headers  # type: ignore[import-not-found]
from capsift_operation_headers import Sample, operation_headers, varying_headers  # type: ignore[import-not-found]
from capsift_request_content import Call  # type: ignore[import-not-found]
from capsift_url_matching import ascii_host  # type: ignore[import-not-found]

Json = dict[str, Any]

_ANY_PORT = 0
_ID = "{id}"
"""Stands for an id in the template of a path: `/users/42` has the template `/users/{id}`."""
_DIGIT = re.compile(r"\d")
_COOKIE_EXPIRY = re.compile(r"(?P<prefix>;\s*expires=)(?P<date>[^;]*)", re.IGNORECASE)
_SWITCHING_PROTOCOLS = 101
_PARTIAL_CONTENT = 206
_NOT_MODIFIED = 304
_MISS_STATUS = 404


class Miss(Exception):
    """The recording has no response to the request. The message says why."""


class Entry:
    """One recorded exchange. All but its path is read when it is first needed."""

    def __init__(self, data_file: Path, listing: Json) -> None:
        """`listing` is the exchange's item in index.json. It holds the span of the exchange's record in `data_file`.

        A span is `[offset, size]`. The record is JSON, and gives the bodies as further spans.
        """
        self._data_file = data_file
        self._record_span = listing["record"]
        self.segments = _segments(listing["path"])
        self._template = listing["template"].split("/")
        self.was_served = False

    def read(self, span: list[int]) -> bytes:
        offset, size = span
        with self._data_file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)

    @cached_property
    def record(self) -> Json:
        record: Json = json.loads(self.read(self._record_span))
        return record

    @cached_property
    def call(self) -> Call:
        record = self.record
        headers = record.get("request_headers", {})  # a copy that an earlier version made has none
        return Call(record["query"], record["request_type"], self.read(record["request_body"]), headers)

    @cached_property
    def sample(self) -> Sample:
        request = (*self.segments, self.call.values)
        response = (self.record["status"], *self.record["body"])  # equal bodies are stored once, so have one span
        return Sample(self.call.headers, request, response)

    def differs_only_in_ids(self, segments: list[str]) -> bool:
        for asked, recorded, template in zip(segments, self.segments, self._template, strict=True):
            if asked != recorded and not _is_another_id(asked, recorded, template):
                return False
        return True

    def why_unusable_for(self, request: Any) -> str:
        """Return why the recorded response cannot answer the request, or an empty string if it can."""
        status = self.record["status"]
        is_conditional = "if-none-match" in request.headers or "if-modified-since" in request.headers
        if status == _NOT_MODIFIED and not is_conditional:
            return "it has only a 304 for this; record with the browser's cache off"
        if status == _PARTIAL_CONTENT and request.headers.get("range") != self.record["range"]:
            return "it has only another range of this"
        opens_websocket = "sec-websocket-key" in request.headers
        if opens_websocket != self.is_websocket:
            return "only one of this request and the recorded one opens a WebSocket"
        if self.record["lacks_body"] and request.method != "HEAD":
            return "it lacks the body of this response"
        return ""

    @property
    def is_websocket(self) -> bool:
        return bool(self.record["status"] == _SWITCHING_PROTOCOLS)

    def response(self, request: Any, call: Call) -> Any:
        record = self.record
        body = self.read(record["body"])
        if call.rpc_ids:
            body = self._with_rpc_ids(body, call.rpc_ids)
        headers = []
        for name, value in record["headers"]:
            if name.lower() == "set-cookie" and record["started"]:
                value = _with_later_expiry(value, time.time() - record["started"])
            headers.append((name, value))
        response = make_response(request, record["status"], headers, body)
        if record["trailers"] and request.is_http2:  # mitmproxy sends none over HTTP/1
            response.trailers = to_headers(record["trailers"])
        return response

    def _with_rpc_ids(self, body: bytes, asked_ids: dict[str, str]) -> bytes:
        """Return a JSON-RPC response with the ids that the client expects. A batch may be answered in any order."""
        text = body.decode("latin-1")  # which keeps every other byte as it is
        if "$.id" in asked_ids:  # a single call
            text = replace_values(text, ["id"], asked_ids["$.id"])
        else:  # a batch, in which the step None stands for every item
            new_ids = {old: asked_ids.get(place, old) for place, old in self.call.rpc_ids.items()}
            text = edit_values(text, [None, "id"], lambda old: new_ids.get(old, old))
        return bytes(text, "latin-1")


class Match(NamedTuple):
    entry: Entry
    is_exact: bool
    """Whether the path, the query, the body and the headers that mattered for the choice have the recorded values."""


class Recording:
    """A recording and how far it has been played. Raises OSError or ValueError if its folder cannot be read."""

    def __init__(self, folder: Path) -> None:
        self._by_path: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
        """The entries by their method, server and path segments."""
        self._by_depth: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
        """The entries whose path holds an id, by their method, server and number of segments."""
        for listing in json.loads((folder / "index.json").read_bytes()):
            entry = Entry(folder / "data.bin", listing)
            route = (listing["method"], listing["scheme"], listing["host"], listing["port"])
            self._by_path[*route, *entry.segments].append(entry)
            if _ID in listing["template"]:
                self._by_depth[*route, len(entry.segments)].append(entry)

    def take(self, request: Any, call: Call) -> Match:
        """Return the recorded exchange that is most like the request. Raises Miss.

        Those that are equally alike take turns in recorded order, and then the last is repeated.
        """
        segments = _segments(request.path.partition("?")[0])
        alike = _most_alike(self._usable_entries(request, segments, call), segments, call)
        closest, differing_headers = _closest_in_headers(alike, call)
        entry = _next_in_turn(closest)
        entry.was_served = True
        has_recorded_values = entry.segments == segments and entry.call.values == call.values
        return Match(entry, is_exact=has_recorded_values and not differing_headers)

    def _usable_entries(self, request: Any, segments: list[str], call: Call) -> list[Entry]:
        """Return the entries whose response can answer the request. Raises Miss if there is none."""
        candidates = self._candidates(request.method, request, segments, call)
        if not candidates and request.method == "HEAD":
            candidates = self._candidates("GET", request, segments, call)
        if not candidates:
            raise Miss("it has no request with this method, path and operation")
        usable = [entry for entry in candidates if not entry.why_unusable_for(request)]
        if not usable:
            raise Miss(candidates[0].why_unusable_for(request))
        return usable

    def _candidates(self, method: str, request: Any, segments: list[str], call: Call) -> list[Entry]:
        """Return the entries with the request's operation at its path or, failing that, at one with other ids."""
        route = (method, request.scheme, ascii_host(request.pretty_host), request.port)
        at_path = self._by_path.get((*route, *segments), [])
        candidates = _with_operation(at_path, call)
        if candidates:
            return candidates
        at_same_depth = self._by_depth.get((*route, len(segments)), [])
        similar = [entry for entry in at_same_depth if entry.differs_only_in_ids(segments)]
        return _with_operation(similar, call)


def covers(servers: list[list[Any]], request: Any) -> bool:
    """Return whether the request is for one of a recording's servers, each given as host and port."""
    for name in (request.pretty_host, request.host):
        host = ascii_host(name).removesuffix(".")
        if [host, request.port] in servers or [host, _ANY_PORT] in servers:
            return True
    return False


def miss_response(request: Any, reason: str) -> Any:
    text = f"capsift serves this host from a recording, and {reason}. The request was not sent on.\n"
    headers = [("Content-Type", "text/plain"), ("Cache-Control", "no-store"), ("X-Capsift-Mock", "miss")]
    return make_response(request, _MISS_STATUS, headers, text.encode())


def _segments(path: str) -> list[str]:
    return [unquote(segment) for segment in path.split("/")]


def _is_another_id(asked: str, recorded: str, template: str) -> bool:
    """Return whether a path segment is an id in place of the recorded one: `43` for `42`, but not a word like `me`.

    `template` is that segment of the recorded path's template, such as `{id}` or `{id}.json`.
    """
    if not template.startswith(_ID):
        return False
    suffix = template.removeprefix(_ID)
    if not asked.endswith(suffix):
        return False
    if _DIGIT.search(asked):
        return True
    # A random id may happen to have no digit. Then it is still as long as the recorded one, which is no plain number.
    return len(asked) == len(recorded) and not recorded.isdecimal()


def _with_operation(entries: list[Entry], call: Call) -> list[Entry]:
    """Return the entries that call the request's operation, wherever it is named."""
    entries = [entry for entry in entries if entry.call.operations == call.operations]
    entries = _with_same_name(entries, call, lambda each: each.action)
    entries = _with_same_name(entries, call, lambda each: each.xml_method)
    if not entries:
        return []
    for header in operation_headers([entry.sample for entry in entries]):
        entries = _with_same_operation_header(entries, call, header)
    return entries


def _with_same_name(entries: list[Entry], call: Call, name_of: Callable[[Call], str | bytes]) -> list[Entry]:
    """Return the entries whose operation has the name of the request's.

    If the request has no name, or no entry has one, all are returned: a capture may lack the headers or the bodies of
    its requests.
    """
    if name_of(call) and any(name_of(entry.call) for entry in entries):
        return [entry for entry in entries if name_of(entry.call) == name_of(call)]
    return entries


def _with_same_operation_header(entries: list[Entry], call: Call, header: str) -> list[Entry]:
    """Return the entries that have the request's value in this header, or all if the header proves nothing."""
    if header not in call.headers:
        return entries
    recorded = [entry.call.headers[header] for entry in entries]
    # Values that never recur, in the recording or now, may be random letters, such as a nonce.
    values = [*recorded, call.headers[header]]
    if len(set(values)) == len(values):
        return entries
    return [entry for entry in entries if entry.call.headers[header] == call.headers[header]]


def _most_alike(entries: list[Entry], segments: list[str], call: Call) -> list[Entry]:
    scores = [_likeness(entry, segments, call) for entry in entries]
    top_score = max(scores)
    return [entry for entry, score in zip(entries, scores, strict=True) if score == top_score]


def _closest_in_headers(entries: list[Entry], call: Call) -> tuple[list[Entry], int]:
    """Return the entries that differ from the request in the fewest headers, and in how many.

    Only headers that tell these entries apart count. One that is new in each request differs from all of them alike.
    """
    names = varying_headers([entry.call.headers for entry in entries])
    differences = []
    for entry in entries:
        differences.append(sum(entry.call.headers.get(name) != call.headers.get(name) for name in names))
    fewest = min(differences)
    return [entry for entry, count in zip(entries, differences, strict=True) if count == fewest], fewest


def _next_in_turn(entries: list[Entry]) -> Entry:
    """Return the entry after the last one that was served: the first if none was, and the final one if none is left.

    An earlier entry that was skipped is not served, since it would take the client back in time.
    """
    following = entries[-1]
    for entry in reversed(entries):
        if entry.was_served:
            break
        following = entry
    return following


def _likeness(entry: Entry, segments: list[str], call: Call) -> tuple[int, int, int]:
    """Return a score that is higher the more the entry resembles the request.

    Equal path segments count most, then equal values of the query and body, then having the same fields.
    """
    same_segments = sum(asked == recorded for asked, recorded in zip(segments, entry.segments, strict=True))
    same_values = len(call.values & entry.call.values)
    unshared_fields = len(call.places ^ entry.call.places)
    return same_segments, same_values, -unshared_fields


def _with_later_expiry(set_cookie: str, seconds: float) -> str:
    """Return the header with its expiry moved, so that the cookie lives as long as it did when it was recorded."""

    def moved(match: re.Match[str]) -> str:
        try:
            date = parsedate_tz(match["date"])
            if date:
                return match["prefix"] + formatdate(mktime_tz(date) + seconds, usegmt=True)
        except (ValueError, OverflowError):
            pass
        return match[0]

    return _COOKIE_EXPIRY.sub(moved, set_cookie)
