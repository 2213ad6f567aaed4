"""A secret that is divided among WebSocket messages, or among the events of a stream over HTTP/2."""

import base64
import gzip
import json
import re

import msgspec
import pytest
from wsproto.frame_protocol import FrameProtocol

import capsift as library
from tests.support import streams, wire
from tests.support.files import entry, write_har

PASSWORD = "PlumTart42x"
LOGIN = entry("https://app.test/login", send={"user": "ann", "password": PASSWORD})
PIECES = ["Sign", " in", " with", " Plu", "mTar", "t42x", " and", " enjoy", " the", " tide."]
TEXT = "".join(PIECES)


def realtime(pieces, response_id="r1"):
    common = {"event_id": "e", "response_id": response_id}
    events = [{"type": "response.created", "response": {"id": response_id, "object": "realtime.response"}}]
    for piece in pieces:
        events.append({"type": "response.output_audio_transcript.delta", "delta": piece, **common})
        events.append({"type": "response.output_audio.delta", "delta": "AAAA", **common})
    ending = {"id": response_id, "status": "completed", "usage": {"total_tokens": 9}}
    return [json.dumps(event) for event in [*events, {"type": "response.done", "response": ending}]]


def responses(pieces):
    deltas = [{"type": "response.output_text.delta", "delta": text, "logprobs": [{"token": text}]} for text in pieces]
    ending = {"type": "response.completed", "response": {"logprobs": [{"token": text} for text in pieces]}}
    return [json.dumps(event) for event in [*deltas, ending]]


def gemini_live(pieces):
    contents = [{"modelTurn": {"parts": [{"text": piece}]}} for piece in pieces] + [{"turnComplete": True}]
    return [json.dumps({"serverContent": content}, indent=2).encode() for content in contents]


def socket_io(pieces):
    messages = []
    for piece in pieces:
        messages += [f'42/chat,["token",{json.dumps(piece)}]', '42/chat,["typing","bot"]', "2"]
    return messages


def signalr(pieces):
    """Two streams at once, and two events in each message."""
    items = []
    for piece in pieces:
        items.append([{"type": 2, "invocationId": id, "item": text} for id, text in (("1", piece), ("2", " la"))])
    return ["".join(json.dumps(item) + "\x1e" for item in pair) for pair in items]


def signalr_msgpack(pieces):
    packed = [msgspec.msgpack.encode([1, {}, None, "Token", ["bot", piece]]) for piece in pieces]
    return [bytes([len(message)]) + message for message in packed]


def stomp_in_sockjs(pieces):
    frames = [f"MESSAGE\ndestination:/chat\n\n{json.dumps({'token': piece})}\0" for piece in pieces]
    return [f"a{json.dumps([frame])}" for frame in frames]


def compressed_msgpack(pieces):
    return [gzip.compress(msgspec.msgpack.encode({"token": piece, "p": 0.5})) for piece in pieces]


def first_piece_has_its_own_type(pieces):
    types = ["start" if piece == " Plu" else "more" for piece in pieces]
    return [json.dumps({"type": name, "text": piece}) for name, piece in zip(types, pieces, strict=True)]


KNOWN = {"openai-realtime": realtime, "openai-responses": responses, "gemini-live": gemini_live}
SHAPES = [*KNOWN.values(), socket_io, signalr, signalr_msgpack, stomp_in_sockjs, compressed_msgpack, list]


def socket_har(folder, messages, login=LOGIN):
    frames = []
    for message in messages:
        if isinstance(message, bytes):
            frames.append({"type": "receive", "opcode": 2, "data": base64.b64encode(message).decode()})
        else:
            frames.append({"type": "receive", "opcode": 1, "data": message})
    return write_har(folder, login, entry("wss://app.test/chat", status=101, _webSocketMessages=frames))


def pieces_in(text):
    dumped = wire.dumped_bytes(re.sub(r'\\n|","|\["', "\n", text)).decode("latin-1")
    leaks = ["Plu", "mTar", "t42x", b"mTar".hex(), b"mTar".hex(":")]
    return [leak for leak in leaks if leak in text + dumped]


def assert_hidden(capsift, har):
    clean = har.with_name("clean.har")
    exported = capsift.export_session(har, clean, sanitize=True)
    shown = [
        capsift.text("get_websocket_messages", har, 1),
        capsift.text("get_websocket_messages", har, 1, offset=4, limit=1),
        capsift.text("search_traffic", har, "mTar", scope="resp_body"),
        capsift.text("search_traffic", har, "^mTar|.mTar[^t]", "regex", scope="resp_body"),
        capsift.text("get_websocket_messages", clean, 1, reveal=True),
    ]
    assert pieces_in("\n".join(shown)) == []
    assert "REDACTED" in shown[0] and "with" in shown[0]
    return clean, exported


@pytest.mark.parametrize("shape", SHAPES)
def test_the_pieces_are_searched_masked_and_sanitised_as_one_text(capsift, tmp_path, shape):
    har = socket_har(tmp_path, shape(PIECES))
    clean, exported = assert_hidden(capsift, har)
    (hit,) = capsift.search_traffic(har, "enjoy the tide")["rows"]
    assert "REDACTED len=11" in hit[-1]
    assert not exported.get("dropped")
    with library.open(clean) as capture:
        stand_in = json.loads(next(capture.exchanges()).request.body.data)["password"]
    assert capsift.search_traffic(clean, TEXT.replace(PASSWORD, stand_in))["total"] == 1


