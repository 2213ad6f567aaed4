"""The registry: what every codec must do, and that a new one needs no other change."""

import base64
import binascii
import json
import re
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.codecs.codec import CODECS, AlphabetCodec, EscapeCodec, Expressions, codec
from capsift.codegen.expressions import Join, Recode, Variable
from capsift.codegen.helpers import values
from capsift.codegen.line_wrapping import flat
from capsift.codegen.writers.python_expressions import code_of
from tests.support.files import entry, write_har
from tests.support.origin import site
from tests.support.scripts import run_script

TEXT = st.text("abcXYZ019 +/=_-&<>?~é中", min_size=1)
SECRET = "Zx81kqLm3Pq92Aa"
FRESH = "tk9Qw3ZrL7xV2mNb8HsD4fGy6PaC1eUj"  # what the site's /login gives


class Base32Hex(AlphabetCodec):
    name = "base32hex"
    run = re.compile(rb"[0-9A-V]{8,}=*")
    block_size = 5

    def decode(self, encoded):
        return base64.b32hexdecode(encoded)

    def encode(self, data):
        return base64.b32hexencode(data)

    def scripts(self):
        encode = "binascii.b2a_qp(base64.b32hexencode({}.encode()), header=False).decode().replace('=3D', '=')"
        return {"python": Expressions(encode, "base64.b32hexdecode({}).decode()", imports=("base64", "binascii"))}


class Tilde(EscapeCodec):
    name = "tilde"
    pattern = re.compile(rb"~[0-9a-f]{2}")

    def unescape(self, escape):
        return binascii.unhexlify(escape[1:])

    def escape_byte(self, byte):
        return b"~%02x" % byte

    def encode(self, data):
        return b"".join(map(self.escape_byte, data))


@contextmanager
def registered(codec_class):
    codec()(codec_class)
    try:
        yield
    finally:
        CODECS.remove(codec_class.name)


def encoded(text):
    return base64.b32hexencode(text.encode()).decode()


@pytest.fixture
def recording(tmp_path):
    return write_har(
        tmp_path,
        entry("http://a.test/login", reply={"access_token": SECRET}),
        entry("http://a.test/use", headers={"X-Proof": encoded(SECRET)}),
        entry("http://a.test/log", reply=f"saw {encoded(f'my {SECRET}.')} today"),
    )


@given(TEXT)
def test_every_variant_decodes_what_it_encodes(text):
    data = f"user:{text}".encode()
    for name in CODECS.keys() - {"xor", "struct"}:
        for variant in CODECS[name].variants():
            assert variant.decode(variant.encode(data)) == data, name


@given(TEXT)
def test_scripts_encode_and_decode_as_the_codecs_do(text):
    namespace = {**vars(values), "start": "user:", "rest": text}
    for each in CODECS.values():
        for variant in each.variants() if each.scripts() else ():
            encoding = Recode("encode", variant, Join((Variable("start"), "\\", Variable("rest"))))
            plain = f"user:\\{text}"
            assert eval(flat(code_of(encoding)), namespace) == variant.encode(plain.encode()).decode()
            assert eval(flat(code_of(Recode("decode", variant, encoding))), namespace) == plain


def test_a_new_codec_is_traced_and_decoded(capsift, recording):
    assert capsift.trace_value(recording, SECRET)["used_in"] == []
    with registered(Base32Hex):
        traced = capsift.trace_value(recording, SECRET)
        (proof,) = capsift.trace_request(recording, 1)["inputs"]
        detected = capsift.decode_value(encoded("hello there"))
    assert traced["used_in"] == [{"where": "header:x-proof", "via": ["base32hex"], "indexes": [1]}]
    assert traced["echoed_in"] == [{"where": "body", "via": ["base32hex"], "indexes": [2]}]
    assert (proof["from"], proof["via"]) == ({"index": 0, "where": "json:access_token"}, ["base32hex"])
    assert (detected["steps"], detected["result"]) == (["base32hex"], "hello there")


def test_a_new_codec_is_masked_and_sanitised(capsift, recording, tmp_path):
    capsift = capsift.with_settings(entropy_min_len=1000)  # so that nothing is hidden for merely looking random
    assert encoded(SECRET) in str(capsift.get_request(recording, 1))
    with registered(Base32Hex):
        assert encoded(SECRET) not in str(capsift.get_request(recording, 1))
        capsift.export_session(recording, tmp_path / "clean.har", sanitize=True)
    login, use, _ = json.loads((tmp_path / "clean.har").read_bytes())["log"]["entries"]
    pseudonym = json.loads(login["response"]["content"]["text"])["access_token"]
    assert pseudonym != SECRET
    assert use["request"]["headers"][0]["value"] == encoded(pseudonym)


def test_a_new_codec_is_written_in_scripts(capsift, recording, tmp_path):
    with registered(Base32Hex):
        made = capsift.generate_script(recording, 1, path=tmp_path / "script.py")
    assert (made["environment"], made["caveats"]) == ({}, [])
    with site("a") as server:
        done = run_script(tmp_path / "script.py", server.server_port)
    assert json.loads(done.stdout)["headers"]["x-proof"] == encoded(FRESH)


def test_a_codec_without_expressions_gives_a_caveat(capsift, recording):
    class Unwritable(Base32Hex):
        def scripts(self):
            return {}

    with registered(Unwritable):
        made = capsift.generate_script(recording, 1)
    assert "cannot be rebuilt" in made["caveats"][0]
    assert encoded(SECRET) not in made["script"]


def test_a_new_kind_of_escape_is_traced_masked_and_decoded(capsift, tmp_path):
    escaped = Tilde().encode(SECRET.encode()).decode()
    path = write_har(tmp_path, entry(reply={"access_token": SECRET}), entry(headers={"X-Proof": escaped}))
    with registered(Tilde):
        assert capsift.trace_value(path, SECRET)["used_in"][0]["via"] == ["tilde"]
        assert escaped not in str(capsift.get_request(path, 1))
        assert capsift.decode_value("~68~69")["result"] == "hi"


def test_a_codec_that_throws_is_reported_and_skipped(capsift, recording, caplog):
    class Faulty(Base32Hex):
        def decode(self, encoded):
            raise KeyError

        encode = decode

    with registered(Faulty):
        traced = capsift.trace_value(recording, SECRET)
        assert capsift.trace_request(recording, 1)["inputs"]
        assert capsift.error("decode_value", "D1KG====", "base32hex").startswith("ExecutionError")
    assert traced["origin"]["index"] == 0
    assert any("The codec base32hex failed with KeyError" in note for note in traced["coverage"])
    assert "in decode" in caplog.text
