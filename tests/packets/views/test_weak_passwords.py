"""A password that is an ordinary word is hidden in every view of the packets, and a path with that word is not."""

import json

import pytest

from tests.support.client import column
from tests.support.wire import Wire, all_pages, dumped_bytes, request, response

pytestmark = pytest.mark.tshark

PASSWORD = b"melon"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
FIELDS = "_ws.col.Info ftp.request.arg telnet.data urlencoded-form.value http.file_data tcp.payload"


def test_every_view_hides_the_password_and_keeps_the_path(capsift, tmp_path):
    wire = Wire()
    wire.tcp(21).talk(b"220 hello", b"USER ann", b"331 more", b"PASS " + PASSWORD, b"230 in")
    telnet = wire.tcp(23).server(b"\xff\xfb\x01login: ").client(b"ann\r\n").server(b"ann\r\nPassword: ")
    telnet.client(PASSWORD + b"\r\n").server(b"\r\n$ ")
    wire.tcp(6379).client(b"*2\r\n$4\r\nAUTH\r\n$5\r\n" + PASSWORD + b"\r\n").server(b"+OK\r\n")
    login = request("/melon/login", b"user=ann&password=" + PASSWORD, headers=FORM)
    wire.tcp().client(login).server(response())
    path = wire.write(tmp_path / "logins.pcap")

    infos = column(capsift.list_packets(path), "info")
    assert any("POST /melon/login" in info for info in infos)

    shown = [json.dumps(capsift.list_packets(path, fields=FIELDS.split()))]
    shown += [json.dumps(capsift.follow_stream(path, "tcp", stream)) for stream in range(4)]
    for frame, packet in enumerate(wire.packets, 1):
        if PASSWORD in packet:
            shown.append("\n".join(all_pages(capsift.get_packet, path, frame, bytes=True)))
    assert len(shown) == 9
    for text in shown:
        assert "melon" not in text.replace("/melon/", "").replace("/melon", "").replace("elon/", "")
        assert PASSWORD not in dumped_bytes(text).replace(b"/melon/", b"")
        assert PASSWORD.hex() not in text.replace(b"/melon/".hex(), "")
