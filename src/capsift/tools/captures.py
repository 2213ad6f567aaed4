"""Opening, listing and dropping captures."""

from contextlib import suppress
from pathlib import Path

from capsift import paths
from capsift.errors import NotFound, PermissionDenied
from capsift.formats import files
from capsift.model import iso_time
from capsift.redaction.handles import Handles
from capsift.redaction.marks import OwnText
from capsift.replies.paging import table
from capsift.sources import resolver
from capsift.sources.catalog import Catalog, CatalogEntry
from capsift.sources.live import source as live_capture
from capsift.sources.source import STRIPPED_HEADERS_NOTE, FileSource

from .framework.call import Call
from .framework.definition import Reply, tool


@tool("captures", sends=True)
def open_capture(
    call: Call,
    source: str,
    name: str = "",
    keylog: str = "",
    wpa_keys: list[str] | None = None,
    decode_as: list[str] | None = None,
    preferences: list[str] | None = None,
    proto_file: str = "",
    proto_root: str = "",
) -> Reply:
    """Start here: open a HAR, Charles session, mitmproxy flows or packet capture. Gives an overview, what is missing
    from it, and the next calls. Keys and options stay with the capture.

    source: Path, http(s) URL, or folder or glob of pcaps
    keylog: TLS key log file
    wpa_keys: PASSPHRASE:SSID
    decode_as: e.g. tcp.port==8443,tls
    preferences: Wireshark name:value
    """
    settings = call.settings
    options = resolver.checked_options(
        settings,
        keylog=keylog,
        wpa_keys=wpa_keys or (),
        decode_as=decode_as or (),
        preferences=preferences or (),
        proto_file=proto_file,
        proto_root=proto_root,
    )
    capture = call.workspace.add(resolver.open_source(settings, source, name, options))
    if isinstance(capture, FileSource) and capture.store.looks_stripped():
        call.note(STRIPPED_HEADERS_NOTE)
    return {"name": OwnText(capture.entry.name), "source": _shown_source(capture.entry), **capture.overview()}


def _shown_source(entry: CatalogEntry) -> str:
    # A download link is often signed, and no capture's secrets cover it.
    return entry.source.partition("?")[0] if entry.is_download else OwnText(entry.source)


@tool("captures", shows_traffic=False)
def list_captures(call: Call, directory: str = "", limit: int | None = None, offset: int = 0) -> Reply:
    """List the open captures or, given a directory, the capture files in it, newest first."""
    if directory:
        found = sorted(_capture_files(call, directory), key=lambda file: -file.stat().st_mtime)
        columns = ("path", "bytes", "modified")
        return table(columns, found, limit, offset, lambda f: (f, f.stat().st_size, iso_time(f.stat().st_mtime)))
    entries = resolver.visible_entries(call.settings)
    if changed := live_capture.last_change(call.settings):
        entries.insert(0, CatalogEntry(live_capture.LIVE, opened=changed))
    columns = ("name", "source", "opened")
    return table(columns, entries, limit, offset, lambda e: (OwnText(e.name), _shown_source(e), iso_time(e.opened)))


def _capture_files(call: Call, directory: str) -> list[Path]:
    found = []
    for file in paths.folder(call.settings, directory).iterdir():
        with suppress(OSError, PermissionDenied):
            if paths.allowed(call.settings, file).is_file() and files.looks_like_capture(file):
                found.append(file)
    return found


@tool("captures", writes=True, shows_traffic=False)
def close_capture(call: Call, capture: str) -> Reply:
    """Drop a capture's index and name. Its file is untouched."""
    if capture == live_capture.LIVE:
        live_capture.drop_index(call.settings)
        return {"closed": capture, "kept": "The stored live session. clear_session deletes it."}
    if not (named := resolver.find(call.settings, capture)):
        raise NotFound(f"{capture} is not open. list_captures shows what is.")
    catalog = Catalog(call.settings)
    for entry in catalog.entries():
        if entry.key == named.key or (entry.source == named.source and (capture not in named.names or not entry.names)):
            catalog.remove(entry)
            Handles(call.settings).forget(entry.key)
    return {"closed": OwnText(named.name)}


@tool("captures", destroys=True, shows_traffic=False)
def reset_store(call: Call, confirm: bool = False, live: bool = False) -> Reply:
    """Drop all indexes; with live, its stored session too. Files and cases stay."""
    also = " It also deletes the stored live session, which cannot be rebuilt." if live else ""
    call.require(confirm, f"This drops every index, with the names and options of the open captures.{also}")
    if live:
        live_capture.drop_sessions(call.settings)
    catalog = Catalog(call.settings)
    count = len(catalog.entries())
    catalog.clear()
    Handles(call.settings).forget()
    return {"dropped": count}
