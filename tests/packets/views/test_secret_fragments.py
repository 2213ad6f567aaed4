"""Wireshark cuts long labels and columns short. What is left of a secret in them stays hidden."""

import base64
import json
from urllib.parse import quote

import pytest

from capsift.packets.views.secret_fragments import cut_positions
from capsift.redaction.truncated_secrets import Remnants
from tests.support.files import corpus
from tests.support.indexes import opened
from tests.support.wire import PREFACE, Http2, Wire, all_pages, frame, request, response

# Its head reads as words, so only knowing the secret can hide it. Its end looks random.
SECRET = "quince:walnut:fig:" * 6 + base64.b64encode(bytes(range(7, 250, 1))).decode()
WORDY = "quince:walnut:fig:" * 30
SECRET_LINE = "nutmeg/clove+" * 30


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    wire = Wire()
    wire.tcp().client(request("/", headers={"Cookie": f"theme=dark; sid={SECRET}"})).server(response())
    # The second request refers to the header table, so its packet has none of the secret's bytes.
    link, client = wire.tcp(), Http2()
    link.client(PREFACE + frame(4, 0), client.get(1, "/", ("cookie", f"sid={WORDY}")))
    link.client(client.get(3, "/", ("cookie", f"sid={WORDY}")))
    link.client(client.get(5, f"/?access_token={quote(SECRET_LINE, safe='')}"))
    return wire.write(tmp_path_factory.mktemp("wire") / "long.pcap")


@pytest.mark.tshark
@pytest.mark.parametrize(("number", "word"), [(4, "quince"), (10, "quince"), (11, "quince"), (12, "nutmeg")])
def test_in_the_tree(shared, capture, number, word):
    assert word in "".join(all_pages(shared.get_packet, capture, number, reveal=True))
    lines = all_pages(shared.get_packet, capture, number)
    assert [line for line in lines if word in line] == []
    assert any("<REDACTED" in line for line in lines)


@pytest.mark.tshark
def test_in_rows(shared, capture):
    names = "_ws.col.Info http.request.line http.cookie_pair http2.header http2.header.value http2.headers.path"
    assert "nutmeg" in json.dumps(all_pages(shared.list_packets, capture, fields=names, reveal=True))
    shown = json.dumps(all_pages(shared.list_packets, capture, fields=names))
    assert "quince" not in shown and "nutmeg" not in shown
    assert "theme=dark" in shown


@pytest.mark.tshark
def test_in_a_browser_s_http3_headers(shared):
    name = opened(shared, corpus("pcap/browser-h2-h3-amazon.cap.gz"))
    shown = "\n".join(all_pages(shared.get_packet, name, 551))
    assert "HTTP3" in shown.upper() or "Version 3" in shown
    assert "c152c13a" not in shown and "EQoAqJCn" not in shown


@pytest.mark.parametrize(
    ("label", "hidden"),
    [
        ("Value […]: sid=open sesa", "open sesa"),
        ("[truncated]Value: sid=open", "open"),
        ("Value: sid=open ses… (more)", "open ses"),
        ("Value […]: sid=open%20sesame%2", "open%20sesame%2"),
        ("Value […]: x=sesame/and/th", "sesame/and/th"),
        ("Value […]: 6f70656e20736573616d652f616e642f7", "6f70656e20736573616d652f616e642f7"),
        ("Basic […]: YW5uOm9wZW4gc2VzYW1lL2FuZC", "YW5uOm9wZW4gc2VzYW1lL2FuZC"),
        ("State: open", None),
        ("Value […]: sesame", None),
    ],
)
def test_the_head_or_a_piece_of_a_secret_is_found_at_a_cut_only(label, hidden):
    text = label.encode()
    remnants = Remnants(lambda: ["open sesame/and/the/rest"])
    found = {text[start:end].decode() for cut in cut_positions(text) for start, end in remnants.before(text, cut)}
    assert max(found, key=len, default=None) == hidden
