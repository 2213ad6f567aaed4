"""Capture.replay_request, against a server on loopback."""

import base64
import json

import pytest

import capsift
from capsift.content.json_numbers import Number
from capsift.errors import ConfirmationRequired, InvalidParameter, PermissionDenied
from capsift.settings import Settings
from tests.support.files import entry, write_har
from tests.support.origin import TOKEN, site


@pytest.fixture
def server():
    with site("plain") as running:
        yield running


def echo_of(replay):
    return json.loads(replay.final.response.body.data)


def test_the_result_is_typed_and_unmasked_and_its_secrets_become_known(tmp_path, server):
    path = write_har(tmp_path, entry(f"{server.url}/login", reply={"access_token": "old-secret-1"}))
    with capsift.open(path) as capture:
        replay = capture.replay_request(0)
        assert TOKEN not in capture.workspace.redactor.text(f"got {TOKEN}", by_entropy=False)
    assert [hop.status for hop in replay.hops] == [200]
    assert replay.comparison.same_status is True
    assert replay.comparison.same_body is False
    changes = {change.where: (change.before, change.after) for change in replay.comparison.differences}
    assert changes["json:access_token"] == ("old-secret-1", TOKEN)


def test_a_number_is_sent_with_its_own_text(tmp_path, server):
    path = write_har(tmp_path, entry(server.url, send=b'{"kept": 1.10, "price": 1}'))
    exact = {"price": Number("10.50"), "more.sizes": [Number("1e400"), Number("0.12345678901234567890123")]}
    with capsift.open(path) as capture:
        replay = capture.replay_request(
            0,
            allow_mutating=True,
            json_overrides=exact,
            query_overrides={"rate": Number("1.50")},
            header_overrides={"X-Rate": Number("2E3")},
        )
    echo = echo_of(replay)
    assert echo["body"] == '{"kept":1.10,"price":10.50,"more":{"sizes":[1e400,0.12345678901234567890123]}}'
    assert echo["path"] == "/?rate=1.50"
    assert echo["headers"]["x-rate"] == "2E3"


def test_the_guards_hold_without_the_tool(tmp_path, server):
    path = write_har(
        tmp_path,
        entry(server.url),
        entry(server.url, method="DELETE"),
        entry(server.url, status=101),
        entry("https://bank.test/", reply={"token": "theirs-7d2jP8"}),
    )
    with capsift.open(path) as capture:
        with pytest.raises(ConfirmationRequired, match="allow_mutating"):
            capture.replay_request(1)
        with pytest.raises(InvalidParameter, match="WebSocket"):
            capture.replay_request(2)
        with pytest.raises(PermissionDenied, match="never shows"):
            capture.replay_request(0, query_overrides={"a": (capture.redact("theirs-7d2jP8"),)})
    read_only = Settings(db_path=str(tmp_path / "store"), read_only=True)
    with capsift.open(path, settings=read_only) as capture, pytest.raises(PermissionDenied, match="read-only"):
        capture.replay_request(0)
    assert server.paths == []


def test_a_host_override_is_ignored_and_noted(tmp_path, server):
    with capsift.open(write_har(tmp_path, entry(server.url))) as capture:
        replay = capture.replay_request(0, header_overrides={"Host": "other.test"})
        assert any("Host override was ignored" in note for note in capture.coverage())
    assert f"http://{echo_of(replay)['headers']['host']}" == server.url


def test_masked_ids_are_resolved_in_the_keys_of_json_overrides(tmp_path, server):
    path = write_har(tmp_path, entry(f"{server.url}/items", send={"a": {}}, reply={"token": "ours.8f3kQ9"}))
    with capsift.open(path) as capture:
        masked = capture.redact("ours.8f3kQ9")
        replay = capture.replay_request(0, allow_mutating=True, json_overrides={f"a.{masked}": {masked: 1}})
    assert json.loads(echo_of(replay)["body"]) == {"a": {"ours.8f3kQ9": {"ours.8f3kQ9": 1}}}


def test_another_method_and_path_go_to_the_captured_server(tmp_path, server):
    path = write_har(tmp_path, entry(f"{server.url}/items?key=1"), entry(f"{server.url}/items", send={"n": 1}))
    with capsift.open(path) as capture:
        with pytest.raises(ConfirmationRequired):
            capture.replay_request(0, method="put")
        written = capture.replay_request(0, method="put", path="/items/7", json_overrides={"n": 2}, allow_mutating=True)
        read = capture.replay_request(1, method="GET", path="/a b/@other?page=2", query_overrides={"size": 5})
    seen = echo_of(written)
    assert (written.final.method, seen["path"], json.loads(seen["body"])) == ("PUT", "/items/7?key=1", {"n": 2})
    assert seen["headers"]["content-type"] == "application/json"
    seen = echo_of(read)
    assert (seen["path"], seen["body"]) == ("/a%20b/@other?page=2&size=5", "")
    assert "content-type" not in seen["headers"]


def test_no_path_or_method_leads_to_another_server(tmp_path, server):
    with site("other") as other, capsift.open(write_har(tmp_path, entry(server.url))) as capture:
        address = other.url.removeprefix("http://")
        paths = [f"//{address}/", f"/\\{address}", f"@{address}", other.url, ":1/", f"/ HTTP/1.1\r\nHost: {address}"]
        for path in paths:
            with pytest.raises(InvalidParameter, match="path must start"):
                capture.replay_request(0, path=path)
        for method in ("CONNECT", f"GET {other.url}/", "GET\r\n"):
            with pytest.raises(InvalidParameter):
                capture.replay_request(0, method=method, allow_mutating=True)
        assert server.paths == other.paths == []


def test_the_tool_asks_for_every_missing_consent_at_once(capsift, tmp_path, server):
    path = write_har(tmp_path, entry(server.url))
    assert "with confirm=true and allow_mutating=true" in capsift.error("replay_request", path, 0, method="POST")
    assert "with confirm=true to go" in capsift.error("replay_request", path, 0, method="POST", allow_mutating=True)
    assert "with confirm=true to go" in capsift.error("replay_request", path, 0)
    assert server.paths == []


def test_differences_do_not_show_the_decoded_text_of_masked_base64(capsift, tmp_path, server):
    texts = ("KiwiPear#Lane-8841-query", "KiwiPear#Lane-1207-other")
    replies = [{"method": base64.b64encode(text.encode()).decode()} for text in texts]
    path = write_har(tmp_path, *(entry(server.url, reply=reply) for reply in replies))
    compared = capsift.diff_captures(path, index=0, other_index=1)
    replayed = capsift.replay_request(path, 0, confirm=True)["compared"]
    for shown in (json.dumps(compared), json.dumps(replayed)):
        assert "json:method" in shown and "Lane-8841" not in shown
