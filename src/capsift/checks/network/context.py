"""The input of every check on packets: SQL queries on the DuckDB packet index, and names for its addresses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from capsift.checks.findings import MAX_EVIDENCE
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import CannotCheck
from capsift.content.host_names import without_port
from capsift.packets.index.packet_index import PacketIndex
from capsift.wording import quoted

from .host_names import HostNames

Row = TypeVar("Row")

TRACEROUTE_PORTS = "33434 AND 33534"
"""The UDP ports that traceroute uses, as the operands of SQL's BETWEEN."""

MANY_HOSTS = 10
"""Failures with more clients or servers than this are reported together, instead of pair by pair."""

REQUEST_TEXT = "if(statement = '', operation, statement)"
"""SQL for what a row of `transactions` asked: its statement, or else its operation."""

_UDP_PORTS_THAT_BOTH_SENT = """
SELECT (client, client_port, server, server_port) FROM connections WHERE transport = 'udp'
GROUP BY client, client_port, server, server_port HAVING sum(client_packets) > 0 AND sum(server_packets) > 0
"""
IS_ANSWERED_UDP = f"(transport = 'udp' AND (client, client_port, server, server_port) IN ({_UDP_PORTS_THAT_BOTH_SENT}))"
"""SQL for whether a row of `connections` is UDP between two ports that both sent.

The row's `state` cannot show this. Wireshark 4.0 puts a first SNMP request and its answer in different streams, so the
request's row looks unanswered.
"""

_IP_PROTOCOLS = {"ip", "ipv6", "tcp", "udp", "arp"}
_MACROS = rf"""
-- Aggregates that list up to {MAX_EVIDENCE} items: the lowest frame numbers, and the lowest distinct values.
CREATE OR REPLACE MACRO earliest(frame) AS min(frame, {MAX_EVIDENCE});
CREATE OR REPLACE MACRO lowest_distinct(item) AS
    coalesce(list_sort(list(DISTINCT item) FILTER (item NOT NULL))[:{MAX_EVIDENCE}], []);
-- A multicast address, or what looks like a private network's broadcast address.
CREATE OR REPLACE MACRO is_multicast_or_broadcast(address) AS
    regexp_matches(address, '^(22[4-9]\.|23\d\.|ff[0-9a-f]{{2}}:|(10|169|172|192|255)\..*\.255$)');
-- A ping and its answer, by their ICMP type.
CREATE OR REPLACE MACRO is_echo(transport, kind) AS (transport, kind) IN (('icmp', 8), ('icmpv6', 128));
CREATE OR REPLACE MACRO is_echo_reply(transport, kind) AS (transport, kind) IN (('icmp', 0), ('icmpv6', 129));
"""
# By table, the rows that seem unanswered only because the answer's direction was not captured.
_ANSWER_IS_UNSEEN = {
    "dns": "one_way AND response_frame IS NULL",
    "connections": "one_way AND state = 'unanswered'",
}


@dataclass(frozen=True, kw_only=True)
class EvidenceRow:
    """Base class for the result rows of a check's query. Each field is filled from the column of the same name."""

    frames: list[int]
    """The packets that show the finding."""
    time: float
    """When it began."""


@dataclass(frozen=True, kw_only=True)
class PairRow(EvidenceRow):
    """A row about the traffic between two hosts."""

    client: str
    server: str
    server_name: str | None = None


class NetworkContext:
    """The tables as checks see them, which is without duplicate frames.

    On a path of which only one direction was captured, a missing answer proves nothing. So the look-ups and connection
    attempts that seem unanswered on such a path are left out too, unless `with_unseen_answers` is true. The path's
    other connections remain, with `one_way` set.
    """

    def __init__(self, index: PacketIndex, *, with_unseen_answers: bool = False) -> None:
        self.as_recorded = index
        """The index with every frame and connection."""
        self.index = index.without_duplicates()
        self.quality = index.summary.quality
        self.ended = index.summary.ended or 0.0
        self._tables: set[str] = set()
        self.index.execute(_MACROS)
        if self.quality.one_way and not with_unseen_answers:
            for table, condition in _ANSWER_IS_UNSEEN.items():
                self.index.leave_out(table, condition)

    @property
    def has_ip(self) -> bool:
        return not _IP_PROTOCOLS.isdisjoint(self.index.summary.protocols)

    def require_ip(self) -> None:
        """Raise CannotCheck if the capture has no IP traffic. Every query does so too."""
        if not self.has_ip:
            raise CannotCheck("the capture has no readable IP traffic")

    def select(self, row_type: Callable[..., Row], sql: str, **parameters: Any) -> list[Row]:
        """Run the query and return its rows as `row_type`. The SQL can use `_MACROS`, and each parameter as `$name`."""
        self.require_ip()
        return self.index.select(row_type, sql, parameters or ())

    def has_rows(self, sql: str) -> bool:
        self.require_ip()
        return bool(self.index.rows(f"{sql} LIMIT 1"))

    def create_table(self, name: str, sql: str) -> None:
        """Store the query's result as a table for later queries, unless this context has already created it."""
        self.require_ip()
        if name not in self._tables:
            self.index.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}")
            self._tables.add(name)

    @cached_property
    def _names(self) -> HostNames:
        return HostNames(self.index)

    def name_of(self, address: str, client: str | None = None) -> str:
        """Return the address's name, or an empty string. Of several, the one that `client` looked up is preferred."""
        return self._names.get(address, client)

    def describe(self, address: str, name: str | None = None, client: str | None = None) -> str:
        """Format a host for a finding's summary, as `"shop.test" (192.0.2.1)` or, without a name, as the address."""
        name = without_port(name or self.name_of(address, client))
        if name and name != address:
            return f"{quoted(name)} ({address})"
        return address

    def describe_ends(self, row: PairRow) -> tuple[str, str]:
        """Return the client and the server, each formatted by `describe`."""
        return self.describe(row.client), self.describe(row.server, row.server_name, row.client)

    def describe_direction(self, row: PairRow, from_client: bool) -> tuple[str, str]:
        """Return the sender and the receiver, each formatted by `describe`."""
        client, server = self.describe_ends(row)
        if from_client:
            return client, server
        return server, client

    def hosts(self, row: PairRow) -> list[str]:
        """Return the client, the server and the server's name, for `Finding.hosts`."""
        name = row.server_name or self.name_of(row.server, row.client)
        return distinct_texts([row.client, row.server, without_port(name)])
