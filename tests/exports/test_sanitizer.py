import base64
import bz2
import gzip
import hashlib
import json
import quopri
import re
from urllib.parse import parse_qs, quote, urlencode

import msgspec
import pytest

from capsift.content.walk import walk
from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.model import SIDES
from capsift.settings import Settings
from tests.support import lab
from tests.support.client import column
from tests.support.files import SESSION_HAR, entry, truth, write_har


def read(path):
    return list(capture_files.read(path, ReadContext(Settings())))


def all_text(path):
    fields = (node.field for exchange in read(path) for side in SIDES for node in walk(exchange, side))
    return path.read_text(encoding="utf-8") + "\n".join(
        f.content.data.decode("latin-1") if f.content else f.value for f in fields
    )


def test_the_sanitised_lab_holds_no_secret_and_still_traces(shared, tmp_path):
    clean = tmp_path / "clean.har"
    # The browser wrote this gRPC request as text, and lost bytes of it.
    assert shared.export_session(SESSION_HAR, clean, sanitize=True)["dropped"] == [
        {"index": 37, "part": "request body"}
    ]
    assert lab.leaks(all_text(clean), truth()) == []

    def journeys(capture):
        return [
            (t["origin"]["index"], t["origin"]["where"], t["used_in"])
            for t in shared.token_map(capture, limit=50)["tokens"]
        ]

    assert journeys(clean) == journeys(SESSION_HAR)
    assert (11, "json:access_token", [12, 13, 14, 47]) in journeys(clean)
    # Two sites take the same password. It is too short for that check, and its stand-in is not.
    findings = [found for found in shared.diagnose(clean)["findings"] if found["evidence"].get("indexes") != [28]]
    originals = shared.diagnose(SESSION_HAR)["findings"]
    assert findings == [found for found in originals if found["evidence"].get("indexes") != [28]]
    assert column(shared.search_traffic(clean, "user.dwtgm"), "index") == [8]


def test_secrets_are_replaced_inside_encodings_and_opaque_bodies_are_dropped(capsift, tmp_path):
    password = "pä55/w0rd+中"
    wrapped = base64.urlsafe_b64encode(f"said {password}.".encode()).decode()
    path = write_har(
        tmp_path,
        entry(send={"password": password}),
        entry(
            f"https://a.test/?blob={wrapped}",
            reply=f"<p>{password}</p>".encode("gbk", "xmlcharrefreplace").replace(b"&#228;", "ä".encode("gb18030")),
            reply_type="text/html; charset=gb18030",
        ),
        entry(reply=bz2.compress(password.encode()), reply_type="application/x-bzip2"),
    )
    clean = tmp_path / "clean.har"
    assert capsift.export_session(path, clean, sanitize=True)["dropped"] == [{"index": 2, "part": "response body"}]
    assert "w0rd" not in all_text(clean)
    stand_in = capsift.get_request(clean, 0, reveal=True)["request"]["body"]["content"]["password"]
    traced = capsift.trace_value(clean, stand_in)
    assert [place["where"] for place in traced["used_in"] + traced["echoed_in"]] == [
        "json:password",
        "query:blob",
        "html:p",
    ]


FORM = "application/x-www-form-urlencoded"
PASSWORD = "P@$$ w0rd!#"
TOKEN = "Zq81LmT4vX0c"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(32))


def b64(data):
    return base64.b64encode(data if isinstance(data, bytes) else data.encode()).decode()


def multipart(*parts):
    """Return the details of an entry that posts these parts, each a name, further headers and a payload."""
    body = b""
    for name, headers, payload in parts:
        body += f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n{headers}\r\n'.encode() + payload + b"\r\n"
    return {"send": body + b"--b--\r\n", "send_type": "multipart/form-data; boundary=b"}


def sanitised(capsift, tmp_path, *entries, **options):
    """Return the reply, and the exchanges of the written file."""
    clean = tmp_path / "clean.har"
    reply = capsift.export_session(write_har(tmp_path, *entries), clean, sanitize=True, **options)
    return reply, read(clean)


