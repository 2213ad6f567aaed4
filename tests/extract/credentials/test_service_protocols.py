"""The passwords of caches, cameras and message brokers are found, and hidden in their streams."""

# ruff: noqa: E501

from base64 import b64encode

import pytest

from tests.support.client import column
from tests.support.wire import Wire

pytestmark = pytest.mark.tshark

SECRET = b"plum7"


def array(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)


def mysql_packet(number, body):
    return len(body).to_bytes(3, "little") + bytes([number]) + body


def pg_message(kind, body):
    return kind + (len(body) + 4).to_bytes(4) + body


def memcached_set(key, value):
    return b"set %b 0 0 %d\r\n%b\r\n" % (key, len(value), value)


MYSQL_GREETING = mysql_packet(0, b"\x0a8.0.1\0")
MYSQL_FLAGS = b"\x84\xa2\xbf\0\0\0\0\1\x08" + bytes(23)
PG_STARTUP = pg_message(b"", b"\0\3\0\0database\0shop\0user\0ann\0\0")
PLAIN = b"\0ann\0" + SECRET
BASIC = b64encode(b"ann:" + SECRET)
XMPP = b"<stream:stream to='a.test'><auth xmlns='urn:x' mechanism='PLAIN'>%b</auth>" % b64encode(PLAIN)
# Port, what client and server say in turn, and the protocol, user and outcome of the login.
LOGINS = [
    (6379, [array(b"hello", b"3", b"auth", b"ann", SECRET), b"%1\r\n+a\r\n+b\r\n"], "redis ann succeeded"),
    (6380, [b"PING\r\n", b"-NOAUTH\r\n", b"AUTH %b\r\n" % SECRET, b"-WRONGPASS\r\n"], "redis  failed"),
    (554, [b"PLAY rtsp://a RTSP/1.0\r\nAuthorization: Basic %b\r\n\r\n" % BASIC, b"RTSP/1.0 401 No\r\n\r\n"], "rtsp ann failed"),
    (119, [b"", b"200 hi\r\n", b"AUTHINFO USER ann\r\n", b"381 more\r\n", b"AUTHINFO PASS %b\r\n" % SECRET, b"281 in\r\n"], "nntp ann succeeded"),
    (5222, [XMPP, b"<success xmlns='urn:x'/>"], "xmpp ann succeeded"),
    (5672, [b"AMQP\0\0\x09\1\1\0\0\0\0\0\x22\0\x0a\0\x0b\0\0\0\0\5PLAIN\0\0\0\x0a%b\5en_US\xce" % PLAIN, b"\1\0\0\0\0\0\x77\0\x0a\0\x32\1\x93"], "amqp ann failed"),
    (5673, [b"AMQP\0\0\x09\1\1\0\0\0\0\0\x3c\0\x0a\0\x0b\0\0\0\0\x08AMQPLAIN\0\0\0\x21\5LOGINS\0\0\0\3ann\x08PASSWORDS\0\0\0\5%b\5en_US\xce" % SECRET], "amqp ann unknown"),
    (6667, [b"NICK ann\r\nAUTHENTICATE PLAIN\r\n", b"AUTHENTICATE +\r\n", b"AUTHENTICATE %b\r\n" % b64encode(PLAIN), b"@time=1 :a.test 903 ann :in\r\n"], "irc ann succeeded"),
    (6668, [b"PASS :%b\r\nNICK bo\r\nUSER b 0 * :B\r\n" % SECRET, b":a.test 464 * :no\r\n"], "irc bo failed"),
    (6669, [b"NICK cy\r\nPRIVMSG NickServ :IDENTIFY %b\r\n" % SECRET, b":NickServ!s@s NOTICE cy :You are now identified for cy.\r\n"], "irc cy succeeded"),
    (6670, [b"NICK x\r\nNS LOGIN di %b\r\nPRIVMSG bo :identify yourself\r\n" % SECRET, b":NickServ!s@s NOTICE x :Invalid password for di.\r\n"], "irc di failed"),
    (6671, [b"OPER boss %b\r\n" % SECRET, b":a.test 381 x :You are now an IRC Operator\r\n"], "irc boss succeeded"),
    (6672, [b"NICK ed\r\nCS REGISTER #tea room\r\nNS REGISTER %b ed@a.test\r\n" % SECRET], "irc ed unknown"),
    (6383, [b'AUTH "quoted" "%b"\r\n' % SECRET, b"+OK\r\n"], "redis quoted succeeded"),
    (6384, [b"auth  spaced   '%b' \r\n" % SECRET, b"+OK\r\n"], "redis spaced succeeded"),
    (6385, [b"HELLO 3 AUTH named %b SETNAME app\r\n" % SECRET, b"%0\r\n"], "redis named succeeded"),
    (6386, [b'HELLO 3 SETNAME app AUTH escaped "plum\\x37"\r\n', b"%0\r\n"], "redis escaped succeeded"),
    (6387, [array(b"HELLO", b"3", b"SETNAME", b"app", b"AUTH", b"late", SECRET), b"%0\r\n"], "redis late succeeded"),
    (4223, [b'CONNECT {"auth_token":"%b","user":"both","pass":"plum\\u0037"}\r\n' % SECRET, b"PONG\r\n"], "nats both succeeded"),
    (6381, [array(b"PING") + array(b"AUTH", b"pip", SECRET), b"-NOAUTH\r\n+OK\r\n"], "redis pip succeeded"),
    (6382, [array(b"MGET", b"a") + array(b"AUTH", b"pip", SECRET), b"*1\r\n$3\r\n\r\n+\r\n-WRONGPASS\r\n"], "redis pip failed"),
    (6432, [PG_STARTUP, pg_message(b"R", b"\0\0\0\3"), pg_message(b"p", SECRET + b"\0"), pg_message(b"E", b"SFATAL\0C28P01\0\0")], "pgsql ann failed"),
    (5432, [pg_message(b"p", SECRET + b"\0"), pg_message(b"R", bytes(4))], "pgsql  succeeded"),
    (3306, [b"", MYSQL_GREETING, mysql_packet(1, MYSQL_FLAGS + b"ann\0\0"), mysql_packet(2, b"\xfedialog\0"), mysql_packet(3, SECRET + b"\0"), mysql_packet(4, bytes(7))], "mysql ann succeeded"),
    (4190, [b"", b"OK\r\n", b'AUTHENTICATE "PLAIN" {16+}\r\n%b\r\n' % b64encode(PLAIN), b'NO "no"\r\n'], "managesieve ann failed"),
    (4191, [b'AUTHENTICATE "LOGIN"\r\n', b'"VXNl"\r\n', b'"Ym8="\r\n', b'"UGFz"\r\n', b"{8+}\r\n%b\r\n" % b64encode(SECRET), b"OK\r\n"], "managesieve bo succeeded"),
    (11211, [b"\x80\x21\0\5\0\0\0\0\0\0\0\x0f" + bytes(12) + b"PLAIN" + PLAIN, b"\x81\x21\0\0\0\0\0\x20" + bytes(16)], "memcached ann failed"),
    (11212, [memcached_set(b"auth", b"bo " + SECRET), b"STORED\r\n"], "memcached bo succeeded"),
    (11213, [memcached_set(b"k", b"cy " + SECRET), b"CLIENT_ERROR authentication failure\r\n"], "memcached cy failed"),
    (11214, [b"get a\r\n", b"CLIENT_ERROR unauthenticated\r\n", memcached_set(b"k", b"di " + SECRET), b"STORED\r\n", memcached_set(b"k", b"two words"), b"STORED\r\n"], "memcached di succeeded"),
    (61613, [b"CONNECT\nlogin:ann\npasscode:%b\n\n\0" % SECRET, b"CONNECTED\n\n\0"], "stomp ann succeeded"),
    (4222, [b'CONNECT {"user":"ann","pass":"%b"}\r\n' % SECRET, b"-ERR 'no'\r\n"], "nats ann failed"),
    (4222, [b'CONNECT {"user":"a\\u0026b","pass":"%b"}\r\n' % SECRET, b"PONG\r\n"], "nats a&b succeeded"),
    (23, [b"", b"login: ", b"ann\r\n", b"$ ", b"su\r\n", b"Password: ", SECRET + b"\r\n", b"# "], "telnet  succeeded"),
    (2323, [b"", b"login: ", b"ann\r\n", b"Password: ", b"\r\n", b"sw> ", b"enable\r\n", b"Password: ", SECRET + b"\r\n", b"sw# "], "telnet  succeeded"),
]  # fmt: skip


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    wire = Wire()
    for port, said, _ in LOGINS:
        link = wire.tcp(port)
        for turn, data in enumerate(said):
            (link.server if turn % 2 else link.client)(data)
    return wire.write(tmp_path_factory.mktemp("wire") / "services.pcap")


