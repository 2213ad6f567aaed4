import base64
import json
import struct
from contextlib import closing

import pytest

from capsift.sources import resolver
from tests.support import lab
from tests.support.files import SESSION_HAR, corpus, entry, truth, write_har
from tests.support.wire import CLIENT, SERVER, Wire, all_pages, request, response

FORM = "application/x-www-form-urlencoded"


def b64(text):
    return base64.b64encode(text.encode())


def ber(tag, *content):
    return bytes([tag, len(b"".join(content))]) + b"".join(content)


def ldap(number, tag, *content):
    return ber(0x30, ber(2, bytes([number])), ber(tag, *content))


def snmp(community, kind):
    return ber(
        0x30, ber(2, b"\1"), ber(4, community), ber(kind, ber(2, b"\1"), ber(2, b"\0"), ber(2, b"\0"), ber(0x30))
    )


def mqtt_strings(*strings):
    return b"".join(struct.pack("!H", len(string)) + string for string in strings)


def ntlm(domain, user):
    parts, fields, at = [b"L" * 24, b"N" * 24, domain.encode("utf-16-le"), user.encode("utf-16-le"), b"", b""], b"", 64
    for part in parts:
        fields, at = fields + struct.pack("<HHI", len(part), len(part), at), at + len(part)
    return base64.b64encode(b"NTLMSSP\0\3\0\0\0" + fields + struct.pack("<I", 1) + b"".join(parts)).decode()


@pytest.fixture(scope="module")
def logins(tmp_path_factory):
    wire = Wire()
    wire.tcp(21).talk(
        b"220 hi", b"USER ann", b"331 go", b"PASS wrong one", b"530 no", b"USER ann", b"331 go", b"PASS f7p", b"230 in"
    )
    wire.tcp(2121).talk(b"220 hi", b"USER anonymous", b"331 go", b"PASS guest@", b"230 in")
    wire.tcp(2121).talk(b"220 hi", b"user odd", b"331 go", b"pass port-pw")
    wire.tcp(110).talk(
        b"+OK hi", b"USER bob\r\nPASS p0p", b"+OK name\r\n-ERR no", b"APOP bob c4c9334bac560ecc", b"+OK in"
    )
    wire.tcp(143).talk(b"* OK hi", b'a1 LOGIN cy "im\\"ap"', b"a1 NO", b"a2 LOGIN cy {5}", b"+ go", b"l1t r", b"a2 OK")
    wire.tcp(143).talk(b"* OK hi", b"a AUTHENTICATE XOAUTH2 " + b64("user=cy\1auth=Bearer t0ken-1\1\1"), b"a OK")
    smtp = [b"220 hi", b"EHLO me", b"250 AUTH"]
    wire.tcp(587).talk(
        *smtp,
        b"AUTH LOGIN",
        b"334 VXNl",
        b64("di"),
        b"334 UGFz",
        b64("sm7p"),
        b"235 in",
        b"DATA",
        b"354 go",
        b"PASS it on",
    )
    wire.tcp(25).talk(*smtp, b"AUTH PLAIN", b"334 ", b64("\0di\0pläin"), b"535 no")
    console = wire.tcp(23).server(b"\xff\xfd\x18").client(b"\xff\xfb\x18")
    for password, answer in ((b"bad-t3l", b"\r\nLogin incorrect\r\n"), (b"t3l", b"\r\nLast login: today\r\n$ ")):
        console.server(b"login: ").client(b"eve\r\n", size=1).server(b"Password: ").client(password + b"\r\0", size=1)
        console.server(answer)
    directory = wire.tcp(389)
    for number, (password, code) in enumerate(((b"", 0), (b"n0pe", 49), (b"ld4p", 0)), 1):
        directory.client(ldap(number, 0x60, ber(2, b"\3"), ber(4, b"cn=fay"), ber(0x80, password)), size=20)
        directory.server(ldap(number, 0x61, ber(0x0A, bytes([code])), ber(4), ber(4)))
    change = ber(0x30, ber(0x80, b"cn=fay"), ber(0x81, b"oldshine"), ber(0x82, b"newshine"))
    directory.client(ldap(4, 0x77, ber(0x80, b"1.3.6.1.4.1.4203.1.11.1"), ber(0x81, change)))
    directory.client(ldap(5, 0x6E, ber(4, b"cn=fay"), ber(0x30, ber(4, b"userPassword"), ber(4, b"cmpshine"))))
    connect = (
        b"\0\4MQTT\5\xc4\0\x3c\5\x11\0\0\0\1"
        + mqtt_strings(b"id")
        + b"\0"
        + mqtt_strings(b"will", b"bye", b"gus", b"mq77")
    )
    wire.tcp(1883).client(ber(0x10, connect)).server(b"\x20\3\0\x86\0")
    wire.udp(161, (CLIENT, snmp(b"guess3d", 0xA0)), *[(CLIENT, snmp(b"c0mm", 0xA0)), (SERVER, snmp(b"c0mm", 0xA2))] * 2)
    wire.tcp(1080).client(b"\5\1\2").server(b"\5\2").client(b"\1\3hal\5s0cks").server(b"\1\0")
    wire.tcp(6379).client(b"*2\r\n$4\r\nAUTH\r\n$5\r\nr3dis\r\n").server(b"+OK\r\n")
    startup = b"\0\3\0\0user\0ivy\0\0"
    wire.tcp(5432).client(struct.pack("!I", len(startup) + 4) + startup).server(b"R\0\0\0\x08\0\0\0\3").client(
        b"p\0\0\0\x09pg5q\0"
    )
    wire.tcp(8080).client(request("/", headers={"Authorization": "Basic " + b64("jo:b4sic").decode()})).server(
        response()
    )
    wire.tcp().client(request("/in", b"login=kim&pwd=f0rm", headers={"Content-Type": FORM})).server(
        response(status="401 No")
    )
    socks5 = wire.tcp(1080).client(b"\5\1\0").server(b"\5\0").client(b"\5\1\0\3\6f.test\0\x15")
    socks5.server(b"\5\0\0\1" + bytes(6)).talk(b"220 hi", b"USER lee", b"331 go", b"PASS sunshine", b"230 in")
    socks4 = wire.tcp(1080).client(b"\4\1\x18\xeb\x0a\0\0\x09\0").server(b"\0\x5a" + bytes(6))
    socks4.client(b"*2\r\n$4\r\nAUTH\r\n$9\r\nstarlight\r\n").server(b"+OK\r\n")
    tunnel = wire.tcp(3128).client(b"CONNECT m.test:143 HTTP/1.1\r\n\r\n").server(b"HTTP/1.1 200 OK\r\n\r\n")
    tunnel.talk(b"* OK hi", b"a1 LOGIN mo moonshine", b"a1 NO")
    wire.tcp().client(request("/in", b"no=secret", headers={"Content-Type": FORM})).server(response())
    return wire.write(tmp_path_factory.mktemp("wire") / "logins.pcap")


