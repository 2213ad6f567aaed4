"""Compares a packet index with a full pass of tshark, frame by frame."""

from typing import NamedTuple

from capsift.packets.index.tcp_events import TCP_EVENTS
from tests.support.indexes import wireshark

# Each column, and the fields of which one must have its value. A field may repeat, as in a tunnel.
FIELDS_BY_COLUMN = {
    "frame": ["frame.number"],
    "length": ["frame.len"],
    "captured_length": ["frame.cap_len"],
    "if(ip_version, src, NULL)": ["ip.src", "ipv6.src"],
    "if(ip_version, dst, NULL)": ["ip.dst", "ipv6.dst"],
    "if(transport = 'tcp' AND protocols SIMILAR TO '(eth|sll):.*', src_mac, NULL)": ["eth.src", "sll.src.eth"],
    "vlan": ["vlan.id"],
    "ttl": ["ip.ttl", "ipv6.hlim"],
    "src_port": ["tcp.srcport", "udp.srcport", "sctp.srcport"],
    "dst_port": ["tcp.dstport", "udp.dstport", "sctp.dstport"],
    "if(transport = 'tcp', stream, NULL)": ["tcp.stream"],
    "if(transport = 'udp', stream, NULL)": ["udp.stream"],
    "if(transport = 'tcp', payload_bytes, NULL)": ["tcp.len"],
    "if(transport = 'udp', payload_bytes + 8, NULL)": ["udp.length"],
    "seq": ["tcp.seq_raw"],
    "ack": ["tcp.ack_raw"],
    "mss": ["tcp.options.mss_val"],
    "window_size": ["tcp.window_size"],
}
EVENT_FIELDS = [f"tcp.analysis.{event}" for event in TCP_EVENTS]
OTHER_FIELDS = ["frame.time_epoch", "frame.protocols", "tcp.stream", "udp.stream"]


class Comparison(NamedTuple):
    wrong_frames: list[tuple]
    """The frame, column, our value and tshark's, for each fact that differs."""
    other_verdicts: list[tuple]
    """The frame, our events and tshark's, for each TCP packet that was judged otherwise."""
    tcp_packets: int


def full_pass(index):
    fields = [field for names in FIELDS_BY_COLUMN.values() for field in names]
    fields = list(dict.fromkeys(fields + EVENT_FIELDS + OTHER_FIELDS))
    arguments = ["-n", "-r", index.whole(), *index.arguments, "-Tfields", *(f"-e{field}" for field in fields)]
    return [dict(zip(fields, line.split("\t"), strict=True)) for line in wireshark("tshark", *arguments).splitlines()]


def wrong_facts(ours, theirs):
    for column, fields in FIELDS_BY_COLUMN.items():
        values = ",".join(theirs[field] for field in fields).split(",")
        if ours[column] is not None and str(ours[column]) not in values:
            yield ours["frame"], column, ours[column], values
    if abs(ours["time"] - float(theirs["frame.time_epoch"] or 0)) > 1e-6:
        yield ours["frame"], "time", ours["time"], theirs["frame.time_epoch"]
    below_transport = ours["protocols"].partition(f":{ours['transport']}")[0]
    if ours["transport"] and not theirs["frame.protocols"].startswith(below_transport):
        yield ours["frame"], "protocols", ours["protocols"], theirs["frame.protocols"]
    has_a_stream = theirs["tcp.stream"] or theirs["udp.stream"]
    if has_a_stream and ours["stream"] is None and ours["transport"] in ("tcp", "udp"):
        yield ours["frame"], "stream", None, has_a_stream


def compare_with_tshark(index):
    columns = [*FIELDS_BY_COLUMN, *TCP_EVENTS, "time", "protocols", "transport", "stream", "duplicate_of"]
    rows = index.rows(f"SELECT {', '.join(columns)} FROM packets ORDER BY frame")
    wrong_frames = []
    other_verdicts = []
    tcp_packets = 0
    for row, theirs in zip(rows, full_pass(index), strict=True):
        ours = dict(zip(columns, row, strict=True))
        wrong_frames += wrong_facts(ours, theirs)
        if ours["transport"] == "tcp" and ours["duplicate_of"] is None:
            tcp_packets += 1
            our_events = [event for event in TCP_EVENTS if ours[event]]
            their_events = [event for event in TCP_EVENTS if theirs[f"tcp.analysis.{event}"]]
            if our_events != their_events:
                other_verdicts.append((ours["frame"], our_events, their_events))
    return Comparison(wrong_frames, other_verdicts, tcp_packets)
