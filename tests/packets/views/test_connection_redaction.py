"""A secret is hidden however the packets spell it. Each scene hides one in its own way."""

import gzip
import json
import re
import zlib

import pytest
from wsproto.connection import Connection, ConnectionType
from wsproto.events import TextMessage

from tests.support.client import column, rows
from tests.support.wire import PREFACE, Http2, Wire, all_pages, chunked, dumped_bytes, frame, request, response

pytestmark = pytest.mark.tshark

# Letters that occur nowhere else in the capture, so that even one of them in a reply is a leak.
PASSWORD = "QZJQZJ"
TOKEN = "ZQJJQZZQJQ"
BODY = json.dumps({"note": "plain words", "access_token": TOKEN}).encode()
JSON = {"Content-Type": "application/json"}
TEXT_FIELDS = "_ws.col.Info telnet.data ftp.request.arg http.file_data http2.header.value mqtt.passwd"
BYTE_FIELDS = "tcp.payload tcp.segment_data tcp.reassembled.data data data.data http2.data.data http2.headers"


def split_ftp(link):
    link.talk(b"220 hello", b"USER alice", b"331 more").client(b"PASS QZ", b"J", b"QZJ\r\n").repeat_last()
    link.server(b"230 in\r\n")


def typed_telnet(link):
    link.server(b"\xff\xfb\x01login: ")
    for key in b"alice":
        link.client(bytes([key])).server(bytes([key]))
    link.client(b"\r\0").server(b"\r\nPassword: ").client(b"QZJZ\x7fQZJ", size=1).client(b"\r\0").server(b"\r\n$ ")


def split_header(link):
    whole = request("/", headers={"Authorization": f"Bearer {TOKEN}"})
    link.client(whole[:-11], whole[-11:-9], whole[-9:]).server(response())


def split_chunks(link):
    link.client(request("/")).server(chunked(BODY[:-9], BODY[-9:-6], BODY[-6:], headers=JSON))


def stored_gzip(link):
    """Level 0 keeps the letters in sight, and a flush parts them."""
    packer = zlib.compressobj(0, wbits=31)
    packed = packer.compress(BODY[:-7]) + packer.flush(zlib.Z_FULL_FLUSH) + packer.compress(BODY[-7:]) + packer.flush()
    link.client(request("/")).server(response(packed, headers={**JSON, "Content-Encoding": "gzip"}), size=80)


def split_data_frames(link):
    link.client(PREFACE + frame(4, 0), Http2().get(1, "/"))
    link.server(frame(4, 0), Http2().reply(1, BODY[:-7], BODY[-7:], headers=[("content-type", "application/json")]))


def utf16(link):
    body = f"the token is {TOKEN}".encode("utf-16")
    link.client(request("/")).server(response(body, headers={"Content-Type": "text/plain; charset=utf-16"}))


def mqtt_then_publish(link):
    """The next packet's first byte is the digit 0, which would make the password part of a longer word."""
    connect = b"\0\4MQTT\4\xc2\0\x3c\0\2id\0\5alice\0\6" + PASSWORD.encode()
    link.client(bytes([0x10, len(connect)]) + connect + b"\x30\5\0\1thi").server(b"\x20\2\0\0")


def unnamed_protocol(link):
    link.client(b"\1\2 " + TOKEN[:3].encode(), TOKEN[3:].encode() + b" \3")


def ftp_password_in_http(link):
    link.client(request(f"/notes/{PASSWORD}")).server(response())


SCENES = {split_ftp: 21, unnamed_protocol: 7070, typed_telnet: 23, mqtt_then_publish: 1883}
SCENES |= dict.fromkeys([split_header, split_chunks, stored_gzip, split_data_frames, utf16, ftp_password_in_http], 80)
PACKED = gzip.compress(BODY, mtime=0)
HARMLESS = gzip.compress(b"nothing to hide here", mtime=0)


def masked_message(text):
    return Connection(ConnectionType.CLIENT).send(TextMessage(text))


MASKED_MESSAGE, STRADDLING_MESSAGE, UNFINISHED_MESSAGE = (masked_message(BODY.decode()) for _ in range(3))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """The capture, each scene's frames, and the last stream."""
    wire, frames = Wire(), {}
    for scene, port in SCENES.items():
        link, first = wire.tcp(port), wire.last_frame + 1
        scene(link)
        frames[scene] = range(first, wire.last_frame + 1)
    until_closed = response(PACKED, headers={**JSON, "Content-Encoding": "gzip"}, length=False)
    wire.tcp().client(request("/")).server(until_closed, size=100).close()
    frames["fin"] = wire.last_frame - 2
    link = wire.tcp()
    for body in (PACKED, HARMLESS):
        link.client(request("/")).server(response(body, headers={**JSON, "Content-Encoding": "gzip"}))
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    link.client(request("/", headers=upgrade)).server(response(status="101 Go", headers=upgrade, length=False))
    link.client(MASKED_MESSAGE)
    # One message begins in the packet of a harmless one. The capture ends within the last.
    link.client(masked_message("hello") + STRADDLING_MESSAGE[:-2], STRADDLING_MESSAGE[-2:], UNFINISHED_MESSAGE[:-2])
    return wire.write(tmp_path_factory.mktemp("wire") / "secrets.pcap"), frames, link.stream


