"""Write an office network's hour as a pcap with known answers: make_pcap.py SESSIONS OUT [SEED].

The background is SESSIONS web visits (a DNS look-up, then HTTP or opaque TLS records), about 18 packets each. Planted
in it, at places that change with the seed: a jittered beacon, a DNS tunnel, a port scan, an FTP login, a lossy
download, a slow server and a stalled receiver. Harmless look-alikes stand beside them: NTP polling, hashed CDN names,
a busy client. Prints the answers as JSON. Packets are only written to the file; checksums are left at zero.
"""

import base64
import gzip
import hashlib
import json
import random
import socket
import string
import struct
import sys
from pathlib import Path
from typing import Any

EPOCH, HOUR, MSS, RESOLVER = 1767603600, 3600, 1400, "10.0.0.2"
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
CLIENT, SERVER = 0, 1
Answer = dict[str, Any]


class Network:
    """Collects packets in any order, and writes them in the order of time."""

    def __init__(self, seed: int = 1) -> None:
        self.rng = random.Random(seed)
        self.ports: dict[str, int] = {}
        self.packets: list[tuple[float, bytes]] = []

    def ip(self, at: float, src: str, dst: str, protocol: int, payload: bytes) -> None:
        a, b = socket.inet_aton(src), socket.inet_aton(dst)
        ident = len(self.packets) & 0xFFFF
        header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(payload), ident, 0x4000, 64, protocol, 0)
        self.packets.append((at, b"\x02\x00" + b + b"\x02\x00" + a + b"\x08\x00" + header + a + b + payload))

    def udp(self, at: float, src: str, sport: int, dst: str, dport: int, payload: bytes) -> None:
        self.ip(at, src, dst, 17, struct.pack("!HHHH", sport, dport, 8 + len(payload), 0) + payload)

    def port(self, host: str) -> int:
        self.ports[host] = self.ports.get(host, 0) + 1
        return 32768 + self.ports[host] % 28000

    def word(self) -> str:
        syllables = self.rng.randint(2, 4)
        return "".join(self.rng.choice("bcdfglmnprstv") + self.rng.choice("aeiou") for _ in range(syllables))

    def tls_record(self, size: int) -> bytes:
        return b"\x17\x03\x03" + struct.pack("!H", size) + self.rng.randbytes(size)

    def dns(self, at: float, client: str, name: str, kind: int, answer: bytes) -> None:
        labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
        question = labels + struct.pack("!BHH", 0, kind, 1)
        ident, port = self.rng.randrange(65536), self.port(client)
        record = struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(answer)) + answer
        self.udp(at, client, port, RESOLVER, 53, struct.pack("!6H", ident, 0x0100, 1, 0, 0, 0) + question)
        response = struct.pack("!6H", ident, 0x8180, 1, 1, 0, 0) + question + record
        self.udp(at + 0.004, RESOLVER, 53, client, port, response)

    def write(self, out: str | Path) -> None:
        self.packets.sort(key=lambda packet: packet[0])
        with Path(out).open("wb") as file:
            file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
            for at, frame in self.packets:
                file.write(struct.pack("<IIII", EPOCH + int(at), int(at % 1 * 1e6), len(frame), len(frame)) + frame)