@pytest.mark.parametrize(
    "messages",
    [
        first_piece_has_its_own_type(PIECES),
        realtime(PIECES[:5])[:-1],
        gemini_live(PIECES[:5]) + gemini_live(PIECES[5:]),
        socket_io(["with ", *"abcdefghij-", "Plu", "mTar", "t42x"]),
        socket_io(["Here is how to sign in with the password Plu", "mTart42x and then a long way to go on with "]),
        socket_io(["with", "密码", "是", "Plu", "mTar", "t42x"]),
    ],
    ids=["another type", "cut within the secret", "late pieces", "one space", "long pieces", "no spaces"],
)
def test_an_untidy_stream_shows_no_piece(capsift, tmp_path, messages):
    assert_hidden(capsift, socket_har(tmp_path, messages))


@pytest.mark.parametrize("shape", [list, socket_io, signalr, compressed_msgpack])
@pytest.mark.parametrize(
    "pieces",
    [
        ["with:", "Plu", "mTar", "t42x"],
        ["with\r", *PASSWORD[:3], "mTar", *PASSWORD[7:], "\r"],
        ["Here is how to sign in with the password Plu", "mTart42x, and then there is a long way to go"],
    ],
    ids=["no spaces", "keystrokes", "long pieces"],
)
def test_a_known_secret_is_hidden_in_pieces_that_do_not_look_like_a_text(capsift, tmp_path, shape, pieces):
    _, exported = assert_hidden(capsift, socket_har(tmp_path, shape(pieces)))
    assert not exported.get("dropped")


def test_a_secret_in_divided_base64_is_hidden(capsift, tmp_path):
    encoded = base64.b64encode(f"the key {PASSWORD}.".encode()).decode()
    har = socket_har(tmp_path, socket_io([encoded[:14], encoded[14:]]))
    assert encoded[14:22] not in capsift.text("get_websocket_messages", har, 1)


@pytest.mark.parametrize("api", KNOWN)
def test_each_answer_of_a_known_api_is_assembled(capsift, tmp_path, api):
    har = socket_har(tmp_path, KNOWN[api](PIECES) + KNOWN[api](["Good", "bye."]))
    first, second = capsift.get_websocket_messages(har, 1)["answers"]
    assert re.fullmatch(r"Sign in with <REDACTED len=11 id=\w+> and enjoy the tide\.", first["answer"]["text"])
    assert (second["api"], second["answer"]["text"]) == (api, "Goodbye.")
    assert capsift.get_websocket_messages(har, 1, offset=second["offset"])["answers"] == [second]
    assert capsift.get_websocket_messages(har, 1, reveal=True)["answers"][0]["answer"]["text"] == TEXT


def test_a_secret_that_only_the_joined_text_names_is_hidden_elsewhere(capsift, tmp_path):
    messages = realtime(['{"pass', 'word": "Plu', "mTar", 't42x"}'])
    har = socket_har(tmp_path, messages, login=entry(reply=f"it is {PASSWORD}"))
    assert "it is <REDACTED" in capsift.text("get_request", har, 0)


def assert_packet_views_hide(capsift, packets, folder, middle_frame, layered_protocol, columns):
    login = wire.request("/login", json.dumps({"password": PASSWORD}).encode(), headers={"Content-Type": "text/json"})
    last_frame = packets.last_frame
    packets.tcp().client(login).server(wire.response())
    capture = packets.write(folder / "split.pcap")

    shown = [
        capsift.text("list_packets", capture, "tcp.stream == 0", ["_ws.col.Info", *columns]),
        capsift.text("follow_stream", capture, layered_protocol, 0),
        capsift.text("follow_stream", capture, "tcp", 0),
        capsift.text("follow_stream", capture, "tcp", 0, format="hex"),
    ]
    for number in (middle_frame, last_frame):
        shown.append(capsift.text("get_packet", capture, number, bytes=True))

    assert pieces_in(capsift.text("get_packet", capture, middle_frame, bytes=True, reveal=True))
    assert [text for text in shown if pieces_in(text)] == []
    assert "REDACTED len=11" in shown[1]


@pytest.mark.tshark
@pytest.mark.parametrize(("shape", "sender"), [(responses, "server"), (list, "client")])
def test_packet_views_hide_the_pieces_of_a_websocket(capsift, tmp_path, shape, sender):
    packets = wire.Wire()
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    link = packets.tcp().client(wire.request("/chat", headers=upgrade))
    link.server(wire.response(status="101 Switching Protocols", headers=upgrade, length=False))
    framer = FrameProtocol(client=sender == "client", extensions=[])
    middle = packets.last_frame + 1 + PIECES.index("mTar")
    for message in shape(PIECES):
        getattr(link, sender)(bytes(framer.send_data(message)))
    columns = ["tcp.payload", "websocket.payload", "websocket.payload.text", "json.value.string"]
    assert_packet_views_hide(capsift, packets, tmp_path, middle, "http", columns)


@pytest.mark.tshark
@pytest.mark.parametrize("events", [streams.chat(PIECES), streams.sse("Plu", "mTar", "t42x")], ids=["chat", "unknown"])
def test_packet_views_hide_the_pieces_of_an_event_stream_over_http2(capsift, tmp_path, events):
    packets = wire.Wire()
    settings = wire.frame(4, 0)
    link = packets.tcp().client(wire.PREFACE + settings + wire.Http2().get(1, "/answer"))
    link.server(settings + wire.Http2().headers(1, [(":status", "200"), ("content-type", streams.SSE)]))
    for event in events.split("\n\n")[:-1]:
        link.server(wire.frame(0, 1, f"{event}\n\n".encode()))
        if "mTar" in event:
            middle = packets.last_frame
    link.server(wire.frame(0, 1, flags=1))
    columns = ["tcp.payload", "http2.data.data", "http2.body.reassembled.data"]
    assert_packet_views_hide(capsift, packets, tmp_path, middle, "http2", columns)
