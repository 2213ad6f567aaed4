"""What the checks of packets share: the index, the names of hosts, and the shape of a finding."""

from collections.abc import Iterable
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from capsift.checks.addresses import without_port
from capsift.checks.findings import MOST_EVIDENCE, Confidence, Evidence, Finding, Severity
from capsift.checks.registry import CannotCheck
from capsift.packets.index.packet_index import PacketIndex
from capsift.redaction.marks import OwnText
from capsift.wording import quoted

Record = SimpleNamespace

_MACROS = rf"""
CREATE OR REPLACE MACRO earliest(frame) AS min(frame, {MOST_EVIDENCE});
CREATE OR REPLACE MACRO a_few(item) AS
    coalesce(list_sort(list(DISTINCT item) FILTER (item NOT NULL))[:{MOST_EVIDENCE}], []);
CREATE OR REPLACE MACRO is_group(address) AS
    regexp_matches(address, '^(22[4-9]\.|23\d\.|ff[0-9a-f]{{2}}:|(10|169|172|192|255)\..*\.255$)');
CREATE OR REPLACE MACRO is_echo(transport, kind) AS (transport, kind) IN (('icmp', 8), ('icmpv6', 128));
CREATE OR REPLACE MACRO is_echo_reply(transport, kind) AS (transport, kind) IN (('icmp', 0), ('icmpv6', 129));
"""
_LOOKED_UP = """
SELECT client, address, arg_max(name, time) FROM (
    SELECT client, unnest(answers) AS address, name, time FROM dns WHERE type IN ('A', 'AAAA')
) GROUP BY ALL ORDER BY max(time), client
"""
_LEASES = """
SELECT arg_max(nullif("dhcp.ip.your"[1], '0.0.0.0'), frame), arg_min("dhcp.option.hostname"[1], frame)
FROM details WHERE "dhcp.hw.mac_addr" NOT NULL GROUP BY "dhcp.hw.mac_addr"[1]
"""


class NetworkContext:
    def __init__(self, index: PacketIndex) -> None:
        self.index = index
        self.ended = index.summary.ended or 0.0
        self._tables: set[str] = set()
        index.rows(_MACROS)

    def need_ip(self) -> None:
        if not {"ip", "ipv6", "tcp", "udp", "arp"} & self.index.summary.protocols.keys():
            raise CannotCheck("the capture has no readable IP traffic")

    def query(self, sql: str, **parameters: Any) -> list[Record]:
        self.need_ip()
        return [Record(**record) for record in self.index.records(sql, parameters or ())]

    def table(self, name: str, sql: str) -> None:
        """Keep a result that several queries use."""
        if name not in self._tables:
            self.query(f"CREATE OR REPLACE TABLE {name} AS {sql}")
            self._tables.add(name)

    @cached_property
    def _names(self) -> dict[tuple[str | None, str], str]:
        """By who asked and address, since one address may serve many names; under None, the latest of all."""
        looked_up = self.index.rows(_LOOKED_UP)
        leases = self.index.rows(_LEASES) if "dhcp" in self.index.summary.protocols else []
        names: dict[tuple[str | None, str], str] = {(None, address): name for address, name in leases if name}
        for client, address, name in looked_up:
            names[client, address] = names[None, address] = name
        return names

    def name_of(self, address: str, asker: str | None = None) -> str:
        return self._names.get((asker, address)) or self._names.get((None, address), "")

    def host(self, address: str, name: str | None = None, asker: str | None = None) -> str:
        """For a sentence."""
        name = without_port(name or self.name_of(address, asker))
        return f"{quoted(name)} ({address})" if name and name != address else address

    def ends(self, row: Record) -> tuple[str, str]:
        """A row's client and server, for a sentence."""
        return self.host(row.client), self.host(row.server, getattr(row, "server_name", None), row.client)

    def sender_first(self, row: Record, from_client: bool) -> tuple[str, str]:
        client, server = self.ends(row)
        return (client, server) if from_client else (server, client)

    def hosts(self, row: Record) -> list[str]:
        """A row's client and server, for `Finding.hosts`."""
        name = getattr(row, "server_name", None) or self.name_of(row.server, row.client)
        return [row.client, row.server, without_port(name)]


def finding(
    kind: str,
    grade: tuple[Severity, Confidence],
    summary: str,
    row: Record,
    hosts: Iterable[str | None],
    display_filter: str,
    mitre: str = "",
    **numbers: Any,
) -> Finding:
    """`row` has the `frames` that show it and the `time` at which it began."""
    frames = sorted(set(row.frames))[:MOST_EVIDENCE]
    evidence = Evidence(
        frames=frames,
        call=f"get_packet(frame={frames[0]})" if frames else "",
        # Without a string in it, a filter is all our own words and numbers.
        filter=display_filter if '"' in display_filter else OwnText(display_filter),
        numbers={name: round(n, 3) if isinstance(n, float) else n for name, n in numbers.items() if n is not None},
    )
    return Finding(kind, *grade, summary, evidence, mitre, list(dict.fromkeys(filter(None, hosts))), row.time)
