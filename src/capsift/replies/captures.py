"""Presents the opening, listing and dropping of captures."""

from collections import Counter
from typing import Any

from capsift.library.capture_files import CaptureFile
from capsift.packets.overview import PacketOverview
from capsift.redaction.reply_types import OwnText, Record, own_texts
from capsift.redaction.structured_data import as_record
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.open_captures import ClosedCapture
from capsift.store.overview import HttpOverview

from .paging import table
from .reply_context import ReplyContext
from .text_formatting import own_time

_MAX_HOSTS = 8
_MAX_STATUSES = 12


def open_capture(context: ReplyContext, overview: HttpOverview | PacketOverview, entry: CatalogEntry) -> Record:
    reply = Record(name=OwnText(entry.name), source=_shown_source(entry))
    if isinstance(overview, HttpOverview):
        reply.update(_http_overview(overview))
    else:
        reply.update(as_record(overview))
        reply.setdefault("next", [])
    return reply


def _http_overview(overview: HttpOverview) -> Record:
    reply = Record(format=OwnText(overview.format), producer=overview.producer)
    reply.update(overview.totals._asdict())
    reply.update(
        host_count=len(overview.hosts),
        hosts=Counter(dict(overview.hosts.most_common(_MAX_HOSTS))),
        statuses=Record(overview.statuses.most_common(_MAX_STATUSES)),
        classes=Record(overview.classes.most_common()),
        next=own_texts(overview.next_calls),
    )
    if overview.totals.started:
        reply["started"] = OwnText(overview.totals.started)
    return reply


def _shown_source(entry: CatalogEntry) -> str:
    if entry.is_download:
        # A download link's query often holds a signature, which the redactor would not know as a secret.
        return entry.source.partition("?")[0]
    return OwnText(entry.source)


def list_captures(
    context: ReplyContext, entries: list[CatalogEntry], *, limit: int | None = None, offset: int = 0
) -> Record:
    def row(entry: CatalogEntry) -> list[Any]:
        source = _shown_source(entry)
        name = OwnText(entry.name) if entry.names else source  # without names, `entry.name` is the whole link
        return [name, source, own_time(entry.opened)]

    return table(("name", "source", "opened"), entries, limit, offset, row)


def list_capture_files(
    context: ReplyContext, files: list[CaptureFile], *, limit: int | None = None, offset: int = 0
) -> Record:
    def row(file: CaptureFile) -> list[Any]:
        return [file.path, file.size, own_time(file.modified)]

    return table(("path", "bytes", "modified"), files, limit, offset, row)


def close_capture(context: ReplyContext, closed: ClosedCapture) -> Record:
    reply = Record(closed=OwnText(closed.name))
    if closed.kept_session:
        reply["kept"] = OwnText("The stored live session. clear_session deletes it.")
    return reply


def reset_store(context: ReplyContext, dropped: int) -> Record:
    return Record(dropped=dropped)
