"""JSON numbers keep their text. Replies are checked as text, since parsing them here would round them again."""

import json
import os
import subprocess
import sys

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request
from starlette.responses import Response

from capsift.codecs.encodings.base64 import to_base64url
from capsift.content.json_content import parse_json
from capsift.content.json_numbers import write_json
from tests.support.client import command, mcp_client, rows
from tests.support.files import entry, har_text, write_har
from tests.support.servers import serving

JSON = "application/json"
AMOUNT = "1.000000000000000001"
NUMBERS = [AMOUNT, "1E5", "10.50", "-0", "1e400", "1e-400", "1e" + "9" * 30, "731284075601887489", "9876543210" * 500]
each_number = pytest.mark.parametrize("number", NUMBERS, ids=lambda number: number[:20])


def holding(number):
    return f'{{"n":{number}}}'


def answered(body, url="https://app.test/api/a"):
    return entry(url, reply=body, reply_type=JSON)


def posted(body, url="https://app.test/api/a"):
    return entry(url, send=body, send_type=JSON)


def data(text):
    """A reply's data, with the text of each number."""
    reply = json.loads(text, parse_float=str, parse_int=str)
    assert reply["success"], reply
    return reply["data"]


@given(st.lists(st.from_regex(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?", fullmatch=True)))
def test_any_number_is_written_as_it_was_read(numbers):
    text = f'{{"a":[{",".join(numbers)}],"b":"1.0"}}'
    assert write_json(parse_json(text)) == text


@each_number
def test_bodies_and_messages_show_the_text(capsift, tmp_path, number):
    body = holding(number)
    socket = entry(status=101, _webSocketMessages=[{"type": "send", "opcode": 1, "data": body}])
    path = write_har(tmp_path, answered(body), socket)
    assert f'"content":{body}' in capsift.text("get_request", path, 0, max_body_bytes=20_000)
    assert f"\"$['n']\":{number}}}" in capsift.text("get_request", path, 0, json_path="n", max_body_bytes=20_000)
    assert f'"content":{body}' in capsift.text("get_websocket_messages", path, 1, max_body_bytes=20_000)


def test_the_command_and_the_server_show_the_text(tmp_path):
    body = f'{{"a":{AMOUNT},"b":[10.50,1E5,-0,1e400]}}'
    path = write_har(tmp_path, answered(body))
    assert body in command("get-request", path, 0, "--json").stdout
    printed = command("get-request", path, 0).stdout
    assert f"a: {AMOUNT}\n" in printed
    assert "b: 10.50, 1E5, -0, 1e400\n" in printed

    async def ask():
        async with mcp_client() as client:
            return await client.call_tool("get_request", {"capture": str(path), "index": 0})

    assert body in anyio.run(ask).content[0].text


@pytest.mark.parametrize("entries", [1, 3], ids=["read alone", "read in bulk"])
def test_a_body_that_the_exporter_stored_as_data(capsift, tmp_path, entries):
    path = tmp_path / "inline.har"
    path.write_text(har_text([answered("BODY")] * entries).replace('"BODY"', holding(AMOUNT)))
    assert holding(AMOUNT) in capsift.text("get_request", path, 0)


@pytest.mark.parametrize(
    ("test", "selected"),
    [
        (f"== {AMOUNT}", [AMOUNT]),
        ("== 1", ["1.0"]),
        ("== 10.5", ["10.50"]),
        ("== 100000", ["1E5"]),
        ("== 0", ["-0"]),
        ("== 731284075601887489", ["731284075601887489"]),
        ("> 1 && @ < 2", [AMOUNT]),
        (">= 1e399", ["1e400"]),
        ("== '10.50'", []),
    ],
)
def test_filters_compare_exact_values(capsift, tmp_path, test, selected):
    body = f"[1.0,{AMOUNT},10.50,1E5,-0,1e400,731284075601887488,731284075601887489,true,false]"
    reply = data(capsift.text("get_request", write_har(tmp_path, answered(body)), 0, json_path=f"$[?@ {test}]"))
    assert list(reply["response"]["body"]["content"].values()) == selected


@pytest.mark.parametrize(
    ("before", "after"), [(AMOUNT, "1.000000000000000002"), ("10.50", "10.5"), ("-0", "0"), ("1e400", "1e401")]
)
def test_a_diff_compares_the_text(capsift, tmp_path, before, after):
    path = write_har(tmp_path, posted(holding(before)), posted(holding(after)))
    assert rows(capsift.diff_captures(path, index=0, other_index=1)) == [
        {"side": "request", "where": "json:n", "before": before, "after": after}
    ]


def test_a_fraction_is_no_change_of_shape(capsift, tmp_path):
    before = write_har(tmp_path, answered(holding("10")), name="before.har")
    after = write_har(tmp_path, answered(holding("10.50")), name="after.har")
    assert capsift.diff_captures(before, after)["same_flow"]


@pytest.mark.parametrize("number", [AMOUNT, "10.50", "1e400", NUMBERS[-1]], ids=lambda number: number[:20])
def test_tracing_finds_the_field(capsift, tmp_path, number):
    traced = capsift.trace_value(write_har(tmp_path, answered(holding(number)), posted(holding(number))), number)
    assert (traced["origin"]["where"], traced["used_in"][0]["where"]) == ("json:n", "json:n")


def test_search_finds_no_number_that_was_never_sent(capsift, tmp_path):
    path = write_har(tmp_path, answered('{"city":"Z\\u00fcrich","n":1E5}'))
    assert capsift.search_traffic(path, 'Zürich","n":1E5')["total"] == 1
    assert capsift.search_traffic(path, "100000")["total"] == 0


@pytest.mark.parametrize("secret", ["482117.123456789012345670", "48211735E12"])
def test_a_secret_that_is_a_number(capsift, tmp_path, secret):
    path = write_har(tmp_path, posted(f'{{"password":{secret},"n":10.50}}'), entry(f"https://app.test/?q={secret}"))
    shown = data(capsift.text("get_request", path, 0))["request"]["body"]["content"]
    assert shown["password"].startswith(f"<REDACTED len={len(secret)} ")
    assert capsift.get_request(path, 1)["request"]["query"]["q"] == shown["password"]

    clean = tmp_path / "clean.har"
    capsift.export_session(path, path=clean, format="har", sanitize=True)
    assert secret[:6] not in clean.read_text()
    exported = data(capsift.text("get_request", clean, 0, reveal=True))["request"]["body"]["content"]
    assert (len(exported["password"]), exported["n"]) == (15, "10.50")


def test_decoded_values_and_claims(capsift):
    claims = f'{{"n":{AMOUNT},"exp":1.7676036E9}}'
    encoded = to_base64url(claims.encode())
    assert f'"result":{claims}' in capsift.text("decode_value", encoded, reveal=True)
    decoded = capsift.text("decode_value", f"eyJhbGciOiJub25lIn0.{encoded}.")
    assert f'"claims":{claims},"expires":"2026-01-05T09:00:00.000Z"' in decoded


def test_a_number_longer_than_a_reply_is_cut(capsift):
    claims = to_base64url(holding("12" * 20_000).encode())
    reply = capsift.decode_value(f"eyJhbGciOiJub25lIn0.{claims}.")
    assert reply["claims"]["n"].endswith("1212…")


def test_openapi_types(capsift, tmp_path):
    path = write_har(tmp_path, answered(f'{{"a":10.50,"b":1E5,"c":-0,"d":{NUMBERS[-1]},"e":1e400}}'))
    capsift.export_session(path, path=tmp_path / "api.json", format="openapi")
    response = json.loads((tmp_path / "api.json").read_text())["paths"]["/api/a"]["get"]["responses"]["200"]
    types = [described["type"] for described in response["content"][JSON]["schema"]["properties"].values()]
    assert types == ["number", "number", "integer", "integer", "number"]


@pytest.fixture
def shop():
    """A server's port, and the bodies that it received."""
    received = []

    async def app(scope, receive, send):
        received.append((await Request(scope, receive).body()).decode())
        await Response('{"quote_id":77123.000000000000000010}', media_type=JSON)(scope, receive, send)

    with serving(app) as port:
        yield port, received


def test_a_replay_changes_only_the_number_that_is_named(capsift, tmp_path, shop):
    port, received = shop
    kept = ",".join(NUMBERS)
    path = write_har(tmp_path, posted(f'{{"kept":[{kept}],"n":1}}', f"http://127.0.0.1:{port}/pay"))
    capsift.replay_request(path, 0, confirm=True, allow_mutating=True, json_overrides={"n": 2})
    assert received == [f'{{"kept":[{kept}],"n":2}}']


def test_a_script_sends_constants_and_fresh_values_as_written(capsift, tmp_path, shop):
    port, received = shop
    kept = ", ".join([*NUMBERS, "1.5"])
    path = write_har(
        tmp_path,
        answered('{"quote_id":48211.123456789012345670}'),
        posted(f'{{"kept": [{kept}], "quote_id": 48211.123456789012345670}}'),
    )
    script = tmp_path / "pay.py"
    assert capsift.generate_script(path, 1, path=script)["caveats"] == []
    environment = {**os.environ, "HOSTS": f"*=http://127.0.0.1:{port}"}
    subprocess.run([sys.executable, script], env=environment, capture_output=True, check=True)
    assert received[-1] == f'{{"kept": [{kept}], "quote_id": 77123.000000000000000010}}'