class Connection:
    """A TCP connection as seen beside the client."""

    def __init__(self, net: Network, at: float, client: str, server: str, port: int, rtt: float = 0.02) -> None:
        self.net, self.at, self.rtt = net, at, rtt
        self.ends = [(client, net.port(client)), (server, port)]
        self.seq = [net.rng.randrange(2**31), net.rng.randrange(2**31)]

    def segment(
        self, side: int, flags: int, data: bytes = b"", window: int = 65535, lost: bool = False, options: bytes = b""
    ) -> None:
        (src, sport), (dst, dport) = self.ends[side], self.ends[1 - side]
        ack = self.seq[1 - side] if flags & ACK else 0
        self.at += 0.0001
        if not lost:
            header_words = 5 + len(options) // 4
            header = struct.pack(
                "!HHIIBBHHH", sport, dport, self.seq[side], ack, header_words << 4, flags, window, 0, 0
            )
            self.net.ip(self.at, src, dst, 6, header + options + data)
        self.seq[side] += len(data) + bool(flags & (SYN | FIN))

    def open(self) -> "Connection":
        self.segment(CLIENT, SYN)
        self.at += self.rtt
        self.segment(SERVER, SYN | ACK)
        self.segment(CLIENT, ACK)
        return self

    def send(self, side: int, data: bytes, lose_every: int = 0) -> None:
        self.at += self.rtt * side
        chunks = [data[i : i + MSS] for i in range(0, len(data), MSS)]
        index = 0
        while index < len(chunks):
            if lose_every and index % lose_every == lose_every - 1 and index + 1 < len(chunks):
                hole = self.seq[side]
                self.segment(side, ACK, chunks[index], lost=True)
                self.segment(side, ACK, chunks[index + 1])
                end, self.seq[side] = self.seq[side], hole
                self.segment(1 - side, ACK)
                self.at += 0.3
                self.segment(side, ACK, chunks[index])
                self.seq[side] = end
                index += 1
            else:
                self.segment(side, PSH | ACK, chunks[index])
            index += 1
            if index % 2 == 0 or index >= len(chunks):
                self.segment(1 - side, ACK)

    def get(self, host: str, path: str, body: bytes, extra: str = "", think: float = 0, lose_every: int = 0) -> None:
        self.send(CLIENT, f"GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: Mozilla/5.0\r\n\r\n".encode())
        self.at += think
        self.send(SERVER, f"HTTP/1.1 200 OK\r\n{extra}Content-Length: {len(body)}\r\n\r\n".encode() + body, lose_every)

    def close(self) -> None:
        self.segment(CLIENT, FIN | ACK)
        self.at += self.rtt
        self.segment(SERVER, FIN | ACK)
        self.segment(CLIENT, ACK)


def _visits(net: Network, count: int, clients: list[str], busy: str, sites: list[tuple[str, str]]) -> int:
    """Returns how many of them are plain HTTP."""
    rng, plain_visits = net.rng, 0
    for visit in range(count):
        client = busy if visit % 10 == 0 else rng.choice(clients)
        host, server = sites[min(int(rng.expovariate(1 / 60)), 399)]
        if visit % 25 == 0:
            host = f"d{rng.randrange(40) * 7919 + 10**9:x}.cdn-edge.example"
        at = rng.uniform(0, HOUR)
        net.dns(at, client, host, 1, socket.inet_aton(server))
        plain = rng.random() < 0.3
        link = Connection(net, at + 0.005, client, server, 80 if plain else 443, rng.uniform(0.005, 0.06)).open()
        if plain:
            body = json.dumps([{"id": rng.randbytes(8).hex(), "name": net.word()} for _ in range(rng.randint(5, 300))])
            extra = "Content-Type: application/json\r\nContent-Encoding: gzip\r\n"
            link.get(host, f"/api/{net.word()}", gzip.compress(body.encode(), 1, mtime=0), extra)
            plain_visits += 1
        else:
            link.send(CLIENT, net.tls_record(rng.randint(200, 900)))
            link.send(SERVER, net.tls_record(rng.randint(500, 16000)))
        link.close()
    return plain_visits


def _beacon(net: Network, client: str, server: str) -> Answer:
    period = net.rng.choice([30, 45, 60, 90])
    at = net.rng.uniform(0, period)
    while at < HOUR:
        link = Connection(net, at, client, server, 443).open()
        link.send(CLIENT, net.tls_record(net.rng.randint(180, 190)))
        link.send(SERVER, net.tls_record(64))
        link.close()
        at += period * net.rng.uniform(0.85, 1.15)
    return {"client": client, "server": server, "period_s": period}


def _time_polling(net: Network, client: str, server: str) -> str:
    for tick in range(0, HOUR, 64):
        net.udp(tick, client, 123, server, 123, b"\x23" + bytes(47))
        net.udp(tick + 0.02, server, 123, client, 123, b"\x24\x02" + bytes(46))
    return server


