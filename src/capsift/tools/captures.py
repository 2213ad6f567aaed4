"""Opening, listing and dropping captures."""

from capsift.library import open_captures
from capsift.library.capture import open_in
from capsift.redaction.marks import Record
from capsift.replies import captures as replies

from .framework.call import Call
from .framework.definition import tool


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
) -> Record:
    """Start here: open a HAR, Charles session, mitmproxy flows or packet capture. Gives an overview, what is missing
    from it, and the next calls. Keys and options stay with the capture.

    source: Path, http(s) URL, or folder or glob of pcaps
    keylog: TLS key log file
    wpa_keys: PASSPHRASE:SSID
    decode_as: e.g. tcp.port==8443,tls
    preferences: Wireshark name:value
    """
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
    )
    return replies.open_capture(call, opened.overview(), opened.source.entry)


@tool("captures", shows_traffic=False)
def list_captures(call: Call, directory: str = "", limit: int | None = None, offset: int = 0) -> Record:
    """List the open captures or, given a directory, the capture files in it, newest first."""
    if directory:
        files = open_captures.list_capture_files(call.workspace, directory)
        return replies.list_capture_files(call, files, limit=limit, offset=offset)
    return replies.list_captures(call, open_captures.list_captures(call.workspace), limit=limit, offset=offset)


@tool("captures", writes=True, shows_traffic=False)
def close_capture(call: Call, capture: str) -> Record:
    """Drop a capture's index and name. Its file is untouched."""
    return replies.close_capture(call, open_captures.close_capture(call.workspace, capture))


@tool("captures", destroys=True, shows_traffic=False)
def reset_store(call: Call, confirm: bool = False, live: bool = False) -> Record:
    """Drop all indexes; with live, its stored session too. Files and cases stay."""
    consequence = "This drops every index, with the names and options of the open captures."
    if live:
        consequence += " It also deletes the stored live session, which cannot be rebuilt."
    call.require(confirm, consequence)
    return replies.reset_store(call, open_captures.reset_store(call.workspace, live=live))
