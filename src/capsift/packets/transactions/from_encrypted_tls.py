"""Infers the transactions inside TLS without keys, from the direction and the size of its packets."""

from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables

from .connection_ends import Ends, ends_of_connections
from .protocol_reader import Request
from .transaction import Transaction

CONTROL_FRAME_BYTES = 50
"""Up to this size, a TLS record of HTTP/2 is a SETTINGS acknowledgement, a WINDOW_UPDATE, a PING or the like."""
OFFERS_HTTP2 = """
SELECT stream FROM details JOIN packets USING (frame)
WHERE transport = 'tcp' AND list_contains("tls.handshake.extensions_alpn_str", 'h2')
"""
"""The TCP streams whose TLS handshake names HTTP/2. Without keys, it may be unknown whether the server agreed."""

# The most bytes that each of these messages takes.
_ALERT_BYTES = 31
_FINISHED_BYTES = 150
_SETTINGS_BYTES = 80

_TICKET_GAP_S = 0.05
"""A server's two session tickets come within this time."""

# Two types of TLS record, and one of handshake message.
_CHANGE_CIPHER_SPEC = 20
_HANDSHAKE = 22
_CLIENT_HELLO = 1

_UNDECRYPTED = "SELECT transport, stream, version FROM tls WHERE NOT coalesce(decrypted, false) AND version NOT NULL"

# The TCP packets of the undecrypted sessions that carry new data.
_NEW_DATA = """
SELECT packets.*, undecrypted.version
FROM packets JOIN undecrypted USING (transport, stream)
WHERE transport = 'tcp' AND payload_bytes > 0
    AND NOT (keep_alive OR retransmission OR fast_retransmission OR spurious_retransmission)
"""

# Those packets, with what they may hold. The columns fill a `_Packet`.
_CLASSIFIED = f"""
SELECT stream, frame, time, from_client, payload_bytes,
    stream IN ({OFFERS_HTTP2}) AS may_be_http2,
    coalesce(list_has_any("tls.record.content_type", ['{_CHANGE_CIPHER_SPEC}', '{_HANDSHAKE}']), false) AS is_handshake,
    coalesce(list_contains("tls.handshake.type", '{_CLIENT_HELLO}'), false) AS is_hello,
    version = 'TLS 1.3' AS is_tls13
FROM new_data LEFT JOIN details USING (frame) ORDER BY stream, frame
"""

_DATA_PACKETS = with_tables(undecrypted=_UNDECRYPTED, new_data=_NEW_DATA, select=_CLASSIFIED)


class _Packet(NamedTuple):
    stream: int
    frame: int
    time: float
    from_client: bool
    payload_bytes: int
    may_be_http2: bool
    is_handshake: bool
    is_hello: bool
    is_tls13: bool


def inferred_transactions(index: PacketIndex) -> Iterator[Transaction]:
    if not index.summary.sessions:  # the capture has no TLS
        return
    ends = ends_of_connections(index)
    for stream, packets in groupby(index.select(_Packet, _DATA_PACKETS), key=lambda packet: packet.stream):
        yield from _transactions_in(ends["tcp", stream], _application_data(list(packets)))


def _transactions_in(ends: Ends, packets: list[_Packet]) -> Iterator[Transaction]:
    """Yield a transaction at the end of each run of the client's packets. The server's next packet answers it."""
    for packet, following in zip_longest(packets, packets[1:]):
        client_goes_on = following is not None and following.from_client
        if packet.from_client and not client_goes_on:
            transaction = Transaction.unanswered("tls", ends, Request(""), packet.time, packet.frame)
            if following:
                transaction.answer(following.frame, following.time)
            yield transaction


def _application_data(packets: list[_Packet]) -> list[_Packet]:
    """Return the packets that are neither the handshake nor a control message."""
    finished = _client_finished(packets)
    if finished is None:
        return []
    data = [packet for packet in packets if packet.frame > finished.frame and not _is_control(packet)]
    # A TLS 1.3 client need not wait after its Finished message, so the same packet may carry its first request.
    holds_first_request = finished.is_tls13 and finished.payload_bytes > _FINISHED_BYTES
    if holds_first_request:
        data.insert(0, finished)
    return _without_greeting(data)


def _client_finished(packets: list[_Packet]) -> _Packet | None:
    """Return the packet with the client's Finished message. None if the handshake did not end, or not visibly."""
    client_handshake = [packet for packet in packets if packet.is_handshake and packet.from_client]
    if not client_handshake or client_handshake[-1].is_hello:
        return None
    return client_handshake[-1]


def _without_greeting(packets: list[_Packet]) -> list[_Packet]:
    greeting = _greeting([packet for packet in packets if not packet.from_client])
    return [packet for packet in packets if packet not in greeting]


def _is_control(packet: _Packet) -> bool:
    """Return whether it is a handshake message, or small enough for an HTTP/2 control frame or a client's alert."""
    if packet.is_handshake:
        return True
    if packet.may_be_http2:
        return packet.payload_bytes <= CONTROL_FRAME_BYTES
    return packet.from_client and packet.payload_bytes <= _ALERT_BYTES


def _greeting(from_server: list[_Packet]) -> list[_Packet]:
    """Return the first packets of the server that answer no request: two session tickets, and HTTP/2's SETTINGS."""
    first_two = from_server[:2]
    tickets = first_two if len(first_two) == 2 and _are_session_tickets(*first_two) else []
    after_tickets = from_server[len(tickets) :]
    settings = [packet for packet in after_tickets[:1] if _may_be_settings(packet)]
    return tickets + settings


def _may_be_settings(packet: _Packet) -> bool:
    return packet.may_be_http2 and packet.payload_bytes <= _SETTINGS_BYTES


def _are_session_tickets(first: _Packet, second: _Packet) -> bool:
    """Return whether these look like TLS 1.3's session tickets: two packets of one size in quick succession."""
    return first.is_tls13 and first.payload_bytes == second.payload_bytes and second.time - first.time < _TICKET_GAP_S
