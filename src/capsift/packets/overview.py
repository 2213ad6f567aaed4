"""What open_capture reports of a packet capture."""

from collections import Counter
from collections.abc import Iterable

import msgspec

from capsift.redaction.reply_types import OwnText, own_texts
from capsift.wording import iso_time

from .index.summary import IndexSummary
from .index.tls import NO_KEYS
from .protocols import PROTOCOLS

_LINK_LAYERS = frozenset({"eth", "null", "sll", "raw", "loop"})
_MAX_PROTOCOLS = 25
_MAX_SUMMARIES = 4


class Decryption(msgspec.Struct, frozen=True):
    """How many sessions of one protocol could be read."""

    sessions: int
    decrypted: int
    not_decrypted: Counter[str]
    """The other sessions, by the reason."""


class PacketOverview(msgspec.Struct, frozen=True):
    """The main facts about a packet capture, in the form in which open_capture returns them."""

    format: str
    """Wireshark's name for the file type, such as `pcapng`."""
    producer: str
    """The program that wrote the first file, if the file names it."""
    link_type: str
    files: int | None
    """How many files a set of rotated files has. None for a single file."""
    packets: int
    bytes: int
    started: str | None
    """The time of the first packet, in ISO 8601."""
    span_s: float | None
    connections: Counter[str]
    """The number of connections by transport: `tcp` and `udp`."""
    protocols: Counter[str]
    """How many packets hold each of the commonest protocols above the link layer."""
    tls: Decryption | None
    quic: Decryption | None
    dtls: Decryption | None
    quality: dict[str, OwnText] | None
    """The flaws of the recording, described under `duplicates`, `one_way`, `snap_length` or `offload`."""
    next: list[OwnText]
    """The tool calls that are worth making next on this capture."""


def overview(summary: IndexSummary, login_layers: Iterable[str]) -> PacketOverview:
    """Return the overview of a packet capture.

    `login_layers` are Wireshark's names of the protocols whose logins can be extracted.
    """
    files = summary.files
    protocols = [(name, count) for name, count in summary.protocols.items() if name not in _LINK_LAYERS]
    return PacketOverview(
        format=_join_distinct(file.format for file in files),
        producer=files[0].application,
        link_type=_join_distinct(file.link_types for file in files),
        files=len(files) if len(files) > 1 else None,
        packets=summary.packets,
        bytes=summary.bytes,
        started=iso_time(summary.started),
        span_s=round(summary.span_s, 3) if summary.packets else None,
        connections=_counter(summary.connections.items()),
        protocols=_counter(protocols[:_MAX_PROTOCOLS]),
        tls=_decryption(summary, "tls"),
        quic=_decryption(summary, "quic"),
        dtls=_decryption(summary, "dtls"),
        quality={OwnText(flaw): OwnText(note) for flaw, note in summary.quality.notes().items()} or None,
        next=own_texts(_next_calls(summary, login_layers)),
    )


def _join_distinct(wireshark_names: Iterable[str]) -> OwnText:
    return OwnText(", ".join(dict.fromkeys(wireshark_names)))


def _counter(counts: Iterable[tuple[str, int]]) -> Counter[str]:
    """Return the counts with their keys marked as `OwnText`, which is never masked. No key may be captured text."""
    return Counter({OwnText(name): count for name, count in counts})


def _decryption(summary: IndexSummary, protocol: str) -> Decryption | None:
    """Return how many of the protocol's sessions were decrypted, or None if the capture has none."""
    groups = [group for group in summary.sessions if group.protocol == protocol]
    if not groups:
        return None
    not_decrypted: Counter[str] = Counter()
    for group in groups:
        reason = group.not_decrypted
        if reason:
            not_decrypted[OwnText(reason)] = group.sessions
    sessions = sum(group.sessions for group in groups)
    return Decryption(sessions, decrypted=sessions - not_decrypted.total(), not_decrypted=not_decrypted)


def _next_calls(summary: IndexSummary, login_layers: Iterable[str]) -> list[str]:
    # The layers whose presence makes a tool worth calling.
    layers_for_tool = {
        "list_requests": "http http2 http3 exported_pdu".split(),
        "diagnose": "tcp dns".split(),
        "detect_threats": "ip ipv6 arp".split(),
        "extract_credentials": login_layers,
        "extract_files": "http http2 http3 smb smb2 tftp ftp-data imf dicom".split(),
    }
    calls = []
    if any(group.not_decrypted == NO_KEYS for group in summary.sessions):
        calls.append("open_capture(source, keylog=...)")
    for tool, layers in layers_for_tool.items():
        if any(layer in summary.protocols for layer in layers):
            calls.append(tool)
    calls += [f"analyze_protocol(protocol={name})" for name in _suggested_summaries(summary)[:_MAX_SUMMARIES]]
    if summary.packets:
        calls.append("get_session_stats(by=conversation)")
    return calls


def _suggested_summaries(summary: IndexSummary) -> list[str]:
    """Return the names of the protocol summaries that have something to show, the commonest protocol first."""
    names = []
    for layer in summary.protocols:
        for name, protocol in PROTOCOLS.items():
            if protocol.is_suggested_by(layer) and name not in names:
                names.append(name)
    return names