def _dns_tunnel(net: Network, client: str) -> Answer:
    domain, at = f"{net.word()}.example", net.rng.uniform(0, HOUR / 2)
    for _ in range(250):
        at += net.rng.expovariate(0.5)
        label = base64.b32encode(net.rng.randbytes(30)).decode().lower()
        net.dns(at, client, f"{label}.t.{domain}", 16, b"\x18" + base64.b64encode(net.rng.randbytes(18)))
    return {"client": client, "domain": domain}


def _port_scan(net: Network, scanner: str, target: str) -> Answer:
    at = net.rng.uniform(0, HOUR - 60)
    for step, port in enumerate(net.rng.sample(range(1, 1025), 300)):
        probe = Connection(net, at + step * 0.05, scanner, target, port)
        probe.segment(CLIENT, SYN)
        probe.segment(SERVER, RST | ACK, window=0)
    return {"scanner": scanner, "target": target, "ports": 300}


def _ftp_login(net: Network, client: str, server: str) -> Answer:
    user, password = net.word(), "".join(net.rng.choices(string.ascii_letters + string.digits, k=10))
    link = Connection(net, net.rng.uniform(0, HOUR), client, server, 21).open()
    for turn, line in enumerate(["220 ready", f"USER {user}", "331 password", f"PASS {password}", "230 welcome"]):
        link.send(1 - turn % 2, line.encode() + b"\r\n")
    link.close()
    return {"client": client, "user": user, "password": password}


def _packet_loss(net: Network, client: str, server: str) -> Answer:
    download = net.rng.randbytes(300_000)
    link = Connection(net, net.rng.uniform(0, HOUR), client, server, 80).open()
    link.get("files.example", "/report.bin", download, "Content-Type: application/octet-stream\r\n", lose_every=12)
    link.close()
    return {"client": client, "server": server, "sha256": hashlib.sha256(download).hexdigest()}


def _slow_server(net: Network, client: str, server: str) -> Answer:
    link = Connection(net, net.rng.uniform(0, HOUR), client, server, 80).open()
    link.get("erp.example", "/query", b"done", think=6)
    link.close()
    return {"client": client, "server": server, "seconds": 6}


def _zero_window(net: Network, client: str, server: str) -> Answer:
    link = Connection(net, net.rng.uniform(0, HOUR), client, server, 443).open()
    link.send(CLIENT, net.tls_record(300))
    for _ in range(5):
        link.send(SERVER, net.tls_record(8000))
        link.segment(CLIENT, ACK, window=0)
        link.at += 1.2
        link.segment(CLIENT, ACK)
    link.close()
    return {"client": client, "server": server, "seconds": 6}


def make_pcap(sessions: int, out: str | Path, seed: int = 1) -> Answer:
    """Write the capture and return its answers."""
    net = Network(seed)
    clients = [f"10.0.{1 + i // 200}.{10 + i % 200}" for i in range(120)]
    servers = [f"{block}.{i}" for block in ("192.0.2", "198.51.100", "203.0.113") for i in range(1, 255)]
    net.rng.shuffle(servers)
    sites = [(f"www.{net.word()}.example", servers.pop()) for _ in range(400)]
    cast = net.rng.sample(clients, 10)
    beaconing, tunnelling, scanner, target, ftp_user, loser, waiter, staller, busy, polling = cast
    answers = {
        "http_exchanges": _visits(net, sessions, clients, busy, sites) + 2,
        "beacon": _beacon(net, beaconing, servers.pop()),
        "harmless": {
            "ntp_server": _time_polling(net, polling, servers.pop()),
            "cdn_domain": "cdn-edge.example",
            "busy_client": busy,
        },
        "dns_tunnel": _dns_tunnel(net, tunnelling),
        "port_scan": _port_scan(net, scanner, target),
        "ftp_login": _ftp_login(net, ftp_user, servers.pop()),
        "packet_loss": _packet_loss(net, loser, servers.pop()),
        "slow_server": _slow_server(net, waiter, servers.pop()),
        "zero_window": _zero_window(net, staller, servers.pop()),
    }
    net.write(out)
    return {"packets": len(net.packets), **answers}


if __name__ == "__main__":
    print(json.dumps(make_pcap(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if len(sys.argv) > 3 else 1)))
