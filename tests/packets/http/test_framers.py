"""What lies inside TLS, made by a real TLS stack, and inside QUIC streams and damaged HTTP/2."""

import ssl

import hpack
import pylsqpack
import pytest

from capsift.framing.half_stream import Segment
from capsift.framing.tcp_flags import FIN
from capsift.packets.http.exchanges import exchanges
from capsift.packets.http.http2_frames import PREFACE
from capsift.packets.reassembly.connections import WIRE, Connection, Endpoint
from capsift.packets.views.connection_redaction import ConnectionRedaction
from capsift.redaction.redactor import Redactor
from capsift.settings import Settings
from tests.support.client import column, rows
from tests.support.tls import Secured
from tests.support.wire import Wire, all_pages, response
from tests.support.wire import request as ask

LONG = b"0123456789" * 4000


@pytest.fixture(
    scope="module", params=[ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=lambda version: version.name
)
def secured(request, shared, tmp_path_factory):
    folder, wire = tmp_path_factory.mktemp("tls"), Wire()

    def secure(link):
        return Secured(link, folder / "keys.log", request.param)

    secure(wire.tcp(443)).talk(ask("/late"), response(LONG))
    wire.packets[-20:-17] = [wire.packets[-18], wire.packets[-20], wire.packets[-19], wire.packets[-20]]
    tunnel = wire.tcp(3128).client(ask("app.test:443", method="CONNECT")).server(response(length=False))
    secure(tunnel).talk(ask("/tunnelled"), response(b"through"))
    mail = wire.tcp(587).talk(b"220 hi", b"EHLO me", b"250 STARTTLS", b"STARTTLS", b"220 go")
    secure(mail).talk(b"EHLO me\r\n", b"250 AUTH\r\n", b"AUTH PLAIN AGRpAHNtN3A=\r\n", b"235 in\r\n")
    secure(wire.tcp(993)).talk(b"a LOGIN cy im4p\r\n", b"a OK\r\n")
    secure(wire.tcp(8443)).talk(ask("/lost"), response(b"gone"), ask("/after"), response(b"unread"), lost=[1])
    return shared.open_capture(wire.write(folder / "tls.pcap"), name=request.param.name, keylog=folder / "keys.log")[
        "name"
    ]


@pytest.mark.tshark
def test_exchanges_despite_reordering_and_through_a_proxy(shared, secured):
    listed = shared.list_requests(secured, sort="index")
    assert [(row["method"], row["url"], row["status"], row["bytes"]) for row in rows(listed)] == [
        ("GET", "https://app.test/late", 200, len(LONG)),
        ("CONNECT", "https://app.test", 200, 0),
        ("GET", "https://app.test/tunnelled", 200, 7),
        ("GET", "https://app.test/lost", None, 0),
        ("GET", "https://app.test/after", None, 0),
    ]
    assert "2 response bodies were not captured (index 3, 4)" in listed["coverage"]
    assert any("after lost packets" in note for note in listed["coverage"])


@pytest.mark.tshark
def test_logins_inside_tls_are_found_and_masked(shared, secured):
    found = shared.extract_credentials(secured, reveal=True)["credentials"]
    assert [(each["protocol"], each["secret"], each["encrypted"]) for each in found] == [
        ("smtp", "sm7p", True),
        ("imap", "im4p", True),
    ]
    assert column(shared.follow_stream(secured, "tls", 3), "text")[0].startswith("a LOGIN cy <REDACTED len=4 ")
    shown = str(all_pages(shared.list_packets, secured, filter="smtp or imap"))
    assert "AUTH PLAIN" in shown and "im4p" not in shown and "HNtN3A" not in shown


def varint(number):
    return (0x4000 | number).to_bytes(2)


def h3_frame(kind, payload):
    return varint(kind) + varint(len(payload)) + payload


def http3_connection(lost_encoder_stream=False):
    """Three requests whose headers come to rest on the dynamic table, whose updates arrive last."""
    settings = b"\0\4" + varint(4) + varint(1) + varint(4096)
    layers, encoders = {(2, 0): [settings], (3, 1): [settings]}, [pylsqpack.Encoder(), pylsqpack.Encoder()]
    updates = [b"\2" + encoder.apply_settings(4096, 100) for encoder in encoders]

    def headers(sender, stream, *pairs):
        update, block = encoders[sender].encode(stream, list(pairs))
        updates[sender] += update
        return h3_frame(1, block)

    for stream in (0, 4, 8):
        head = (
            (b":method", b"GET"),
            (b":authority", b"app.test"),
            (b":path", b"/%d" % stream),
            (b"x-key", b"s3cret-value"),
        )
        layers[stream, 0] = [headers(0, stream, *head)]
        layers[stream, 1] = [headers(1, stream, (b":status", b"103")) + headers(1, stream, (b":status", b"200"))]
        layers[stream, 1] += [h3_frame(0x21, b"grease") + h3_frame(0, b"body"), headers(1, stream, (b"x-end", b"yes"))]
    layers |= {(7, 1): [updates[1]]} | ({} if lost_encoder_stream else {(6, 0): [updates[0]]})

    def segments(layer, sender):
        chunks, first = (
            layers.get((layer, sender), []),
            list(layers).index((layer, sender)) * 10 if (layer, sender) in layers else 0,
        )
        return [
            Segment(first + n, first + n, sum(map(len, chunks[:n])), chunk, FIN * (n == len(chunks) - 1))
            for n, chunk in enumerate(chunks)
        ]

    ends = Endpoint("10.0.0.1", 50000), Endpoint("192.0.2.1", 443)
    return Connection("quic", 0, ends, sorted({layer for layer, _ in layers}), segments)


def test_http3_with_a_dynamic_table():
    found = list(exchanges(http3_connection(), 1 << 20))
    assert [(e.url, e.request.headers, e.status, e.response.body.data, e.response.trailers) for e in found] == [
        (f"https://app.test/{stream}", [("x-key", "s3cret-value")], 200, b"body", [("x-end", "yes")])
        for stream in (0, 4, 8)
    ]


def test_http3_headers_that_rest_on_lost_updates_are_said_to():
    last = list(exchanges(http3_connection(lost_encoder_stream=True), 1 << 20))[-1]
    assert (last.status, "could not be decoded" in last.parse_error) == (200, True)


def test_the_table_s_updates_are_hidden_where_a_header_is_secret():
    connection, redactor = http3_connection(), Redactor(b"key", Settings())
    redactor.add_secrets(["s3cret-value"])
    redaction = ConnectionRedaction(connection, redactor, lambda _: ())
    hidden = [
        sum(s.end - s.start for s in redaction.spans(f, 0, len(f)))
        for f in (connection.half_stream(6, 0), connection.half_stream(7, 1))
    ]
    assert hidden == [len(connection.half_stream(6, 0)) - 1, 0]


@pytest.mark.parametrize("captured", [(0, 2, 3), (2, 3), (0, 2)], ids=["gap", "joined late", "no later frame"])
def test_http2_headers_that_are_skipped_after_a_loss_are_hidden(captured):
    def frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload

    def head(stream, key):
        return frame(1, 4, stream, hpack.Encoder().encode([(":method", "POST"), ("x-key", key)]))

    data = frame(0, 1, 1, b"x" * 100)
    packets = [PREFACE + head(1, "plain"), data[:50], data[50:] + head(3, "s3cret-value"), head(5, "plain")]
    sent = [Segment(n + 1, n, sum(map(len, packets[:n])), packets[n]) for n in captured]
    ends = Endpoint("10.0.0.1", 50000), Endpoint("192.0.2.1", 80)
    connection = Connection("tcp", 0, ends, [WIRE], lambda _, sender: [] if sender else sent)
    stream = connection.half_stream(WIRE, 0)
    spans = ConnectionRedaction(connection, Redactor(b"key", Settings()), lambda _: ()).spans(stream, 0, len(stream))
    assert [stream.data[span.start : span.end] for span in spans] == [packets[2]]
