"""Times a request, a DNS look-up or a whole connection from its packets.

The result is a `Hop`: one bar of a report's waterfall, divided into parts by where the time went.
"""

from typing import NamedTuple

from capsift.cases.capture_contents import CaptureContents, ConnectionId, first_or_none
from capsift.cases.model import Hop, TimePart, TimeUse
from capsift.model import Exchange
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.transactions.table import attach_transactions, may_have_http, transactions_file

from .cited_traffic import (
    CITED_CONNECTIONS,
    CITED_REQUESTS,
    LONGEST_CITED_LOOK_UP,
    CitedConnection,
    CitedLookUp,
    CitedRequest,
)
from .time_by_cause import ConnectionTime, connection_time
from .timing_from_exchanges import endpoint_of

_LONGEST_IDLE_S = 1
"""A look-up or a handshake is part of a request only if the client stayed idle no longer than this after it."""

# Its columns fill a `_ConnectionRequests`.
_REQUESTS_ON_CONNECTION = """
SELECT count(*) AS requests,
    count(response_frame) AS answers,
    mode(statement ORDER BY request_frame) AS commonest_statement,
    mode(protocol) AS commonest_protocol
FROM transactions WHERE transport = 'tcp' AND stream = ?
"""

# The last look-up that gave the client the server's address just before it connected at `$started`.
_LOOK_UP_BEFORE = f"""
SELECT time, rtt FROM dns
WHERE client = $client AND list_contains(answers, $server) AND $started - (time + rtt) BETWEEN 0 AND {_LONGEST_IDLE_S}
ORDER BY time DESC LIMIT 1
"""


class _ConnectionRequests(NamedTuple):
    requests: int
    answers: int
    commonest_statement: str | None
    commonest_protocol: str | None


