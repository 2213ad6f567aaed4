from contextlib import closing

import pytest

import capsift
from capsift.errors import FileExists, InvalidParameter, NotFound
from capsift.library.decoded_values import decode_value
from capsift.library.workspace import Workspace
from capsift.settings import load
from tests.support.files import entry, write_har

TOKEN = "tk9Qw3ZrL7xV2mNb8HsD"


@pytest.fixture
def capture(tmp_path):
    path = write_har(
        tmp_path,
        entry(send={"password": "lemon43"}, reply={"token": TOKEN}, reply_headers={"Set-Cookie": "theme=dark"}),
        entry(headers={"Authorization": f"Bearer {TOKEN}", "Cookie": "theme=dark"}, reply={"seen": TOKEN}),
        *(entry(headers={"X-Step": f"step-{number}"}) for number in range(12)),
    )
    with capsift.open(path) as opened:
        yield opened


def test_trace_value(capture):
    traced = capture.trace_value(TOKEN)
    assert (traced.value, traced.origin.kind) == (TOKEN, "server")
    assert (traced.origin.index, traced.origin.where) == (0, "json:token")
    places = [(each.index, each.where) for each in traced.set_by + traced.used_in + traced.echoed_in]
    assert places == [(0, "json:token"), (1, "header:authorization"), (1, "json:seen")]
    assert capture.trace_value(capture.redact(TOKEN)).value == TOKEN
    assert capture.trace_value("nowhere").origin is None


def test_every_value_of_a_header_is_traced(capture):
    traced = capture.trace_value(header="x-step")
    assert [each.origin.index for each in (traced, *traced.other_values)] == list(range(2, 14))
    with pytest.raises(NotFound):
        capture.trace_value(header="x-step", index=0)


def test_cookie_map_and_token_map(capture):
    (cookie,) = capture.cookie_map(host="app.test")
    assert (cookie.name, cookie.value, cookie.sent_in) == ("theme", "dark", [1])
    assert capture.cookie_map(name="other") == []
    tokens = [(token.value, token.kind, token.trace.origin.index) for token in capture.token_map().tokens]
    assert tokens == [("lemon43", "password", 0), (TOKEN, "bearer", 0)]


def test_trace_request(capture):
    chain = capture.trace_request(1)
    assert [(link.exchange.index, link.needs) for link in chain.links] == [(0, []), (1, [0])]
    assert chain.inputs[0].source.producer.where == "json:token"
    assert [(needed.index, needed.input.field.value) for needed in chain.user_supplies] == [(0, "lemon43")]


def test_a_script_is_masked_although_other_results_are_not(capture, tmp_path):
    script = capture.generate_script(1, path=tmp_path / "script.py")
    assert (script.requests, list(script.environment)) == ([0, 1], ["INPUT_PASSWORD"])
    assert script.path.read_bytes() == script.text.encode()
    assert "lemon43" not in script.text
    assert TOKEN not in capture.generate_script(1, "curl").text
    with pytest.raises(FileExists):
        capture.generate_script(1, path=script.path)
    with pytest.raises(InvalidParameter):
        capture.generate_script(1, "cobol")


def test_decode_value(capture):
    decoded = decode_value(capture.workspace, capture.redact("lemon43"), "rot13")
    assert (decoded.result, decoded.is_secret) == ("yrzba43", True)
    assert capture.redact(decoded.result).startswith("<REDACTED")
    with closing(Workspace(load())) as workspace:
        assert decode_value(workspace, "68656c6c6f").result == "hello"
