"""Runs each external program on a tiny input, since one that prints its version may still be unusable.

A test that fails raises an error that gives the cause.
"""

import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from capsift import paths
from capsift.errors import ExecutionError
from capsift.open_options import Options
from capsift.packets.tshark import programs
from capsift.proxy.mitmproxy import mitmdump, shared_files
from capsift.settings import Settings
from capsift.sources.resolver import open_source

_REQUEST = b"GET / HTTP/1.1\r\nHost: doctor.test\r\n\r\n"
_REQUEST_URL = "http://doctor.test/"
_ETHERNET_HEADER = bytes.fromhex("020000000002 020000000001 0800")  # destination; source; IPv4
_IP_HEADER_BYTES = 20
_TCP_HEADER = bytes.fromhex(
    "c350 0050"  # from port 50000 to port 80
    "00000001 00000001"  # sequence and acknowledgment numbers
    "50 18"  # a header of 20 bytes; PSH and ACK
    "ffff 0000 0000"  # window; no checksum; urgent pointer
)


@contextmanager
def scratch_settings(settings: Settings) -> Iterator[Settings]:
    """Yield the user's settings with a temporary store, so that their indexes and their proxy stay as they are."""
    with tempfile.TemporaryDirectory(prefix="capsift-doctor-", ignore_cleanup_errors=True) as folder:
        yield msgspec.structs.replace(settings, db_path=folder, allowed_dirs=(), scheduler="")


def _packet() -> bytes:
    """Return an Ethernet frame with one HTTP request, between addresses that are reserved for documentation."""
    tcp = _TCP_HEADER + _REQUEST
    ip_length = _IP_HEADER_BYTES + len(tcp)
    ip_header = bytes.fromhex(
        "45 00"  # IPv4 with a header of 20 bytes; type of service
        f"{ip_length:04x}"
        "0001 0000"  # id; fragment offset
        "40 06 0000"  # time to live; TCP; no checksum
        "c0000201 c0000202"  # from 192.0.2.1 to 192.0.2.2
    )
    return _ETHERNET_HEADER + ip_header + tcp


def _write_capture(scratch: Settings) -> Path:
    packet = _packet()
    # Magic number, version 2.4, time zone, accuracy, snapshot length, Ethernet.
    file_header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    # Seconds, microseconds, captured length, original length.
    record_header = struct.pack("<4I", 1_700_000_000, 0, len(packet), len(packet))
    capture = paths.data_dir(scratch) / "smoke-test.pcap"
    capture.write_bytes(file_header + record_header + packet)
    return capture


def try_program(scratch: Settings, program: programs.Program) -> None:
    """Run a Wireshark program, other than dumpcap, on a one-packet capture. Raises an error if it fails."""
    if program == "tshark":
        _index_a_capture(scratch)
    elif program == "capinfos":
        _describe_a_capture(scratch)
    else:
        _rewrite_a_capture(scratch, program)


def _index_a_capture(scratch: Settings) -> None:
    """Open a capture as any tool would, and read its request back."""
    capture = _write_capture(scratch)
    with closing(open_source(scratch, str(capture), "", Options())) as source:
        urls = [exchange.url for exchange in source.store.heads()]
    if urls != [_REQUEST_URL]:
        raise ExecutionError("It did not find the HTTP request that the capture holds.")


def _describe_a_capture(scratch: Settings) -> None:
    report = programs.run(scratch, "capinfos", ["-M", "-t", _write_capture(scratch)]).checked()
    if b"File type" not in report.stdout:
        raise ExecutionError("It did not name the file's type.")


def _rewrite_a_capture(scratch: Settings, program: programs.Program) -> None:
    """Have editcap, mergecap or text2pcap write a capture, and check that it contains the test packet."""
    capture = _write_capture(scratch)
    hex_dump = capture.with_suffix(".txt")
    hex_dump.write_text(f"000000 {_packet().hex(' ')}\n", encoding="ascii")
    output = capture.with_name(f"{program}.pcapng")
    arguments: dict[str, programs.Arguments] = {
        "editcap": ["-F", "pcapng", capture, output],
        "mergecap": ["-a", "-F", "pcapng", "-w", output, capture, capture],
        "text2pcap": [hex_dump, output],
    }
    programs.run(scratch, program, arguments[program]).checked()  # raises if it failed
    if not output.exists() or _REQUEST not in output.read_bytes():
        raise ExecutionError("It did not write the packet that it was given.")


def start_and_stop_the_proxy(scratch: Settings) -> None:
    """Start mitmdump on a free loopback port, whatever address is configured, and stop it again."""
    process = mitmdump.Mitmdump(scratch, shared_files.home(scratch) / "smoke-test")
    try:
        process.start("127.0.0.1", port=0, credentials=scratch.proxy_auth)
    finally:
        process.stop()