def test_a_password_gets_one_stand_in_of_fixed_form_in_every_container(capsift, tmp_path):
    form = urlencode({"password": PASSWORD, "next": "/home"})
    wrapped = b64(json.dumps({"password": PASSWORD, "n": 1}))
    digests = dict.fromkeys(["Content-MD5", "x-amz-checksum-sha256", "x-ms-content-sha256"], "abcd")
    reply, clean = sanitised(
        capsift,
        tmp_path,
        entry(send=form, send_type=FORM, headers={"Content-Length": str(len(form)), **digests}),
        entry(send={"password": PASSWORD, "pin": 4821, "new_password": "correct horse battery staple"}),
        entry(send=f"<login><password>{PASSWORD}</password></login>", send_type="text/xml"),
        entry(headers={"Authorization": f"Basic {b64(f'ann:{PASSWORD}')}", "X-Password": PASSWORD}),
        entry(**multipart(("password", "", PASSWORD.encode()), ("photo", "Content-Type: image/png\r\n", PNG))),
        entry(f"https://app.test/?data={quote(wrapped, safe='')}&hex={PASSWORD.encode().hex()}"),
        entry(**multipart(("note", "Content-Transfer-Encoding: base64\r\n", b64(PASSWORD).encode()))),
    )
    assert reply["dropped"] == []
    assert reply["replaced"]["passwords"] == 3
    assert "cannot recognise" in reply["not_recognised"]
    bodies = [exchange.request.body.data for exchange in clean]
    document = json.loads(bodies[1])
    stand_in = document["password"]
    assert isinstance(document["pin"], int)
    assert all(re.fullmatch(r"9\d{14}", str(value)) for value in document.values())
    assert len(set(map(str, document.values()))) == 3

    assert bodies[0].decode() == f"password={stand_in}&next=%2Fhome"
    assert clean[0].request.header("content-length") == str(len(bodies[0]))
    assert not any(clean[0].request.header(name.lower()) for name in digests)
    assert bodies[2].decode() == f"<login><password>{stand_in}</password></login>"
    assert clean[3].request.header("authorization") == f"Basic {b64(f'ann:{stand_in}')}"
    assert clean[3].request.header("x-password") == stand_in
    parts = multipart(("password", "", stand_in.encode()), ("photo", "Content-Type: image/png\r\n", PNG))
    assert bodies[4] == parts["send"]
    query = parse_qs(clean[5].target.query)
    assert json.loads(base64.urlsafe_b64decode(query["data"][0] + "==")) == {"password": stand_in, "n": 1}
    assert bytes.fromhex(query["hex"][0]).decode() == stand_in
    assert b64(stand_in).encode() in bodies[6]


QUOTED_PRINTABLE = "Content-Transfer-Encoding: quoted-printable\r\n"


def test_quoted_printable_keeps_its_line_breaks_and_has_only_crlf(capsift, tmp_path):
    rest = b"=\r\n" + b"gr=C3=BCn =\r\n" * 20 + b"one=0Atwo=0Dthree\r\nfour"
    note = ("note", QUOTED_PRINTABLE, PASSWORD.encode() + b" " + rest)
    _, (clean,) = sanitised(capsift, tmp_path, entry(**multipart(("password", "", PASSWORD.encode()), note)))
    written = clean.request.body.data
    assert not re.search(rb"[\r\n]", written.replace(b"\r\n", b""))
    assert quopri.decodestring(rest) in quopri.decodestring(written)


def test_no_part_that_the_walk_decodes_keeps_its_secret(capsift, tmp_path):
    wrapped = f"see {TOKEN[:6]}=\r\n{TOKEN[6:]}".encode()
    attached = multipart(("mail", "Content-Type: message/rfc822\r\n", f"{QUOTED_PRINTABLE}\r\n".encode() + wrapped))
    damaged = multipart(("note", QUOTED_PRINTABLE, wrapped))
    damaged["send"] = b"--b\r\n" + damaged["send"]
    reply, clean = sanitised(capsift, tmp_path, entry(reply={"token": TOKEN}), entry(**attached), entry(**damaged))
    stand_in = json.loads(clean[0].response.body.data)["token"]
    assert f"see {stand_in}".encode() in clean[1].request.body.data
    assert [dropped["index"] for dropped in reply["dropped"]] == [2]


