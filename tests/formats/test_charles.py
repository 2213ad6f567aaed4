import base64
import json
import sys
import zipfile

import pytest
from wsproto.extensions import PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol

from tests.support.client import column
from tests.support.files import corpus


def row(path="/", **fields):
    response = {"status": 200, "mimeType": "application/json", "sizes": {"body": 0}, **fields.pop("response", {})}
    return {
        "status": "COMPLETE",
        "method": "GET",
        "scheme": "https",
        "host": "app.test",
        "path": path,
        "request": {},
        "response": response,
        **fields,
    }


def session(tmp_path, *rows):
    (path := tmp_path / "session.chlsj").write_text(json.dumps(rows))
    return path


def test_control_and_interim_rows_are_dropped(capsift, tmp_path):
    path = session(
        tmp_path, row(host="control.charles"), row("/a", response={"status": 103}), row("/a", port=8443, query="q=1")
    )
    assert column(capsift.list_requests(path), "url") == ["https://app.test:8443/a?q=1"]
    assert capsift.with_settings(include_control_traffic=True).list_requests(path)["total"] == 2


def test_a_tunnel_is_never_an_empty_body(capsift, tmp_path):
    shown = capsift.get_request(
        session(tmp_path, row(None, method="CONNECT", tunnel=True, response={"sizes": {"body": 900}})), 0
    )
    assert "SSL Proxying" in shown["tunnel"]
    assert "SSL Proxying" in shown["coverage"][0]
    assert "body" not in shown["response"]


def test_chlz_members_are_read_in_numeric_order(capsift, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "session.chlz", "w") as archive:
        for number in (10, 2):
            archive.writestr(
                f"{number}-meta.json", json.dumps(row(f"/{number}", response={"bodyFile": f"{number}-res.json"}))
            )
            archive.writestr(f"{number}-res.json", json.dumps({"n": number}))
    assert [capsift.get_request(path, index)["response"]["body"]["content"] for index in (0, 1)] == [
        {"n": 2},
        {"n": 10},
    ]


def test_an_empty_chlz_is_an_empty_session(capsift, tmp_path):
    zipfile.ZipFile(path := tmp_path / "empty.chlz", "w").close()
    assert capsift.open_capture(path)["requests"] == 0


def test_compressed_websocket_messages_share_one_window(capsift, tmp_path):
    deflate = PerMessageDeflate()
    deflate.finalize("permessage-deflate")
    server = FrameProtocol(client=False, extensions=[deflate])
    texts = [f"the same long opening each time, then {number}" for number in range(3)]
    frames = (
        b"".join(server.send_data(text) for text in texts)
        + server.send_data("in ", fin=False)
        + server.send_data("pieces")
    )
    accepted = {"headers": [{"name": "Sec-WebSocket-Extensions", "value": "permessage-deflate"}]}
    response = {
        "status": 101,
        "header": accepted,
        "body": {"encoding": "base64", "encoded": base64.b64encode(frames).decode()},
    }
    messages = capsift.get_websocket_messages(session(tmp_path, row(webSocket=True, response=response)), 0)["messages"]
    assert [message["text"] for message in messages] == [*texts, "in pieces"]


def test_xml_entities_are_refused_unread(capsift, tmp_path):
    (private := tmp_path / "private.txt").write_text("private words")
    (path := tmp_path / "s.chlsx").write_text(
        f'<?xml version="1.0"?><!DOCTYPE charles-session [<!ENTITY x SYSTEM "{private.as_uri()}">]>'
        "<charles-session><transaction><notes>&x;</notes></transaction></charles-session>"
    )
    assert capsift.error("open_capture", path).startswith("UnsupportedFormat: The XML declares entities")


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
