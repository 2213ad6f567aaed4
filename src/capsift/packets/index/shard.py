"""Indexes one shard: a pure function from a capture file to Parquet, which may run on another machine."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import NamedTuple

from capsift import progress
from capsift.packets.tshark import fields, programs
from capsift.settings import MB, Settings

from . import stacks
from .columns import DETAIL_FIELDS, PACKET_FIELDS, QUICK, TCP_EVENTS
from .database import Database, file_literal, literal, parquet

# A damaged time stamp can lie past any calendar.
_LAST_DATE = 253402300799
_LONGEST_LINE, _LONGEST_CELL = MB, 4096
# Wireshark 4.4's notes on HTTP/3 headers quote a pointer, which differs from run to run.
_MEMORY_ADDRESS = "bytes (0x)?[0-9A-Fa-f]{6,16} pos"


class Shard(NamedTuple):
    settings: Settings
    file: Path
    arguments: tuple[str, ...]
    unlikely: frozenset[str]
    """Protocols that it is not expected to hold."""
    size: int
    """How many frames it should have."""
    numbers: Path | None
    """The frames' numbers in their capture file, 0 for one that only warms tshark up. None if it is that file."""
    parent: Path
    """The result is a new folder in this one, so a task that is run twice does no harm."""


class Indexed(NamedTuple):
    folder: Path
    """It holds packets, details and flows as Parquet. Stream numbers are the shard's own."""
    frames: int
    breaks_off: bool


class _Printed(NamedTuple):
    detail_fields: list[str]
    packet_fields: list[str]
    stacks: list[str]
    frames: int
    breaks_off: bool


def index_shard(shard: Shard) -> Indexed:
    folder = Path(tempfile.mkdtemp(dir=shard.parent, prefix="shard-"))
    with tempfile.TemporaryDirectory(dir=folder) as name, closing(Database(Path(name, "spill"), threads=1)) as db:
        packets, details = Path(name, "packets.tsv"), Path(name, "details.tsv")
        while not (printed := _dissect(shard, packets, details)):
            shard = shard._replace(unlikely=frozenset())
        _view(db, "printed", packets, printed.packet_fields, PACKET_FIELDS)
        _view(db, "printed_details", details, printed.detail_fields, ())
        _save(db, printed, folder)
    return Indexed(folder, printed.frames, printed.breaks_off)


