"""The main job on a real browser recording, judged by the server's own log."""

import asyncio
import json
import re

import pytest

from tests.support import lab
from tests.support.client import command, data_of, mcp_client
from tests.support.files import EXAMPLES, SESSION_HAR, truth

RECORDINGS = [("session.har", "truth.json"), ("plain.har", "plain.truth.json")]
VALUES = {value["name"]: value["value"] for value in truth()["values"]}


@pytest.mark.parametrize(("har", "truth_file"), RECORDINGS)
def test_every_origin_and_use_is_found_and_none_is_false(shared, har, truth_file):
    assert lab.trace_errors(shared, EXAMPLES / har, truth(truth_file), from_har=True) == ([], 134)


@pytest.mark.parametrize(
    ("name", "listed", "where", "via"),
    [
        ("xsrf", "set_by", "set-cookie:XSRF-TOKEN", ["url"]),
        ("csrf_form", "set_by", "html:input[name=_csrf]", ["html-entity"]),
        ("file_key", "set_by", "json:file_key", ["json-escape"]),
        ("user_id", "set_by", "json:access_token|jwt:sub", ["jwt-claim"]),
        ("password", "used_in", "header:authorization", ["basic"]),
        ("email", "used_in", "path:2", ["sha256-hex"]),
        ("nonce", "used_in", "header:x-sign", ["md5-hex"]),
        ("pkce_verifier", "used_in", "query:code_challenge", ["sha256-base64url"]),
        ("order_key", "echoed_in", "json:key", []),
        ("ws_ticket", "used_in", "ws:0|json:ticket", []),
    ],
)
def test_places_name_their_transforms(shared, name, listed, where, via):
    places = shared.trace_value(SESSION_HAR, VALUES[name])[listed]
    assert [place["via"] for place in places if place["where"] == where] == [via]


def reply_text(capsift, tool, *positional, **arguments):
    text = capsift.text(tool, *positional, **arguments)
    assert json.loads(text)["success"], text
    return text


def every_reply(capsift, capture, values):
    yield reply_text(capsift, "open_capture", capture)
    for tool in ("list_requests", "list_endpoints", "cookie_map", "token_map", "get_session_stats"):
        yield reply_text(capsift, tool, capture, limit=500)
    for index in range(52):
        yield reply_text(capsift, "get_request", capture, index)
    for offset in range(0, 300, 13):
        for index in (0, 7, 11):
            yield reply_text(capsift, "get_request", capture, index, "response_body", offset=offset, max_body_bytes=17)
    yield reply_text(capsift, "get_websocket_messages", capture, 43)
    for value in values:
        yield reply_text(capsift, "trace_value", capture, value["value"])
        yield reply_text(capsift, "decode_value", value["value"])
        yield reply_text(capsift, "search_traffic", capture, value["value"][2:7])
    for mode, query in (("regex", "[=:]"), ("words", "token"), ("header", "cookie"), ("header", "authorization")):
        yield reply_text(capsift, "search_traffic", capture, query, mode, limit=100)


@pytest.mark.parametrize(("har", "truth_file"), RECORDINGS)
def test_no_secret_shows_and_ordinary_values_do(shared, har, truth_file):
    known = truth(truth_file)
    replies = list(every_reply(shared, EXAMPLES / har, known["values"]))
    assert all(json.loads(reply)["success"] for reply in replies)
    assert lab.leaks("\n".join(replies), known) == []
    requests = "\n".join(replies[6:58])
    hidden = {value["name"] for value in known["values"] if not value["secret"] and value["value"] not in requests}
    assert hidden <= {"pkce_challenge", "cursor", "file_key"}


@pytest.mark.parametrize(
    "call",
    [
        ("get-request", 8),
        ("get-request", 38),
        ("list-requests",),
        ("search-traffic", "="),
        ("get-websocket-messages", 43),
    ],
)
def test_the_first_call_of_a_fresh_process_masks_too(call):
    done = command("--log-level", "debug", call[0], SESSION_HAR, *call[1:], "--json")
    assert done.returncode == 0
    assert lab.leaks(done.stdout + done.stderr, truth()) == []


def test_an_id_from_one_process_is_traced_by_another():
    shown = command("get-request", SESSION_HAR, 17, "--part", "query", "--json").stdout
    handle = re.search(r"id=(\w{12})", shown)[1]
    traced = json.loads(command("trace-value", SESSION_HAR, f"@{handle}", "--json").stdout)["data"]
    assert (traced["origin"]["index"], traced["origin"]["where"]) == (16, "json:next")


def test_a_real_client_opens_and_traces_over_stdio(tmp_path):
    async def session(log):
        async with mcp_client("--log-level", "debug", log=log) as client:
            opened = data_of(await client.call_tool("open_capture", {"source": str(SESSION_HAR)}))
            listed = data_of(await client.call_tool("token_map", {"capture": opened["name"], "limit": 30}))
            token = next(token["token"] for token in listed["tokens"] if token["kind"] == "jwt")
            return opened, data_of(await client.call_tool("trace_value", {"capture": opened["name"], "value": token}))

    with (tmp_path / "log").open("w") as log:
        opened, traced = asyncio.run(session(log))
    assert opened["requests"] == 52
    assert traced["origin"].items() >= {"kind": "server", "index": 11, "where": "json:access_token"}.items()
    assert traced["used_in"] == [{"where": "header:authorization", "via": [], "indexes": [12, 13, 14, 47]}]
    assert lab.leaks((tmp_path / "log").read_text(), truth()) == []


def test_cookie_map_tells_set_rotate_and_delete(shared):
    cookies = {cookie["name"]: cookie for cookie in shared.cookie_map(SESSION_HAR)["cookies"]}
    assert [(event["event"], event["index"]) for event in cookies["sid"]["events"]] == [
        ("set", 0),
        ("rotate", 12),
        ("delete", 50),
    ]
    assert (cookies["sid"]["domain"], cookies["sid"]["path"]) == ("shop.test", "/")
    assert cookies["sid"]["attributes"] == {"samesite": "Lax", "httponly": True}
    assert cookies["login_tx"]["sent_in"] == [8]


def test_token_map_lists_the_secrets_and_nothing_else(shared):
    listed = shared.token_map(SESSION_HAR, limit=100, reveal=True)["tokens"]
    secrets = {value["value"] for value in truth()["values"] if value["secret"]}
    others = {token["token"]: token["used_as"] for token in listed if token["token"] not in secrets}
    assert secrets <= {token["token"] for token in listed}
    assert sorted(others.values()) == [["header:authorization"], ["header:x-sign"], ["json:key"]]
    jwt = next(token["jwt"] for token in listed if token["token"] == VALUES["access_token"])
    assert (jwt["claims"]["sub"], jwt["expires"]) == (VALUES["user_id"], "2100-01-01T00:00:00.000Z")