EXPECTED = [
    ("ftp", "password", "ann", "wrong one", "failed"),
    ("ftp", "password", "ann", "f7p", "succeeded"),
    ("ftp", "anonymous", "anonymous", "", "succeeded"),
    ("ftp", "password", "odd", "port-pw", "unknown"),
    ("pop3", "password", "bob", "p0p", "failed"),
    ("pop3", "apop", "bob", "", "succeeded"),
    ("imap", "password", "cy", 'im"ap', "failed"),
    ("imap", "password", "cy", "l1t r", "succeeded"),
    ("imap", "bearer", "cy", "t0ken-1", "succeeded"),
    ("smtp", "password", "di", "sm7p", "succeeded"),
    ("smtp", "password", "di", "pläin", "failed"),
    ("telnet", "password", "eve", "bad-t3l", "failed"),
    ("telnet", "password", "eve", "t3l", "succeeded"),
    ("ldap", "password", "cn=fay", "n0pe", "failed"),
    ("ldap", "password", "cn=fay", "ld4p", "succeeded"),
    ("ldap", "password", "cn=fay", "oldshine", "unknown"),
    ("ldap", "new_password", "cn=fay", "newshine", "unknown"),
    ("ldap", "password", "cn=fay", "cmpshine", "unknown"),
    ("mqtt", "password", "gus", "mq77", "failed"),
    ("snmp", "community", "", "guess3d", "unknown"),
    ("snmp", "community", "", "c0mm", "succeeded"),
    ("socks", "password", "hal", "s0cks", "succeeded"),
    ("redis", "password", "", "r3dis", "succeeded"),
    ("pgsql", "password", "ivy", "pg5q", "unknown"),
    ("http", "basic", "jo", "b4sic", "succeeded"),
    ("http", "form", "kim", "f0rm", "failed"),
    ("ftp", "password", "lee", "sunshine", "succeeded"),
    ("redis", "password", "", "starlight", "succeeded"),
    ("imap", "password", "mo", "moonshine", "failed"),
]


def listed(capsift, capture):
    found = capsift.extract_credentials(capture, reveal=True, limit=100)["credentials"]
    return [tuple(each.get(key, "") for key in ("protocol", "kind", "user", "secret", "outcome")) for each in found]


