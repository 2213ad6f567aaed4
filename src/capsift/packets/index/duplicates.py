"""Decides which frames are duplicates: further sightings of a packet that was sent only once.

A capture on `any` sees a forwarded packet on each interface that it passes, and a mirror port may copy it both as it
enters the switch and as it leaves.

A *repeat* is a frame with the same IP or ARP packet as an `earlier` one. If it has another link header or TTL
(`seen_elsewhere`), it is the same packet, further on its way. An exact repeat may really have been sent twice, as
duplicate ACKs and floods are. So an exact repeat is a duplicate only between hosts whose traffic looks mirrored.
"""

from collections.abc import Mapping
from pathlib import Path

from .database import Database, file_literal
from .duplicate_candidates import REPEAT_COLUMNS
from .query_steps import with_tables

_LONGEST_QUEUE_S = 1
"""How long a packet may take from one interface to the next."""
_MIRROR_DELAY_S = 0.005
"""How long after a packet a mirror port's exact copy may come."""
_MIN_MIRRORED = 5
"""With fewer mirror copies than this in the whole capture, none is taken for a duplicate."""
_MAX_COPIES_PER_PACKET = 3

# The repeats that came soon enough to be the same packet, with their hosts.
_TIMELY_REPEATS = f"""
SELECT repeats.*, later.src, later.dst
FROM repeats JOIN sightings later USING (frame) JOIN sightings original ON original.frame = repeats.earlier
WHERE abs(later.time - original.time) <= if(seen_elsewhere, {_LONGEST_QUEUE_S}, {_MIRROR_DELAY_S})
"""

# An original is a frame that is not itself a timely repeat. For each sender and receiver with exact repeats, this
# counts their originals, and the originals that have an exact copy.
_ORIGINALS_BY_PAIR = """
SELECT src, dst,
    count(*) AS original_count,
    count(*) FILTER (frame IN (SELECT earlier FROM exact_repeats)) AS copied_original_count
FROM sightings SEMI JOIN exact_repeats USING (src, dst) ANTI JOIN timely_repeats USING (frame)
GROUP BY src, dst
"""

# For each of those pairs, its number of exact repeats.
_COPIES_BY_PAIR = "SELECT src, dst, count(*) AS copy_count FROM exact_repeats GROUP BY src, dst"

# The pairs that look mirrored: most of their packets are repeated at once, and on average just a few times each.
_MIRRORED_PAIRS = f"""
SELECT src, dst FROM originals_by_pair JOIN copies_by_pair USING (src, dst)
WHERE copied_original_count > original_count / 2 AND copy_count <= {_MAX_COPIES_PER_PACKET} * original_count
"""

# The exact repeats of those pairs.
_MIRROR_COPIES = "SELECT frame, earlier FROM exact_repeats SEMI JOIN mirrored_pairs USING (src, dst)"

# The duplicates of both kinds.
_DUPLICATES = f"""
SELECT frame, earlier AS duplicate_of FROM timely_repeats WHERE seen_elsewhere
UNION ALL
FROM mirror_copies WHERE (SELECT count(*) FROM mirror_copies) >= {_MIN_MIRRORED}
"""


def create_duplicates(db: Database, repeat_files: Mapping[Path, int]) -> None:
    """Create the working table `duplicates`, with the columns `frame` and `duplicate_of`, from the view `frames`.

    A capture may consist of several files, and `RepeatFinder` writes a CSV file of repeats for each. `repeat_files`
    maps each CSV file to the number of frames in the earlier files of the capture.
    """
    selects = []
    for file, frames_before in repeat_files.items():
        if file.stat().st_size:
            selects.append(_select_repeats(file, frames_before))
    if selects:
        repeats = " UNION ALL ".join(selects)
        db.execute(f"CREATE TABLE duplicates AS {_duplicates_among(repeats)}")
    else:
        db.execute("CREATE TABLE duplicates (frame BIGINT, duplicate_of BIGINT)")


def _duplicates_among(repeats: str) -> str:
    """Return a query for the duplicates, given one for the repeats."""
    return with_tables(
        repeats=repeats,
        sightings="SELECT frame, time, src, dst FROM frames",
        timely_repeats=_TIMELY_REPEATS,
        exact_repeats="FROM timely_repeats WHERE NOT seen_elsewhere",
        originals_by_pair=_ORIGINALS_BY_PAIR,
        copies_by_pair=_COPIES_BY_PAIR,
        mirrored_pairs=_MIRRORED_PAIRS,
        mirror_copies=_MIRROR_COPIES,
        select=_DUPLICATES,
    )


def _select_repeats(file: Path, frames_before: int) -> str:
    """Return a query of one file's repeats, with the frame numbers of the whole capture."""
    return (
        f"SELECT frame + {frames_before} AS frame, earlier + {frames_before} AS earlier, seen_elsewhere "
        f"FROM read_csv({file_literal(file)}, columns = {REPEAT_COLUMNS}, header = false, auto_detect = false, "
        "hive_partitioning = false)"
    )
