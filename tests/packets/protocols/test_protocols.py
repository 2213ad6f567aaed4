# ruff: noqa: E501
"""Each protocol's summary holds the real values of a capture."""

import struct

import pytest
from scapy.contrib import modbus, mqtt
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import ARP, Ether

from capsift.packets.protocols import PROTOCOLS
from capsift.tools import all_tools
from lab.make_pcap import CLIENT, SERVER, Connection, Network
from tests.support.client import column, rows
from tests.support.files import EXAMPLES, SESSION_HAR, corpus
from tests.support.indexes import opened, wireshark
from tests.support.leaky_capture import leaky_capture

PASSWORD = "hunter2-on-the-wire"


def talk(net, at, port, *turns):
    """Turns alternate, and the client has the first. None skips a turn."""
    link = Connection(net, at, "10.0.0.1", "10.0.0.9", port).open()
    for number, turn in enumerate(turns):
        if turn is not None:
            link.send(
                SERVER if number % 2 else CLIENT, turn.encode() + b"\r\n" if isinstance(turn, str) else bytes(turn)
            )
    link.close()


def _post(path, body, response=b""):
    head = b"%b\r\nContent-Type: application/dns-message\r\nContent-Length: %d\r\n\r\n"
    start = b"POST %b HTTP/1.1\r\nHost: resolver.test" % path
    return head % (start, len(body)) + body, head % (b"HTTP/1.1 200 OK", len(response)) + response


def _der(tag, *parts):
    content = b"".join(parts)
    return bytes([tag, len(content)]) + content


def _sequence(fields):
    return _der(0x30, *(_der(0xA0 + number, value) for number, value in fields.items()))


def _integer(value):
    return _der(2, bytes([value]))


def _kerberos_logon(account):
    name = _sequence({0: _integer(1), 1: _der(0x30, _der(0x1B, account))})
    body = _sequence({0: _der(3, bytes(5)), 1: name, 2: _der(0x1B, b"A.TEST")})
    return _der(0x6A, _sequence({1: _integer(5), 2: _integer(10), 4: body}))


