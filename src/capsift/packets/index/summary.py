"""The totals of an index. Every call needs them, so they are stored beside the tables and read without a query."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import msgspec

from . import protocol_layers
from .capture_quality import CaptureQuality, assess
from .database import Database, parquet
from .stored_tables import table_files

# A Wi-Fi data frame that Wireshark could not decrypt has a stack that ends in `wlan:data`.
_TOTALS = """
SELECT count(*), coalesce(sum(length), 0), min(time), max(time), count(*) FILTER (protocols LIKE '%wlan:data')
FROM {all_packets}
"""
_CONNECTIONS_BY_TRANSPORT = "SELECT transport, count(*) FROM connections GROUP BY transport ORDER BY transport"
_SESSION_COUNTS = """
SELECT protocol, not_decrypted, count(*) AS sessions FROM tls
GROUP BY protocol, not_decrypted ORDER BY sessions DESC, protocol, not_decrypted
"""


class SourceFile(msgspec.Struct):
    path: str
    frames: int
    frames_before: int
    """How many frames the earlier files of the set have."""
    format: str
    link_types: str
    application: str
    breaks_off: bool
    """Whether the file is truncated or damaged, and was read only up to there."""


class SessionCount(NamedTuple):
    protocol: str
    """`tls`, `dtls` or `quic`."""
    not_decrypted: str | None
    """Why these sessions were not decrypted, or None if they were."""
    sessions: int


class IndexSummary(msgspec.Struct):
    files: list[SourceFile]
    """The files, in the order of their frames."""
    shards: int
    """How many parts tshark dissected separately, over all the files."""
    rules: tuple[str, ...]
    """The tshark arguments chosen from a scan of the traffic. See `tshark_arguments`."""
    packets: int
    """How many frames there are. This and `bytes` include duplicates."""
    bytes: int
    started: float | None
    ended: float | None
    quality: CaptureQuality
    protected_wifi: int
    """How many Wi-Fi data frames stayed encrypted."""
    protocols: dict[str, int]
    """How many packets hold each protocol, the commonest first."""
    connections: dict[str, int]
    """The number of connections by transport."""
    sessions: list[SessionCount]

    @property
    def span_s(self) -> float:
        """The seconds from the first packet to the last, or 0 without packets."""
        if self.started is None or self.ended is None:
            return 0.0
        return self.ended - self.started

    @property
    def has_decrypted_quic(self) -> bool:
        return any(group.protocol == "quic" and not group.not_decrypted for group in self.sessions)


def summarize(db: Database, folder: Path, files: list[SourceFile], shards: int, rules: tuple[str, ...]) -> IndexSummary:
    """Return the summary of the tables in the folder, which are attached to the database."""
    # The files have every frame, whereas the database's view `packets` leaves out duplicates.
    all_packets = parquet(*table_files(folder, "packets"))
    packets, size, started, ended, protected_wifi = db.rows(_TOTALS.format(all_packets=all_packets))[0]
    return IndexSummary(
        files=files,
        shards=shards,
        rules=rules,
        packets=packets,
        bytes=size,
        started=started,
        ended=ended,
        quality=assess(db, all_packets),
        protected_wifi=protected_wifi,
        protocols=_packets_by_protocol(db),
        connections=dict(db.rows(_CONNECTIONS_BY_TRANSPORT)),
        sessions=[SessionCount._make(row) for row in db.rows(_SESSION_COUNTS)],
    )


def _packets_by_protocol(db: Database) -> dict[str, int]:
    """Return how many packets hold each protocol, the commonest first."""
    protocols: Counter[str] = Counter()
    for stack, count in db.rows("SELECT protocols, count(*) FROM packets GROUP BY protocols ORDER BY protocols"):
        for protocol in dict.fromkeys(protocol_layers.layers_of(stack)):  # once each, though a tunnel repeats layers
            protocols[protocol] += count
    return dict(protocols.most_common())
