"""What the way of recording did to a capture: duplicates, a missing direction, a snap length and offload."""

import msgspec

from capsift.wording import counted

from .database import Database

_MAX_SENDERS = 10
_ETHERNET_MSS = 1460
_JUMBO_MSS = 9000
_CHECKSUM_BYTES = 4

# The number of cut packets and the snap length, or no row if nothing was cut. Some recorders leave out each frame's
# trailing checksum, which does not count as cutting.
_SNAPPED = f"""
SELECT count(*), max(captured_length) FROM packets WHERE captured_length < length
HAVING max(length - captured_length) > {_CHECKSUM_BYTES}
"""
# The fields of `OneWay`.
_ONE_WAY = f"""
SELECT count(*) AS connections,
    list_sort(list(DISTINCT if(client_packets > 0, client, server)))[:{_MAX_SENDERS}] AS senders,
    NOT EXISTS (FROM connections WHERE client_packets > 0 AND server_packets > 0) AS is_whole_capture
FROM connections WHERE one_way
"""
# A segment larger than both Ethernet's MSS and its connection's MSS was never on the wire in that form.
# If no handshake gives the connection's MSS, that of a jumbo frame is assumed. Loopback segments can really be larger
# than that, so NULL is assumed for them, which no size exceeds.
_OFFLOADED = f"""
WITH limits AS (SELECT stream, max(mss) AS mss FROM packets WHERE transport = 'tcp' AND mss NOT NULL GROUP BY stream)
SELECT count(*) FROM packets LEFT JOIN limits USING (stream)
WHERE transport = 'tcp' AND payload_bytes > {_ETHERNET_MSS}
    AND payload_bytes > coalesce(limits.mss, if(src = dst OR src LIKE '127.%', NULL, {_JUMBO_MSS}))
"""


class OneWay(msgspec.Struct, frozen=True):
    """The traffic of which only one direction was captured. A missing answer is no sign of a fault there.

    In SQL, this traffic is the rows of `connections` and `dns` whose `one_way` is true, and the packets whose `src` and
    `dst` are a row of `one_way_paths`.
    """

    connections: int
    senders: list[str]
    """The first few of the hosts whose side was captured."""
    is_whole_capture: bool
    """Whether no connection at all has both directions."""


class CaptureQuality(msgspec.Struct, frozen=True):
    duplicates: int = 0
    """How many frames are copies of an earlier one. `PacketIndex.without_duplicates` leaves them out."""
    one_way: OneWay | None = None
    snapped: int = 0
    """How many packets were cut at the snap length."""
    snap_length: int | None = None
    offloaded: int = 0
    """How many TCP segments stand for several on the wire, because the network card splits or merges them."""

    def notes(self) -> dict[str, str]:
        """Return a description of each flaw that the capture has, by the flaw's name. They hold no captured text."""
        notes = {}
        if self.duplicates:
            notes["duplicates"] = (
                f"{counted(self.duplicates, '[frame is a duplicate|frames are duplicates]')}: the recorder saw the "
                "same packet twice, as on the interface `any` or a mirror port. Statistics and checks count it once."
            )
        if self.one_way:
            scope = counted(self.one_way.connections, "[connection|connections]")
            if self.one_way.is_whole_capture:
                scope = "the traffic"
            notes["one_way"] = (
                f"Only one direction of {scope} was captured: the senders acknowledge packets that are not in the "
                "capture. Missing answers and response times cannot be judged there."
            )
        if self.snapped:
            notes["snap_length"] = (
                f"{counted(self.snapped, '[packet was|packets were]')} cut at a snap length of {self.snap_length} "
                "bytes. Sizes and times are right, but content past that is missing."
            )
        if self.offloaded:
            notes["offload"] = (
                f"{counted(self.offloaded, 'TCP [segment is|segments are]')} larger than the link allows, because of "
                "segmentation or receive offload. The wire had more and smaller packets; payload sizes are right."
            )
        return notes


def assess(db: Database, all_packets: str) -> CaptureQuality:
    """Return the quality of the attached tables. `all_packets` is SQL for the packets with their duplicates."""
    snapped_rows = db.rows(_SNAPPED)
    snapped, snap_length = snapped_rows[0] if snapped_rows else (0, None)
    one_way = OneWay(*db.rows(_ONE_WAY)[0])
    (duplicates,) = db.rows(f"SELECT count(duplicate_of) FROM {all_packets}")[0]
    (offloaded,) = db.rows(_OFFLOADED)[0]
    return CaptureQuality(
        duplicates=duplicates,
        one_way=one_way if one_way.connections else None,
        snapped=snapped,
        snap_length=snap_length,
        offloaded=offloaded,
    )
