"""Reads Charles' session without making it grow out of bounds.

Charles can only export all of its session, and unless told otherwise it records that export as a row. Each export
then holds all the earlier ones, and the session more than doubles with every read.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from capsift import cache, file_replacement, paths
from capsift.content.json_content import as_object
from capsift.errors import NetworkError
from capsift.formats.charles_transactions import read_transaction
from capsift.formats.json_stream import Broken, JsonStream
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import number, text
from capsift.proxy.interface import Freshness, Keep, SessionRow
from capsift.settings import MB, Settings

from .web_interface import CERTIFICATE_HOST, RecordingStopped, WebInterface

_RESERVED_READS = 8
"""A call that waits for traffic stops polling when about this many reads remain before self_recording_max_mb."""


class _LastRead(NamedTuple):
    monotonic_time: float
    notes: list[str]


# The last read that this process made of each Charles instance. The key is the instance's state file.
_last_reads: dict[Path, _LastRead] = {}


class _SelfRecording(msgspec.Struct):
    """What Charles has recorded of capsift's own calls."""

    newest: str = ""
    """Identifies the last such row, so that the next read can tell whether there is a newer one."""
    growing: bool = False
    """Whether the last read found a row that the read before it did not."""
    size: int = 0
    """About how many bytes these rows hold while they are `growing`, and otherwise 0."""


class _OwnCalls:
    """A tally of capsift's own calls in one export."""

    def __init__(self) -> None:
        self._count = 0
        self.newest = ""
        """The start time and number of the last call, or an empty string if there is none."""
        self.size = 0

    def add(self, transaction: dict[str, Any]) -> None:
        self._count += 1
        started = text(as_object(transaction.get("times")).get("start"))
        self.newest = f"{started} {self._count}"
        self.size += _response_size(transaction)


def _state_after_export(
    before: _SelfRecording, own_calls: _OwnCalls, export_size: int, *, broke_off: bool
) -> _SelfRecording:
    has_new_call = bool(own_calls.newest) and own_calls.newest != before.newest
    # A broken export lacks the last rows, where a new call would be. So it cannot show that the growth has stopped.
    may_still_grow = broke_off and before.growing
    if has_new_call or may_still_grow:
        size = own_calls.size + export_size  # Charles has recorded this export too
        return _SelfRecording(own_calls.newest, growing=True, size=size)
    return _SelfRecording(own_calls.newest, growing=False, size=0)


def is_own_host(host: str, settings: Settings) -> bool:
    """Return whether a request to this host is one of capsift's calls to Charles."""
    return host.lower() in (settings.control_host.lower(), CERTIFICATE_HOST)


