import struct
import sys

import pytest

from tests.support.files import corpus
from tests.support.sessions import row, session


def java_object(name):
    """A Java stream of one object without fields."""
    return b"\xac\xed\x00\x05sr" + struct.pack(">H", len(name)) + name + bytes(8) + b"\x02\x00\x00xp"


def test_a_java_session_that_breaks_off_keeps_its_start(capsift, tmp_path):
    whole = corpus("charles/v4-pair.chls").read_bytes()
    (path := tmp_path / "cut.chls").write_bytes(whole[: len(whole) * 2 // 3])
    opened = capsift.with_settings(charles_bin="no-such-program").open_capture(path)
    assert 0 < opened["requests"] < 12
    assert "breaks off" in opened["coverage"][0]


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script")
def test_an_unreadable_java_session_goes_to_charles_convert(capsift, tmp_path):
    (path := tmp_path / "new.chls").write_bytes(b"\xac\xed\x00\x05\xff")
    assert "--charles-bin" in capsift.with_settings(charles_bin="no-such-program").error("open_capture", path)
    (program := tmp_path / "charles").write_text(
        f'#!/bin/sh\n[ "$1" = convert ] && cp "{session(tmp_path, row())}" "$3"\n'
    )
    program.chmod(0o700)
    assert capsift.with_settings(charles_bin=str(program)).open_capture(path)["requests"] == 1


def test_an_empty_charles_session_has_no_requests(capsift, tmp_path):
    (path := tmp_path / "empty.chls").write_bytes(java_object(b"com.xk72.charles.model.Session"))
    opened = capsift.with_settings(charles_bin="no-such-program").open_capture(path)
    assert (opened["format"], opened["requests"], opened["coverage"]) == ("chls", 0, [])


def test_another_java_stream_is_no_empty_session(capsift, tmp_path):
    (path := tmp_path / "other.chls").write_bytes(java_object(b"org.example.Thing"))
    assert capsift.with_settings(charles_bin="no-such-program").error("open_capture", path).startswith("Unsupported")
