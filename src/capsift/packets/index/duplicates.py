"""Decides which frames are duplicates: further sightings of a packet that was sent only once.

A capture on `any` sees a forwarded packet on each interface that it passes, and a mirror port may copy it both as it
enters the switch and as it leaves.
"""

from collections.abc import Mapping
from pathlib import Path

from .database import Database, file_literal
from .repeat_finder import REPEAT_COLUMNS

_LONGEST_QUEUE_S = 1
"""How long a packet may take from one interface to the next."""
_MIRROR_DELAY_S = 0.005
"""How long after a packet a mirror port's exact copy may come."""
_MIN_MIRRORED = 5
"""With fewer mirror copies than this in the whole capture, none is taken for a duplicate."""
_MAX_COPIES_PER_PACKET = 3

# A repeat is a frame with the same IP or ARP packet as an `earlier` one. If it has another link header or TTL
# (`seen_elsewhere`), it is the same packet, further on its way. An exact repeat may really have been sent twice, as
# duplicate ACKs and floods are. So an exact repeat is a duplicate only between hosts whose traffic looks mirrored:
# most of their packets are repeated at once, and on average just a few times each.
_DUPLICATES = f"""
CREATE TABLE duplicates AS
WITH sightings AS (
    SELECT frame, time, src, dst FROM frames
), timely_repeats AS (
    -- The repeats that came soon enough to be the same packet.
    SELECT r.*, later.src, later.dst
    FROM ({{repeats}}) r JOIN sightings later USING (frame) JOIN sightings first ON first.frame = r.earlier
    WHERE abs(later.time - first.time) <= if(seen_elsewhere, {_LONGEST_QUEUE_S}, {_MIRROR_DELAY_S})
), exact_repeats AS (
    FROM timely_repeats WHERE NOT seen_elsewhere
), originals_by_pair AS (
    -- For each sender and receiver: how many of their frames are no repeats, and how many of those have an exact copy.
    SELECT src, dst, count(*) AS original_count,
        count(*) FILTER (frame IN (SELECT earlier FROM exact_repeats)) AS copied_original_count
    FROM sightings SEMI JOIN exact_repeats USING (src, dst) ANTI JOIN timely_repeats USING (frame) GROUP BY ALL
), copies_by_pair AS (
    SELECT src, dst, count(*) AS copy_count FROM exact_repeats GROUP BY ALL
), mirrored_pairs AS (
    SELECT src, dst FROM originals_by_pair JOIN copies_by_pair USING (src, dst)
    WHERE copied_original_count > original_count / 2 AND copy_count <= {_MAX_COPIES_PER_PACKET} * original_count
), mirrored AS (
    SELECT frame, earlier FROM exact_repeats SEMI JOIN mirrored_pairs USING (src, dst)
)
SELECT frame, earlier AS duplicate_of FROM timely_repeats WHERE seen_elsewhere
UNION ALL FROM mirrored WHERE (SELECT count(*) FROM mirrored) >= {_MIN_MIRRORED}
"""


def create_duplicates(db: Database, repeat_files: Mapping[Path, int]) -> None:
    """Create the working table `duplicates`, with the columns `frame` and `duplicate_of`, from the view `frames`.

    `repeat_files` are what `RepeatFinder` wrote, each with the number of frames before its capture file.
    """
    selects = []
    for file, frames_before in repeat_files.items():
        if file.stat().st_size:
            selects.append(_select_repeats(file, frames_before))
    if selects:
        db.execute(_DUPLICATES.format(repeats=" UNION ALL ".join(selects)))
    else:
        db.execute("CREATE TABLE duplicates (frame BIGINT, duplicate_of BIGINT)")


def _select_repeats(file: Path, frames_before: int) -> str:
    """Return a query of one file's repeats, with the frame numbers of the whole capture."""
    return (
        f"SELECT frame + {frames_before} AS frame, earlier + {frames_before} AS earlier, seen_elsewhere "
        f"FROM read_csv({file_literal(file)}, columns = {REPEAT_COLUMNS}, header = false, auto_detect = false, "
        "hive_partitioning = false)"
    )