class SessionReader:
    def __init__(self, web: WebInterface, settings: Settings) -> None:
        self._web = web
        self._settings = settings
        self._state_file = paths.cache_dir(settings) / f"charles-{cache.fingerprint(web.address)}.json"

    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        """Give the session's rows to `keep`, and return notes for `coverage`.

        The read is skipped, with a note, in two cases: Charles holds too much of our own exports and `freshness` is not
        `forced`, or the last read is younger than cache_ttl_ms and `freshness` is `recent`.
        """
        recorded = self._load_state()
        is_over_budget = recorded.growing and recorded.size > self._settings.self_recording_max_mb * MB
        if is_over_budget and freshness != "forced":
            return [
                f"This reply is stale: Charles holds {recorded.size / MB:.0f} MB of capsift's own exports "
                f"(self_recording_max_mb), so it is read again only with list_requests(refresh=true). {self._advice}"
            ]

        last = _last_reads.get(self._state_file)
        if last and freshness == "recent":
            age_s = time.monotonic() - last.monotonic_time
            if age_s * 1000 < self._settings.cache_ttl_ms:
                return [*last.notes, f"Charles was read {age_s:.0f} s ago; list_requests(refresh=true) reads it again."]

        self.expire()  # so that, if this read fails, the one before it is not reused
        try:
            notes = self._export(keep, recorded)
        except RecordingStopped as stopped:
            return [f"{stopped} These are the requests stored before."]
        _last_reads[self._state_file] = _LastRead(time.monotonic(), notes)
        return notes

    def must_read_sparingly(self) -> bool:
        """Return whether Charles records our exports, and only a few more reads would reach the limit on them."""
        recorded = self._load_state()
        size_after_reserved_reads = recorded.size * 2**_RESERVED_READS  # each read doubles it
        return recorded.growing and size_after_reserved_reads > self._settings.self_recording_max_mb * MB

    def expire(self) -> None:
        """Make the next read ask Charles."""
        _last_reads.pop(self._state_file, None)

    def reset(self) -> None:
        """Forget the earlier reads, because Charles has a new, empty session."""
        self.expire()
        self._state_file.unlink(missing_ok=True)

    @property
    def _advice(self) -> str:
        host = self._settings.control_host
        return (
            f"To end that, add the host {host} under Proxy > Recording Settings > Exclude, or import what "
            f'write_interception_rules(ignore_hosts=["{host}"]) writes.'
        )

    def _load_state(self) -> _SelfRecording:
        try:
            return msgspec.json.decode(self._state_file.read_bytes(), type=_SelfRecording)
        except (OSError, msgspec.DecodeError):
            return _SelfRecording()

    def _save_state(self, recorded: _SelfRecording) -> None:
        with file_replacement.replacing(self._state_file) as draft:
            draft.write_bytes(msgspec.json.encode(recorded))

    def _export(self, keep: Keep, before: _SelfRecording) -> list[str]:
        """Give the whole session to `keep`, and save what it shows of our own calls.

        `before` is what the previous export showed of them. Returns notes for `coverage`. Raises NetworkError if the
        export breaks off.
        """
        context = ReadContext(self._settings)
        own_calls = _OwnCalls()
        failure = ""
        with self._web.export("export-json") as download:
            try:
                transactions = JsonStream(download, context).items()
                keep(self._user_rows(transactions, context, own_calls))
            except Broken as error:
                failure = download.failure or str(error)

        after = _state_after_export(before, own_calls, download.size, broke_off=bool(failure))
        if after != before:
            self._save_state(after)

        if failure:
            raise NetworkError(
                f"Charles' export could not be read to its end: {failure}. Newer requests may be missing."
            )
        if after.growing:
            context.note(
                f"Charles records capsift's own exports, so its session doubles with each read. {self._advice}"
            )
        return context.notes

    def _user_rows(
        self, transactions: Iterable[Any], context: ReadContext, own_calls: _OwnCalls
    ) -> Iterator[SessionRow]:
        """Yield the user's traffic. capsift's own calls are added to `own_calls` instead."""
        occurrences: Counter[str] = Counter()
        for transaction in transactions:
            fields = as_object(transaction)
            if is_own_host(text(fields.get("host")), self._settings):
                own_calls.add(fields)
                continue

            exchange = read_transaction(transaction, context)
            if not exchange:
                continue
            if exchange.in_flight:
                # The duration and timings grow with the clock, and would make the row look changed at every read.
                exchange.duration_ms = None
                exchange.timings = None
            # Charles gives its rows no id. Rows with the same key are told apart by their order.
            key = f"{exchange.started} {exchange.client_address} {exchange.method} {exchange.url}"
            occurrences[key] += 1
            yield SessionRow(f"{occurrences[key]} {key}", exchange)


def _response_size(transaction: dict[str, Any]) -> int:
    """Return the length of the body in the export or, if it is not there, the size that Charles states."""
    response = as_object(transaction.get("response"))
    body = as_object(response.get("body"))
    exported_body = text(body.get("text") or body.get("encoded"))
    if exported_body:
        return len(exported_body)
    stated_size = number(as_object(response.get("sizes")).get("body"))
    return int(stated_size or 0)