def letters_in(text):
    return sorted(set(re.sub("MQTT|SEQ|JSON|JavaScript", "", text)) & set("QZJ"))


@pytest.mark.parametrize("scene", SCENES)
def test_streams(shared, scenes, scene):
    stream = list(SCENES).index(scene)
    for reveal in (False, True):
        text, dump = (
            "\n".join(
                column(shared.follow_stream(scenes[0], "tcp", stream, format=form, reveal=reveal, limit=99), "text")
            )
            for form in ("text", "hex")
        )
        assert bool(letters_in(text)) == bool(letters_in(dumped_bytes(dump).decode("latin-1"))) == reveal


def test_fields_in_text_and_hex(shared, scenes):
    wanted = f"frame.number <= {scenes[1][ftp_password_in_http][-1]}"
    texts = json.dumps(all_pages(shared.list_packets, scenes[0], filter=wanted, fields=TEXT_FIELDS))
    assert letters_in(texts) == []
    assert "USER alice" in texts
    cells = [
        cell for row in all_pages(shared.list_packets, scenes[0], filter=wanted, fields=BYTE_FIELDS) for cell in row[1:]
    ]
    digits = "".join("".join(cell) for cell in cells if cell).replace("*", "0")
    assert letters_in(bytes.fromhex(digits).decode("latin-1")) == []


@pytest.mark.parametrize(
    ("scene", "position"),
    [
        (split_ftp, 3),
        (split_ftp, 4),
        (split_ftp, 6),
        (typed_telnet, 13),
        (split_header, 1),
        (split_chunks, 1),
        (stored_gzip, -1),
        (split_data_frames, -1),
    ],
)
def test_trees_and_dumps(shared, scenes, scene, position):
    layers = ["tcp", "ftp", "telnet", "http", "http2", "data", "json"]
    lines = all_pages(shared.get_packet, scenes[0], scenes[1][scene][position], layers=layers, bytes=True)
    tree = "\n".join(line for line in lines if not dumped_bytes(line))
    assert letters_in(tree) == []
    assert letters_in(dumped_bytes("\n".join(lines))[54:].decode("latin-1")) == []
    assert "**" in "".join(lines)


def test_packed_bytes_are_hidden_only_where_they_hold_a_secret(shared, scenes):
    shown = dumped_bytes("\n".join(column(shared.follow_stream(scenes[0], "tcp", scenes[2], format="hex"), "text")))
    assert HARMLESS in shown
    assert PACKED[10:18] not in shown and MASKED_MESSAGE[6:14] not in shown
    assert STRADDLING_MESSAGE[6:14] not in shown and UNFINISHED_MESSAGE[6:14] not in shown
    decoded = "".join(column(shared.follow_stream(scenes[0], "http", scenes[2]), "text"))
    assert decoded.count("plain words") == decoded.count("<REDACTED len=10") == 3


def test_a_packed_body_stays_hidden_in_the_fin_that_ends_it(shared, scenes):
    shown = dumped_bytes("\n".join(all_pages(shared.get_packet, scenes[0], scenes[1]["fin"], bytes=True)))
    assert b"Content-Encoding: gzip" in shown and PACKED[10:18] not in shown


def test_a_capture_that_begins_within_a_response_hides_its_cookie_and_knows_its_servers(shared, tmp_path):
    wire, whole = Wire(), response(b"hi", headers={"Set-Cookie": f"sid={TOKEN}"})
    wire.tcp(handshake=False).server(whole[20:]).client(request("/next")).server(response(status="404 No"))
    wire.udp(123, (1, b"from the server's port"), (0, b"the client"))
    capture = wire.write(tmp_path / "late.pcap")
    assert "Set-Cookie: sid=<REDACTED" in column(shared.follow_stream(capture, "tcp", 0), "text")[0]
    listed = rows(shared.list_requests(capture, sort="index"))
    assert [(row["method"], row["status"]) for row in listed] == [("", None), ("GET", 404)]
    assert column(shared.follow_stream(capture, "udp", 0), "sender") == ["server", "client"]


def test_a_login_s_password_is_masked_in_the_http_tools_and_its_id_finds_it(shared, scenes):
    url = rows(shared.list_requests(scenes[0], path_regex="notes"))[0]["url"]
    assert url.startswith("http://app.test/notes/<REDACTED len=6")
    found = column(shared.list_packets(scenes[0], search=url.rpartition("/")[2]), "frame")
    assert found == [scenes[1][split_ftp][3], scenes[1][mqtt_then_publish][0], scenes[1][ftp_password_in_http][0]]