def _dissect(shard: Shard, packets: Path, details: Path) -> _Printed | None:
    """Run tshark; None if an unlikely protocol turns up. Few packets have details, so those get a file of their own."""
    known = set(fields.supported(shard.settings, (*DETAIL_FIELDS, *PACKET_FIELDS)))
    detail_fields, packet_fields = (
        [name for name in names if name in known and name.partition(".")[0] not in shard.unlikely]
        for names in (DETAIL_FIELDS, PACKET_FIELDS)
    )
    arguments = ["-r", str(shard.file), *fields.accepted(shard.settings, QUICK), *shard.arguments]
    arguments += [*fields.AS_FIELDS, *fields.selected(detail_fields + packet_fields)]
    numbers: Iterator[int] = iter(array("I", shard.numbers.read_bytes())) if shard.numbers else count(1)
    width, done = len(detail_fields), 0
    no_details = b"\t" * width
    seen: set[bytes] = set()
    unescape = fields.unescaper(shard.settings)
    with (
        programs.started(shard.settings, "tshark", arguments) as tshark,
        packets.open("wb", buffering=MB) as packet_rows,
        details.open("wb", buffering=MB) as detail_rows,
    ):
        while lines := tshark.stdout.readlines(MB // 4):
            for line, frame in zip(_tamed(list(map(unescape, lines))), numbers, strict=False):
                if line.startswith(no_details):
                    rest = line[width:]
                else:
                    rest = line.split(b"\t", width)[width]
                    detail_rows.write(b"%d\t%b\n" % (frame, line[: -len(rest) - 1]))
                packet_rows.write(b"%d\t%b" % (frame, rest))
                if (stack := rest[: rest.index(b"\t")]) not in seen:
                    seen.add(stack)
                    if not shard.unlikely.isdisjoint(stack.decode().split(":")):
                        return None
            done += len(lines)
            progress.report("indexing", done / max(shard.size, 1))
        breaks_off = tshark.finish().checked().breaks_off
    return _Printed(detail_fields, packet_fields, [stack.decode() for stack in seen], done, breaks_off)


def _tamed(lines: list[bytes]) -> Iterable[bytes]:
    """DuckDB refuses very long lines, and bytes that are not UTF-8. A long line ends its batch."""

    def tame(line: bytes) -> bytes:
        if len(line) > _LONGEST_LINE:
            text = line.rstrip(b"\r\n")
            line = b"\t".join(cell[:_LONGEST_CELL] for cell in text.split(b"\t")) + line[len(text) :]
        return line.decode(errors="replace").encode()

    return lines if all(map(bytes.isascii, lines)) and len(lines[-1]) <= _LONGEST_LINE else map(tame, lines)


def _view(db: Database, name: str, file: Path, printed: list[str], wanted: tuple[str, ...]) -> None:
    """A column of text for each field; NULL throughout for a wanted one that was not printed."""
    types = ", ".join(["frame: 'UINTEGER'", *(f"{literal(field)}: 'VARCHAR'" for field in printed)])
    lacking = "".join(f', NULL::VARCHAR AS "{field}"' for field in wanted if field not in printed)
    db.rows(
        f"CREATE VIEW {name} AS SELECT *{lacking} FROM read_csv({file_literal(file)}, columns = {{{types}}}, "
        "delim = '\t', quote = '', escape = '', header = false, auto_detect = false, hive_partitioning = false, "
        f"buffer_size = {4 * MB})"
    )


_MACROS = f"""
CREATE MACRO every(field) AS string_split(field, '{fields.JOINT}');
CREATE MACRO nth(field, n) AS CASE WHEN contains(field, '{fields.JOINT}') THEN every(field)[n] ELSE field END;
CREATE MACRO number(field, n) AS TRY_CAST(nth(field, n) AS BIGINT);
CREATE MACRO ends(a, a_port, b, b_port) AS
    least(concat(a, ' ', a_port), concat(b, ' ', b_port)) || ' ' ||
    greatest(concat(a, ' ', a_port), concat(b, ' ', b_port));
"""


def _own_ip(ipv4: str, ipv6: str) -> str:
    # Exported PDUs have addresses without an IP layer.
    return f'CASE ip_version WHEN 6 THEN nth("{ipv6}", nth_ip) ELSE nth("{ipv4}", greatest(nth_ip, 1)) END'


def _own(name: str, *transports: str) -> str:
    cases = (f"WHEN '{kind}' THEN number(\"{kind}.{name}\", nth_transport)" for kind in transports)
    return f"CASE transport {' '.join(cases)} END"


def _quoted(name: str) -> str:
    return f'CASE WHEN quotes THEN number(coalesce("tcp.{name}", "udp.{name}"), -1) END'


def _address(end: str) -> str:
    own = _own_ip(f"ip.{end}", f"ipv6.{end}")
    return f'coalesce({own}, nth("ipv6.{end}", 1), {end}_mac)'


def _quoted_address(end: str) -> str:
    return f"""CASE WHEN quotes THEN nth(if(transport = 'icmp', "ip.{end}", "ipv6.{end}"), -1) END"""


def _outer(end: str) -> str:
    address = f'CASE outer_version WHEN 4 THEN nth("ip.{end}", 1) WHEN 6 THEN nth("ipv6.{end}", 1) END'
    port = f"""CASE WHEN protocols SIMILAR TO '.*:udp:.*ip(v6)?(:.*)?' THEN number("udp.{end}port", 1) END"""
    return f"{address} AS outer_{end}, if(outer_version IS NULL, NULL, {port})::INTEGER AS outer_{end}_port"


_PACKETS = f"""
SELECT frame, least(greatest("frame.time_epoch"::DOUBLE, 0), {_LAST_DATE}) AS time,
    "frame.len"::UINTEGER::BIGINT AS length,
    "frame.cap_len"::INTEGER AS captured_length, protocol, protocols,
    nth(coalesce("eth.src", "wlan.sa", "wlan.ta", "sll.src.eth", "wpan.src16", "wpan.src64",
        "btle.advertising_address"), 1) AS src_mac,
    nth(coalesce("eth.dst", "wlan.da", "wlan.ra", "wpan.dst16", "wpan.dst64"), 1) AS dst_mac,
    {_address("src")} AS src, {_address("dst")} AS dst, number("vlan.id", 1)::INTEGER AS vlan, ip_version,
    TRY_CAST({_own_ip("ip.ttl", "ipv6.hlim")} AS INTEGER) AS ttl,
    CASE ip_version WHEN 4 THEN TRY_CAST(nth("ip.flags.df", nth_ip) AS BOOLEAN) END AS dont_fragment, transport,
    {_own("srcport", "tcp", "udp", "sctp")}::INTEGER AS src_port,
    {_own("dstport", "tcp", "udp", "sctp")}::INTEGER AS dst_port,
    {_own("stream", "tcp", "udp")}::INTEGER AS stream,
    CASE transport WHEN 'tcp' THEN number("tcp.len", nth_transport)
        WHEN 'udp' THEN greatest(number("udp.length", nth_transport) - 8, 0)
        ELSE number("data.len", -1) END AS payload_bytes,
    {_own("flags", "tcp")}::INTEGER AS tcp_flags, {_own("seq_raw", "tcp")} AS seq, {_own("ack_raw", "tcp")} AS ack,
    {_own("window_size", "tcp")} AS window_size, number("tcp.options.mss_val", -1)::INTEGER AS mss,
    TRY_CAST(nth("tcp.analysis.ack_rtt", -1) AS DOUBLE) AS ack_rtt,
    {", ".join(f'"tcp.analysis.{event}" IS NOT NULL AS {event}' for event in TCP_EVENTS)},
    {_own("type", "icmp", "icmpv6")}::INTEGER AS icmp_type, {_own("code", "icmp", "icmpv6")}::INTEGER AS icmp_code,
    {_own("mtu", "icmp", "icmpv6")} AS icmp_mtu,
    {_quoted_address("src")} AS quoted_src, {_quoted_address("dst")} AS quoted_dst,
    CASE WHEN quotes AND "tcp.dstport" IS NOT NULL THEN 'tcp'
        WHEN quotes AND protocols SIMILAR TO '.*:icmp.*:udp.*' THEN 'udp' END AS quoted_transport,
    {_quoted("srcport")}::INTEGER AS quoted_src_port, {_quoted("dstport")}::INTEGER AS quoted_dst_port,
    {_outer("src")}, {_outer("dst")},
    number("arp.opcode", 1)::INTEGER AS arp_opcode, nth("arp.src.proto_ipv4", 1) AS arp_sender,
    nth("arp.src.hw_mac", 1) AS arp_sender_mac, nth("arp.dst.proto_ipv4", 1) AS arp_target,
    depth, encrypted, regexp_replace("_ws.expert.message", '{_MEMORY_ADDRESS}', 'bytes pos', 'g') AS expert_messages,
    "_ws.expert.severity" AS expert_severities,
    CASE WHEN quotes OR outer_version NOT NULL OR nth_transport > 1
        OR (transport IS DISTINCT FROM 'udp' AND "udp.stream" IS NOT NULL)
        OR (transport IS DISTINCT FROM 'tcp' AND "tcp.stream" IS NOT NULL)
    THEN {{tcp: every("tcp.stream"), udp: every("udp.stream")}} END AS nested
FROM printed JOIN stacks ON protocols = coalesce("frame.protocols", '')
"""

# One row for each stream number that tshark gave out, be it to a tunnel or to a packet that ICMP quotes.
_FLOWS = """
WITH others AS (
    SELECT *, 'tcp' AS kind, unnest(nested.tcp)::INTEGER AS number FROM packets WHERE nested IS NOT NULL
    UNION ALL SELECT *, 'udp', unnest(nested.udp)::INTEGER FROM packets WHERE nested IS NOT NULL
), foreign_streams AS (
    SELECT kind AS transport, number AS stream, min(nullif(frame, 0)) AS first_frame,
        arg_min(if(kind = quoted_transport, ends(quoted_src, quoted_src_port, quoted_dst, quoted_dst_port),
            ends(outer_src, outer_src_port, outer_dst, outer_dst_port)), frame) AS ends
    FROM others WHERE (kind, number) IS DISTINCT FROM (transport, stream) GROUP BY ALL
), firsts AS (
    SELECT transport, stream, min(nullif(frame, 0)) AS first_frame,
        min(nullif(frame, 0)) FILTER (tcp_flags & 18 = 2) AS syn_frame,
        min(nullif(frame, 0)) FILTER (tcp_flags & 18 = 18) AS syn_ack_frame, min(frame) = 0 AS warmed
    FROM packets WHERE stream IS NOT NULL GROUP BY ALL
), own_streams AS (
    SELECT f.transport, f.stream, first_frame, ends(src, src_port, dst, dst_port) AS ends,
        syn_frame = first_frame AND NOT warmed AS opens,
        -- Without a handshake, the server is the end on a well-known port, or on none that systems give to clients.
        syn_frame IS NULL AND (syn_ack_frame IS NOT NULL
            OR (src_port < 1024 AND dst_port >= 1024) OR (src_port < 32768 AND dst_port >= 32768)) AS backwards,
        if(backwards, dst, src) AS client, if(backwards, dst_port, src_port) AS client_port,
        if(backwards, src, dst) AS server, if(backwards, src_port, dst_port) AS server_port
    FROM firsts f LEFT JOIN packets ON frame = coalesce(syn_frame, syn_ack_frame, first_frame)
)
SELECT transport, stream, least(o.first_frame, f.first_frame) AS first_frame,
    if(client IS NULL, f.ends, o.ends) AS ends, coalesce(opens, false) AS opens,
    client, client_port, server, server_port
FROM own_streams o FULL JOIN foreign_streams f USING (transport, stream)
"""

_STACK_TYPES = "VARCHAR VARCHAR INTEGER INTEGER INTEGER VARCHAR INTEGER BOOLEAN BOOLEAN INTEGER".split()


def _save(db: Database, printed: _Printed, folder: Path) -> None:
    db.rows(_MACROS)
    columns = dict(zip(stacks.Stack._fields, _STACK_TYPES, strict=True))
    db.put("stacks", columns, map(stacks.describe, printed.stacks))
    db.save(_PACKETS, folder / "packets.parquet")
    db.rows(f"CREATE VIEW packets AS FROM {parquet(folder / 'packets.parquet')}")
    db.save(_FLOWS, folder / "flows.parquet")
    lists = ", ".join(f'every("{field}") AS "{field}"' for field in printed.detail_fields)
    db.save(f"SELECT frame, {lists} FROM printed_details WHERE frame > 0", folder / "details.parquet")
