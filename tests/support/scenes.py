"""Many small scenes in one capture, each between hosts of its own, so that one run of tshark serves them all."""

import json
import socket
import ssl
import struct
import subprocess
from contextlib import suppress
from types import SimpleNamespace

from capsift.packets.tshark import programs
from lab.make_pcap import ACK, CLIENT, RESOLVER, SERVER, SYN, Connection, Network

A, TXT, AAAA = 1, 16, 28


class Stage(Network):
    """`client` and `server` are those of the scene that is being played."""

    def __init__(self, version=4, seed=1):
        super().__init__(seed)
        self.version, self.scene, self.ttl = version, 0, 64

    def inside(self, number):
        return (
            f"10.{self.scene}.{number // 200}.{number % 200 + 1}"
            if self.version == 4
            else f"2001:db8:a:{self.scene:x}::{number + 1:x}"
        )

    def outside(self, number):
        return (
            f"198.18.{self.scene}.{number + 1}" if self.version == 4 else f"2001:db8:b:{self.scene:x}::{number + 1:x}"
        )

    @property
    def client(self):
        return self.inside(0)

    @property
    def server(self):
        return self.outside(0)

    @property
    def resolver(self):
        return RESOLVER if self.version == 4 else "2001:db8:a::53"

    def packed(self, address):
        return socket.inet_pton(socket.AF_INET if self.version == 4 else socket.AF_INET6, address)

    def mac(self, address):
        return bytes([2, self.scene]) + self.packed(address)[-4:]

    def header(self, src, dst, protocol, length):
        if self.version == 4:
            fields = struct.pack(
                "!BBHHHBBH", 0x45, 0, 20 + length, len(self.packets) & 0xFFFF, 0x4000, self.ttl, protocol, 0
            )
        else:
            fields = struct.pack("!IHBB", 6 << 28, length, protocol, self.ttl)
        return fields + self.packed(src) + self.packed(dst)

    def ip(self, at, src, dst, protocol, payload, mac=None):
        link = self.mac(dst) + (mac or self.mac(src)) + (b"\x08\x00" if self.version == 4 else b"\x86\xdd")
        self.packets.append((at, link + self.header(src, dst, protocol, len(payload)) + payload))

    def icmp(self, at, src, dst, v4, v6, rest, mac=None):
        """`v4` and `v6` are type and code."""
        protocol, kind = (1, v4) if self.version == 4 else (58, v6)
        self.ip(at, src, dst, protocol, bytes([*kind, 0, 0]) + rest, mac)

    def ping(self, at, number, data, reply=None, server=None):
        server, ids = server or self.server, struct.pack("!HH", 7, number)
        self.icmp(at, self.client, server, (8, 0), (128, 0), ids + data)
        if reply is not None:
            self.icmp(at + 0.001, server, self.client, (0, 0), (129, 0), ids + reply)

    def icmp_error(self, at, v4, v6, mtu=0, port=4000):
        quote = self.header(self.client, self.server, 17, 8) + struct.pack("!4H", 50000, port, 8, 0)
        self.icmp(at, self.inside(99), self.client, v4, v6, struct.pack("!I", mtu) + quote)

    def claim(self, at, address, owner, told=None):
        """Say that `address` is at the card of `owner`, to one host or to all."""
        mac = self.mac(owner)
        if self.version == 6:
            self.icmp(
                at,
                address,
                told or "ff02::1",
                None,
                (136, 0),
                b"\x20\0\0\0" + self.packed(address) + b"\2\1" + mac,
                mac,
            )
        else:
            self._arp(at, 2, mac, address, self.mac(told) if told else b"\xff" * 6, told or address)

    def ask_for(self, at, address, asker):
        if self.version == 6:
            self.icmp(at, asker, "ff02::1:ff00:1", None, (135, 0), bytes(4) + self.packed(address))
        else:
            self._arp(at, 1, self.mac(asker), asker, b"\xff" * 6, address)

    def _arp(self, at, opcode, mac, sender, to, target):
        body = struct.pack("!HHBBH", 1, 0x800, 6, 4, opcode) + mac + self.packed(sender) + to + self.packed(target)
        self.packets.append((at, to + mac + b"\x08\x06" + body))

    def look_up(self, at, name, address=None, *, text=None, rcode=0, delay=0.004, client=None, tries=1):
        """With `rcode` None, nothing answers."""
        client, kind = client or self.client, TXT if text else A if self.version == 4 else AAAA
        question = b"".join(bytes([len(part)]) + part.encode() for part in name.split(".")) + struct.pack(
            "!BHH", 0, kind, 1
        )
        ident, port = self.rng.randrange(65536), self.port(client)
        for attempt in range(tries):
            self.udp(
                at + attempt, client, port, self.resolver, 53, struct.pack("!6H", ident, 0x100, 1, 0, 0, 0) + question
            )
        data = bytes([len(text)]) + text.encode() if text else self.packed(address) if address else b""
        answer = struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(data)) + data if data else b""
        if rcode is not None:
            head = struct.pack("!6H", ident, 0x8180 | rcode, 1, bool(data), 0, 0)
            self.udp(at + delay, self.resolver, 53, client, port, head + question + answer)

    def link(self, at=0, port=443, *, client=None, server=None, rtt=0.02):
        return Connection(self, at, client or self.client, server or self.server, port, rtt)

    def visit(self, at, sent=300, received=900, **ends):
        link = self.link(at, **ends).open()
        link.send(CLIENT, self.tls_record(sent))
        link.send(SERVER, self.tls_record(received))
        link.close()

    def probe(self, at, port, answer=None, flags=SYN, **ends):
        link = self.link(at, port, **ends)
        link.segment(CLIENT, flags)
        if answer:
            link.segment(SERVER, answer | ACK)
        return link

    def handshake(self, name, issued, version=ssl.TLSVersion.TLSv1_2, authority=None):
        """A real TLS handshake, made in memory. With `authority`, the client verifies and may refuse."""
        client, server = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issued.configure_cert(server)
        client.maximum_version = version
        if authority:
            authority.configure_trust(client)
        else:
            client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        ends = client.wrap_bio(down, up, server_hostname=name), server.wrap_bio(up, down, server_side=True)
        link, flights = self.link().open(), []
        for side in (CLIENT, SERVER) * 2:
            with suppress(ssl.SSLError):
                ends[side].do_handshake()
            flights.append((side, data := (up, down)[side].read()))
            (up, down)[side].write(data)
        # Under TLS 1.3 the server's last flight is its tickets, which the caller may send later.
        for side, data in flights[: 3 if version == ssl.TLSVersion.TLSv1_3 else 4]:
            link.send(side, data)
        return link, flights[-1][1]