@pytest.mark.tshark
def test_every_protocol_with_its_outcome(shared, logins):
    assert listed(shared, logins) == EXPECTED


@pytest.mark.tshark
def test_none_shows_unless_revealed(shared, logins):
    replies = [shared.extract_credentials(logins, limit=100), all_pages(shared.list_packets, logins)]
    replies += [all_pages(shared.list_packets, logins, fields="tcp.payload udp.payload")]
    replies += [all_pages(shared.follow_stream, logins, "tcp", stream) for stream in range(20)]
    known = {"values": [{"name": row[3], "value": row[3], "secret": True} for row in EXPECTED if len(row[3]) > 3]}
    assert lab.leaks(json.dumps(replies, ensure_ascii=False), known) == []
    assert replies[0]["credentials"][1]["secret"].startswith("<REDACTED len=3 ")


@pytest.mark.tshark
def test_the_quick_finder_agrees_and_builds_no_exchanges(capsift, logins, private_home):
    with closing(resolver.open_capture(capsift.settings, str(logins))) as capture:
        found = capture.cleartext_logins()
    assert [(e.protocol, e.kind, e.user, e.secret, e.outcome) for e in found] == [row for row in EXPECTED if row[3]]
    assert (found[0].client, found[0].server, found[0].port, found[0].frames) == ("10.0.0.1", "192.0.2.1", 21, [5, 7])
    assert (found[-5].port, found[-5].stream) == (8080, 14)
    assert not list(private_home.rglob("exchanges.db"))


@pytest.mark.tshark
def test_the_quick_finder_knows_every_name_of_a_password_in_a_query(capsift, tmp_path):
    wire = Wire()
    names = ["user[password]", "user%5Bpassword%5D", "password1", "psw", "senha"]
    for name in names:
        wire.tcp().client(request(f"/login?user=ann&{name}=plum-tart5")).server(response())
    with closing(resolver.open_capture(capsift.settings, str(wire.write(tmp_path / "names.pcap")))) as capture:
        assert [login.secret for login in capture.cleartext_logins()] == ["plum-tart5"] * len(names)


def test_a_har(shared):
    text = shared.text("extract_credentials", SESSION_HAR)
    assert lab.leaks(text, truth()) == []
    assert ("http", "form", "user.dwtgm", "lemon43", "succeeded") in listed(shared, SESSION_HAR)
    assert ("http", "basic", "user.dwtgm", "lemon43", "succeeded") in listed(shared, SESSION_HAR)


def test_how_web_logins_went(capsift, tmp_path):
    def login(password, **outcome):
        return entry("https://app.test/login", send={"account": {"userName": "al", "password": password}}, **outcome)

    har = write_har(
        tmp_path,
        login("pw-1", reply={"success": False}),
        login("pw-2", reply='Wrong password <input type="password">', reply_type="text/html"),
        login("pw-3", status=302, reply_headers={"Location": "/login?error=1"}),
        login("pw-4", reply={"code": 401, "msg": "no", "token": ""}),
        login("pw-5", reply={"errors": [{"message": "Bad credentials"}]}, reply_headers={"Set-Cookie": "node=1"}),
        login("pw-6", reply="Thanks"),
        login("pw-7", status=302, reply_headers={"Location": "/users/sign_in"}),
        login("pw-8", reply={"token": "abc"}),
        login("pw-9", status=303, reply_headers={"Location": "/home"}),
        login("pw-10", status=303, reply_headers={"Location": "https://errors.app.test/home"}),
        entry(headers={"Authorization": "NTLM " + ntlm("CORP", "max")}),
        entry(headers={"Authorization": 'Digest username="ned", response="6629fae4"'}, status=401),
        entry("https://app.test/pay", send={"cvv": "123"}),
        entry("https://id.test/authenticate?client_id=shop", send={"username": "oz", "password": "pw-a"}),
        entry("https://id.test/authenticate", send={"client_id": "shop", "password": "pw-b"}),
        entry(headers={"Authorization": "Basic " + b64("k3J9xQ2mZp7LwR4t:X").decode()}),
    )
    outcomes = ["failed"] * 5 + ["unknown"] * 2 + ["succeeded"] * 3
    assert listed(capsift, har) == [
        *(("http", "form", "al", f"pw-{number}", outcome) for number, outcome in enumerate(outcomes, 1)),
        ("http", "ntlm", "CORP\\max", "", "succeeded"),
        ("http", "digest", "ned", "", "failed"),
        ("http", "form", "oz", "pw-a", "unknown"),
        ("http", "form", "shop", "pw-b", "unknown"),
        ("http", "basic", "", "k3J9xQ2mZp7LwR4t", "succeeded"),
    ]


