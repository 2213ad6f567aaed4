"""Reads the network traffic of a Playwright trace (trace.zip).

Each browser context has `NAME.trace`, with its actions, and `NAME.network`, with a HAR entry a line. The bodies are
members of their own, under `resources`. Up to Playwright 1.14, `NAME.trace` has the requests too, in a flat shape.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath
from typing import Any
from zipfile import ZipFile

from capsift.content.json_content import as_object
from capsift.formats.har_entries import read_entry
from capsift.formats.har_schema import Entry, coerced
from capsift.formats.malformed_entries import read_entries, unreadable_entry
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import number, text, timestamp
from capsift.model import Exchange

from . import READERS, ArchiveReader, FormatMatch

# Such as `trace.network`, the test runner's `0-trace.trace` and `test.trace`, or a chunk's `trace-1.trace`.
_MEMBER = re.compile(r"(?P<stem>(?:.*/)?(?!\.)[^/]*(?:trace|test)[^/]*)\.(?:trace|network)")
_SNAPSHOT = b'"resource-snapshot"'
# The version and the clocks are sought in this many of a trace's first lines.
_PREAMBLE_LINES = 21
_LONGEST_VERSION = 40


@dataclass(slots=True)
class _Request:
    """A line of the trace. It is parsed again when its turn comes, since parsed JSON is several times as large."""

    line: bytes
    folder: PurePosixPath
    started: float | None
    order: float
    """What it is sorted by: its start or, failing that, its time on the trace's own clock."""


def detect(archive: ZipFile) -> FormatMatch:
    if _member_stems(archive):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(archive: ZipFile, context: ReadContext) -> Iterator[Exchange]:
    """Yield the requests of all browser contexts by their start. The trace has them in the order of their end."""
    context.producer = "Playwright"
    names = set(archive.namelist())
    # Repeated lines are dropped: a browser context is traced again for each test that uses it.
    by_line: dict[bytes, _Request] = {}
    for stem in _member_stems(archive):
        for request in _requests_of_browser_context(stem, names, context):
            by_line.setdefault(request.line, request)
            if len(by_line) > context.settings.max_entries:
                break  # the store refuses that many
    if not by_line:
        context.note("The trace has no requests. Playwright records them only if tracing starts with `snapshots`.")
    return read_entries(_exchange, sorted(by_line.values(), key=lambda request: request.order), context)


def _requests_of_browser_context(stem: str, member_names: set[str], context: ReadContext) -> Iterator[_Request]:
    """Return the requests in `STEM.network` or, in an old trace that lacks it, in `STEM.trace`."""
    trace_member = f"{stem}.trace"
    network_member = f"{stem}.network"
    clock_offset = _read_preamble(trace_member, context) if trace_member in member_names else None
    return _requests(network_member if network_member in member_names else trace_member, clock_offset, context)


def _member_stems(archive: ZipFile) -> list[str]:
    """Return the name that each browser context's members share, such as `0-trace`."""
    stems = set()
    for name in archive.namelist():
        member = _MEMBER.fullmatch(name)
        if member:
            stems.add(member["stem"])
    return sorted(stems)


def _lines(member: str, context: ReadContext) -> Iterator[bytes]:
    """Yield the member's lines. One that is past the body limit comes in pieces, none of which parses."""
    assert context.member_stream
    with context.member_stream(member) as stream:
        while line := stream.readline(context.settings.max_body_bytes):
            if line.strip():
                yield line


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return as_object(json.loads(line, strict=False))
    except (ValueError, RecursionError):
        return {}


def _read_preamble(member: str, context: ReadContext) -> float | None:
    """Note Playwright's version, and return the milliseconds that turn the trace's own clock into the time of day."""
    for line in islice(_lines(member, context), _PREAMBLE_LINES):
        event = _parsed(line)
        if event.get("playwrightVersion"):
            context.producer = f"Playwright {text(event['playwrightVersion'])[:_LONGEST_VERSION]}"
        offset = _clock_offset(event)
        if offset is not None:
            return offset
    return None


def _clock_offset(event: dict[str, Any]) -> float | None:
    """Return the time of day minus the trace's own time, if the event has both."""
    clocks = as_object(event.get("metadata")) or event
    wall_time = number(clocks.get("wallTime"))
    own_time = number(clocks.get("monotonicTime") or clocks.get("startTime"))
    return wall_time - own_time if wall_time and own_time else None


def _requests(member: str, clock_offset: float | None, context: ReadContext) -> Iterator[_Request]:
    folder = PurePosixPath(member).parent
    order = 0.0
    for line, snapshot in _resource_snapshots(member, context):
        own_time = number(snapshot.get("_monotonicTime") or snapshot.get("timestamp"))
        started = timestamp(snapshot.get("startedDateTime"))
        if started is None and own_time and clock_offset:  # some releases write `{}` for the date
            started = timestamp((clock_offset + own_time) / 1000)
        order = started or own_time or order  # a line without a time stays after the one before it
        yield _Request(line, folder, started, order)


def _resource_snapshots(member: str, context: ReadContext) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Yield each line that records a request, with its snapshot. A damaged line may have been one, and gets `{}`."""
    has_actions_too = member.endswith(".trace")
    for line in _lines(member, context):
        if has_actions_too and _SNAPSHOT not in line:
            continue
        event = _parsed(line)
        is_damaged = not event
        if is_damaged or event.get("type") == "resource-snapshot":
            yield line, as_object(event.get("snapshot"))


def _exchange(request: _Request, context: ReadContext) -> Exchange | None:
    snapshot = as_object(_parsed(request.line).get("snapshot"))
    if not snapshot:
        return unreadable_entry("the entry's JSON is damaged or breaks off")
    if "request" not in snapshot:
        snapshot = _as_har_entry(snapshot)
        context.note("Playwright up to 1.14 records no times, scripts or redirects: a request has its last response.")
    entry = coerced(snapshot, Entry)
    entry.started = request.started
    for content in (entry.request.post_data, entry.response.content):
        if content.sha1:
            content.file = f"resources/{content.sha1}"
        if content.file:
            content.file = str(request.folder / content.file)
    return read_entry(entry, context)


def _as_har_entry(flat: dict[str, Any]) -> dict[str, Any]:
    """Return a request of Playwright 1.14 or older in the shape of a HAR entry."""

    def content(key: str) -> dict[str, Any]:
        if flat.get(key) in (None, "", "none"):
            return {}
        return {"_sha1": flat[key]}

    return {
        "request": {
            "method": flat.get("method"),
            "url": flat.get("url"),
            "headers": flat.get("requestHeaders"),
            "postData": content("requestSha1"),
        },
        "response": {
            "status": flat.get("status"),
            "headers": flat.get("responseHeaders"),
            "content": {"mimeType": flat.get("contentType"), **content("responseSha1")},
        },
    }


READERS.add("playwright", ArchiveReader("Playwright traces", detect, read), order=44)
