import gzip
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import capsift as library
from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from tests.support import streams, wire
from tests.support.client import rows
from tests.support.files import ROOT, entry, write_har
from tests.support.streams import SSE, chat_event, sse

DATA = ROOT / "tests" / "data" / "decoders"
ANSWERS = DATA / "answers.har"
AS_SDKS_READ = list(json.loads((DATA / "answers-as-sdks-read-them.json").read_bytes()).values())
EACH_API = pytest.mark.parametrize("api", streams.TYPES)
PIECES = st.lists(st.text(st.characters(codec="utf-8"), min_size=1, max_size=6), min_size=1, max_size=8)


def summary(body, content_type=SSE):
    return decode(Content(body.encode(), content_type)).shown()


def body_shown(capsift, folder, reply, reply_type=SSE):
    return capsift.get_request(write_har(folder, entry(reply=reply, reply_type=reply_type)), 0)["response"]["body"]


@pytest.mark.parametrize("index", range(len(AS_SDKS_READ)))
def test_an_answer_is_what_the_official_sdk_reads(shared, index):
    with library.open(ANSWERS, settings=shared.settings) as capture:
        details = capture.get_request(index)
    answer = details.answer
    usage = answer["usage"]
    assert AS_SDKS_READ[index] == {
        "text": answer.get("text", ""),
        "tool_calls": [{"name": call["name"], "arguments": call["arguments"]} for call in answer.get("tool_calls", [])],
        "stop_reason": answer["stop_reason"],
        "output_tokens": usage.get("output_tokens") or usage.get("completion_tokens") or usage["candidatesTokenCount"],
    }
    assert details.first_token_ms is None  # a HAR has no times for events


@given(PIECES, st.sampled_from(list(streams.TYPES)))
def test_pieces_are_joined(pieces, api):
    assert summary(api(pieces), streams.TYPES[api])["text"] == "".join(pieces)


@given(st.sampled_from(list(streams.TYPES)), st.integers(0, 900))
def test_a_stream_that_is_cut_anywhere_gives_the_start_of_its_text(api, length):
    decoded = decode(Content(api(["The", " tide", " is", " out"]).encode()[:length], streams.TYPES[api]))
    if decoded.kind == "streamed-answer":
        text = decoded.shown().get("text", "")
        assert "The tide is out".startswith(text)
        assert decoded.is_cut or text == "The tide is out"


@EACH_API
def test_six_hundred_words_come_in_one_default_reply(capsift, tmp_path, api):
    pieces = [f" {word}" for word in "the harbour master watched another evening settle over grey water".split()] * 60
    headers = {f"x-browser-{number}": "some value " * 8 for number in range(20)}
    made = entry(send={"prompt": "long " * 4000}, headers=headers, reply=api(pieces), reply_type=streams.TYPES[api])
    body = capsift.get_request(write_har(tmp_path, made), 0)["response"]["body"]
    assert body["answer"]["text"] == "".join(pieces)
    assert "next_offset" not in body and "incomplete" not in body


def test_a_longer_answer_is_paged_as_text(capsift, tmp_path):
    pieces = [f" word number {number}" for number in range(900)]
    har = write_har(tmp_path, entry(reply=streams.chat(pieces), reply_type=SSE))
    text, offset = "", 0
    while offset is not None:
        body = capsift.get_request(har, 0, "response_body", offset=offset)["response"]["body"]
        assert body["answer"]["stop_reason"] == "stop"
        text, offset = text + body["answer"]["text"], body["next_offset"]
    assert text == "".join(pieces)


def test_parallel_tool_calls_reasoning_and_choices():
    def call(index, **function):
        return chat_event({"tool_calls": [{"index": index, "function": function}]})

    second = {"choices": [{"index": 1, "delta": {"content": "Other"}}]}
    events = [chat_event({"reasoning_content": "Hm"}), call(0, name="a", arguments='{"x"'), call(1, name="b")]
    events += [call(1, arguments='{"y": 2'), call(0, arguments=": 1}"), second, chat_event({}, "length")]
    assert summary(sse(*events)) == {
        "tool_calls": [{"name": "a", "arguments": {"x": 1}}, {"name": "b", "arguments": '{"y": 2'}],
        "stop_reason": "length",
        "reasoning": "Hm",
        "other_choices": [{"text": "Other"}],
        "model": "small",
    }


