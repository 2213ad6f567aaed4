import hashlib
import json
import struct
import subprocess
import sys
from email.message import EmailMessage
from pathlib import Path

import pytest

from tests.support.files import ROOT
from tests.support.sample_files import NOISE, SAMPLES
from tests.support.wire import CLIENT, SERVER, Wire


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def mail():
    message = EmailMessage()
    message["Subject"] = "Rechnung für März"
    message.set_content("See the attachment.\n.a line with a dot\n")
    message.add_attachment(SAMPLES["pdf"], "application", "pdf", filename="März.pdf")
    return message.as_bytes().replace(b"\n", b"\r\n")


def smb2(command, number, body, *, is_response=False):
    message = b"\xfeSMB" + struct.pack("<HHIHHIIQIIQ16x", 64, 1, 0, command, 1, is_response, 0, number, 0, 1, 1) + body
    return struct.pack("!I", len(message)) + message


def read_over_smb(link, name, content):
    name, file_id = name.encode("utf-16-le"), b"F" * 16
    link.client(smb2(5, 1, struct.pack("<H42xHH8x", 57, 120, len(name)) + name))
    link.server(
        smb2(5, 1, struct.pack("<H2xI32xQQI4x16s8x", 89, 1, 4096, len(content), 0x20, file_id), is_response=True)
    )
    link.client(smb2(8, 2, struct.pack("<H2xIQ16s17x", 49, len(content), 0, file_id)))
    link.server(smb2(8, 2, struct.pack("<HBxI8x", 17, 80, len(content)) + content, is_response=True))


def store_over_dicom(link, instance, pixels):
    def item(kind, content, length="!BxH"):
        return struct.pack(length, kind, len(content)) + content

    def element(group, number, value):
        return struct.pack("<HHI", group, number, len(value)) + value

    image, syntax = b"1.2.840.10008.5.1.4.1.1.7\0", item(0x40, b"1.2.840.10008.1.2")
    opening = struct.pack("!H2x16s16s32x", 1, b"ARCHIVE".ljust(16), b"SCANNER".ljust(16)) + item(
        0x10, b"1.2.840.10008.3.1.1.1"
    )
    link.client(item(1, opening + item(0x20, b"\1\0\0\0" + item(0x30, image[:-1]) + syntax), "!BxI"))
    link.server(item(2, opening + item(0x21, b"\1\0\0\0" + syntax), "!BxI"))
    data = element(8, 0x16, image) + element(8, 0x18, instance) + element(0x7FE0, 0x10, pixels)
    command = element(0, 2, image) + element(0, 0x100, b"\1\0") + element(0, 0x1000, instance)
    for flags, content in ((3, command), (2, data)):
        link.client(item(4, struct.pack("!IBB", len(content) + 2, 1, flags) + content, "!BxI"))


MAIL = mail()
MAIL_HEADERS = b"Subject: b\r\n\r\n"
MAIL_START = b"Subject: a\r\n\r\nDe"


@pytest.fixture(scope="module")
def found(shared, tmp_path_factory):
    folder, wire = tmp_path_factory.mktemp("wire"), Wire()
    control = wire.tcp(21).talk(b"220 hi", b"USER ftp", b"230 in", b"PASV", b"227 Passive (192,0,2,1,39,16)")
    early = wire.tcp(10000)
    control.client(b"RETR missing\r\n").talk(b"550 no", b"RETR pub/noise.bin", b"150 go")
    early.server(NOISE).close()
    control.client(b"EPRT |1|10.0.0.1|7000|\r\n").talk(b"200 ok", b"STOR holed.bin", b"150 go")
    wire.tcp(7000, server="10.0.0.1", client="192.0.2.1").server(b"start").server(b"hole", lost=True).server(
        b"end"
    ).close()
    control.talk(b"226 done", b"PASV", b"227 Passive (192,0,2,1,39,17)", b"RETR gone", b"550 no", b"LIST", b"150 go")
    wire.tcp(10001).server(b"a listing").close()
    control.talk(b"226 done", b"PASV", b"227 Passive (192,0,2,1,39,18)", b"RETR aborted.bin", b"150 go")
    wire.tcp(10002).server(b"half").close()
    control.client(b"ABOR\r\n").server(b"426 aborted\r\n226 closing\r\n")
    control.client(b"PASV\r\n").talk(b"227 Passive (192,0,2,1,39,19)", b"RETR failed.bin", b"150 go")
    wire.tcp(10003).server(b"some").close()
    control.server(b"550 The network name is no longer available\r\n")
    stuffed = MAIL.replace(b"\r\n.", b"\r\n..") + b"."
    wire.tcp(25).talk(b"220 hi", b"EHLO me", b"250 ok", b"DATA", b"354 go", stuffed, b"250 sent")
    pop3 = wire.tcp(110)
    pop3.talk(b"+OK hi", b"USER a", b"+OK", b"LIST", b"+OK\r\n1 20\r\n.", b"RETR 1", b"+OK\r\n" + stuffed)
    pop3.client(b"TOP 2 0\r\n").server(b"+OK\r\n" + MAIL_HEADERS + b".\r\n")
    imap = wire.tcp(143).talk(
        b"* OK", b"a CAPABILITY", b"a OK", b"b FETCH 1 BODY[]", b"* 1 FETCH (BODY[] {%d}\r\n%b)" % (len(MAIL), MAIL)
    )
    imap.client(b"c FETCH 2 BODY.PEEK[]<0.16>\r\n").server(b"* 2 FETCH (BODY[]<0> {16}\r\n%b)\r\n" % MAIL_START)
    blocks = [
        (SERVER, b"\0\3\0\1" + NOISE[:512], 4000),
        (CLIENT, b"\0\4\0\1", 4000),
        (SERVER, b"\0\3\0\2" + NOISE[512:700], 4000),
    ]
    wire.udp(69, (CLIENT, b"\0\1boot.img\0octet\0"), *blocks)
    read_over_smb(wire.tcp(445), "tools\\setup.exe", SAMPLES["exe"])
    store_over_dicom(wire.tcp(104), b"1.2.3.44", NOISE * 2)
    wire.tcp(4444).client(NOISE[:99] + SAMPLES["zip"] + NOISE[:99] + SAMPLES["png"][:-3], size=50)
    return shared.extract_files(wire.write(folder / "files.pcap"), directory=folder / "out", limit=100)["files"]


