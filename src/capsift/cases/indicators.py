"""Indicators: addresses, names, URLs and hashes, each with where and when the traffic shows it."""

import ipaddress
import re
from collections.abc import Iterable
from typing import NamedTuple

from capsift.checks import addresses
from capsift.checks.findings import Confidence
from capsift.model import Exchange, Url

from .capture_contents import CaptureContents
from .model import Case, Indicator, IndicatorType

_INTERNAL_SUFFIXES = (".local", ".localhost", ".internal", ".lan", ".arpa")
_DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")
_JA4 = re.compile(r"[tqd]\w{9}_[0-9a-f]{12}_[0-9a-f]{12}")
_SEEN = "SELECT min(time), max(time), min(frame) FROM"
_QUERIES: dict[IndicatorType, str] = {
    "ipv4": f"{_SEEN} packets WHERE $value IN (src, dst)",
    "ipv6": f"{_SEEN} packets WHERE $value IN (src, dst)",
    "domain": f"""{_SEEN} (
        SELECT time, coalesce(query_frame, response_frame) AS frame, name FROM dns
        UNION ALL SELECT started, first_frame, split_part(server_name, ':', 1) FROM connections
    ) WHERE ends_with('.' || lower(name), '.' || $value)""",
    "certificate_sha256": "SELECT min(time), max(time), min(cert_frame) FROM tls WHERE cert_sha256 = $value",
    "ja3": f"{_SEEN} tls WHERE ja3 = $value",
    "ja4": f"{_SEEN} tls WHERE ja4 = $value",
}


class Listed(NamedTuple):
    """An indicator of a case, with the findings that it comes from. The worst of them gives the role."""

    indicator: Indicator
    findings: list[str]
    severity: str
    confidence: Confidence | None
    mitre: str


def address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Not one with a zone, which is free text."""
    try:
        return None if "%" in text else ipaddress.ip_address(text)
    except ValueError:
        return None


def is_internal(host: str) -> bool:
    """It means nothing outside this network, so it is no indicator."""
    if parsed := address(host):
        return addresses.is_internal(parsed)
    return host.endswith(_INTERNAL_SUFFIXES)


def sighting(traffic: CaptureContents, value: str) -> Indicator | None:
    """None if the traffic does not show the value. A domain stands for the names under it too."""
    if "/" in value:
        return _requested(traffic, value)
    value = value.lower().rstrip(".")
    if parsed := address(value):
        kind: IndicatorType = "ipv4" if parsed.version == 4 else "ipv6"
        served = (e for e in traffic.requests if parsed in (address(e.server_address), address(e.target.host)))
        return _in_packets(traffic, kind, str(parsed)) or _in_requests(kind, str(parsed), served)
    if re.fullmatch("[0-9a-f]{64}", value):
        return _in_packets(traffic, "certificate_sha256", value) or _in_files(traffic, value)
    if _DOMAIN.fullmatch(value):
        asked = (e for e in traffic.requests if f".{e.target.host}".endswith(f".{value}"))
        return _in_packets(traffic, "domain", value) or _in_requests("domain", value, asked)
    return _in_packets(traffic, "ja4" if _JA4.fullmatch(value) else "ja3", value)


def _requested(traffic: CaptureContents, value: str) -> Indicator | None:
    """Threat lists give URLs without their scheme. One without a query stands for any query."""
    wanted = Url.parse(value if "://" in value else f"any://{value}")
    found = [
        exchange
        for exchange in traffic.requests
        if ((url := exchange.target).host, url.path) == (wanted.host, wanted.path)
        if wanted.scheme in ("any", url.scheme) and wanted.query in ("", url.query)
        if wanted.port == url.port or (wanted.scheme == "any" and url.port == 443)
    ]
    seen = found[0].target if found else wanted
    return _in_requests("url", f"{seen.scheme}://{seen.address}{wanted.target}", found)


def _in_packets(traffic: CaptureContents, kind: IndicatorType, value: str) -> Indicator | None:
    if not traffic.packets:
        return None
    first, last, frame = traffic.packets.rows(_QUERIES[kind], {"value": value})[0]
    return Indicator(kind, value, first, last, frame) if frame else None


def _in_requests(kind: IndicatorType, value: str, exchanges: Iterable[Exchange]) -> Indicator | None:
    if not (found := list(exchanges)):
        return None
    frame = next(iter(found[0].request_frames), None)
    return Indicator(kind, value, *_span(exchange.started for exchange in found), frame, found[0].index)


def _in_files(traffic: CaptureContents, sha256: str) -> Indicator | None:
    if not (found := [file for file in traffic.files if file.sha256 == sha256]):
        return None
    first, times = found[0], _span(file.time for file in found)
    return Indicator("file_sha256", sha256, *times, next(iter(first.frames), None), first.index, first.size)


def _span(times: Iterable[float | None]) -> tuple[float | None, float | None]:
    known = [time for time in times if time is not None]
    return min(known, default=None), max(known, default=None)


def indicators_of(case: Case) -> list[Listed]:
    """Those of the findings that stand. What only a refuted finding pointed to is cleared."""
    listed: dict[tuple[str, str], Listed] = {}
    for entry in case.findings():
        for indicator in entry.incident.indicators:
            if "<REDACTED" not in indicator.value:  # keys that were added later may show it to be a secret
                first = Listed(indicator, [], case.severity(entry), case.confidence(entry), entry.finding.mitre)
                listed.setdefault((indicator.type, indicator.value), first).findings.append(entry.id)
    return list(listed.values())