def test_each_is_found(shared, capture):
    found = shared.extract_credentials(capture, reveal=True)["credentials"]
    assert sorted(f"{each['protocol']} {each.get('user') or ''} {each['outcome']}" for each in found) == sorted(
        expected for *_, expected in LOGINS
    )
    assert {each["secret"] for each in found} == {SECRET.decode()}


@pytest.mark.parametrize("stream", range(len(LOGINS)))
def test_each_is_hidden(shared, capture, stream):
    text = "".join(column(shared.follow_stream(capture, "tcp", stream), "text")).encode()
    assert b"<REDACTED len=5" in text
    assert not any(spelling in text for spelling in (b"plum", BASIC, b64encode(PLAIN)))


def test_a_hashed_login_has_a_user_and_no_secret_and_a_mere_opening_is_no_login(capsift, tmp_path):
    wire = Wire()
    mechanism = pg_message(b"p", b"SCRAM-SHA-256\0\0\0\0\4n,,n")
    wire.tcp(5432).client(mechanism)
    wire.tcp(5432).client(PG_STARTUP, mechanism, pg_message(b"p", b"c=biws,r=abc,p=Zx4j")).server(
        pg_message(b"R", bytes(4))
    )
    wire.tcp(3306).server(MYSQL_GREETING).client(mysql_packet(1, MYSQL_FLAGS), b"\x16\3\1\2\0\1")
    link = (
        wire.tcp(3306).server(MYSQL_GREETING).client(mysql_packet(1, MYSQL_FLAGS + b"bo\0\x14" + b"\xc1" * 19 + b"\0"))
    )
    link.server(mysql_packet(2, b"\xff\x15\4#28000Access denied"))
    found = capsift.extract_credentials(wire.write(tmp_path / "hashed.pcap"))["credentials"]
    assert [(each["kind"], each["user"], each.get("secret"), each["outcome"]) for each in found] == [
        ("scram", "ann", None, "succeeded"),
        ("challenge", "bo", None, "failed"),
    ]


def test_a_first_set_is_a_login_only_at_a_memcached_that_demands_one(capsift, tmp_path):
    wire = Wire()
    wire.tcp(11211).client(memcached_set(b"k", b"ann sunshine")).server(b"STORED\r\n")
    wire.tcp(11212).client(memcached_set(b"k", b"hello world")).server(b"STORED\r\n")
    wire.tcp(11211).client(b"version\r\n").server(b"CLIENT_ERROR unauthenticated\r\n")
    path = wire.write(tmp_path / "memcached.pcap")
    (login,) = capsift.extract_credentials(path)["credentials"]
    assert (login["user"], login["outcome"]) == ("ann", "succeeded")
    assert "sunshine" not in capsift.text("follow_stream", path, "tcp", 0)
    assert "hello world" in capsift.text("follow_stream", path, "tcp", 1)