def of(found, source):
    return [
        (each["name"], Path(each["path"]).read_bytes(), each.get("incomplete", False))
        for each in found
        if each["source"] == source
    ]


@pytest.mark.tshark
def test_ftp_in_both_modes(found):
    assert of(found, "ftp") == [
        ("pub/noise.bin", NOISE, False),
        ("holed.bin", b"startend", True),
        ("aborted.bin", b"half", True),
        ("failed.bin", b"some", True),
    ]


@pytest.mark.tshark
@pytest.mark.parametrize("protocol", ["smtp", "pop3", "imap"])
def test_mail_and_its_attachment(found, protocol):
    whole = [("Rechnung für März.eml", MAIL, False), ("März.pdf", SAMPLES["pdf"], False)]
    fetched_in_part = {"imap": [("a.eml", MAIL_START, True)], "pop3": [("b.eml", MAIL_HEADERS, True)]}
    assert of(found, protocol) == whole + fetched_in_part.get(protocol, [])


@pytest.mark.tshark
def test_tftp_smb_and_dicom(found):
    assert of(found, "tftp") == [("boot.img", NOISE[:700], False)]
    assert of(found, "smb") == [("tools\\setup.exe", SAMPLES["exe"], False)]
    ((_, image, _),) = of(found, "dicom")
    assert image[128:132] == b"DICM" and image.endswith(NOISE * 2)
    assert all(" stream " in each["origin"] and each["frames"] for each in found)


@pytest.mark.tshark
def test_only_whole_files_that_no_protocol_gave_are_carved(found):
    assert of(found, "carved") == [("tcp-11-at-99.zip", SAMPLES["zip"], False)]
    assert all(each["sha256"] == sha256(Path(each["path"]).read_bytes()) for each in found)


@pytest.mark.tshark
def test_a_download_comes_out_whole_despite_loss(shared, tmp_path):
    generator = [sys.executable, ROOT / "lab" / "make_pcap.py", "20", tmp_path / "office.pcap", "3"]
    answers = json.loads(subprocess.run(generator, capture_output=True, check=True).stdout)
    (report,) = shared.extract_files(tmp_path / "office.pcap", name="report.bin", directory=tmp_path / "out")["files"]
    assert (
        report["sha256"] == sha256((tmp_path / "out" / "report.bin").read_bytes()) == answers["packet_loss"]["sha256"]
    )
    assert shared.list_requests(tmp_path / "office.pcap")["total"] == answers["http_exchanges"]


@pytest.mark.tshark
def test_each_tftp_file_of_one_name_has_its_own_client(capsift, tmp_path):
    wire = Wire()
    read_request = (CLIENT, b"\0\1a.cfg\0octet\0")
    wire.udp(69, read_request, (SERVER, b"\0\3\0\1" + NOISE[:512], 4000), client="10.0.0.2")  # broken off
    for client in ("10.0.0.3", "10.0.0.4"):
        block = (SERVER, b"\0\3\0\1address " + client.encode(), 4000)
        wire.udp(69, read_request, block, block, client=client)
    files = capsift.extract_files(wire.write(tmp_path / "tftp.pcap"))["files"]
    assert [(file["frames"], file["sha256"]) for file in files] == [
        ([3], hashlib.sha256(b"address 10.0.0.3").hexdigest()),
        ([6], hashlib.sha256(b"address 10.0.0.4").hexdigest()),
    ]
