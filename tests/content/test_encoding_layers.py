import base64
import gzip
import struct

import pytest


@pytest.mark.parametrize(
    ("value", "arguments", "steps", "result"),
    [
        (base64.b64encode(gzip.compress(b'{"a": 1}', mtime=0)).decode(), {}, ["base64", "gzip"], {"a": 1}),
        ("68656c6c6f", {}, ["hex"], "hello"),
        ("a%2520b", {}, ["url", "url"], "a b"),
        ("plain words", {}, [], "plain words"),
        ("CJYB", {"encoding": "protobuf"}, ["base64", "protobuf"], {"1": 150}),
        ("uryyb", {"encoding": "rot13"}, ["rot13"], "hello"),
        ("2a272e2e2d", {"encoding": "xor", "key": "42"}, ["hex", "xor"], "hello"),
        (struct.pack(">IH", 7, 9).hex(), {"encoding": "struct", "format": ">IH"}, ["hex", "struct"], [7, 9]),
    ],
)
def test_decode_value(capsift, value, arguments, steps, result):
    decoded = capsift.decode_value(value, **arguments)
    assert (decoded["steps"], decoded["result"]) == (steps, result)


def test_decode_value_finds_a_one_byte_xor_key(capsift):
    hidden = bytes(byte ^ 0x5A for byte in b"meet at the north station").hex()
    assert capsift.decode_value(hidden, "xor")["result"][0] == {"key": "5a", "text": "meet at the north station"}


def test_a_blank_xor_key_is_refused(capsift):
    assert capsift.error("decode_value", "2a272e", "xor", "  ").startswith("InvalidParameter")
