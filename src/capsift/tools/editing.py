"""Making capture files: from other captures, from a hex dump, or from the network."""

from typing import Literal

from capsift import paths
from capsift.errors import InvalidParameter
from capsift.packets.editor import CaptureEditor
from capsift.packets.tshark import dumpcap
from capsift.redaction.marks import OwnText
from capsift.replies.paging import table
from capsift.wording import counted

from .framework.call import Call
from .framework.definition import Reply, tool

Operation = Literal["filter", "frames", "merge", "trim", "split", "shift", "deduplicate", "import"]

# The arguments that each operation takes, and whether it needs one of them.
_ARGUMENTS: dict[Operation, tuple[tuple[str, ...], bool]] = {
    "filter": (("filter",), True),
    "frames": (("frames",), True),
    "merge": (("others",), True),
    "trim": (("start", "end"), True),
    "split": (("packets", "seconds"), True),
    "shift": (("seconds",), True),
    "deduplicate": (("packets", "seconds"), False),
    "import": (("encapsulation", "time_format"), False),
}
_MOST_LISTED = 100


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
) -> Reply:
    """Write a new pcap from a capture, or (import) from a hex dump.

    frames: e.g. 1-9,15
    others: To merge
    start: trim: ISO time, or seconds in
    seconds: shift by, or split by
    encapsulation: import: ethernet, ip, tcp:SRC,DST
    """
    values: dict[str, object] = {"filter": filter, "frames": frames, "others": others, "start": start, "end": end}
    values |= {"packets": packets, "seconds": seconds, "encapsulation": encapsulation, "time_format": time_format}
    _check(operation, {name for name, value in values.items() if value})
    if operation == "import":
        dump = paths.readable(call.settings, capture)
        written = CaptureEditor(call.settings, output, overwrite, [dump]).import_dump(dump, encapsulation, time_format)
    else:
        indexes = [call.open_source(name).require_packets().index for name in (capture, *(others or ()))]
        index, editor = (
            indexes[0],
            CaptureEditor(call.settings, output, overwrite, [f for i in indexes for f in i.inputs]),
        )
        written = {
            "filter": lambda: editor.filter(index, filter),
            "frames": lambda: editor.frames(index, frames),
            "merge": lambda: editor.merge(indexes),
            "trim": lambda: editor.trim(index, start, end),
            "split": lambda: editor.split(index, packets, seconds),
            "shift": lambda: editor.shift(index, seconds),
            "deduplicate": lambda: editor.deduplicate(index, packets, seconds),
        }[operation]()
    total = sum(file.packets for file in written)
    if operation == "split":
        return {"packets": total, "file_count": len(written), "files": [w.file for w in written[:_MOST_LISTED]]}
    return {"packets": total, "path": written[0].file}


def _check(operation: Operation, given: set[str]) -> None:
    taken, needs_one = _ARGUMENTS[operation]
    if unused := sorted(given - set(taken)):
        raise InvalidParameter(f"{operation} does not take {' or '.join(unused)}. It takes {' and '.join(taken)}.")
    if needs_one and not given:
        raise InvalidParameter(f"{operation} needs {' or '.join(taken)}.")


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
) -> Reply:
    """Record packets to a file for seconds or up to packets. With no arguments, list interfaces.

    ring_buffer: e.g. filesize:1000,files:5
    """
    if not (interface or output):
        interfaces = dumpcap.interfaces(call.settings)
        return table(dumpcap.Interface._fields, interfaces, _MOST_LISTED, 0, lambda i: (i[0], *map(OwnText, i[1:])))
    if not (interface and output):
        raise InvalidParameter("Recording needs both interface and output. Give neither to list the interfaces.")
    bounds = dumpcap.Bounds(seconds, packets, ring_buffer)
    recording = dumpcap.record(call.settings, interface, output, bounds, capture_filter, overwrite)
    if recording.dropped:
        call.note(counted(recording.dropped, "[packet was|packets were] dropped. Narrow the capture filter."))
    where = {"files": recording.files[-_MOST_LISTED:]} if ring_buffer else {"path": recording.files[0]}
    return {"packets": recording.packets, **where}
