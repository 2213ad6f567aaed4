"""Follows the sockets and sessions of a NetLog: their addresses, their handshakes, and whose bytes they carry."""

from collections.abc import Callable

from capsift.formats.tolerant_values import text
from capsift.model import Side

from .events import BEGIN, END, Event
from .tapped_connection import Connection, Tap, is_headers_frame, stream_id_of


class Connections:
    """All the connections of a log. Each event is to be given to its entry in `handlers`.

    A *source* is the id of what an event belongs to, such as a socket, a session, a request or a job. An event's
    `dependency` is the other source that it refers to, such as the job that made a socket or that is given one.
    """

    def __init__(self) -> None:
        self._by_source: dict[int, Connection] = {}
        """By the id of the socket or session, and of each job that was given it."""
        self._connect_starts: dict[int, float] = {}
        """When each connect job that is still running began."""
        self._sessions_without_socket: dict[int, int] = {}
        """The stream that each HTTP/2 session opened last, if the session began before the log did."""
        self._expected_heads: dict[bytes, list[Callable[[Connection], None]]] = {}
        """The callbacks that wait for a socket to send each HTTP/1 head."""
        self.handlers: dict[str, Callable[[Event], None]] = {
            "CONNECT_JOB": self._connect_job,
            "SOCKET_ALIVE": self._socket_alive,
            "TCP_CONNECT": self._tcp_handshake,
            "SSL_CONNECT": self._handshake,
            "SOCKET_IN_USE": self._socket_in_use,
            "SOCKET_POOL_BOUND_TO_SOCKET": self._bound,
            "HTTP_STREAM_REQUEST_BOUND_TO_QUIC_SESSION": self._bound,
            "HTTP2_SESSION_INITIALIZED": self._http2_session,
            "QUIC_SESSION_PACKET_RECEIVED": self._quic_packet,
            "SOCKET_BYTES_SENT": self._bytes,
            "SOCKET_BYTES_RECEIVED": self._bytes,
            "SSL_SOCKET_BYTES_SENT": self._bytes,
            "SSL_SOCKET_BYTES_RECEIVED": self._bytes,
        }

    def take_given_to(self, *sources: int) -> Connection | None:
        """Return the connection of the first of these jobs or requests that was given one, and forget them all."""
        connections = [self._by_source.pop(source, None) for source in sources]
        return next(filter(None, connections), None)

    def expect(self, head: bytes, on_sent: Callable[[Connection], None]) -> None:
        """Call `on_sent` with the socket that next sends this HTTP/1 head. Not every log says which one that is."""
        self._expected_heads.setdefault(head, []).append(on_sent)

    def open_stream(self, session: int, stream_id: int, tap: Tap | None) -> Connection:
        """Note a new stream of an HTTP/2 session, and return the session's connection."""
        connection = self._connection(session)
        connection.streams = {key: other for key, other in connection.streams.items() if not other.is_closed}
        if tap:
            connection.streams[stream_id] = tap
        if not connection.has_http2_socket:
            self._sessions_without_socket[session] = stream_id
        return connection

    def _connection(self, source: int) -> Connection:
        if source not in self._by_source:
            self._by_source[source] = Connection()
        return self._by_source[source]

    def _connect_job(self, event: Event) -> None:
        if event.phase == BEGIN:
            self._connect_starts[event.source] = event.time
        else:
            self._connect_starts.pop(event.source, None)

    def _socket_alive(self, event: Event) -> None:
        if event.phase == END:
            self._by_source.pop(event.source, Connection()).close()
        elif event.dependency in self._connect_starts:
            # Until it makes a socket, a connect job is resolving the name.
            times = self._connection(event.source).times
            times["DNS", BEGIN] = self._connect_starts[event.dependency]
            times["DNS", END] = event.time

    def _handshake(self, event: Event) -> None:
        self._connection(event.source).times[event.name, event.phase] = event.time

    def _tcp_handshake(self, event: Event) -> None:
        """Note the time, and the socket's addresses."""
        self._handshake(event)
        connection = self._connection(event.source)
        params = event.params
        client = text(params.get("local_address") or params.get("source_address"))
        candidates = params.get("address_list") or []
        server = text(candidates[0] if len(candidates) == 1 else params.get("remote_address"))
        if server:
            connection.set_addresses(client, server)
        else:
            connection.client_address = client

    def _socket_in_use(self, event: Event) -> None:
        connection = self._connection(event.source)
        if event.phase == BEGIN:
            self._by_source[event.dependency] = connection
        else:
            connection.close()

    def _bound(self, event: Event) -> None:
        """Give the event's source the connection of the socket or session that the event refers to."""
        self._by_source[event.source] = self._connection(event.dependency)

    def _http2_session(self, event: Event) -> None:
        self._bound(event)
        self._by_source[event.source].follow_frames("request", "response")

    def _quic_packet(self, event: Event) -> None:
        params = event.params
        self._connection(event.source).set_addresses(text(params.get("self_address")), text(params.get("peer_address")))

    def _bytes(self, event: Event) -> None:
        is_sent = event.name.endswith("SENT")
        is_decrypted = event.name.startswith("SSL")
        if self._sessions_without_socket and is_sent and is_decrypted:
            self._find_socket_of_session(event)
        if self._expected_heads and is_sent:
            self._find_socket_of_request(event)
        connection = self._by_source.get(event.source)
        if connection and (connection.tap or connection.has_http2_socket):
            side: Side = "request" if is_sent else "response"
            connection.add_bytes(side, event.time, event.data() or b"", is_decrypted=is_decrypted)

    def _find_socket_of_request(self, event: Event) -> None:
        head = (event.data() or b"").partition(b"\r\n\r\n")[0]
        waiting = self._expected_heads.get(head)
        if waiting:
            on_sent = waiting.pop(0)
            on_sent(self._connection(event.source))
            if not waiting:
                del self._expected_heads[head]

    def _find_socket_of_session(self, event: Event) -> None:
        """Find the socket of a session that is older than the log: it sends the HEADERS frame that the session logged.

        Chrome writes one frame at a time, so the frames that it sends can be followed from there. The received bytes
        may begin in the middle of a frame, so they are not followed.
        """
        socket = self._by_source.get(event.source)
        has_session_already = socket and socket.has_http2_socket
        frame = event.data() or b""
        if has_session_already or not is_headers_frame(frame):
            return
        sessions = self._socketless_sessions_that_opened(stream_id_of(frame))
        if len(sessions) == 1:
            (session,) = sessions
            del self._sessions_without_socket[session]
            connection = self._connection(session)
            connection.follow_frames("request")
            self._by_source[event.source] = connection

    def _socketless_sessions_that_opened(self, stream_id: int) -> list[int]:
        return [session for session, opened in self._sessions_without_socket.items() if opened == stream_id]
