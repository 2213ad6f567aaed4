import base64
import hashlib
import json
from urllib.parse import quote

import pytest

from tests.support.files import entry, write_har

VALUE = "k7Qp2xVw"


def indexes(places):
    return [index for place in places for index in place["indexes"]]


@pytest.mark.parametrize("digest", ["md5", "sha1", "sha256"])
def test_digests_are_uses_and_never_origins(capsift, tmp_path, digest):
    hashed = hashlib.new(digest, VALUE.encode()).digest()
    path = write_har(
        tmp_path,
        entry(headers={"X-A": hashed.hex().upper()}),
        entry(reply=[VALUE]),
        entry(send=[base64.b64encode(hashed).decode()]),
    )
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["index"], traced["origin"]["where"]) == (1, "json:[0]")
    assert [place["via"] for place in traced["used_in"]] == [[f"{digest}-hex"], [f"{digest}-base64"]]


def test_time_decides_not_file_order(capsift, tmp_path):
    path = write_har(tmp_path, entry(f"https://a.test/{VALUE}", at=5), entry(reply={"id": VALUE}, at=1))
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["kind"], traced["timeline"]) == ("server", [1, 0])


def test_a_long_poll_that_answers_later_is_an_echo(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"id": VALUE}, at=0, ms=5020), entry(send={"id": VALUE}, at=5))
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["kind"], traced["set_by"], indexes(traced["echoed_in"])) == ("client", [], [0])


@pytest.mark.parametrize(("mime", "kind"), [("application/json", "unknown"), ("image/png", "client")])
def test_a_lost_response_that_could_hold_the_value_leaves_its_origin_unknown(capsift, tmp_path, mime, kind):
    lost = entry()
    lost["response"]["content"] = {"size": 50, "mimeType": mime}
    assert capsift.trace_value(write_har(tmp_path, lost, entry(send=[VALUE])), VALUE)["origin"]["kind"] == kind


def test_absent_short_and_unknown_values(capsift, tmp_path):
    path = write_har(tmp_path, entry())
    assert capsift.trace_value(path, VALUE)["origin"] is None
    assert "at least 4 characters" in capsift.error("trace_value", path, "abc")
    assert capsift.error("trace_value", path, "@0123456789ab").startswith("NotFound")
    assert capsift.error("trace_value", path, header="authorization").startswith("NotFound")


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("欢迎光临", "q=" + quote("欢迎光临", encoding="gbk")),
        ("é à Aï", "q=%E9+%E0+A%EF"),
        ("éAB éC", "q=%e9AB%20%e9C"),
        ("3e2434e3-7af0-47bc-88d6-af57da711448", "id=3E2434E3-7AF0-47BC-88D6-AF57DA711448"),
        (
            "alexander.h@mail.test",
            "saml=" + quote(base64.encodebytes(b"<a>" + b"x" * 44 + b">alexander.h@mail.test</a>")),
        ),
    ],
    ids=["gbk", "latin with plus", "latin in small hex", "upper case", "wrapped base64"],
)
def test_values_as_other_systems_encode_them(capsift, tmp_path, value, sent):
    path = write_har(tmp_path, entry(reply=[value]), entry(send=sent, send_type="application/x-www-form-urlencoded"))
    assert indexes(capsift.trace_value(path, value)["used_in"]) == [1]


def test_a_value_that_a_websocket_streams_in_pieces_comes_from_the_server(capsift, tmp_path):
    def turn(*pieces):
        answer = [{"type": "receive", "opcode": 1, "data": json.dumps({"token": piece})} for piece in pieces]
        return [{"type": "send", "opcode": 1, "data": "go"}, *answer]

    # The first turn ends with the value, which so touches the first word of the next.
    messages = turn("Not", " bk7f", "31c9x", " but", " bk7", "f31", "c9") + turn("Yes", " bk7f31c9", " it", " is")
    socket = entry("wss://app.test/chat", status=101, _webSocketMessages=messages)
    traced = capsift.trace_value(write_har(tmp_path, socket, entry("https://app.test/?ref=bk7f31c9")), "bk7f31c9")
    assert traced["origin"]["kind"] == "server"
    assert [place["where"] for place in traced["set_by"]] == ["ws:5|answer:token", "ws:10|json:token"]
