"""Detects that the program which exported the capture left out credentials or response bodies."""

from collections.abc import Iterator

from capsift.checks.findings import Evidence, Finding
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.sources.source import STRIPPED_HEADERS_NOTE
from capsift.store import lookups
from capsift.store.schema import Missing

from .context import HttpContext
from .request_findings import request_finding


@check(HTTP_CHECKS, "stripped_capture", order=210, kinds=["stripped_capture"])
def stripped_capture(traffic: HttpContext) -> Iterator[Finding]:
    if traffic.store.looks_stripped():
        yield Finding("stripped_capture", "info", "possible", STRIPPED_HEADERS_NOTE, Evidence(call="cookie_map()"))
    lost_bodies = lookups.lacking(traffic.store, Missing.RESPONSE_BODY)
    pages_and_api_calls = [row for row in traffic.rows if row.is_page_or_api_call]
    answered = [row for row in pages_and_api_calls if row.status == 200]
    stripped = [row for row in answered if row.idx in lost_bodies]
    if len(stripped) > len(answered) / 2:
        summary = (
            f"The exporter left out {len(stripped)} of {len(answered)} page and API bodies. Export again with content."
        )
        yield request_finding("stripped_capture", "info", summary, stripped)
