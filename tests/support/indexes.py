"""Packet indexes as tests compare them: with each other, and with tshark run directly."""

import subprocess
from contextlib import closing
from pathlib import Path

from capsift.packets.index import table_builder
from capsift.packets.index.tshark_fields import DETAIL_FIELDS
from capsift.sources import resolver
from tests.support.files import CORPUS, EXAMPLES

KEYS = {
    "browser-h2-h3-amazon.cap.gz": {"keylog": CORPUS / "pcap/keys/browser-h2-h3-amazon.keylog.gz"},
    "http2-tls-reassembly.pcap": {"keylog": CORPUS / "pcap/keys/http2-tls-reassembly.keys"},
    "quic-ping.pcap": {"keylog": CORPUS / "pcap/keys/quic-ping.keylog"},
    "tls13-rfc8446.pcap": {"keylog": CORPUS / "pcap/keys/tls13-rfc8446.keys"},
    "wifi-wpa-induction.pcap.gz": {"wpa_keys": ["Induction:Coherer"]},
    "session.pcapng": {"keylog": EXAMPLES / "keys.log"},
}


def opened(capsift, source, **options):
    """The capture's name, opened with the keys that go with it."""
    return capsift.open_capture(source, **{**KEYS.get(Path(source).name, {}), **options})["name"]


def index_of(capsift, name):
    return closing(resolver.open_capture(capsift.settings, str(name)).packets.index)


def select(capsift, name, sql):
    with index_of(capsift, name) as index:
        return index.rows(sql)


def frames_of(index, tcp_stream):
    query = "SELECT frame FROM packets WHERE transport = 'tcp' AND stream = ? ORDER BY frame"
    return [frame for (frame,) in index.rows(query, [tcp_stream])]


def all_tables(capsift, name):
    found = {table: f"FROM {table}" for table in (*table_builder.PUBLIC, "expert_errors")}
    fields = ", ".join(f'"{field}"' for field in DETAIL_FIELDS)
    found["details"] = f"SELECT frame, {fields} FROM details ORDER BY frame"
    with index_of(capsift, name) as index:
        return {table: index.rows(sql) for table, sql in found.items()}


def wireshark(program, *arguments):
    """A program's output, past all of our code."""
    return subprocess.run([program, *map(str, arguments)], capture_output=True, encoding="utf-8", check=True).stdout


def tshark_fields(capture, *fields):
    output = wireshark("tshark", "-n", "-r", capture, "-T", "fields", *(f"-e{field}" for field in fields))
    return [line.split("\t") for line in output.splitlines()]


def write_packets(path, packets):
    """Scapy's IP packets as an Ethernet capture, 10 ms apart."""
    from scapy.layers.l2 import Ether
    from scapy.utils import wrpcap

    frames = [
        p if isinstance(p, Ether) else Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / p for p in packets
    ]
    for number, frame in enumerate(frames):
        frame.time = 1767603600 + number / 100
    wrpcap(str(path), frames)
    return path