def test_a_digest_keeps_nothing_that_would_confirm_a_guess(capsift, tmp_path):
    md5 = hashlib.md5(PASSWORD.encode()).hexdigest()
    response = "a1" * 16  # too regular to look random
    _, clean = sanitised(
        capsift,
        tmp_path,
        entry(send={"password": PASSWORD, "a": md5.upper(), "b": b64(hashlib.sha1(PASSWORD.encode()).digest())}),
        entry(headers={"Authorization": f'Digest username="ann", response="{response}"'}),
        entry(reply_headers={"X-Info": f'rspauth="{response}"'}),
    )
    document = json.loads(clean[0].request.body.data)
    stand_in = document["password"].encode()
    assert document["a"] == hashlib.md5(stand_in).hexdigest().upper()
    assert document["b"] == b64(hashlib.sha1(stand_in).digest())
    for header in (clean[1].request.header("authorization"), clean[2].response.header("x-info")):
        (digest,) = re.findall("[0-9a-f]{32}", header)
        assert not re.fullmatch(r"([a-f]\d)+", digest)


def test_a_known_secret_in_base64_does_not_shelter_the_rest(capsift, tmp_path):
    unlabelled = "x9Kq2LmZ7pR4vT8bN3cW6yH1dF5g"
    etag = hashlib.md5(b"a body").hexdigest()
    wrapped = b64(json.dumps({"password": PASSWORD, "x": unlabelled, "n": 1}))
    _, (clean,) = sanitised(capsift, tmp_path, entry(reply={"data": wrapped}, reply_headers={"ETag": f'"{etag}"'}))
    document = json.loads(base64.urlsafe_b64decode(json.loads(clean.response.body.data)["data"] + "=="))
    assert (len(document["password"]), len(document["x"]), document["n"]) == (15, len(unlabelled), 1)
    assert document["x"] != unlabelled
    assert etag not in clean.response.header("etag")


def test_addresses_and_phone_numbers_get_stand_ins_and_look_alikes_stay(capsift, tmp_path):
    address = "ann.lee+shop@gmail.com"
    look_alikes = {
        "files": "logo@2x.png clip@2x.mov pkg@1.2.3 lib@4.0.1-rc.md ssh://git@github.com/a",
        "times": "2026-01-05T10:00:00+01:00 1e+1000000000 a+4915112345678 +37.774929512",
        "id": 4915112345678,
        "phone_id": "4915112345678",
        "hotel": "123456789",
        "phone_verified_at": "2026-01-05 10",
    }
    entries = (
        entry(reply={"to": address, "again": address.upper(), "text": "Call +49 151 1234-5678.", "mobile": 5551234567}),
        entry(send=urlencode({"note": f"write to {address}", "phone": "+49 151 12345678"}), send_type=FORM),
        entry(f"https://app.test/u/{quote(address)}?u={b64(address)}", headers={"From": address}),
        entry(reply=f'<a href="tel:030-123456">{address.replace("@", "&#64;")}</a>', reply_type="text/html"),
        entry(**multipart(("user[phone]", "", b"030 123456"))),
        entry(reply=look_alikes),
        entry(reply="手机: 030 123456\n手机号码: 030 123456\n電話: 030 123456\nnumeroTelefone: 030 123456"),
    )
    reply, clean = sanitised(capsift, tmp_path, *entries)
    person = "person1@example.com"
    assert json.loads(clean[0].response.body.data) == {
        "to": person,
        "again": person,
        "text": "Call +12015550100.",
        "mobile": 12015550101,
    }
    assert parse_qs(clean[1].request.body.data.decode()) == {"note": [f"write to {person}"], "phone": ["+12015550100"]}
    assert clean[2].url == f"https://app.test/u/{quote(person)}?u={b64(person)}"
    assert clean[2].request.header("from") == person
    assert clean[3].response.body.data == b'<a href="tel:12015550102">person1&#64;example.com</a>'
    assert b"\r\n12015550102\r\n" in clean[4].request.body.data
    assert json.loads(clean[5].response.body.data) == look_alikes
    assert clean[6].response.body.data.count(b"12015550102") == 4
    assert reply["replaced"] == {"email_addresses": 1, "phone_numbers": 3}

    _, kept = sanitised(capsift, tmp_path, *entries, keep_personal=True, overwrite=True)
    assert json.loads(kept[0].response.body.data)["to"] == address
    assert b"030 123456" in kept[4].request.body.data


