"""Each protocol's requests and answers, in one capture."""

import struct

import pytest

from tests.packets.fragments import fragment_last
from tests.support.scenes import snmp_message
from tests.support.wire import CLIENT, SERVER, Wire, request, response

pytestmark = pytest.mark.tshark


def pg_message(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def postgresql(wire):
    link = wire.tcp(5432)
    link.client(pg_message(b"Q", b"select * from users where pin = 4711 and name = 'ann'\0"))
    link.server(pg_message(b"E", b"SERROR\0C42P01\0Mno such table\0\0"), pg_message(b"Z", b"I"))
    link.client(pg_message(b"Q", b"begin\0"))


def mysql(wire):
    def packet(number, body):
        return struct.pack("<I", len(body) | number << 24) + body

    link = wire.tcp(3306)
    link.server(
        packet(0, b"\x0a8.0.1\0" + bytes(4) + b"saltsalt\0\x00\x02\x21\x02\x00" + bytes(13) + b"salt" * 3 + b"\0")
    )
    link.client(packet(1, struct.pack("<IIB23x", 0x200, 1 << 24, 33) + b"ann\0\0"))
    link.server(packet(2, b"\0\0\0\x02\0\0\0"))
    link.client(packet(0, b'\x03\n\tdelete from notes\r\n\twhere title = "tea"'))
    link.server(packet(1, b"\xff" + struct.pack("<H", 1146) + b"#42S02no such table"))


def redis(wire):
    link = wire.tcp(6379)
    link.client(b"*3\r\n$5\r\nblpop\r\n$4\r\njobs\r\n$1\r\n0\r\n").server(b"-OOM no room\r\n")


def mongodb(wire):
    def message(request_id, response_to, name, text, flags=0):
        member = b"\x02" + name + b"\0" + struct.pack("<I", len(text) + 1) + text + b"\0"
        body = struct.pack("<IxI", flags, len(member) + 5) + member + b"\0"
        return struct.pack("<4I", len(body) + 16, request_id, response_to, 2013) + body

    link = wire.tcp(27017)
    unacknowledged = message(3, 0, b"insert", b"logs", flags=2)
    link.client(unacknowledged + message(4, 0, b"count", b"logs")).server(message(87, 4, b"ok", b"1"))
    link.client(message(5, 0, b"drop", b"logs")).client(message(6, 0, b"ping", b"1"))
    link.server(message(88, 5, b"errmsg", b"ns not found") + message(89, 6, b"ok", b"1"))
    link.client(message(7, 0, b"find", b"notes")).server(message(90, 7, b"errmsg", b"not authorized"))


def tds(wire):
    def packet(kind, body, is_last=True, number=1):
        return struct.pack("!BBHHBB", kind, is_last, len(body) + 8, 0, number, 0) + body

    text = "no such table".encode("utf-16-le")
    error = struct.pack("<IBBH", 208, 1, 16, len(text) // 2) + text + bytes(2) + struct.pack("<I", 1)
    headers = struct.pack("<IIHQI", 22, 18, 2, 0, 1)
    link = wire.tcp(1433)
    long_text = b"\0\0\xa5" + struct.pack("<HH", 8000, 600) + bytes(600)
    call = headers + struct.pack("<H", 4) + "save".encode("utf-16-le") + bytes(2) + long_text
    link.client(packet(3, call[:504], is_last=False)).client(packet(3, call[504:], number=2))
    link.server(packet(4, b"\xfe" + bytes(12)))
    link.client(packet(1, headers + "select 1 from notes".encode("utf-16-le")))
    link.server(packet(4, b"\xaa" + struct.pack("<H", len(error)) + error))


def kafka(wire):
    def message(body):
        return struct.pack("!I", len(body)) + body

    heartbeat = struct.pack("!HHI", 12, 0, 5) + b"\0\1c" + b"\0\1g" + struct.pack("!I", 1) + b"\0\1m"
    wire.tcp(9092).client(message(heartbeat)).server(message(struct.pack("!IH", 5, 25)))


def smb2(wire):
    def message(status, flags, body):
        header = b"\xfeSMB" + struct.pack("<HHIHHIIQ", 64, 0, status, 4, 1, flags, 0, 9) + bytes(32)
        return struct.pack("!I", len(header + body)) + header + body

    link = wire.tcp(445)
    link.client(message(0, 0, struct.pack("<HH", 4, 0))).server(message(0xC0000022, 1, struct.pack("<H", 9) + bytes(7)))


def nfs(wire):
    def record(*numbers):
        return struct.pack(f"!{len(numbers) + 1}I", 0x80000000 | 4 * len(numbers), *numbers)

    def compound(xid, count, *operations):
        return record(xid, 0, 2, 100003, 4, 1, 0, 0, 0, 0, 0, 0, count, *operations)

    def reply(xid, status, count, *results):
        return record(xid, 1, 0, 0, 0, 0, status, 0, count, *results)

    root, commit, close, readlink = 24, (5, 0, 0, 0), (4, 0, 0, 0, 0, 0), 27
    acl_null = record(3, 0, 2, 100227, 3, 0, 0, 0, 0, 0)
    link = wire.tcp(2049).client(acl_null + compound(1, 3, root, *commit, *close) + compound(2, 2, root, readlink))
    link.server(reply(2, 22, 2, root, 0, readlink, 22) + reply(1, 13, 1, root, 13))

    call = struct.pack("!6I", 77, 0, 2, 100003, 3, 1) + bytes(16) + struct.pack("!I", 4) + b"file"
    wire.udp(2049, (CLIENT, call), (SERVER, struct.pack("!7I", 77, 1, 0, 0, 0, 0, 70)))


def ldap(wire):
    bind = b"\x30\x0c\x02\x01\x01\x60\x07\x02\x01\x03\x04\x00\x80\x00"
    delete, extended = b"\x30\x06\x02\x01\x02\x4a\x01a", b"\x30\x0a\x02\x01\x03\x77\x05\x80\x031.2"
    refused = b"\x30\x0c\x02\x01\x03\x78\x07\x0a\x01\x02\x04\x00\x04\x00"
    deleted = b"\x30\x0c\x02\x01\x02\x6b\x07\x0a\x01\x00\x04\x00\x04\x00"
    wire.tcp(389).client(delete).client(extended).server(refused + deleted)
    wire.tcp(389).client(bind).server(b"\x30\x0c\x02\x01\x01\x61\x07\x0a\x01\x31\x04\x00\x04\x00")


def sip(wire):
    def message(line, cseq=b"1 REGISTER"):
        return line + b"\r\nCall-ID: c1\r\nCSeq: " + cseq + b"\r\nContent-Length: 0\r\n\r\n"

    link = wire.tcp(5060)
    link.client(message(b"INVITE sip:pbx.test SIP/2.0", b"2 INVITE"))
    link.server(message(b"SIP/2.0 100 Trying", b"2 INVITE") + message(b"SIP/2.0 200 OK", b"2 INVITE"))
    link.client(message(b"ACK sip:pbx.test SIP/2.0", b"2 ACK") + message(b"BYE sip:pbx.test SIP/2.0", b"3 BYE"))
    link.server(message(b"SIP/2.0 200 OK", b"3 BYE") + message(b"NOTIFY sip:ann.test SIP/2.0", b"1 NOTIFY"))

    register = (CLIENT, message(b"REGISTER sip:pbx.test SIP/2.0"))
    answers = [(SERVER, message(b"SIP/2.0 100 Trying")), (SERVER, message(b"SIP/2.0 403 Forbidden"))]
    wire.udp(5060, register, register, *answers)
    wire.udp(5060, (CLIENT, b"OPTIONS sip:pbx.test SIP/2.0\r\nCall-ID: c2\r\nCSeq: 1 OPTIONS\r\n\r\n"))
    fragment_last(wire, 32)


def radius(wire):
    def message(code, authenticator):
        return struct.pack("!BBH16s", code, 9, 20, authenticator)

    lost, later = (CLIENT, message(1, b"lost")), (CLIENT, message(1, b"later"))  # the same identifier
    wire.udp(1812, lost, lost, later, (SERVER, message(3, b"answer")))


def smtp(wire):
    link = wire.tcp(25)
    link.talk(b"220 mx.test", b"EHLO pc.test", b"502 no", b"HELO pc.test", b"250 mx.test", b"AUTH LOGIN")
    link.talk(b"334 VXNlcm5hbWU6", b"YW5u", b"334 UGFzc3dvcmQ6", b"c2VjcmV0", b"535 5.7.8 wrong password")
    link.client(b"MAIL FROM:<a@pc.test>\r\nRCPT TO:<b@mx.test>\r\n").server(b"250 ok\r\n451 4.7.1 Greylisted\r\n")
    link.client(b"NOOP\r\n").server(b'500 unrecognized: "c2VjcmV0"\r\n')
    link.client(b"RSET\r\n").server(b"250 ok\r\n").server(b"421 idle for too long\r\n")


def mqtt(wire):
    connect = b"\x10\x0d\0\4MQTT\4\2\0\x3c\0\1a"
    link = wire.tcp(1883).client(connect).server(b"\x20\2\0\0")
    unacknowledged, acknowledged, subscribe = b"\x30\4\0\1tm", b"\x32\6\0\1t\0\7m", b"\x82\6\0\x08\0\1t\0"
    link.client(unacknowledged + acknowledged + subscribe).server(acknowledged + b"\x90\3\0\x08\0")
    link.client(b"\xc0\0").server(b"\xd0\0")
    wire.tcp(1883).client(connect).server(b"\x20\2\0\5")


def snmp(wire):
    no_such_name, no_access = 2, 6
    get = (CLIENT, snmp_message(0, 1)), (SERVER, snmp_message(2, 1, no_such_name))
    wire.udp(161, *get, (CLIENT, snmp_message(3, 2)), (SERVER, snmp_message(2, 2, no_access)))


def http(wire):
    wire.tcp(80).client(request("/notes/17?q=tea")).server(response(status="404 Not Found"))


EXPECTED = {
    postgresql: [
        ["SELECT", "select * from users where pin = ? and name = ?", "42p01 no such table", True],
        ["BEGIN", "begin", None, False],
    ],
    mysql: [["login", "", None, True], ["DELETE", "delete from notes where title = ?", "1146 no such table", True]],
    redis: [["BLPOP", "BLPOP ?", "oom no room", True]],
    mongodb: [
        ["insert", "insert", None, False],
        ["command", "", None, True],
        ["drop", "drop", None, True],
        ["ping", "ping", None, True],
        ["find", "find", "not authorized", True],
    ],
    tds: [["EXECUTE", "EXECUTE save", None, True], ["SELECT", "select ? from notes", "208 no such table", True]],
    kafka: [["Heartbeat", "", "unknown member", True]],
    smb2: [["Tree Disconnect", "", "status_access_denied", True]],
    nfs: [
        ["COMMIT", "", "err_access", True],
        ["READLINK", "", "err_inval", True],
        ["GETATTR", "", "err_stale", True],
    ],
    ldap: [
        ["delete", "", None, True],
        ["extended", "", "protocolerror", True],
        ["bind", "", "invalidcredentials", True],
    ],
    sip: [
        ["INVITE", "", None, True],
        ["BYE", "", None, True],
        ["NOTIFY", "", None, False],
        ["REGISTER", "", "403 forbidden", True],
        ["OPTIONS", "", None, False],
    ],
    radius: [["Access-Request", "", None, False], ["Access-Request", "", "access-reject", True]],
    smtp: [
        ["EHLO", "", None, True],
        ["HELO", "", None, True],
        ["AUTH", "", "535 5.7.8 wrong password", True],
        ["MAIL RCPT", "", "451 4.7.1 greylisted", True],
        ["NOOP", "", "500 unrecognized:", True],
        ["RSET", "", None, True],
    ],
    mqtt: [
        ["CONNECT", "", None, True],
        ["PUBLISH", "", None, False],
        ["SUBSCRIBE", "", None, True],
        ["PINGREQ", "", None, True],
        ["CONNECT", "", "connection refused: not authorized", True],
    ],
    snmp: [["get", "", None, True], ["set", "", "noaccess", True]],
    http: [["GET", "/notes/{id}", "404 not found", True]],
}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    wire = Wire()
    for build in EXPECTED:
        build(wire)
    path = tmp_path_factory.mktemp("transactions") / "all.pcap"
    wire.write(path)
    return path


def test_each_request_is_a_row_with_its_answer_and_without_literals(shared, capture):
    # Wireshark's versions differ in the case of their names for errors.
    columns = "protocol, operation, statement, lower(error), latency NOT NULL"
    query = f"SELECT {columns} FROM transactions ORDER BY request_frame"
    rows = shared.query_sql(capture, query, limit=100)["rows"]
    assert rows == [[build.__name__, *row] for build in EXPECTED for row in EXPECTED[build]]


def test_a_mongodb_write_that_wants_no_answer_is_not_missing_one(shared, capture):
    query = "SELECT operation FROM transactions WHERE protocol = 'mongodb' AND may_block"
    assert shared.query_sql(capture, query)["rows"] == [["insert"]]


def test_reveal_shows_the_literals(shared, capture):
    query = "SELECT statement FROM transactions WHERE protocol IN ('postgresql', 'redis') ORDER BY request_frame"
    rows = shared.query_sql(capture, query, reveal=True)["rows"]
    assert rows == [["select * from users where pin = 4711 and name = 'ann'"], ["begin"], ["blpop jobs 0"]]


def test_prepared_statements_and_refusals_are_read_on_any_port(shared, tmp_path):
    wire = Wire()
    link = wire.tcp(6432)
    for name, sql in ((b"s1", b"select a from one where id = $1"), (b"s2", b"select b from two")):
        link.client(pg_message(b"P", name + b"\0" + sql + bytes(3)) + pg_message(b"S", b"")).server(
            pg_message(b"Z", b"I")
        )
    link.client(pg_message(b"B", b"\0s1\0" + bytes(6)) + pg_message(b"E", bytes(5)) + pg_message(b"S", b""))
    link = wire.tcp(7001)
    link.client(b"*4\r\n$6\r\nCLIENT\r\n$7\r\nSETINFO\r\n$1\r\na\r\n$1\r\nb\r\n").server(b"-ERR unknown subcommand\r\n")
    link.client(b"*3\r\n$6\r\nBF.ADD\r\n$1\r\nk\r\n$5\r\nhello\r\n").server(b"-ERR unknown command\r\n")
    wire.tcp(7001).server(b"-ERR max number of clients reached\r\n")
    query = "SELECT operation, statement, error FROM transactions ORDER BY request_frame"
    assert shared.query_sql(wire.write(tmp_path / "ports.pcap"), query)["rows"] == [
        ["PREPARE", "select a from one where id = $1", None],
        ["PREPARE", "select b from two", None],
        ["SELECT", "select a from one where id = $1", None],
        ["CLIENT SETINFO", "CLIENT SETINFO ?", None],
        ["BF.ADD", "BF.ADD ?", "ERR unknown command"],
        ["connect", "", "ERR max number of clients reached"],
    ]


def test_a_database_is_summarised_by_its_statements(shared, capture):
    views = shared.analyze_protocol(capture, "postgresql")
    assert "select * from users where pin = ? and name = ?" in str(views)
    assert "42P01 no such table" in str(views)
    assert "4711" not in str(views)


@pytest.mark.parametrize(
    "build", [mysql, redis, mongodb, tds, kafka, nfs, ldap, radius], ids=lambda each: each.__name__
)
def test_a_summary_has_the_protocols_error(shared, capture, build):
    errors = shared.analyze_protocol(capture, build.__name__, view="errors")
    assert EXPECTED[build][-1][2] in str(errors).lower()


def test_errors_are_findings(shared, capture):
    findings = shared.diagnose(capture, limit=50)["findings"]
    errors = [finding["summary"] for finding in findings if finding["kind"] == "protocol_error"]
    for protocol in EXPECTED.keys() - {http}:
        assert any(f"in {protocol.__name__} with an error" in summary for summary in errors), protocol.__name__
