"""Each command is run, and what arrives is compared with the capture."""

import base64
import gzip
import hashlib
import os
import re
import shutil
import subprocess
import zlib

import pytest

import capsift as library
from capsift.codegen.curl import curl_command
from capsift.provenance.computed_authentication import ComputedAuthentication
from tests.support.files import entry, write_har
from tests.support.recorder import recording_server

pytestmark = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and a shell")

SIGNATURE = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
LOGIN = b'{"user":"ann","password":"Tr0ub4dor-3x"}'


def challenge(request):
    if request.target == "/digest" and not request.all("authorization"):
        return 401, [("WWW-Authenticate", 'Digest realm="r", nonce="n"')], b""
    return 200, [], b"page"


@pytest.fixture
def server():
    with recording_server(challenge) as server:
        yield server


@pytest.fixture
def command(server, tmp_path):
    def make(target="/", authentication=None, signatures=(), **request):
        with library.open(write_har(tmp_path, entry(server.url + target, **request))) as capture:
            return curl_command(capture.source.store.get(0), capture.workspace.redactor, authentication, signatures)

    return make


@pytest.fixture
def send(server, tmp_path):
    def run(script, **inputs):
        (tmp_path / "command.sh").write_bytes(script.text.encode())
        environment = {**os.environ, "no_proxy": "*", **{f"INPUT_{name.upper()}": inputs[name] for name in inputs}}
        subprocess.run(["sh", tmp_path / "command.sh"], env=environment, capture_output=True, check=True)
        return server.received[-1]

    return run


def test_an_empty_post_has_a_length_and_no_type(command, send):
    received = send(command(method="POST"))
    assert (received.all("content-length"), received.all("content-type")) == (["0"], [])


@pytest.mark.parametrize("body", [b"", b"q=1", b"\x00\xff"])
def test_a_head_request_keeps_its_body_and_waits_for_none(command, send, body):
    made = command(method="HEAD", headers={"Connection": "keep-alive"}, **({"send": body} if body else {}))
    received = send(made)
    assert (received.method, received.body) == ("HEAD", body)
    assert received.all("connection") == (["close"] if body else [])


def test_headers_arrive_as_recorded(command, send):
    headers = [("Host", "shop.test"), ("cookie", "a=1"), ("X-Mode", "x"), ("cookie", "b=2"), ("X-Mode", "y\nz")]
    received = send(command("/my file?", headers=[*headers, ("X-Empty", "")]))
    assert received.target == "/my%20file?"
    assert received.all("host") == ["shop.test"]
    assert received.all("cookie") == ["a=1; b=2"]
    assert received.all("x-mode") == ["x", "y", "z"]
    assert received.all("x-empty") == [""]
    assert received.all("accept-encoding") == []


def test_a_body_without_a_type_gets_none(command, send, server):
    made = command(request={"method": "POST", "url": server.url, "postData": {"text": "plain"}})
    received = send(made)
    assert (received.body, received.all("content-type")) == (b"plain", [])


@pytest.mark.parametrize(
    ("coding", "pack", "unpack"),
    [("gzip", gzip.compress, gzip.decompress), ("deflate", zlib.compress, zlib.decompress)],
)
def test_a_body_is_compressed_again(command, send, coding, pack, unpack):
    received = send(command(headers={"Content-Encoding": coding}, send=pack(b'{"events":[1,2,3]}')))
    assert (received.all("content-encoding"), unpack(received.body)) == ([coding], b'{"events":[1,2,3]}')


def test_an_input_is_compressed_with_the_rest_or_else_there_is_a_caveat(command, send):
    made = command(headers={"Content-Encoding": "gzip"}, send=gzip.compress(LOGIN), send_type="application/json")
    assert gzip.decompress(send(made, password="new").body) == b'{"user":"ann","password":"new"}'

    made = command(headers={"Content-Encoding": "deflate"}, send=zlib.compress(LOGIN), send_type="application/json")
    received = send(made, password="new")
    assert (received.all("content-encoding"), received.body) == ([], b'{"user":"ann","password":"new"}')
    assert "uncompressed" in made.caveats[0]


def test_nothing_is_sent_without_an_input_of_a_piped_body(command, send, server):
    made = command(headers={"Content-Encoding": "gzip"}, send=gzip.compress(LOGIN), send_type="application/json")
    with pytest.raises(subprocess.CalledProcessError):
        send(made)
    assert server.received == []


@pytest.mark.parametrize("unit", ["it's 100% 绿茶\n".encode(), b"\x00\xff-%\\'\n"], ids=["text", "binary"])
def test_a_body_may_be_larger_than_an_argument(command, send, unit):
    body = (unit + b"a few more words " * 50) * 160
    received = send(command(send=body))
    assert (received.body, received.all("expect")) == (body, [])


@pytest.mark.skipif(not shutil.which("iconv"), reason="needs iconv")
def test_text_goes_back_into_its_character_set(command, send):
    assert send(command(send="café", send_type="text/plain; charset=iso-8859-1")).body == b"caf\xe9"


def test_basic_and_digest_are_computed(command, send):
    made = command(authentication=ComputedAuthentication("basic"))
    assert send(made, username="ann", password="p w").all("authorization") == [
        f"Basic {base64.b64encode(b'ann:p w').decode()}"
    ]

    recorded = {"Authorization": f'Digest username="ann", response="{SIGNATURE}"'}
    made = command("/digest", ComputedAuthentication("digest", "ann"), headers=recorded)
    assert list(made.environment) == ["INPUT_USERNAME", "INPUT_PASSWORD"]
    user, request = (hashlib.md5(text).hexdigest() for text in (b"ann:r:pw", b"GET:/digest"))
    (header,) = send(made, username="ann", password="pw").all("authorization")
    assert hashlib.md5(f"{user}:n:{request}".encode()).hexdigest() in header


def test_an_aws_request_is_signed_afresh(command, send):
    body_hash = hashlib.sha256(b"hello").hexdigest()
    headers = {
        "Authorization": f"AWS4-HMAC-SHA256 Signature={SIGNATURE}",
        "X-Amz-Date": "20200101T000000Z",
        "X-Amz-Content-Sha256": body_hash,
    }
    made = command("/b/k", ComputedAuthentication("aws", "OLD", "eu-west-1", "s3"), headers=headers, send="hello")
    assert list(made.environment) == ["INPUT_AWS_ACCESS_KEY_ID", "INPUT_AWS_SECRET_ACCESS_KEY"]
    received = send(made, aws_access_key_id="NEW", aws_secret_access_key="secret")
    assert re.match(r"AWS4-HMAC-SHA256 Credential=NEW/\d{8}/eu-west-1/s3/", *received.all("authorization"))
    assert received.all("x-amz-date") != ["20200101T000000Z"]
    assert received.all("x-amz-content-sha256") == [body_hash]


def test_a_signature_is_a_caveat_and_never_an_input(command, send):
    headers = {"X-Sign": SIGNATURE, "X-Check": "4711"}
    made = command(
        f"/?a=1&sig={SIGNATURE}&b=2", signatures=[SIGNATURE, "4711"], headers=headers, send={"mac": SIGNATURE}
    )
    assert made.environment == {}
    assert SIGNATURE not in made.text
    assert [caveat.rpartition(". ")[2] for caveat in made.caveats] == ["It is left out.", "It is sent as recorded."]
    received = send(made)
    assert (received.target, received.all("x-sign"), received.all("x-check")) == ("/?a=1&b=2", [], ["4711"])
