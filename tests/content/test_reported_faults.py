"""Small recordings whose bodies were once misread."""

import base64
import json

import msgspec
import pytest

from capsift.content import reported_failures
from capsift.model import Body, Message
from tests.support.client import rows
from tests.support.files import corpus


def fault(name):
    return corpus(f"../faults/http/{name}")


def sanitised(capsift, name, folder):
    assert not capsift.export_session(fault(name), folder / "clean.har", sanitize=True).get("dropped")
    return folder / "clean.har"


def test_a_server_actions_password_is_masked_and_its_failure_found(capsift, tmp_path):
    name = "next-action.har"
    assert "Tr0ub4dor" not in capsift.text("get_request", fault(name), 0)
    assert "Tr0ub4dor" not in sanitised(capsift, name, tmp_path).read_text(encoding="utf-8")
    assert rows(capsift.list_requests(fault(name), status="failed"))[0]["error"] == "Invalid credentials"
    assert "Invalid credentials" in capsift.diagnose(fault(name))["findings"][0]["summary"]


def test_messagepack_is_decoded_and_its_token_masked(capsift, tmp_path):
    content = capsift.get_request(fault("msgpack.har"), 1)["response"]["body"]["content"]
    assert content["type"] == "hello" and content["token"].startswith("<REDACTED")
    socket, call = json.loads(sanitised(capsift, "msgpack.har", tmp_path).read_bytes())["log"]["entries"]
    for encoded in (socket["_webSocketMessages"][0]["data"], call["response"]["content"]["text"]):
        cleaned = msgspec.msgpack.decode(base64.b64decode(encoded))
        assert cleaned["type"] == "hello" and cleaned["token"] != "Zq81LmT4vX0c"


def test_gzip_without_a_header_is_searched(capsift):
    (hit,) = rows(capsift.search_traffic(fault("gzip-unlabelled.har"), "harbour"))
    assert hit["snippet"] == '{"event":"harbour_opened"}'


def test_text_with_separators_is_decoded_and_kept(capsift, tmp_path):
    name = "control-separated-text.har"
    for har in (fault(name), sanitised(capsift, name, tmp_path)):
        stomp, call, ping = (message["content"] for message in capsift.get_websocket_messages(har, 0)["messages"])
        assert stomp == [{"command": "SUBSCRIBE", "headers": {"id": "sub-0", "destination": "/topic/prices"}}]
        assert (call, ping) == ([{"type": 1, "target": "Ping", "arguments": []}], [{"type": 6}])
        packets = capsift.get_request(har, 1)["response"]["body"]["content"]
        assert [packet["data"] for packet in packets] == [["a", 1], ["b", 2]]


def test_a_value_that_is_sent_in_hex_comes_from_its_response(capsift):
    reply = capsift.text("trace_request", fault("hex-dependency.har"), 1)
    assert "query:r" in reply and "hex" in reply


def test_one_bad_flow_leaves_the_others(capsift):
    assert capsift.list_requests(fault("one-bad-flow.flows"))["total"] == 4
    assert "malformed" in capsift.get_request(fault("one-bad-flow.flows"), 1)["oddity"]


@pytest.mark.parametrize(("start", "charset"), [("\ufeff", "utf-8"), (")]}',\n", "utf-8"), ("", "gbk")])
def test_a_failure_is_found_behind_a_mark_or_a_guard_and_in_a_legacy_character_set(start, charset):
    body = Body((start + '{"success": false, "msg": "库存不足"}').encode(charset))
    response = Message(body=body, content_type=f"application/json; charset={charset}")
    assert reported_failures.read(response).error == "库存不足"