def _kerberos_error(code):
    time = _der(0x18, b"20240101000000Z")
    return _der(0x7E, _sequence({0: _integer(5), 1: _integer(30), 4: time, 5: _integer(0), 6: _integer(code)}))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The protocols that the corpus lacks."""
    net = Network()
    mail = ["EHLO pc", "250 mx", "MAIL FROM:<ann@a.test>", "250 ok", "RCPT TO:<nobody@b.test>", "550 no such user"]
    mail += [
        "RCPT TO:<bob@b.test>",
        "250 ok",
        "DATA",
        "354 go on",
        "From: ann@a.test\r\nSubject: Lunch\r\n\r\nNoon?\r\n.",
    ]
    pipelined = "RSET\r\nMAIL FROM:<cy@c.test>\r\nRCPT TO:<di@d.test>"
    talk(net, 0, 25, None, "220 mx ready", *mail, "250 queued", pipelined, "250 ok")
    files = ["USER ann", "331 password", f"PASS {PASSWORD}", "230 welcome", "RETR plan.txt", "226 done"]
    talk(net, 1, 21, None, "220 ready", *files, f"DELE {PASSWORD}.txt", "550 denied")
    connect = mqtt.MQTTConnect(protoname="MQTT", protolevel=4, clientId="meter-7", usernameflag=1, username="plant")
    subscribe = mqtt.MQTTSubscribe(msgid=1, topics=[mqtt.MQTTTopicQOS(topic="orders/#", QOS=0)])
    publish = mqtt.MQTT(QOS=1, RETAIN=1) / mqtt.MQTTPublish(topic="hall/heat", msgid=2, value="21")
    broker = [mqtt.MQTT() / connect, mqtt.MQTT() / mqtt.MQTTConnack(), mqtt.MQTT(QOS=1) / subscribe, None]
    pair = mqtt.MQTTSubscribe(msgid=3, topics=[mqtt.MQTTTopicQOS(topic=name) for name in ("a", "b")])
    together = bytes(mqtt.MQTT(QOS=1) / pair) + bytes(mqtt.MQTT() / mqtt.MQTTPublish(topic="door", value="shut"))
    talk(net, 2, 1883, *broker, bytes(publish) * 2, None, together)
    ask, answer = modbus.ModbusADURequest(unitId=3), modbus.ModbusADUResponse(unitId=3)
    read = ask / modbus.ModbusPDU03ReadHoldingRegistersRequest(startAddr=100, quantity=1)
    write = ask / modbus.ModbusPDU06WriteSingleRegisterRequest(registerAddr=40, registerValue=1500)
    refusal = answer / modbus.ModbusPDU06WriteSingleRegisterError(exceptCode=2)
    talk(net, 3, 502, read, answer / modbus.ModbusPDU03ReadHoldingRegistersResponse(registerVal=[7]), write, refusal)
    read_and_write = modbus.ModbusPDU17ReadWriteMultipleRegistersRequest(
        writeStartingAddr=14, writeRegistersValue=[255, 254]
    )
    ten_coils = struct.pack("!BHHB", 15, 19, 10, 2) + b"\xcd\x01"
    eighty_coils = struct.pack("!BHHB", 15, 200, 80, 10) + b"\x01\x08" + bytes(8)  # too many for a 64-bit number
    masks = struct.pack("!BHHH", 22, 4, 0x00F2, 0x0025)
    talk(net, 3.5, 502, ask / read_and_write, None, ask / ten_coils, None, ask / eighty_coils, None, ask / masks)
    question = DNSQR(qname="hidden.test")
    found = DNS(qr=1, qd=question, an=DNSRR(rrname="hidden.test", rdata="192.0.2.5"))
    talk(net, 4, 80, *_post(b"/dns-query", bytes(DNS(qd=question)), bytes(found)))
    for at, mac in ((5, "02:00:00:00:00:0a"), (6, "02:00:00:00:00:0b")):
        claim = ARP(op=2, psrc="10.0.0.254", hwsrc=mac, pdst="10.0.0.1")
        net.packets.append((at, bytes(Ether(src=mac, dst="ff:ff:ff:ff:ff:ff") / claim)))
    too_big = ICMP(type=3, code=4, nexthopmtu=1400) / IP(src="10.0.0.1", dst="192.0.2.7") / UDP(sport=40000, dport=9)
    net.ip(7, "10.0.0.254", "10.0.0.1", 1, bytes(too_big))
    for at, port, account, code in ((8, 50001, b"ann", 18), (8.1, 50002, b"bob", 6)):  # both are under way at once
        net.udp(at, "10.0.0.1", port, "10.0.0.9", 88, _kerberos_logon(account))
        net.udp(at + 0.5, "10.0.0.9", 88, "10.0.0.1", port, _kerberos_error(code))
    net.write(path := tmp_path_factory.mktemp("protocols") / "written.pcap")
    return path


# fmt: off
EXPECTED = [
    ("dns", "dns.cap", "names", {"name": "www.netbsd.org", "type": "A", "answers": ["204.152.190.12"]}),
    ("dns", "dns.cap", "failures", {"name": "www.example.notginh", "outcome": "NXDOMAIN", "frame": 21}),
    ("doh", "written", "resolvers", {"server_name": "resolver.test", "evidence": "DNS messages in HTTP"}),
    ("doh", "written", "names", {"name": "hidden.test", "answers": ["192.0.2.5"]}),
    ("dhcp", "dhcp-big-endian.pcapng", "clients", {"mac": "00:0b:82:01:fc:42", "address": "192.168.0.10", "lease_s": 3600}),
    ("arp", "written", "addresses", {"address": "10.0.0.254", "conflict": True, "claims": 2}),
    ("icmp", "dns-icmp.pcapng.gz", "pings", {"dst": "8.8.4.4", "sent": 3, "answered": 1, "max_ms": 338.612}),
    ("icmp", "written", "errors", {"kind": "fragmentation needed", "target": "192.0.2.7:9", "mtu": 1400}),
    ("tcp", "http-retransmissions.pcap", "troubled", {"stream": 9, "lost_segments": 3}),
    ("tls", "session", "servers", {"sni": "id.test", "decrypted": 2, "ciphers": ["TLS_AES_128_GCM_SHA256"], "alpn": ["h2"]}),
    ("tls", "session", "certificates", {"names": ["shop.test", "id.test", "api.shop.test", "push.shop.test"], "in_date": True}),
    ("tls", "session", "fingerprints", {"ja3": "69b2d9768e52bace7de92b191e693533", "frame": 4}),
    ("tls", "session", "alerts", {"alert": "Certificate Unknown", "sent_by": "client", "sni": "shop.test"}),
    ("quic", "quic-ping.pcap", "sessions", {"sni": "example.ulfheim.net", "alpn": "ping/1.0", "decrypted": True}),
    ("wireguard", "wireguard-dsb.pcapng", "peers", {"peer_b": "10.9.0.2:51820", "handshakes_answered": 2, "data_packets": 18}),
    ("http", "http-retransmissions.pcap", "statuses", {"status": 200, "requests": 40}),
    ("http", "http-redirects.pcapng", "statuses", {"status": 302, "requests": 31}),
    ("http", "written", "hosts", {"host": "resolver.test", "requests": 1, "versions": ["HTTP/1"]}),
    ("websocket", "session", "sockets", {"url": "wss://push.shop.test/chat", "sent": 1, "received": 1, "compressed": True}),
    ("grpc", "grpc", "methods", {"method": "shop.Orders/Watch", "messages_sent": 1, "messages_received": 3}),
    ("grpc", "grpc", "errors", {"method": "shop.Orders/Cancel", "error": "grpc-status 9 FAILED_PRECONDITION already shipped"}),
    ("smtp", "written", "mails", {"sender": "ann@a.test", "recipients": ["nobody@b.test", "bob@b.test"], "subject": "Lunch", "reply": 250}),
    ("smtp", "written", "mails", {"sender": "cy@c.test", "recipients": ["di@d.test"]}),
    ("smtp", "written", "errors", {"code": 550, "count": 1}),
    ("ftp", "written", "sessions", {"user": "ann", "login": "succeeded", "transfers": 1}),
    ("ftp", "written", "files", {"command": "RETR", "path": "plan.txt", "reply": 226}),
    ("smb", "smb3.pcap", "sessions", {"dialect": "SMB 3.0", "accounts": ["SUSE\\administrator"], "encrypted_packets": 44}),
    ("kerberos", "kerberos.pcap.gz", "tickets", {"account": "xp1$", "service": "cifs/VPC-W2K3ENT", "cipher": "eTYPE-ARCFOUR-HMAC-MD5"}),
    ("kerberos", "kerberos.pcap.gz", "errors", {"error": "eRR-ETYPE-NOSUPP", "account": "des"}),
    ("kerberos", "written", "errors", {"error": "eRR-CLIENT-REVOKED", "account": "ann"}),
    ("sip", "sip-rtp-g711.pcap", "calls", {"callee": "sip:test@10.0.2.15:5060", "outcome": "completed", "talk_s": 8.499}),
    ("rtp", "sip-rtp-g711.pcap", "media", {"codec": "PCMA", "packets": 414, "lost": 0, "max_jitter_ms": 0.019}),
    ("mqtt", "written", "topics", {"topic": "door", "published": 1, "qos": [0]}),
    ("mqtt", "written", "topics", {"topic": "hall/heat", "published": 2, "qos": [1], "retained": True}),
    ("mqtt", "written", "clients", {"client_id": "meter-7", "user": "plant", "result": "Connection Accepted", "subscriptions": ["a", "b", "orders/#"]}),
    ("coap", "coap-cbor.pcap", "resources", {"method": "POST", "requests": 82, "replies": ["4.05 Method Not Allowed"]}),
    ("modbus", "written", "writes", {"unit": 3, "function": "Write Single Register", "address": 40, "values": [1500]}),
    ("modbus", "written", "writes", {"address": 14, "values": [255, 254]}),
    ("modbus", "written", "writes", {"address": 19, "values": [1, 0, 1, 1, 0, 0, 1, 1, 1, 0]}),
    ("modbus", "written", "writes", {"address": 200, "values": [1, *[0] * 10, 1, "… 68 more"]}),
    ("modbus", "written", "writes", {"address": 4, "values": [0x00F2, 0x0025]}),
    ("modbus", "written", "functions", {"function": "Write Single Register", "exceptions": ["Illegal data address"]}),
    ("s7comm", "s7comm.pcap", "operations", {"plc": "192.168.1.40", "service": "Time functions", "requests": 6}),
    ("dnp3", "dnp3.pcap", "controls", {"to_station": 3, "function": "Operate", "points": [1], "operations": ["Latch On"]}),
    ("wifi", "wifi-wpa-induction.pcap.gz", "networks", {"ssid": "Coherer", "channel": 1, "key_management": ["PSK"]}),
    ("wifi", "wifi-wpa-induction.pcap.gz", "stations", {"station": "00:0d:93:82:36:3a", "handshake_steps": [1, 2, 3, 4]}),
    ("zigbee", "zigbee-join.pcap.gz", "joining", {"command": "Association Request", "src": "00:1c:da:ff:ff:00:20:07"}),
    ("zigbee", "zigbee-join.pcap.gz", "links", {"src": "0x0000", "dst": "0x2c4d", "frames": 5, "secured": 4}),
    ("ble", "ble-advertising.pcapng", "devices", {"address": "48:ca:43:3a:34:05", "names": ["DIY-sensor"], "packets": 13}),
]
# fmt: on


@pytest.mark.tshark
@pytest.mark.parametrize(("protocol", "source", "view", "expected"), EXPECTED, ids=[f"{e[0]}-{e[2]}" for e in EXPECTED])
def test_a_summary_holds_real_values(shared, written, protocol, source, view, expected):
    ours = {"written": written, "session": EXAMPLES / "session.pcapng", "grpc": EXAMPLES / "grpc.pcapng"}
    name = opened(shared, ours.get(source) or corpus(f"pcap/{source}"))
    found = rows(shared.analyze_protocol(name, protocol, view))
    assert expected in [{name: row[name] for name in expected} for row in found]


@pytest.mark.tshark
def test_retransmissions_are_counted_alike_with_every_version_of_wireshark(shared):
    capture = corpus("pcap/http-retransmissions.pcap")
    troubled = {row["stream"]: row for row in rows(shared.analyze_protocol(capture, "tcp", "troubled"))}
    # Seven segments fill their gaps two round trips late or more. Wireshark 4.0 agrees; 4.6 calls four of them out of order.
    assert troubled[9]["retransmissions"] == 7


@pytest.mark.tshark
def test_counts_that_depend_on_the_version_of_wireshark(shared):
    # Wireshark 4.0 decrypts 128 of this station's frames, and later versions more.
    name = opened(shared, corpus("pcap/wifi-wpa-induction.pcap.gz"))
    assert shared.analyze_protocol(name, "wifi")["data_frames"] == 285  # 22 of them hold ICMP errors
    busiest = rows(shared.analyze_protocol(name, "wifi", "stations"))[0]
    assert busiest["station"] == "00:0d:93:82:36:3a"
    assert 128 <= busiest["readable"] <= busiest["data_frames"]


@pytest.mark.tshark
def test_a_router_behind_the_access_point_is_no_station(shared):
    name = opened(shared, corpus("pcap/wifi-wpa-induction.pcap.gz"))
    assert "00:0c:41:82:b2:53" not in column(shared.analyze_protocol(name, "wifi", "stations"), "station")


def test_every_protocol_is_offered_and_tested():
    offered = all_tools()["analyze_protocol"].input_schema()["properties"]["protocol"]["enum"]
    assert offered == sorted(PROTOCOLS)
    tested_with_transactions = {"postgresql", "mysql", "redis", "mongodb", "tds", "kafka", "nfs", "ldap", "radius"}
    others = [protocol for protocol in PROTOCOLS if protocol not in tested_with_transactions]
    assert others == list(dict.fromkeys(protocol for protocol, *_ in EXPECTED))


@pytest.mark.tshark
def test_every_view_runs_and_an_absent_protocol_is_said_to_be_absent(shared, written):
    replies = {protocol: shared.analyze_protocol(written, protocol) for protocol in PROTOCOLS}
    absent = {name for name, reply in replies.items() if any(f"found no {name}" in note for note in reply["coverage"])}
    present = {"dns", "doh", "arp", "icmp", "tcp", "http", "smtp", "ftp", "mqtt", "modbus", "kerberos"}
    assert replies.keys() - absent == present
    assert replies["modbus"]["views"]["writes"]["total"] == replies["modbus"]["writes"] == 5


@pytest.mark.tshark
def test_a_password_shows_in_no_view(shared, written):
    text = str(shared.analyze_protocol(written, "ftp"))
    assert PASSWORD not in text and "<REDACTED" in text


@pytest.mark.tshark
def test_tcp_health_agrees_with_tshark(shared):
    capture = corpus("pcap/http-retransmissions.pcap")
    health = shared.analyze_protocol(capture, "tcp")
    assert health["duplicate_acks"] == len(
        wireshark("tshark", "-r", capture, "-Ytcp.analysis.duplicate_ack").splitlines()
    )


@pytest.mark.tshark
def test_wrong_arguments_are_errors(shared, written):
    assert "Did you mean files?" in shared.error("analyze_protocol", written, "ftp", "file")
    assert "Choose from dns, " in shared.error("analyze_protocol", written, "gopher")
    assert "no packets" in shared.error("analyze_protocol", SESSION_HAR, "dns")


@pytest.mark.tshark
def test_a_password_in_a_dns_name_is_masked(shared, tmp_path_factory):
    (name,) = column(shared.analyze_protocol(leaky_capture(tmp_path_factory), "dns"), "name")
    assert name.startswith("<REDACTED") and name.endswith(">.leak.test")


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_password_garbles_none_of_our_words(shared, tmp_path):
    net = Network()
    talk(net, 0, 21, None, "220 ready", "USER ann", "331 password", "PASS succeeded", "230 welcome")
    net.write(capture := tmp_path / "word.pcap")
    assert column(shared.analyze_protocol(capture, "ftp"), "login") == ["succeeded"]