def test_international_numbers_side_by_side_are_both_replaced(capsift, tmp_path):
    _, (clean,) = sanitised(capsift, tmp_path, entry(reply={"text": "+44 20 7946 0958 +44 20 7946 0959"}))
    assert json.loads(clean.response.body.data) == {"text": "+12015550100 +12015550101"}


def test_what_is_not_understood_is_dropped_and_text_stays(capsift, tmp_path):
    packed = msgspec.msgpack.encode({"type": "hello", "token": TOKEN})
    zipped = gzip.compress(TOKEN.encode())
    cut = {"Content-Encoding": "gzip"}
    unreadable = [
        entry(reply=packed + b"\0\1", reply_type="application/msgpack"),
        entry(reply=msgspec.msgpack.encode({"file": bz2.compress(bytes(range(256)))})),
        entry(reply=packed.decode("latin-1"), reply_type="text/plain"),
        entry(reply=b"\xa1\x65token\x6c" + TOKEN.encode() + b"\1", reply_type="application/octet-stream"),
        entry(reply=zipped[:-4], reply_type="application/json"),
        entry(reply=gzip.compress(b"\0\1" + zipped), reply_type="application/gzip"),
        entry(reply=b"log line\n" * 100 + zipped, reply_type="text/plain"),
        entry(reply=gzip.compress(b"some text " * 50)[:-9], reply_type="text/plain", reply_headers=cut),
        entry(**multipart(("a", "", b"text"), ("b", "Content-Type: application/x-thing\r\n", b"\0\1" + packed))),
    ]
    texts = {
        "text/plain; charset=shift_jis": "うみはひろいな",
        "text/plain; charset=cp1251": "Привет, мир",
        "text/plain; charset=utf-8": '42["a",1]\x1e42["b",2]',
    }
    readable = [entry(reply=text.encode(kind.split("=")[1]), reply_type=kind) for kind, text in texts.items()]
    reply, clean = sanitised(capsift, tmp_path, *unreadable, *readable, entry(reply={"blob": b64(zipped), "n": 1}))
    assert [dropped["index"] for dropped in reply["dropped"]] == list(range(len(unreadable)))
    assert [exchange.response.body.data.decode() for exchange in clean[len(unreadable) : -1]] == list(texts.values())
    assert not json.loads(clean[-1].response.body.data)["blob"].startswith("H4sI")
    assert TOKEN not in all_text(tmp_path / "clean.har")

    shown = capsift.get_request(write_har(tmp_path, unreadable[0]), 0)["response"]["body"]
    assert shown["kind"] == "binary"
    assert TOKEN not in str(shown)


def test_a_plain_export_tells_of_a_secret_that_is_known_only_by_its_look(capsift, tmp_path):
    for text, expected in (("x9Kq2LmZ7pR4vT8bN3cW6yH1dF5g", True), ("write to ann@gmail.com", False)):
        path = write_har(tmp_path, entry(reply={"note": text}))
        assert capsift.export_session(path, tmp_path / "plain.har", overwrite=True)["holds_secrets"] is expected


@pytest.mark.parametrize("format", ["chlsj", "csv", "openapi"])
def test_every_format_is_sanitised(capsift, tmp_path, format):
    url = f"https://app.test/api/ann@gmail.com?password={quote(PASSWORD)}"
    path = write_har(tmp_path, entry(url, reply={"bob@gmail.com": 1}))
    reply = capsift.export_session(path, tmp_path / "clean", format=format, sanitize=True)
    assert reply["replaced"] == {"passwords": 1, "email_addresses": 2}
    assert not re.search("w0rd|gmail", (tmp_path / "clean").read_text("utf-8"))


@pytest.mark.parametrize(
    "text",
    [
        "Tel: 020 7946 0958 / 020 7946 0959",
        'contact({"phones": ["020 7946 0958", "020 7946 0959"]})',
        "+442079460958 2024-01-01 +442079460959: hi",
    ],
)
def test_phone_numbers_are_replaced_in_a_list_and_before_a_date_or_a_colon(capsift, tmp_path, text):
    _, (clean,) = sanitised(capsift, tmp_path, entry(reply=text, reply_type="text/plain"))
    kept = clean.response.body.data.decode()
    assert kept.count("555") == 2 and "0958" not in kept and "0959" not in kept
