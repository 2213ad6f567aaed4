"""Reads just enough of a packet to tell which others Wireshark must see together with it.

A packet's `bucket` is a hash of its pair of hosts, and its `flow` a hash of addresses and ports; both are the same in
either direction. A collision only keeps more packets together. Whatever is not understood is in bucket 0 and flow 0.
"""

import struct

from .columns import CALL_PORTS

BUCKETS = 1 << 16
UNKNOWN = (0, 0)

_ICMP, _TCP, _UDP, _ICMPV6 = 1, 6, 17, 58
_ICMP_ERRORS = {_ICMP: (3, 4, 5, 11, 12), _ICMPV6: (1, 2, 3, 4)}
_IPV6_OPTIONS = (0, 43, 60)
_ETHERNET = 1
_IP_TYPES = (b"\x08\x00", b"\x86\xdd")
_VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
# Link type: where the EtherType lies, if there is one, and where the IP header starts.
_LINKS: dict[int, tuple[int | None, int]] = {
    _ETHERNET: (12, 14),
    **dict.fromkeys((0, 108), (None, 4)),  # loopback
    **dict.fromkeys((101, 228, 229), (None, 0)),  # raw IP
    113: (14, 16),  # Linux cooked capture
    276: (0, 20),  # and its second version
}
_NEVER_MEDIA = frozenset({53, 123, 443})
_MOST_PADDING = 6
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n"
_OPENINGS = {
    **dict.fromkeys((b"GET ", b"POST", b"HEAD", b"PUT ", b"HTTP"), "http"),
    **{bytes([22, 3, version, length]): "tls" for version in (1, 3) for length in range(9)},
    b"PRI ": "http2",
    b"SSH-": "ssh",
}
_USUAL_PORT = {"http": 80, "tls": 443, "ssh": 22, "http2": None}

_ipv4 = struct.Struct("!B5xHxB2xII").unpack_from
_ipv6 = struct.Struct("!6xBx16s16s").unpack_from
_ports = struct.Struct("!HH").unpack_from


class Router:
    def __init__(self) -> None:
        self.calls: set[int] = set()
        """Buckets with call signalling."""
        self.media: set[int] = set()
        """Buckets with UDP that a call could have announced."""
        self.openings: list[tuple[int, str, int]] = []
        """Frame, protocol and destination port, where a payload starts like a protocol that is off its usual port."""
        self.ports: set[int] = set()
        """The lower port of each packet with a payload."""
        self.http_flows: set[int] = set()
        self.has_other_links = False
        self._frame = 0

    def route(self, link: int, data: bytes) -> tuple[int, int]:
        """Bucket and flow. Call it for every frame, in order."""
        self._frame += 1
        try:
            start = 14 if link == _ETHERNET and data[12:14] in _IP_TYPES else self._ip_start(link, data)
            return UNKNOWN if start is None else self._ip(data, start, False)
        except (struct.error, IndexError):
            return UNKNOWN

    def _ip_start(self, link: int, data: bytes) -> int | None:
        if link not in _LINKS:
            self.has_other_links = True
            return None
        type_at, start = _LINKS[link]
        while type_at is not None and data[type_at : type_at + 2] in _VLAN_TYPES:
            type_at, start = start + 2, start + 4
        return start if type_at is None or data[type_at : type_at + 2] in _IP_TYPES else None

    def _ip(self, data: bytes, at: int, quoted: bool) -> tuple[int, int]:
        if data[at] >> 4 == 4:
            first, fragment, protocol, source, target = _ipv4(data, at)
            at += (first & 15) * 4
            protocol = -1 if fragment & 0x3FFF else protocol
        else:
            protocol, source, target = _ipv6(data, at)
            source, target, at = hash(int.from_bytes(source)), hash(int.from_bytes(target)), at + 40
            while protocol in _IPV6_OPTIONS:
                protocol, at = data[at], at + 8 + data[at + 1] * 8
        pair = (source * target + source + target) % 4294967291
        bucket = pair % 65521 + 1
        if protocol not in (_TCP, _UDP):
            is_error = not quoted and protocol in _ICMP_ERRORS and data[at] in _ICMP_ERRORS[protocol]
            return self._ip(data, at + 8, quoted=True) if is_error else (bucket, pair)
        sport, dport = _ports(data, at)
        low, high = (sport, dport) if sport < dport else (dport, sport)
        flow = (pair + (low << 16) + high) & 0xFFFFFFFF
        if protocol == _UDP:
            if low == 443 != high:
                # A QUIC client may change its address in mid-connection.
                bucket = (source if sport == 443 else target) % 65521 + 1
            elif low not in _NEVER_MEDIA:
                self.media.add(bucket)
        elif quoted or len(data) <= (at := at + (data[at + 12] >> 4) * 4) + _MOST_PADDING:
            return bucket, flow
        elif opening := _OPENINGS.get(data[at : at + 4]):
            if opening == "http":
                self.http_flows.add(flow)
            self._note_opening(opening, data[at : at + 2048], sport, dport)
        self.ports.add(low)
        if low in CALL_PORTS or high in CALL_PORTS:
            self.calls.add(bucket)
        return bucket, flow

    def _note_opening(self, protocol: str, payload: bytes, sport: int, dport: int) -> None:
        if _USUAL_PORT[protocol] in (sport, dport):
            return
        if protocol == "http2" and not payload.startswith(_HTTP2_PREFACE):
            return
        if protocol != "http" or b"HTTP/1." in payload.partition(b"\n")[0]:
            self.openings.append((self._frame, protocol, dport))
