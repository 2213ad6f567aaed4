"""Reads Charles' session without blowing it up.

Charles can only export all of its session, and unless told otherwise it records that export as a row. Each export
then holds all the earlier ones, and the session more than doubles with every read.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from capsift import cache, paths
from capsift.errors import NetworkError
from capsift.formats.charles import read_transaction
from capsift.formats.json_stream import Broken, JsonStream
from capsift.formats.read_context import ReadContext
from capsift.formats.values import mapping, number, text
from capsift.proxy.interface import Freshness, Keep, SessionRow
from capsift.settings import MB, Settings

from .web_interface import CERTIFICATE_HOST, RecordingStopped, WebInterface

# When this process last read each Charles, and what it had to say then.
_last_reads: dict[Path, tuple[float, list[str]]] = {}


class _Echo(msgspec.Struct):
    """What Charles has recorded of our own calls."""

    newest: str = ""
    """Tells the last such row from the next one."""
    growing: bool = False
    size: int = 0


def is_own_host(host: str, settings: Settings) -> bool:
    return host.lower() in (settings.control_host.lower(), CERTIFICATE_HOST)


class SessionReader:
    def __init__(self, web: WebInterface, settings: Settings) -> None:
        self._web, self._settings = web, settings
        self._file = paths.cache_dir(settings) / f"charles-{cache.fingerprint(web.address)}.json"

    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        echo = self._echo()
        if freshness != "forced" and self._is_over_budget(echo):
            return [
                f"This reply is stale: Charles holds {echo.size / MB:.0f} MB of capsift's own exports "
                f"(self_recording_max_mb), so it is read again only with list_requests(refresh=true). {self._fix}"
            ]
        if freshness == "recent" and (last := _last_reads.get(self._file)):
            age = time.monotonic() - last[0]
            if age * 1000 < self._settings.cache_ttl_ms:
                return [*last[1], f"Charles was read {age:.0f} s ago; list_requests(refresh=true) reads it again."]
        self.expire()
        try:
            notes = self._export(keep, echo)
        except RecordingStopped as stopped:
            return [f"{stopped} These are the requests stored before."]
        _last_reads[self._file] = time.monotonic(), notes
        return notes

    def expire(self) -> None:
        """The next read must ask Charles."""
        _last_reads.pop(self._file, None)

    def start_afresh(self) -> None:
        """Charles has a new, empty session."""
        self.expire()
        self._file.unlink(missing_ok=True)

    @property
    def _fix(self) -> str:
        host = self._settings.control_host
        return (
            f"To end that, add the host {host} under Proxy > Recording Settings > Exclude, or import what "
            f'write_interception_rules(ignore_hosts=["{host}"]) writes.'
        )

    def _is_over_budget(self, echo: _Echo) -> bool:
        return echo.growing and echo.size > self._settings.self_recording_max_mb * MB

    def _echo(self) -> _Echo:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._file.read_bytes(), type=_Echo)
        return _Echo()

    def _export(self, keep: Keep, before: _Echo) -> list[str]:
        reading, echo, fault = ReadContext(self._settings), _Echo(), ""
        with self._web.export("export-json") as (body, download):
            try:
                keep(self._rows(JsonStream(body, reading).items(), reading, echo))
            except Broken as why:
                fault = download.fault or str(why)
        # A read that broke off has not seen the last row, which is the one that tells.
        echo.growing = echo.newest not in ("", before.newest) or bool(fault and before.growing)
        echo.size = echo.size + download.size if echo.growing else 0
        if echo != before:
            with paths.replacing(self._file) as draft:
                draft.write_bytes(msgspec.json.encode(echo))
        if fault:
            raise NetworkError(f"Charles' export could not be read to its end: {fault}. Newer requests may be missing.")
        if echo.growing:
            reading.note(f"Charles records capsift's own exports, so its session doubles with each read. {self._fix}")
        return reading.notes

    def _rows(self, items: Iterable[Any], reading: ReadContext, echo: _Echo) -> Iterator[SessionRow]:
        occurrences: Counter[str] = Counter()
        own_rows = 0
        for item in items:
            row = mapping(item)
            if is_own_host(text(row.get("host")), self._settings):
                own_rows += 1
                echo.newest = f"{text(mapping(row.get('times')).get('start'))} {own_rows}"
                echo.size += _response_size(row)
            elif exchange := read_transaction(item, reading):
                if exchange.in_flight:
                    exchange.duration_ms = exchange.timings = None  # they tick, and would make each read a change
                # Rows have no id.
                key = f"{exchange.started} {exchange.client_address} {exchange.method} {exchange.url}"
                occurrences[key] += 1
                yield SessionRow(f"{occurrences[key]} {key}", exchange)


def _response_size(row: dict[str, Any]) -> int:
    response = mapping(row.get("response"))
    body = mapping(response.get("body"))
    held = len(text(body.get("text") or body.get("encoded")))
    return held or int(number(mapping(response.get("sizes")).get("body")) or 0)
