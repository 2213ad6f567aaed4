"""Many small scenes in one capture, each between hosts of its own, so that one run of tshark serves them all."""

import json
import socket
import ssl
import struct
import subprocess
from contextlib import suppress
from typing import NamedTuple

from capsift.packets.tshark import programs
from lab.make_pcap import ACK, CLIENT, RESOLVER, SERVER, SYN, Connection, Network

# DNS record types, IP protocol numbers and ARP opcodes.
A, TXT, AAAA = 1, 16, 28
ICMP, UDP, ICMPV6 = 1, 17, 58
ARP_REQUEST, ARP_REPLY = 1, 2
BROADCAST_MAC = b"\xff" * 6
DONT_FRAGMENT = 0x4000
HOSTS_PER_SUBNET = 200


class SceneHosts(NamedTuple):
    client: str
    server: str


class Stage(Network):
    """Builds packets over IPv4 or IPv6. `client` and `server` are those of the scene that is being played."""

    def __init__(self, version=4, seed=1):
        super().__init__(seed)
        self.version = version
        self.scene = 0
        self.ttl = 64

    def inside(self, number):
        """The address of one of this scene's hosts in the private network."""
        if self.version == 6:
            return f"2001:db8:a:{self.scene:x}::{number + 1:x}"
        subnet, host = divmod(number, HOSTS_PER_SUBNET)
        return f"10.{self.scene}.{subnet}.{host + 1}"

    def outside(self, number):
        """The address of one of this scene's hosts on the internet."""
        if self.version == 6:
            return f"2001:db8:b:{self.scene:x}::{number + 1:x}"
        return f"198.18.{self.scene}.{number + 1}"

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
        family = socket.AF_INET if self.version == 4 else socket.AF_INET6
        return socket.inet_pton(family, address)

    def mac(self, address):
        return bytes([2, self.scene]) + self.packed(address)[-4:]

    def header(self, src, dst, protocol, length):
        """The IP header for a payload of this length."""
        if self.version == 4:
            ident = len(self.packets) & 0xFFFF
            fields = struct.pack("!BBHHHBBH", 0x45, 0, 20 + length, ident, DONT_FRAGMENT, self.ttl, protocol, 0)
        else:
            fields = struct.pack("!IHBB", 6 << 28, length, protocol, self.ttl)
        return fields + self.packed(src) + self.packed(dst)

    def ip(self, at, src, dst, protocol, payload, mac=None):
        ether_type = b"\x08\x00" if self.version == 4 else b"\x86\xdd"
        ethernet = self.mac(dst) + (mac or self.mac(src)) + ether_type
        self.packets.append((at, ethernet + self.header(src, dst, protocol, len(payload)) + payload))

    def icmp(self, at, src, dst, v4, v6, rest, mac=None):
        """`v4` and `v6` are the message's type and code in ICMP and in ICMPv6."""
        checksum = bytes(2)
        if self.version == 4:
            self.ip(at, src, dst, ICMP, bytes(v4) + checksum + rest, mac)
        else:
            self.ip(at, src, dst, ICMPV6, bytes(v6) + checksum + rest, mac)

    def ping(self, at, number, data, reply=None, server=None):
        server = server or self.server
        ident_and_number = struct.pack("!HH", 7, number)
        self.icmp(at, self.client, server, (8, 0), (128, 0), ident_and_number + data)
        if reply is not None:
            self.icmp(at + 0.001, server, self.client, (0, 0), (129, 0), ident_and_number + reply)

    def icmp_error(self, at, v4, v6, mtu=0, port=4000):
        """A router's error about a UDP packet from the client to this port of the server."""
        quote = self.header(self.client, self.server, UDP, 8) + struct.pack("!4H", 50000, port, 8, 0)
        self.icmp(at, self.inside(99), self.client, v4, v6, struct.pack("!I", mtu) + quote)

    def claim(self, at, address, owner, told=None):
        """Announce that `address` is at the network card of `owner`, to the host `told` or to all."""
        mac = self.mac(owner)
        if self.version == 6:
            override_flag = b"\x20\0\0\0"
            link_address_option = b"\2\1" + mac
            advertisement = override_flag + self.packed(address) + link_address_option
            self.icmp(at, address, told or "ff02::1", None, (136, 0), advertisement, mac)
        elif told:
            self._arp(at, ARP_REPLY, mac, address, self.mac(told), told)
        else:
            self._arp(at, ARP_REPLY, mac, address, BROADCAST_MAC, address)

    def ask_for(self, at, address, sender):
        """Ask by ARP or neighbour discovery which card has `address`."""
        if self.version == 6:
            self.icmp(at, sender, "ff02::1:ff00:1", None, (135, 0), bytes(4) + self.packed(address))
        else:
            self._arp(at, ARP_REQUEST, self.mac(sender), sender, BROADCAST_MAC, address)

    def _arp(self, at, opcode, sender_mac, sender, target_mac, target):
        head = struct.pack("!HHBBH", 1, 0x800, 6, 4, opcode)
        body = sender_mac + self.packed(sender) + target_mac + self.packed(target)
        self.packets.append((at, target_mac + sender_mac + b"\x08\x06" + head + body))

    def look_up(self, at, name, address=None, *, text=None, rcode=0, delay=0.004, client=None, tries=1):
        """A DNS query and its answer: an address, a TXT record or no record. With `rcode` None, nothing answers."""
        client = client or self.client
        record_type = A if self.version == 4 else AAAA
        data = b""
        if text:
            record_type = TXT
            data = _with_length(text)
        elif address:
            data = self.packed(address)
        question = b"".join(_with_length(label) for label in name.split(".")) + struct.pack("!BHH", 0, record_type, 1)
        ident = self.rng.randrange(65536)
        port = self.port(client)
        query = struct.pack("!6H", ident, 0x100, 1, 0, 0, 0) + question
        for attempt in range(tries):
            self.udp(at + attempt, client, port, self.resolver, 53, query)
        if rcode is None:
            return
        response = struct.pack("!6H", ident, 0x8180 | rcode, 1, bool(data), 0, 0) + question
        if data:
            response += struct.pack("!HHHIH", 0xC00C, record_type, 1, 60, len(data)) + data
        self.udp(at + delay, self.resolver, 53, client, port, response)

    def link(self, at=0, port=443, *, client=None, server=None, rtt=0.02):
        """A TCP connection that has sent nothing yet."""
        return Connection(self, at, client or self.client, server or self.server, port, rtt)

    def visit(self, at, sent=300, received=900, **ends):
        """A whole connection with one encrypted request and its response."""
        link = self.link(at, **ends).open()
        link.send(CLIENT, self.tls_record(sent))
        link.send(SERVER, self.tls_record(received))
        link.close()

    def probe(self, at, port, answer=None, flags=SYN, **ends):
        """One segment with these flags, and the server's segment with the flags `answer`, if any."""
        link = self.link(at, port, **ends)
        link.segment(CLIENT, flags)
        if answer:
            link.segment(SERVER, answer | ACK)
        return link

    def handshake(self, name, issued, version=ssl.TLSVersion.TLSv1_2, authority=None):
        """A real TLS handshake. With `authority`, the client verifies the certificate and may refuse it.

        Returns the connection and the server's last flight. Under TLS 1.3 that is its session tickets, which are left
        for the caller to send.
        """
        hello, server_hello, finished, last_flight = _tls_flights(name, issued, version, authority)
        link = self.link().open()
        link.send(CLIENT, hello)
        link.send(SERVER, server_hello)
        link.send(CLIENT, finished)
        if version != ssl.TLSVersion.TLSv1_3:
            link.send(SERVER, last_flight)
        return link, last_flight


