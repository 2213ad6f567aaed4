"""Rows read from the packet index to reconstruct the traffic behind a finding. docs/sql.md lists the tables."""

from typing import NamedTuple

from capsift.cases.capture_contents import ConnectionId
from capsift.cases.indicator_sightings import parse_address
from capsift.model import Url


class CitedPacket(NamedTuple):
    """A packet that the finding gives as evidence."""

    frame: int
    time: float | None
    src: str | None
    dst: str | None
    length: int
    protocol: str
    transport: str
    stream: int | None


class DnsRow(NamedTuple):
    time: float | None
    client: str
    server: str
    type: str
    name: str | None
    answers: list[str] | None
    rcode: str | None
    query_frame: int | None
    response_frame: int | None


class ConnectionRow(NamedTuple):
    transport: str
    stream: int
    started: float | None
    first_frame: int
    client: str
    server: str
    server_port: int
    server_name: str | None
    """The TLS server name or the Host header, which may be an address and may have a port."""
    state: str
    client_payload: int | None
    server_payload: int | None
    is_cited: bool
    """Whether the finding cites one of its packets."""

    @property
    def id(self) -> ConnectionId:
        return ConnectionId(self.transport, self.stream)

    @property
    def server_domain(self) -> str:
        """`server_name` without its port. Empty if the client gave no name, or an address in place of one."""
        host = Url.parse(f"http://{self.server_name or ''}").host
        return "" if parse_address(host) else host


class TlsRow(NamedTuple):
    time: float | None
    frame: int
    client: str
    server: str
    version: str | None
    sni: str | None
    alert: str | None
    cert_frame: int | None
    cert_sha256: str | None
    cert_subject: str | None
    cert_issuer: str | None
    cert_self_signed: bool | None
    cert_not_after: float | None
