"""A response's value that a request sends in an encoding is a dependency, and a script encodes it the same way."""

import base64
import json
from urllib.parse import quote

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from capsift.codegen.field_positions import spans_of
from capsift.content.field import located
from tests.support.files import entry, write_har
from tests.support.scripts import run_script
from tests.support.servers import serving

CAPTURED = "Zx81kq?>>~Lm3Pq92Aa"
FRESH = "n3W???>>>~~~v4LuE7"


def as_hex(text):
    return text.encode().hex()


def as_base64(text):
    return base64.b64encode(text.encode()).decode()


def as_base64url(text):
    return base64.urlsafe_b64encode(text.encode()).decode()


ENCODINGS = {
    "hex": (as_hex, ["hex"]),
    "upper-case hex": (lambda text: as_hex(text).upper(), ["hex"]),
    "base64": (as_base64, ["base64"]),
    "unpadded base64": (lambda text: as_base64(text).rstrip("="), ["base64"]),
    "padded base64url": (as_base64url, ["base64url"]),
    "unpadded base64url": (lambda text: as_base64url(text).rstrip("="), ["base64url"]),
    "hex of base64url": (lambda text: as_hex(as_base64url(text)), ["hex", "base64url"]),
    "base64 of hex": (lambda text: as_base64(as_hex(text).upper()), ["base64", "hex"]),
    "base64 of percent": (lambda text: as_base64(quote(text, safe="")), ["base64", "url"]),
}


@pytest.fixture(scope="module")
def shop():
    """`/start` gives `shop["issues"]`. Any other path echoes the request."""
    state = {}

    async def app(scope, receive, send):
        request = Request(scope, receive)
        reply = {"ref": state["issues"]}
        if scope["path"] != "/start":
            reply = [scope["query_string"].decode(), request.headers.get("x-token"), (await request.body()).decode()]
        await JSONResponse(reply)(scope, receive, send)

    with serving(app) as state["port"]:
        yield state


def request_with(value):
    return [f"r={quote(value, safe='')}", value, f"<order><ref>{value}</ref></order>"]


def record(folder, issued, sent):
    query, header, body = request_with(sent)
    return write_har(
        folder,
        entry("http://a.test/start", reply={"ref": issued}),
        entry(f"http://a.test/use?{query}", headers={"X-Token": header}, send=body, send_type="text/xml"),
    )


def sent_by_script(capsift, recording, shop, issues):
    script = recording.with_name("script.py")
    made = capsift.generate_script(recording, 1, path=script)
    assert (made["requests"], made["environment"], made["caveats"]) == ([0, 1], {}, [])
    shop["issues"] = issues
    return json.loads(run_script(script, shop["port"]).stdout)


@pytest.mark.parametrize("name", ENCODINGS)
def test_an_encoded_value_is_a_dependency_and_is_sent_as_captured(capsift, tmp_path, shop, name):
    encode, via = ENCODINGS[name]
    recording = record(tmp_path, CAPTURED, encode(CAPTURED))
    inputs = capsift.trace_request(recording, 1)["inputs"]
    assert [(each["where"], each["from"]["index"], each["via"]) for each in inputs] == [
        (where, 0, via) for where in ("query:r", "header:x-token", "xml:order/ref")
    ]
    uses = capsift.trace_value(recording, CAPTURED)["used_in"]
    assert [use["via"] for use in uses if use["where"] == "header:x-token"] == [via]
    for value in (FRESH, FRESH + "x"):  # without and with padding
        assert sent_by_script(capsift, recording, shop, value) == request_with(encode(value))
        (tmp_path / "script.py").unlink()


@pytest.mark.parametrize("captured", ["48213907", CAPTURED], ids=["digits only", "with letters"])
def test_hex_is_followed_in_both_directions(capsift, tmp_path, shop, captured):
    recording = record(tmp_path, captured, as_hex(captured))
    assert sent_by_script(capsift, recording, shop, "59324018") == request_with(as_hex("59324018"))
    (tmp_path / "script.py").unlink()
    recording = record(tmp_path, as_hex(captured), captured)
    assert sent_by_script(capsift, recording, shop, as_hex("59324018")) == request_with("59324018")


def test_a_number_that_is_also_hex_stays_a_number(capsift, tmp_path):
    (constant,) = capsift.trace_request(write_har(tmp_path, entry("http://a.test/?n=414243444546")), 0)["inputs"]
    assert (constant["value"], constant["source"]) == ("414243444546", "constant")


def test_an_encoding_that_no_variant_writes_gives_a_caveat(capsift, tmp_path):
    mixed_case = as_hex(CAPTURED).replace("a", "A")
    caveats = capsift.generate_script(record(tmp_path, CAPTURED, mixed_case), 1)["caveats"]
    assert "an unusual form of hex" in caveats[0]


def test_a_part_with_an_unquoted_name_is_not_found_in_an_earlier_header():
    part = "--b\r\nContent-Disposition: form-data; name={}\r\n\r\n{}\r\n"
    body = part.format("doc; filename=84736251.txt", "hello") + part.format("order", "84736251") + "--b--"
    _, order = spans_of([located("multipart", "doc", "hello"), located("multipart", "order", "84736251")], body)
    assert (order.field.name, order.start) == ("order", body.rindex("84736251"))