def snmp_message(kind, request_id, status=0):
    """A message of SNMP version 2 without variables. Kind 0 is a get, 2 a response and 3 a set."""
    pdu = bytes([0xA0 | kind, 11, 2, 1, request_id, 2, 1, status, 2, 1, 0, 0x30, 0])
    return b"\x30\x18\x02\x01\x01\x04\x06public" + pdu


def _with_length(text):
    return bytes([len(text)]) + text.encode()


def _tls_flights(name, issued, version, authority):
    """Run a handshake in memory, and return its four flights: the client's and the server's in turn."""
    client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client_context.maximum_version = version
    if authority:
        authority.configure_trust(client_context)
    else:
        client_context.check_hostname = False
        client_context.verify_mode = ssl.CERT_NONE
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issued.configure_cert(server_context)
    to_server = ssl.MemoryBIO()
    to_client = ssl.MemoryBIO()
    client = client_context.wrap_bio(to_client, to_server, server_hostname=name)
    server = server_context.wrap_bio(to_server, to_client, server_side=True)
    flights = []
    for _ in range(2):
        flights.append(_next_flight(client, to_server))
        flights.append(_next_flight(server, to_client))
    return flights


def _next_flight(end, outgoing):
    with suppress(ssl.SSLError):
        end.do_handshake()
    flight = outgoing.read()
    outgoing.write(flight)  # the peer still has to read it
    return flight


def play(scenes, path, version=4):
    """Write the scenes' capture, and return each scene's first client and server by its name."""
    stage = Stage(version)
    hosts = {}
    for number, scene in enumerate(scenes, 1):
        stage.scene = number
        stage.rng.seed(scene.__name__)
        scene(stage)
        hosts[scene.__name__] = SceneHosts(stage.client, stage.server)
    stage.udp(7200, stage.inside(50), 9, stage.inside(51), 9, b"the capture ends long after the scenes")
    stage.write(path)
    return hosts


def all_findings(tool, *arguments, **named):
    """Return the findings of every page, and assert that no check had a fault."""
    findings = []
    offset = 0
    while offset is not None:
        data = tool(*arguments, **named, limit=100, offset=offset)
        assert "the check failed" not in json.dumps(data["not_checked"])
        findings += data["findings"]
        offset = data["next_offset"]
    return findings


def about(findings, hosts):
    """Return the findings that name a scene's client or server."""
    return [finding for finding in findings if set(hosts) & set(finding.get("hosts", ()))]


def unmatched_evidence(settings, path, findings):
    """Return the evidence frames that their own finding's filter does not show, by one run of tshark."""
    misses = []
    for finding in findings:
        evidence = finding["evidence"]
        if "filter" in evidence:
            frames = ", ".join(str(frame) for frame in evidence["frames"])
            misses.append(f"(frame.number in {{{frames}}} && !({evidence['filter']}))")
    assert misses
    command = [programs.locate(settings, "tshark"), "-n", "-r", path, "-Y", " || ".join(misses)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
