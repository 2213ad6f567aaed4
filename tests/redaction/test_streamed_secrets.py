import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.exports.sanitizer import Sanitizer
from capsift.model import Body, BodyState, Exchange, Message
from capsift.redaction.redactor import Redactor
from capsift.redaction.streamed_secrets import masked_events
from capsift.settings import Settings
from tests.support import streams
from tests.support.files import entry, write_har
from tests.support.streams import SSE, chat_event, sse

# No other text has these letters, so a single one that is shown is a leak.
SECRET = "ЖЮЯ7ЖЮЯ-ФЩ"
TEXT = f"Sign in with {SECRET} and then {SECRET} again."
DIVISIONS = st.sets(st.integers(1, len(TEXT) - 1), max_size=20).map(sorted)
LOGIN = entry("https://app.test/login", send={"user": "ann", "password": "PlumTart42x"})


def divided(cuts):
    return [TEXT[start:end] for start, end in zip([0, *cuts], [*cuts, len(TEXT)], strict=True)]


def redactor():
    made = Redactor(b"key", Settings())
    made.add_secrets([SECRET])
    return made


@given(DIVISIONS)
def test_the_events_have_a_placeholder_wherever_the_secret_is_divided(cuts):
    masking = redactor()
    events = masked_events(decode(Content(streams.chat(divided(cuts)).encode(), SSE)), masking)
    pieces = [event["data"]["choices"][0]["delta"].get("content", "") for event in events[:-1]]
    assert "".join(pieces) == TEXT.replace(SECRET, masking.placeholder(SECRET))


@given(DIVISIONS, st.sampled_from(list(streams.TYPES)))
def test_a_sanitised_stream_has_one_stand_in_and_the_rest_of_its_text(cuts, api):
    response = Message(body=Body(api(divided(cuts)).encode(), BodyState.WHOLE), content_type=streams.TYPES[api])
    cleaned = Sanitizer(redactor().finder).clean(Exchange("GET", "https://app.test/", response=response))
    text = decode(Content.of(cleaned.response)).shown()["text"]
    stand_in = text.split()[3]
    assert stand_in != SECRET and text == TEXT.replace(SECRET, stand_in)
    assert b"u0416" not in cleaned.response.body.data and "Ж".encode() not in cleaned.response.body.data


def all_replies(capsift, har):
    return [
        capsift.text("get_request", har, 1),
        capsift.text("get_request", har, 1, json_path="$..*"),
        capsift.text("search_traffic", har, "(?s)data: .*", "regex"),
        capsift.text("search_traffic", har, "mTar"),
    ]


@pytest.mark.parametrize(
    "stream",
    [
        sse("It is", " now", " Plu", "mTar", "t42x"),
        sse(*({"type": "text-delta", "piece": text} for text in ["It is", " now", " Plu", "mTar", "t42x"])),
        sse(*(chat_event({"reasoning_details": [{"text": text}]}) for text in ["Plu", "mTar", "t42x"]), "[DONE]"),
        sse(chat_event({"content": "It is Plu"}), chat_event({"content": "mTar"})) + 'data: {"choices":[{"text":"t42',
    ],
    ids=["plain text", "unknown API", "vendor's member", "cut within the secret"],
)
def test_other_streams_show_no_piece(capsift, tmp_path, stream):
    har = write_har(tmp_path, LOGIN, entry(reply=stream, reply_type=SSE))
    capsift.export_session(har, tmp_path / "clean.har", sanitize=True)
    shown = [*all_replies(capsift, har), (tmp_path / "clean.har").read_text(encoding="utf-8")]
    assert [text for text in shown if "mTar" in text or "t42" in text] == []


def json_lines(pieces):
    return "".join(json.dumps({"out": piece}) + "\n" for piece in pieces)


def two_streams(pieces):
    events = []
    for piece in pieces:
        events += [{"jobId": 1, "out": piece}, {"jobId": 2, "out": "other"}]
    return sse(*events)


def beside_a_text(pieces):
    return sse(*({"word": " la", "out": piece} for piece in [*pieces, "."]))


@pytest.mark.parametrize(
    "pieces",
    [
        ["Plu", "mTar", "t42x"],
        ["Here is how to sign in with the password Plu", "mTart42x, and then there is a long way to go"],
        ["https://app.test/?p=%50lu", "mTar", "t42x&next=1"],
    ],
    ids=["no spaces", "long pieces", "escaped"],
)
@pytest.mark.parametrize("framing", [lambda pieces: sse(*pieces), json_lines, two_streams, beside_a_text])
def test_a_known_secret_is_hidden_in_pieces_that_do_not_look_like_a_text(capsift, tmp_path, framing, pieces):
    reply_type = "application/x-ndjson" if framing is json_lines else SSE
    har = write_har(tmp_path, LOGIN, entry(reply=framing(pieces), reply_type=reply_type))
    exported = capsift.export_session(har, tmp_path / "clean.har", sanitize=True)
    shown = [*all_replies(capsift, har), (tmp_path / "clean.har").read_text(encoding="utf-8")]
    assert [text for text in shown if "mTar" in text or "t42x" in text] == []
    assert "REDACTED len=11" in shown[0] and not exported.get("dropped")


def test_whole_values_are_not_judged_as_one_text(capsift, tmp_path):
    values = ["4111", "1111", "1111", "1111", "k3Xq9ZrT7w", "Lp2Vb8NcQ4", "y6HsD1fGj5", "PlumTart42x", "end"]
    har = write_har(tmp_path, LOGIN, entry(reply=sse(*values), reply_type=SSE))
    shown = [event["data"] for event in capsift.get_request(har, 1)["response"]["body"]["content"]]
    assert [value for value in values if value not in shown] == ["PlumTart42x"]


def test_a_secret_that_only_the_joined_arguments_name_is_hidden_elsewhere(capsift, tmp_path):
    pieces = ['{"pass', 'word": "Plu', "mTar", 't42x"}']
    events = [chat_event({"tool_calls": [{"index": 0, "function": {"arguments": text}}]}) for text in pieces]
    har = write_har(tmp_path, entry(reply="it is PlumTart42x"), entry(reply=sse(*events, "[DONE]"), reply_type=SSE))
    assert "mTar" not in json.dumps([capsift.get_request(har, 0), *all_replies(capsift, har)])
    revealed = capsift.get_request(har, 1, reveal=True)["response"]["body"]["answer"]
    assert revealed["tool_calls"][0]["arguments"] == {"password": "PlumTart42x"}
