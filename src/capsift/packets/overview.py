"""What open_capture says of a packet capture, and what no answer about it could look at."""

from collections import Counter
from pathlib import Path
from typing import Any

from capsift.model import Options, iso_time
from capsift.wording import counted

from .index.builder import IndexSummary
from .index.tls import NO_KEYS, UNFINISHED

_LINK_LAYERS = frozenset({"eth", "null", "sll", "raw", "loop"})
_LOGINS = frozenset("ftp telnet pop imap smtp ldap mqtt snmp ntlmssp kerberos rtsp nntp xmpp amqp".split())
_FILES = frozenset("http http2 http3 smb smb2 tftp ftp-data imf dicom".split())
# Layers that have a summary, and its name where that differs.
_SUMMARIES = {
    name: name
    for name in "dns dhcp icmp tls quic websocket grpc smtp ftp kerberos sip mqtt coap modbus s7comm dnp3".split()
} | {"smb2": "smb", "wg": "wireguard", "wlan": "wifi", "zbee_nwk": "zigbee", "btle": "ble", "btatt": "ble"}
_MOST_PROTOCOLS, _MOST_SUMMARIES = 25, 4


def overview(summary: IndexSummary) -> dict[str, Any]:
    files = summary.files
    protocols = [item for item in summary.protocols.items() if item[0] not in _LINK_LAYERS]
    facts = {
        "format": ", ".join(dict.fromkeys(file.format for file in files)),
        "producer": files[0].application,
        "link_type": ", ".join(dict.fromkeys(file.link_types for file in files)),
        "files": len(files) if len(files) > 1 else None,
        "packets": summary.packets,
        "bytes": summary.bytes,
        "started": iso_time(summary.started),
        "span_s": round((summary.ended or 0) - summary.started, 3) if summary.started is not None else None,
        "connections": summary.connections,
        "protocols": dict(protocols[:_MOST_PROTOCOLS]),
        **{name: _sessions(summary, name) for name in ("tls", "quic", "dtls")},
        "next": _next_calls(summary),
    }
    return {name: value for name, value in facts.items() if value not in (None, "", {})}


def _sessions(summary: IndexSummary, protocol: str) -> dict[str, Any]:
    counts = {reason: count for name, reason, count in summary.sessions if name == protocol}
    if not counts:
        return {}
    totals = {"sessions": sum(counts.values()), "decrypted": counts.pop(None, 0)}
    return {**totals, "not_decrypted": counts} if counts else totals


def _next_calls(summary: IndexSummary) -> list[str]:
    seen = summary.protocols.keys()
    lacks_keys = any(reason == NO_KEYS for _, reason, _ in summary.sessions)
    summarised = list(dict.fromkeys(_SUMMARIES[layer] for layer in seen if layer in _SUMMARIES))
    calls = {
        "open_capture(source, keylog=...)": lacks_keys,
        "list_requests": seen & {"http", "http2", "http3", "exported_pdu"},
        "diagnose": seen & {"tcp", "dns"},
        "detect_threats": seen & {"ip", "ipv6", "arp"},
        "extract_credentials": seen & _LOGINS,
        "extract_files": seen & _FILES,
        **{f"analyze_protocol(protocol={name})": True for name in summarised[:_MOST_SUMMARIES]},
        "get_session_stats(by=conversation)": summary.packets,
    }
    return [call for call, suits in calls.items() if suits]


def coverage(summary: IndexSummary, options: Options) -> list[str]:
    notes = [
        f"{Path(file.path).name} is cut short or damaged, and was read up to its packet {file.frames}."
        for file in summary.files
        if file.breaks_off
    ]
    if summary.snapped:
        notes.append(counted(summary.snapped, "[packet was|packets were] captured only in part (snapshot length)."))
    reasons: Counter[str | None] = Counter()
    for _, reason, count in summary.sessions:
        reasons[reason] += count
    if options.keylog and not reasons[None]:
        notes.append("The key log decrypts nothing in this capture.")
    notes += [
        f"{counted(count, 'TLS or QUIC [session was|sessions were]')} not decrypted: {reason}."
        for reason, count in reasons.items()
        if reason not in (None, UNFINISHED)
    ]
    if summary.protected_wifi:
        reason = "no key fits, or their handshake is missing" if options.wpa_keys else "no wpa_keys were given"
        frames = counted(summary.protected_wifi, "Wi-Fi data [frame was|frames were]")
        notes.append(f"{frames} not decrypted: {reason}.")
    return notes
