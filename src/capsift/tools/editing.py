"""Making capture files: from other captures, from a hex dump, or from the network."""

from capsift.library import editing
from capsift.library.editing import Operation
from capsift.redaction.marks import Record
from capsift.replies import editing as replies

from .framework.call import Call
from .framework.definition import tool


@tool("packets", writes=True, shows_traffic=False)
def edit_capture(
    call: Call,
    capture: str,
    operation: Operation,
    output: str,
    filter: str = "",
    frames: str = "",
    others: list[str] | None = None,
    start: str = "",
    end: str = "",
    packets: int = 0,
    seconds: float = 0,
    encapsulation: str = "",
    time_format: str = "",
    overwrite: bool = False,
) -> Record:
    """Write a new pcap from a capture, or (import) from a hex dump.

    frames: e.g. 1-9,15
    others: To merge
    start: trim: ISO time, or seconds in
    seconds: shift by, or split by
    encapsulation: import: ethernet, ip, tcp:SRC,DST
    """
    if operation == "import":
        editing.check_edit_arguments(
            operation,
            filter=filter,
            frames=frames,
            others=others,
            start=start,
            end=end,
            packets=packets,
            seconds=seconds,
        )
        result = editing.import_hex_dump(call.workspace, capture, output, encapsulation, time_format, overwrite)
    else:
        result = call.open(capture).edit_capture(
            operation,
            output,
            filter,
            frames,
            others,
            start,
            end,
            packets,
            seconds,
            encapsulation,
            time_format,
            overwrite,
        )
    return replies.edit_capture(call, result)


@tool("packets", writes=True, shows_traffic=False)
def capture_packets(
    call: Call,
    interface: str = "",
    output: str = "",
    seconds: float = 10,
    packets: int = 0,
    capture_filter: str = "",
    ring_buffer: str = "",
    overwrite: bool = False,
) -> Record:
    """Record packets to a file for seconds or up to packets. With no arguments, list interfaces.

    ring_buffer: e.g. filesize:1000,files:5
    """
    if not interface and not output:
        return replies.list_interfaces(call, editing.list_interfaces(call.workspace))
    recording = editing.capture_packets(
        call.workspace, interface, output, seconds, packets, capture_filter, ring_buffer, overwrite
    )
    return replies.capture_packets(call, recording, ring_buffer=ring_buffer)
