"""Opening, listing and dropping captures, and the questions that any capture answers as a whole."""

from typing import Literal

from capsift import replies
from capsift.library import capture_files, capture_management
from capsift.library.capture import open_in
from capsift.library.statistics import By
from capsift.packets.statistics import Layer
from capsift.redaction.reply_types import Record
from capsift.redaction.secret import Secret

from .framework.call_context import Call
from .framework.definition import tool

Format = Literal["har", "chlsj", "csv", "openapi", "chlz", "chls", "xml", "trace"]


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
    secrets: list[str] | None = None,
    secret_fields: list[str] | None = None,
    decrypt: list[str] | None = None,
) -> Record:
    """Start here: open a HAR, pcap, NetLog, Playwright trace, or Charles, Fiddler, Burp, Proxyman or mitmproxy file.
    Gives an overview, its gaps and the next calls. Keys and options stay with it.

    source: Path, http(s) URL, or folder or glob of pcaps
    keylog: TLS key log file
    wpa_keys: PASSPHRASE:SSID
    decode_as: e.g. tcp.port==8443,tls
    preferences: Wireshark name:value
    secrets: More values to mask
    secret_fields: More fields to mask
    decrypt: App's AES, e.g. host=x path=/api field=data mode=cbc key=hex:… iv=prefix
    """
    # The secrets are registered before the source is read, so that they are masked in an error message too.
    call.workspace.redactor.add_secrets(Secret(value, is_declared=True) for value in secrets or () if value.strip())
    opened = open_in(
        call.workspace,
        source,
        name=name,
        keylog=keylog,
        wpa_keys=wpa_keys or (),
        decode_as=decode_as or (),
        preferences=preferences or (),
        proto_file=proto_file,
        proto_root=proto_root,
        secrets=secrets or (),
        secret_fields=secret_fields or (),
        decrypt=decrypt or (),
    )
    return replies.open_capture(call, opened.overview(), opened.source.entry)


@tool("captures", shows_traffic=False)
def list_captures(call: Call, directory: str = "", limit: int | None = None, offset: int = 0) -> Record:
    """List the open captures, or a directory's capture files, newest first."""
    if directory:
        files = capture_files.list_capture_files(call.workspace, directory)
        return replies.list_capture_files(call, files, limit=limit, offset=offset)
    return replies.list_captures(call, capture_management.list_captures(call.workspace), limit=limit, offset=offset)


@tool("captures", writes=True, shows_traffic=False)
def close_capture(call: Call, capture: str) -> Record:
    """Drop a capture's index and name. Its file is untouched."""
    return replies.close_capture(call, capture_management.close_capture(call.workspace, capture))


@tool("captures", destroys=True, shows_traffic=False)
def reset_store(call: Call, confirm: bool = False, live: bool = False) -> Record:
    """Drop all indexes; with live, its stored session too. Files and cases stay."""
    consequence = "This drops every index, with the names and options of the open captures."
    if live:
        consequence += " It also deletes the stored live session, which cannot be rebuilt."
    call.require(confirm, consequence)
    return replies.reset_store(call, capture_management.reset_store(call.workspace, live=live))


@tool("captures")
def diagnose(call: Call, capture: str, limit: int | None = None, offset: int = 0) -> Record:
    """Say what failed, why a login broke, what was slow and why, and what was wasted or exposed. Ranked findings
    with evidence, for HTTP and packets."""
    results = call.open(capture).diagnose()
    return replies.diagnose(call, results, limit=limit, offset=offset)


@tool("captures")
def diff_captures(
    call: Call,
    capture: str,
    other: str = "",
    index: int | None = None,
    other_index: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Compare two captures: what is new, gone, newly failing, slower or changed in shape. With index and other_index,
    two requests, field by field.

    other: The later capture; by default the same
    """
    diff = call.open(capture).diff_captures(other, index, other_index)
    return replies.diff_captures(call, diff, limit=limit, offset=offset)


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
    keep_personal: bool = False,
) -> Record:
    """Write requests to a file, with list_requests' filters. chls, chlz, trace and xml need live Charles.

    sanitize: Replace secrets, to share the file
    keep_personal: With sanitize, keep e-mails and phone numbers
    """
    export = call.open(capture).export_session(
        path,
        format,
        sanitize=sanitize,
        overwrite=overwrite,
        host=host,
        method=method,
        status=status,
        mime=mime,
        resource_class=resource_class,
        min_priority=min_priority,
        path_regex=path_regex,
        keep_personal=keep_personal,
    )
    return replies.export_session(call, export)


@tool("captures")
def get_session_stats(
    call: Call,
    capture: str,
    by: By | None = None,
    layer: Literal[Layer, "http"] | None = None,
    filter: str = "",
    interval: float = 0,
    chart: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Totals and percentiles of requests or packets, grouped.

    layer: Of a packet capture; http counts its requests
    filter: host=x status=5xx; for packets, display filters joined by ;
    interval: Seconds in a row
    chart: Add a PNG; by=tcp_stream draws sequence and window
    """
    stats = call.open(capture).get_session_stats(by, layer, filter, interval)
    return replies.get_session_stats(call, stats, chart=chart, limit=limit, offset=offset)