def test_tool_calls_that_share_an_index_are_told_apart_by_their_ids():
    def call(call_id, name, arguments):
        return chat_event(
            {"tool_calls": [{"index": 0, "id": call_id, "function": {"name": name, "arguments": arguments}}]}
        )

    events = [call("c1", "a", '{"x": 1}'), call("c2", "b", '{"y"'), call("", "", ": 2"), call("c2", "b", "}")]
    assert summary(sse(*events))["tool_calls"] == [
        {"name": "a", "id": "c1", "arguments": {"x": 1}},
        {"name": "b", "id": "c2", "arguments": {"y": 2}},
    ]


def test_gemini_arguments_that_are_streamed_one_by_one():
    def part(**call):
        return {"candidates": [{"content": {"parts": [{"functionCall": call}]}}]}

    pieces = [part(partialArgs=[{"jsonPath": "$.port", "stringValue": text}]) for text in ("Ob", "an")]
    body = sse(part(name="tide"), *pieces, part(partialArgs=[{"jsonPath": "$.days", "numberValue": 2}]))
    assert summary(body)["tool_calls"] == [{"name": "tide", "arguments": {"port": "Oban", "days": 2}}]


def test_a_character_may_be_divided_between_events():
    assert summary(streams.chat(["a\ud83d", "\ude42"]))["text"] == "a🙂"


@pytest.mark.parametrize(
    "resaved",
    [
        lambda body: body.replace("\n", "\r\n"),
        lambda body: body.replace("\n", "\r"),
        lambda body: "\ufeff" + body,
        lambda body: ": waiting\n\n" + body.replace("data: ", "data:"),
        str.rstrip,
    ],
)
@pytest.mark.parametrize("content_type", [SSE, "text/plain", ""])
def test_line_ends_marks_comments_and_types_do_not_matter(resaved, content_type):
    assert summary(resaved(streams.chat(["a", "b"])), content_type)["text"] == "ab"


@pytest.mark.parametrize("api", [streams.ollama, streams.gemini_list])
@pytest.mark.parametrize("start", ["\ufeff", " \n", "\r\n"])
def test_blank_lines_that_keep_a_connection_open_do_not_matter(api, start):
    body = start + api(["a", "b"]).replace("\n", "\r\n  \r\n")
    assert summary(body, streams.TYPES[api])["text"] == "ab"


def test_a_cut_stream_is_said(capsift, tmp_path):
    body = body_shown(capsift, tmp_path, sse(chat_event({"content": "Half"})) + 'data: {"choices":[{"de')
    assert body["answer"]["text"] == "Half"
    assert "breaks off" in body["incomplete"]


@pytest.mark.parametrize(
    ("api", "ending"),
    [
        (streams.chat, sse({"error": {"message": "Overloaded", "code": 529}})),
        (streams.messages, "event: error\n" + sse({"type": "error", "error": {"message": "Overloaded"}})),
        (streams.responses, sse({"type": "response.failed", "response": {"error": {"message": "Overloaded"}}})),
        (streams.responses, sse({"type": "error", "code": "busy", "message": "Overloaded"})),
    ],
)
def test_an_error_event_is_said_and_diagnosed(capsift, tmp_path, api, ending):
    first_events = "\n\n".join(api(["a", "b"]).split("\n\n")[:2]) + "\n\n"
    body = body_shown(capsift, tmp_path, first_events + ending)
    assert body["answer"]["error"] == "Overloaded" and "error" in body["incomplete"]
    (finding,) = capsift.diagnose(tmp_path / "test.har")["findings"]
    assert finding["kind"] == "failed_requests" and "Overloaded" in finding["summary"]


