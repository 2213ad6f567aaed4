"""Text in base64 is shown both as sent and decoded, or in neither form."""

from base64 import b64encode

import pytest

from tests.support.files import entry, write_har


def encoded(text):
    return b64encode(text.encode()).decode()


ORDINARY = {"key": "/app/colour", "value": "deep green note87180", "state": "greeting"}
# The field's name, its text, and the part of that which no reply may show.
HIDDEN = [
    ("a", "Pear#Lane-8841-query", "Pear#Lane"),
    ("b", "ann;tr0ub4dor&3;eu-west", "tr0ub4dor"),
    ("c", "use Zk8Qw3LpX9vB2nM7cR4tY6uH1j now", "Zk8Qw3Lp"),
    ("d", "the password is moonlight", "moonlight"),
    ("e", "abandon ability able about above absent", "abandon"),
    ("f", "4111111111111111", "41111111"),
    ("api_key", "open sesame please now", "sesame"),
]
NAMED_BY_ITS_KEY = {"key": encoded("/db/password"), "value": encoded("correct horse battery")}
LINE_OF_A_MAIL = encoded("plum orchard is the new one")


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    ordinary = {name: encoded(text) for name, text in ORDINARY.items()}
    hidden = {name: encoded(text) for name, text, _ in HIDDEN}
    return write_har(
        tmp_path_factory.mktemp("encoded"),
        entry("https://kv.test/put", send=ordinary),
        entry("https://kv.test/put", send={**hidden, "pair": NAMED_BY_ITS_KEY}, reply=f"Hi\r\n\r\n{LINE_OF_A_MAIL}"),
    )


def test_ordinary_text_is_shown_and_a_script_does_not_ask_for_it(shared, capture):
    assert "REDACTED" not in shared.text("get_request", capture, 0)
    assert ORDINARY["value"] in shared.text("trace_request", capture, 0)
    assert not any(need.startswith("required") for need in shared.generate_script(capture, 0)["environment"].values())


@pytest.mark.parametrize("tool", ["get_request", "trace_request", "generate_script"])
def test_other_text_is_shown_in_neither_form(shared, capture, tool):
    shown = shared.text(tool, capture, 1)
    forbidden = [NAMED_BY_ITS_KEY["value"], "correct horse", LINE_OF_A_MAIL]
    for _, text, part in HIDDEN:
        forbidden += [encoded(text), part]
    assert [text for text in forbidden if text in shown] == []


def test_masked_text_that_the_user_typed_is_no_default_of_a_script(capsift, tmp_path):
    recordings = []
    for text in ("Pear#Lane-8841-query", "Pear#Lane-1207-other"):
        folder = tmp_path / text[-5:]
        folder.mkdir()
        recordings.append(write_har(folder, entry("https://kv.test/put", send={"a": encoded(text)})))
    assert "Pear#Lane" not in capsift.text("generate_script", recordings[0], 0, other=recordings[1])