def play(scenes, path, version=4):
    """Write the scenes' capture, and give each scene's first client and server by its name."""
    stage, casts = Stage(version), {}
    for stage.scene, scene in enumerate(scenes, 1):
        stage.rng.seed(scene.__name__)
        scene(stage)
        casts[scene.__name__] = SimpleNamespace(client=stage.client, server=stage.server)
    stage.udp(7200, stage.inside(50), 9, stage.inside(51), 9, b"the capture ends long after the scenes")
    stage.write(path)
    return casts


def all_findings(tool, *arguments, **named):
    """Of every page. No check may have crashed."""
    found, offset = [], 0
    while offset is not None:
        data = tool(*arguments, **named, limit=100, offset=offset)
        assert "the check failed" not in json.dumps(data["not_checked"])
        found, offset = found + data["findings"], data["next_offset"]
    return found


def about(findings, cast):
    return [finding for finding in findings if {cast.client, cast.server} & set(finding.get("hosts", ()))]


def unmatched_evidence(settings, path, findings):
    """The evidence frames that their own finding's filter does not show, by one run of tshark."""
    shown = [finding["evidence"] for finding in findings if "filter" in finding["evidence"]]
    assert shown
    misses = (f"(frame.number in {{{', '.join(map(str, each['frames']))}}} && !({each['filter']}))" for each in shown)
    command = [programs.locate(settings, "tshark"), "-n", "-r", path, "-Y", " || ".join(misses)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
