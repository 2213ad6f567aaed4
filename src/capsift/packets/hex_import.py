"""Makes a packet capture from a hex dump, with text2pcap."""

import re
import tempfile
from pathlib import Path

from capsift.content.text import to_text
from capsift.errors import InvalidParameter, UnsupportedFormat

from .capture_output import CaptureOutput, WrittenFile, count_packets
from .tshark import programs

_LINK_TYPES = {"ethernet": 1, "ip": 101, "wifi": 105, "sll": 113}
_LINK_TYPE_NUMBER = re.compile(r"\d{1,3}")
_TRANSPORT_AND_PORTS = re.compile(r"(tcp|udp):(\d{1,5},\d{1,5})")
_TRANSPORT_OPTIONS = {"tcp": "-T", "udp": "-u"}
# 4500003c, 45 00 00 3c or 45:00:00:3c
_HEX_BYTES = re.compile(r"(?:[0-9A-Fa-f]{2}[: ]?)*")
# The start of a dump that already has offsets.
_ZERO_OFFSET = re.compile(r"\s*0000+ ")


def import_hex_dump(dump: Path, output: CaptureOutput, encapsulation: str, time_format: str) -> list[WrittenFile]:
    """Convert a hex dump to a capture. Raises UnsupportedFormat if the file holds no hex dump."""
    # -q is quiet, and -a skips the column of ASCII text beside the bytes.
    options = ["-q", "-a", *_encapsulation_options(encapsulation or "ethernet")]
    if time_format:
        options += ["-t", time_format]

    def write_draft(draft: Path) -> None:
        # Before Wireshark 4.0, text2pcap cannot be told a format. editcap converts whichever it writes.
        imported = draft.with_name(f"{draft.name}.imported")
        with tempfile.TemporaryFile() as text:
            text.write(_with_offsets(to_text(dump.read_bytes())).encode())
            text.seek(0)
            finished = programs.run(output.settings, "text2pcap", [*options, "-", imported], text)
        if finished.status or not count_packets(imported):
            raise UnsupportedFormat(
                f"{dump.name} holds no hex dump. Give lines such as `0000  45 00 00 3c`, where offset 0 begins a "
                "packet, or each packet as one line of hex digits."
            )
        output.run("editcap", [*output.format_options(), imported, draft])
        imported.unlink()

    return output.write(write_draft)


def _encapsulation_options(encapsulation: str) -> list[str]:
    """Return text2pcap's options for a link type (a name or a number), or for `tcp:` or `udp:` and two ports."""
    if encapsulation in _LINK_TYPES:
        return ["-l", str(_LINK_TYPES[encapsulation])]
    if _LINK_TYPE_NUMBER.fullmatch(encapsulation):
        return ["-l", encapsulation]
    match = _TRANSPORT_AND_PORTS.fullmatch(encapsulation)
    if not match:
        raise InvalidParameter(
            f"encapsulation is {', '.join(_LINK_TYPES)}, a link type's number, or tcp:SOURCE,DESTINATION or "
            "udp:SOURCE,DESTINATION for bare payloads between these ports."
        )
    transport, ports = match.groups()
    return [_TRANSPORT_OPTIONS[transport], ports]


def _with_offsets(text: str) -> str:
    """Return the hex dump in the form that text2pcap reads.

    text2pcap needs an offset at the start of each line, and spaces between the bytes. Wireshark's "Copy as Hex Stream"
    has neither, so a line such as `4500003c` becomes the packet `0000 45 00 00 3c`.
    """
    lines = text.splitlines()
    is_only_hex = all(_HEX_BYTES.fullmatch(line.strip()) for line in lines)
    lacks_offsets = is_only_hex and not _ZERO_OFFSET.match(text)
    if lacks_offsets:
        packets = [bytes.fromhex(line.replace(":", "")) for line in lines if line.strip()]
        return "".join(f"0000 {packet.hex(' ')}\n" for packet in packets)
    return "\n".join(lines) + "\n"