def test_an_ordinary_stream_keeps_its_events_and_is_no_failure(capsift, tmp_path):
    events = [{"job": 1, "error": "disk full"}, {"job": 2, "note": "café"}, {"job": 3, "error": "disk full"}]
    body = body_shown(capsift, tmp_path, sse(*events))
    assert body["content"] == [{"data": event} for event in events]
    har = tmp_path / "test.har"
    selected = capsift.get_request(har, 0, json_path="$[1].data.job")["response"]["body"]["content"]
    assert list(selected.values()) == [2]
    assert capsift.search_traffic(har, "café")["total"] == 1
    assert capsift.list_requests(har, status="failed")["total"] == 0


@EACH_API
def test_search_tracing_and_scripts_work_across_pieces(capsift, tmp_path, api):
    reply = api(["Your book", "ing is bk7", "f31c9", "e02ad4 now"])
    made = entry(send={"q": "book"}, reply=reply, reply_type=streams.TYPES[api])
    har = write_har(tmp_path, made, entry("https://app.test/bookings?ref=bk7f31c9e02ad4"))
    for mode in ("text", "words"):
        (hit,) = rows(capsift.search_traffic(har, "Your booking", mode))
        assert "Your booking is bk7f31c9e02ad4" in hit["snippet"]
    with library.open(har) as capture:
        assert capture.trace_value("bk7f31c9e02ad4").origin.where == "answer:text"
    assert any("in pieces" in caveat for caveat in capsift.generate_script(har, 1)["caveats"])


def test_no_recorded_answer_shows_a_part_of_its_password(shared, tmp_path):
    """The tokenizer divides each password, `Name-Pw70x`, into `-`, `P`, `w`, two digits and `x`."""
    exported = shared.export_session(ANSWERS, tmp_path / "clean.har", sanitize=True)
    assert not exported.get("dropped")
    for index in range(len(AS_SDKS_READ) + 1):
        events = shared.get_request(ANSWERS, index, json_path="$..[?@ == 'w' || @ == 'P' || @ == 80]")
        assert events["response"]["body"]["content"] == {}
        assert "Pw7" not in shared.text("get_request", ANSWERS, index)
    assert not re.search(r'Pw7|\\"[Pw]\\"', (tmp_path / "clean.har").read_text(encoding="utf-8"))


def test_sanitising_keeps_the_pieces_beside_two_keys_that_get_one_stand_in(capsift, tmp_path):
    readers = {"Ann@corp.io": {"seen": 1}, "ann@corp.io": {"seen": 2}, "bob@corp.io": None}
    events = [readers | chat_event({"content": piece}) for piece in ("Good", " morning")]
    har = write_har(tmp_path, entry(reply=sse(*events, "[DONE]"), reply_type=SSE))
    capsift.export_session(har, tmp_path / "clean.har", sanitize=True)
    assert "corp.io" not in (tmp_path / "clean.har").read_text(encoding="utf-8")
    assert "Good morning" in capsift.text("get_request", tmp_path / "clean.har", 0)


@pytest.mark.tshark
@pytest.mark.parametrize("is_compressed", [False, True])
def test_packets_give_the_time_to_the_first_token(capsift, tmp_path, is_compressed):
    start = sse(chat_event({"role": "assistant", "content": ""})).encode()
    rest = streams.chat(["a", "b"]).encode()
    headers = {"Content-Type": SSE}
    if is_compressed:
        start, rest = gzip.compress(start), gzip.compress(rest)
        headers["Content-Encoding"] = "gzip"
    response = wire.response(start + rest, headers=headers)
    packets = wire.Wire()
    link = packets.tcp().client(wire.request("/chat", b"{}")).server(response[: -len(rest)])
    for _ in range(50):  # frames are 10 ms apart
        packets.udp(9, (wire.CLIENT, b"wait"))
    link.server(rest).close()
    reply = capsift.get_request(packets.write(tmp_path / "answer.pcap"), 0)
    assert reply["first_token_ms"] == 520
