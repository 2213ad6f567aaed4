"""Describes packets, DNS look-ups, connections, requests, files and logins as the events of a finding's timeline."""

from collections import Counter

from capsift.cases.capture_contents import first_or_none, is_upload
from capsift.cases.model import Event
from capsift.cases.redaction import CaseRedactor
from capsift.extract.credentials.login import Login
from capsift.extract.files.all_files import ExtractedFile
from capsift.model import Exchange
from capsift.wording import iso_time, quoted, shortened

from .packet_index_rows import CitedPacket, ConnectionRow, DnsRow, TlsRow

_MAX_ANSWERS = 3
_LONGEST_QUOTE = 200


class EventWriter:
    """Writes the events of a timeline.

    Captured text is masked, shortened and quoted before it becomes part of a sentence.
    """

    def __init__(self, redactor: CaseRedactor) -> None:
        self._redactor = redactor

    def packet(self, packet: CitedPacket) -> Event:
        text = f"{packet.src} sent {packet.dst} {packet.length} bytes of {packet.protocol}."
        return Event(packet.time, "packet", text, packet.frame)

    def look_up(self, row: DnsRow) -> Event:
        if row.answers:
            outcome = ", ".join(map(self._quote, row.answers[:_MAX_ANSWERS]))
        else:
            outcome = row.rcode or "no answer"
        text = f"{row.client} asked {row.server} for {row.type} {self._quote(row.name)}: {outcome}."
        return Event(row.time, "look-up", text, row.query_frame or row.response_frame)

    def connections(self, connections: list[ConnectionRow], *, is_complete: bool) -> list[Event]:
        """Return an event that sums up connections between two hosts, and perhaps a second for the last of them.

        `is_complete` means that these are all their connections, rather than only those that the finding cites.
        """
        first = connections[0]
        phrase = _how_many(len(connections), is_complete=is_complete)
        text = (
            f"{first.client} made {phrase} to {first.server}, {_ports(connections)} ({_states(connections)}): "
            f"{_payload_totals(connections)}."
        )
        events = [Event(first.started, "connection", text, first.first_frame)]
        if is_complete and len(connections) > 1:
            last = connections[-1]
            text = f"{last.client} made the last of these {phrase} to {last.server}."
            events.append(Event(last.started, "connection", text, last.first_frame))
        return events

    def handshake(self, session: TlsRow) -> Event:
        text = f"{session.client} began {session.version or 'TLS'} with {session.server}"
        if session.sni:
            text += f" for {self._quote(session.sni)}"
        if session.alert:
            text += f"; alert: {session.alert}"
        return Event(session.time, "handshake", f"{text}.", session.frame)

    def certificate(self, session: TlsRow) -> Event:
        issuer = "self-signed" if session.cert_self_signed else f"issued by {self._quote(session.cert_issuer)}"
        expiry = iso_time(session.cert_not_after) or "an unknown date"
        expiry_date = expiry.partition("T")[0]
        text = (
            f"{session.server} showed a certificate for {self._quote(session.cert_subject)}, {issuer}, "
            f"valid until {expiry_date}, SHA-256 {session.cert_sha256}."
        )
        return Event(session.time, "certificate", text, session.cert_frame)

    def request(self, exchange: Exchange, repeats: int) -> Event:
        """`repeats` counts the further requests with the same method, status and URL, apart from its query."""
        request_line = self._quote(f"{exchange.method} {exchange.url}")
        text = f"{request_line} got {exchange.status or 'no response'}"
        if repeats:
            text += f", and so did {repeats} more like it"
        return Event(exchange.started, "request", f"{text}.", first_or_none(exchange.request_frames), exchange.index)

    def file(self, file: ExtractedFile) -> Event:
        verb = "uploaded" if is_upload(file) else "transferred"
        size = f"{file.size:,} bytes"
        if not file.complete:
            size += " (incomplete)"
        text = (
            f"{self._quote(file.name)} was {verb} over {file.source}: {self._quote(file.mime)}, {size}, "
            f"SHA-256 {file.sha256}."
        )
        return Event(file.time, "file", text, first_or_none(file.frames), file.index)

    def login(self, login: Login) -> Event:
        text = f"{login.client} tried a login over {login.protocol} at {login.server}"
        if login.user:
            text += f" as {self._quote(login.user)}"
        if login.outcome == "unknown":
            text += "; its outcome is unknown."
        else:
            text += f"; it {login.outcome}."
        return Event(login.time, "login", text, login.frames[0])

    def _quote(self, captured: str | None) -> str:
        masked = self._redactor.captured_text(captured or "")
        return quoted(shortened(masked, _LONGEST_QUOTE))


def _how_many(connection_count: int, *, is_complete: bool) -> str:
    if connection_count == 1:
        return "a connection"
    if is_complete:
        return f"{connection_count} connections"
    return f"the {connection_count} cited connections"


def _payload_totals(connections: list[ConnectionRow]) -> str:
    sent = sum(connection.client_payload or 0 for connection in connections)
    received = sum(connection.server_payload or 0 for connection in connections)
    return f"{sent:,} bytes sent, {received:,} bytes received"


def _ports(connections: list[ConnectionRow]) -> str:
    """Describe the connections' ports, such as `TCP port 443` or `25 ports`."""
    ports = {(connection.transport, connection.server_port) for connection in connections}
    if len(ports) > 1:
        return f"{len(ports)} ports"
    return f"{connections[0].transport.upper()} port {connections[0].server_port}"


def _states(connections: list[ConnectionRow]) -> str:
    """Describe the connections' states, such as `closed` or `3 closed, 1 reset`."""
    states = Counter(connection.state for connection in connections)
    if len(states) == 1:
        return connections[0].state
    return ", ".join(f"{count} {state}" for state, count in states.items())
