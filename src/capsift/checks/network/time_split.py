"""How the time of TCP connections divides among the network, the server and the receiver, for the checks on delays.

`packets/time_budget/pauses.py` defines the tables. This module creates them, and words their sums for a finding.
"""

from dataclasses import dataclass
from typing import Any

from capsift.packets.time_budget.pauses import RETRANSMITTED, pause_tables

from .context import NetworkContext, PairRow

_LONG_CONNECTION_S = 0.5

SPLIT_COLUMNS = """
    client, server,
    mode(server_name) AS server_name,
    mode(server_port) AS port,
    lowest_distinct(stream) AS streams,
    count(*) AS connection_count,
    sum(duration) AS total_s,
    sum(network_s) AS network_s,
    sum(server_s) AS server_s,
    sum(receiver_s) AS receiver_s,
    median(rtt) AS rtt
"""
"""A SELECT list that sums the rows of `time_split` for each pair of hosts into the fields of `SplitRow`."""


@dataclass(frozen=True, kw_only=True)
class SplitRow(PairRow):
    """The total time of some connections between two hosts, divided among the network, server and receiver."""

    port: int
    streams: list[int]
    connection_count: int
    total_s: float
    network_s: float
    server_s: float
    receiver_s: float
    rtt: float | None

    def split_numbers(self) -> dict[str, Any]:
        """Return the times as measurements for a finding's evidence."""
        idle_s = self.total_s - self.network_s - self.server_s - self.receiver_s
        return {
            "total_s": self.total_s,
            "network_s": self.network_s,
            "server_s": self.server_s,
            "receiver_s": self.receiver_s,
            "idle_s": max(idle_s, 0.0),
            "rtt_s": self.rtt,
            "port": self.port,
            "streams": self.streams,
        }

    def split_sentence(self) -> str:
        whose = "the connection's"
        if self.connection_count > 1:
            whose = f"these {self.connection_count} connections'"
        return (
            f"Of {whose} {self.total_s:.1f} s, {self.network_s:.1f} s went to the network, {self.server_s:.1f} s to "
            f"the server and {self.receiver_s:.1f} s to the receiver."
        )


def create_retransmitted(packets: NetworkContext) -> None:
    packets.create_table("retransmitted", RETRANSMITTED)


def create_time_split(packets: NetworkContext) -> None:
    """Create `time_split` and the tables behind it, for the connections that are long enough to be slow."""
    for name, query in pause_tables(shortest_s=_LONG_CONNECTION_S).items():
        packets.create_table(name, query)
