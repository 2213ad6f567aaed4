"""A small capture of one intrusion: a look-up, a download, then TLS beacons. Its texts are full of markup."""

import hashlib
import socket
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lab.make_pcap import CLIENT, SERVER, Connection, Network

VICTIM, SERVER_ADDRESS, DOMAIN = "10.0.1.7", "203.0.113.9", "update.badhost.example"
MARKUP = "<img src=x onerror=alert(1)>|`[a](http://x.test)"
PATH = "/get/a;b\"c'd\\e|f*<b>.exe"
URL = f"http://{DOMAIN}{PATH}"
PROGRAM = b"MZ" + bytes(58) + (64).to_bytes(4, "little") + b"PE\0\0" + bytes(range(256))
PROGRAM_SHA256 = hashlib.sha256(PROGRAM).hexdigest()
PASSWORD, TOKEN = "tulip-harbour", "k9Qz71LmPw3x"


class Intrusion(NamedTuple):
    path: Path
    certificate_sha256: str


def _certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, MARKUP)])
    validity = datetime(2025, 1, 1, tzinfo=UTC), datetime(2035, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "server.pem").write_bytes(certificate.public_bytes(pem) + private)
    return folder / "server.pem", certificate.fingerprint(hashes.SHA256()).hex()


def _hellos(pem):
    """The first flight of each side of a real TLS 1.2 handshake."""
    client, server = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(pem)
    server.maximum_version = ssl.TLSVersion.TLSv1_2
    flights = [b""]
    for context, options in ((client, {"server_hostname": DOMAIN}), (server, {"server_side": True})):
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        incoming.write(flights[-1])
        try:
            context.wrap_bio(incoming, outgoing, **options).do_handshake()
        except ssl.SSLWantReadError:
            flights.append(outgoing.read())
    return flights[1:]


def write_intrusion(folder):
    net, (pem, fingerprint) = Network(), _certificate(folder)
    net.dns(1, VICTIM, DOMAIN, 1, socket.inet_aton(SERVER_ADDRESS))
    download = Connection(net, 2, VICTIM, SERVER_ADDRESS, 80).open()
    download.get(DOMAIN, f"{PATH}?token={TOKEN}", PROGRAM, "Content-Type: application/octet-stream\r\n")
    download.close()
    hello, answer = _hellos(pem)
    for number in range(30):
        link = Connection(net, 10 + 60 * number, VICTIM, SERVER_ADDRESS, 443).open()
        link.send(CLIENT, hello)
        link.send(SERVER, answer)
        link.close()
    ftp = Connection(net, 900, VICTIM, "198.51.100.4", 21).open()
    for turn, line in enumerate(["220 ready", f"USER {MARKUP}", "331 password", f"PASS {PASSWORD}", "230 welcome"]):
        ftp.send(1 - turn % 2, line.encode() + b"\r\n")
    ftp.close()
    net.write(folder / "intrusion.pcap")
    return Intrusion(folder / "intrusion.pcap", fingerprint)
