"""A capture in which an FTP password also occurs in a host name: in DNS, and in a Host header."""

import socket

from lab.make_pcap import CLIENT, SERVER, Connection, Network

PASSWORD = "Plum7orchard"
HOST = f"{PASSWORD}.leak.test"


def leaky_capture(tmp_path_factory):
    """Its path. It is written once, so that the `shared` store indexes it once."""
    path = tmp_path_factory.getbasetemp() / "leaky.pcap"
    if path.exists():
        return path
    net = Network()
    ftp = Connection(net, 0, "10.0.0.1", "10.0.0.9", 21).open()
    ftp.send(SERVER, b"220 ready\r\n")
    ftp.send(CLIENT, b"USER ann\r\n")
    ftp.send(SERVER, b"331 password\r\n")
    ftp.send(CLIENT, f"PASS {PASSWORD}\r\n".encode())
    ftp.send(SERVER, b"230 welcome\r\n")
    net.dns(1, "10.0.0.1", HOST, 1, socket.inet_aton("192.0.2.1"))
    Connection(net, 2, "10.0.0.1", "192.0.2.1", 80).open().get(HOST, "/", b"ok")
    net.write(path)
    return path
