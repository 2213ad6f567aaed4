"""Writing a capture in another format."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from capsift import outputs, paths
from capsift.errors import InvalidParameter
from capsift.exports.openapi import write_openapi
from capsift.exports.sanitizer import Sanitizer
from capsift.formats.writers import WRITERS
from capsift.model import Exchange
from capsift.proxy.backends import proxy_for
from capsift.redaction.marks import non_empty
from capsift.sources.live.source import LIVE
from capsift.sources.source import Source
from capsift.store import filters
from capsift.store.filters import RequestFilter

from .framework.call import Call
from .framework.definition import Reply, tool

Format = Literal["har", "chlsj", "csv", "openapi", "chlz", "chls", "xml", "trace"]

_LISTED_DROPS = 100


@tool("captures", destroys=True, shows_traffic=False)
def export_session(
    call: Call,
    capture: str,
    path: str,
    format: Format | None = None,
    sanitize: bool = False,
    overwrite: bool = False,
    host: str = "",
    method: str = "",
    status: str = "",
    mime: str = "",
    resource_class: str = "",
    min_priority: int = 0,
    path_regex: str = "",
) -> Reply:
    """Write requests to a file, with list_requests' filters. The last four formats come from live Charles only.

    sanitize: Replace secrets, to share the file
    """
    target = paths.writable(call.settings, path, overwrite)
    chosen = format or _format_of(target, call.settings.default_export_format)
    wanted = RequestFilter(host, method, status, mime, resource_class, min_priority, path_regex)
    if chosen not in (*WRITERS, "openapi"):
        if capture != LIVE or sanitize or wanted != RequestFilter():
            raise InvalidParameter(
                f"Only Charles writes {chosen}: of capture=live, whole and unsanitised. Use har or chlsj."
            )
        with outputs.writing(call.settings, target, overwrite) as draft:
            call.workspace.notes += proxy_for(call.settings).export(chosen, draft)
        return {"path": target, "format": chosen}
    opened = call.open_source(capture)
    opened.refresh()
    if str(target) == opened.entry.source:
        raise InvalidParameter("The path is the capture itself. Export to another file.")
    indexes = filters.matching_indexes(opened.store, wanted)
    if not indexes and opened.store.count:
        raise InvalidParameter("No request matches the filters, so nothing was written. Try them with list_requests.")
    with outputs.writing(call.settings, target, overwrite) as draft:
        details = _write(call, opened, indexes, chosen, draft, sanitize)
    return {"path": target, "format": chosen, "requests": len(indexes), "bytes": target.stat().st_size, **details}


def _format_of(target: Path, default: str) -> str:
    by_name = next((name for name in get_args(Format) if name in target.name.lower().split(".")[1:]), None)
    return by_name or ("openapi" if "openapi" in target.name.lower() else default)


def _write(call: Call, capture: Source, indexes: list[int], chosen: str, draft: Path, sanitize: bool) -> Reply:
    exchanges: Iterable[Exchange] = capture.store.exchanges(indexes)
    # Excel reads a CSV as UTF-8 only if it starts with a byte-order mark.
    encoding = "utf-8-sig" if chosen == "csv" else "utf-8"
    with draft.open("w", encoding=encoding, newline="") as file:
        if chosen == "openapi":
            if not (count := write_openapi(exchanges, file, call.redactor)):
                raise InvalidParameter("None of these requests is an API call, so there is nothing to describe.")
            return {"paths": count}
        if not sanitize:
            WRITERS[chosen].write(exchanges, file)
            return {"holds_secrets": bool(capture.secrets())}
        sanitizer = Sanitizer(call.redactor, [*capture.secrets(), *call.settings.own_secrets])
        WRITERS[chosen].write(map(sanitizer.clean, exchanges), file)
    dropped = [{"index": index, "part": part} for index, part in sanitizer.dropped]
    return {"dropped": dropped[:_LISTED_DROPS], **non_empty(more_dropped=len(dropped[_LISTED_DROPS:]) or None)}