@pytest.mark.tshark
def test_a_login_is_judged_by_its_own_clients_next_page(capsift, tmp_path):
    wire = Wire()

    def log_in(client, user, cookie):
        form = request("/in", b"login=%b&pwd=pw-1" % user, headers={"Content-Type": FORM, "Cookie": cookie})
        wire.tcp(client=client).client(form).server(response(status="302 Found", headers={"Location": "/"}))

    def load_home(client, cookie, page):
        answer = response(page, headers={"Content-Type": "text/html"})
        wire.tcp(client=client).client(request("/", headers={"Cookie": cookie})).server(answer)

    form_page = b'<input type="password">'
    log_in("10.0.0.1", b"ann", "lang=en")
    load_home("10.0.0.2", "lang=en", form_page)
    load_home("10.0.0.1", "lang=en", b"Hello")
    # These two share an address, on a busy network.
    log_in("10.0.0.3", b"bob", "sid=1")
    load_home("10.0.0.3", "sid=2", b"Hello")
    wire.tcp().client(request("/other") * 60).server(response() * 60)
    load_home("10.0.0.3", "sid=1", form_page)
    found = listed(capsift, wire.write(tmp_path / "clients.pcap"))
    assert [(user, outcome) for _, _, user, _, outcome in found] == [("ann", "succeeded"), ("bob", "failed")]


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("file", "login"),
    [
        ("telnet.pcap", ("telnet", "password", "fake", "user", "succeeded")),
        ("smb3.pcap", ("smb", "ntlm", "SUSE\\administrator", "", "succeeded")),
        ("kerberos.pcap.gz", ("kerberos", "kerberos", "des@DENYDC", "", "failed")),
    ],
)
def test_public_captures(shared, file, login):
    assert listed(shared, corpus(f"pcap/{file}"))[0] == login


@pytest.mark.tshark
def test_an_interim_smb_reply_does_not_decide_a_login(capsift, tmp_path):
    def session_setup(status, flags, body):
        message = b"\xfeSMB" + struct.pack("<HHIHHIIQ32x", 64, 1, status, 1, 1, flags, 0, 2) + body
        return struct.pack("!I", len(message)) + message

    pending, success, logon_failure = 0x103, 0, 0xC000006D
    token = base64.b64decode(ntlm("CORP", "max"))
    login = session_setup(0, 0, struct.pack("<HBBIIHHQ", 25, 0, 1, 0, 0, 88, len(token), 0) + token)
    wire = Wire()
    netbios = wire.tcp(139).client(b"\x81\0\0\x44" + (b" " + b"CA" * 16 + b"\0") * 2).server(b"\x82\0\0\0")
    connections = [wire.tcp(445), netbios, wire.tcp(445)]
    for connection, statuses in zip(
        connections, ([pending, success], [pending, logon_failure], [pending]), strict=True
    ):
        connection.client(login)
        for status in statuses:
            connection.server(session_setup(status, 3, b"\x09" + bytes(8)))
    found = listed(capsift, wire.write(tmp_path / "smb.pcap"))
    assert [outcome for *_, outcome in found] == ["succeeded", "failed", "unknown"]


def test_a_device_uuid_is_no_user_name_and_a_login_host_is_no_login_page(capsift, tmp_path):
    fields = {"deviceUUID": "7f3a", "userName": "ann", "password": "pw-1"}
    home = {"Location": "https://login.app.test/dashboard"}
    har = write_har(tmp_path, entry("https://app.test/in", send=fields, status=302, reply_headers=home))
    assert listed(capsift, har) == [("http", "form", "ann", "pw-1", "succeeded")]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"status": 302, "reply_headers": {"Location": "/failover/home?error=0"}}, "succeeded"),
        ({"status": 302, "reply_headers": {"Location": "/?error_code=012"}}, "failed"),
        ({"reply": {"token": "k3J9xQ2mZp7L", "incorrect_attempts": 0}}, "succeeded"),
        ({"reply": {"csrf_token": "abc", "authenticity_token": "abc"}}, "unknown"),
    ],
)
def test_words_that_only_resemble_an_outcome(capsift, tmp_path, answer, outcome):
    har = write_har(tmp_path, entry("https://app.test/in", send={"user": "ann", "password": "pw-1"}, **answer))
    assert listed(capsift, har) == [("http", "form", "ann", "pw-1", outcome)]