class PacketHops:
    """Makes the hops of a packet capture. Their text is not yet masked."""

    def __init__(self, contents: CaptureContents) -> None:
        self._contents = contents
        source = contents.source
        index = source.require_packets().index
        has_http = may_have_http(index) and source.store.count > 0
        get_http_store = (lambda: source.store) if has_http else None
        self._transactions = transactions_file(index, get_http_store)
        self._index: PacketIndex = index.without_duplicates()

    def request(self, frames: list[int], during: Hop | None, longest_wait_s: float | None) -> Hop | None:
        """Return the slowest request that has one of these frames, preferring one that was made `during` that hop.

        If no answer came, the wait is cut to `longest_wait_s`: a client may cancel a request and stay connected.
        """
        if not frames:
            return None
        attach_transactions(self._index, self._transactions)
        requests = self._index.select(CitedRequest, CITED_REQUESTS, {"frames": frames})
        if not requests:
            return None
        request = max(requests, key=lambda request: (_is_during(request.time, during), request.waited_s))
        if request.response_frame is None and longest_wait_s:
            request = request._replace(waited_s=min(request.waited_s, longest_wait_s))
        return self._request_hop(request)

    def _request_hop(self, request: CitedRequest) -> Hop:
        exchange = self._exchange_of(request)
        with connection_time(self._index, request.transport, request.stream) as pauses:
            opening_and_sending = self._opening_and_sending(request, exchange, pauses)
            waiting = _waiting(request, pauses)
            receiving = self._receiving(exchange, pauses)
        hop = Hop(
            # `request.time` is when the sending ended.
            started=request.time - sum(part.seconds for part in opening_and_sending),
            parts=[*opening_and_sending, *waiting, *receiving],
            server=request.server_name or request.server,
            client=request.client,
            protocol=request.protocol,
            request=request.statement or request.operation,
            error=request.error or "",
            is_answered=request.response_frame is not None,
            frame=request.request_frame,
        )
        if exchange:
            hop.request = endpoint_of(exchange, self._contents.source.store)
            hop.index = exchange.index
        return hop

    def connection(self, frames: list[int], during: Hop | None) -> Hop | None:
        """Return the TCP connection that has most of these frames, preferring one that began `during` that hop."""
        if not frames:
            return None
        connections = self._index.select(CitedConnection, CITED_CONNECTIONS, {"frames": frames})
        if not connections:
            return None
        concurrent = [connection for connection in connections if _is_during(connection.started, during)]
        return self._connection_hop(concurrent[0] if concurrent else connections[0])

    def _connection_hop(self, connection: CitedConnection) -> Hop:
        attach_transactions(self._index, self._transactions)
        (carried,) = self._index.select(_ConnectionRequests, _REQUESTS_ON_CONNECTION, [connection.stream])
        with connection_time(self._index, "tcp", connection.stream) as pauses:
            parts = pauses.parts(connection.first_frame, connection.end_frame)
        return Hop(
            started=connection.started,
            parts=parts,
            server=connection.server_name or connection.server,
            client=connection.client,
            protocol=carried.commonest_protocol or connection.protocol,
            request=carried.commonest_statement or "",
            is_answered=carried.answers > 0 or carried.requests == 0,
            connection_requests=carried.requests,
            frame=connection.first_frame,
        )

    def look_up(self, frames: list[int]) -> Hop | None:
        """Return the longest of the look-ups in these frames, from its query until the client had an address."""
        if not frames:
            return None
        look_up = first_or_none(self._index.select(CitedLookUp, LONGEST_CITED_LOOK_UP, {"frames": frames}))
        if look_up is None or look_up.started is None:
            return None
        return Hop(
            started=look_up.started,
            parts=[TimePart("dns", look_up.seconds)],
            server=look_up.server,
            client=look_up.client,
            protocol="dns",
            request=look_up.name or "",
            frame=look_up.query_frame,
        )

    def _exchange_of(self, request: CitedRequest) -> Exchange | None:
        if request.protocol not in ("http", "grpc"):
            return None
        connection = ConnectionId(request.transport, request.stream)
        for exchange in self._contents.requests_by_connection.get(connection, []):
            has_same_answer = first_or_none(exchange.response_frames) == request.response_frame
            if has_same_answer and request.request_frame in exchange.request_frames:
                return exchange
        return None

    def _opening_and_sending(
        self, request: CitedRequest, exchange: Exchange | None, pauses: ConnectionTime
    ) -> list[TimePart]:
        """Return the time of sending the request, preceded by the look-up and handshakes that it had to wait for."""
        # An HTTP request may span several frames, of which `request_frame` is the last.
        sending_frame = exchange.request_frames[0] if exchange else request.request_frame
        sending = self._one_message(sending_frame, request.request_frame, pauses)
        if not request.opens_connection:
            return sending
        handshakes = pauses.parts(request.first_frame, sending_frame)  # `first_frame` opened the connection
        was_opened_in_advance = any(part.use == "client" and part.seconds > _LONGEST_IDLE_S for part in handshakes)
        if was_opened_in_advance:
            return sending
        return [*self._look_up_before_connecting(request), *handshakes, *sending]

    def _look_up_before_connecting(self, request: CitedRequest) -> list[TimePart]:
        """Return the time of looking up the server and of the client's pause after that, if there was a look-up."""
        connected_at = self._time_of(request.first_frame)
        parameters = {"client": request.client, "server": request.server, "started": connected_at}
        rows = self._index.rows(_LOOK_UP_BEFORE, parameters)
        if not rows:
            return []
        asked_at, look_up_s = rows[0]
        return [TimePart("dns", look_up_s), TimePart("client", connected_at - asked_at - look_up_s)]

    def _receiving(self, exchange: Exchange | None, pauses: ConnectionTime) -> list[TimePart]:
        """Return the time of receiving an HTTP answer. In other protocols, the end of an answer is not known."""
        if exchange is None or not exchange.response_frames:
            return []
        return self._one_message(exchange.response_frames[0], exchange.response_frames[-1], pauses)

    def _one_message(self, first_frame: int, last_frame: int, pauses: ConnectionTime) -> list[TimePart]:
        """Return the time between two frames of one request or answer."""
        if last_frame <= first_frame:
            return []
        parts = pauses.parts(first_frame, last_frame)
        if not parts:
            return [TimePart("transfer", self._time_of(last_frame) - self._time_of(first_frame))]
        for part in parts:
            # A silence within one message is its sender's, even if interleaved requests make it look like a wait.
            if part.use in ("client", "server", "unanswered"):
                part.use = "sender_stall"
        return parts

    def _time_of(self, frame: int) -> float:
        return float(self._index.value("SELECT time FROM packets WHERE frame = ?", [frame]) or 0)


def _waiting(request: CitedRequest, pauses: ConnectionTime) -> list[TimePart]:
    """Divide the wait for the answer: TCP stalls and one round trip are the network's, and the rest is the server's."""
    parts = pauses.parts(request.request_frame, request.end_frame)
    stalls = [part for part in parts if part.use in ("loss", "receive_window")]
    without_stalls_s = request.waited_s - sum(stall.seconds for stall in stalls)
    round_trip_s = min(request.rtt or 0, max(without_stalls_s, 0))
    server_s = without_stalls_s - round_trip_s
    server_use: TimeUse = "unanswered" if request.response_frame is None else "server"
    return [TimePart("round_trips", round_trip_s), TimePart(server_use, server_s), *stalls]


def _is_during(time: float, hop: Hop | None) -> bool:
    return hop is not None and hop.started <= time <= hop.ended
