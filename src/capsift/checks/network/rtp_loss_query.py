"""The query for the RTP packets that are missing between each pair of hosts.

A stream's packets are numbered, so a hole in the numbers is loss. A pause in speech leaves no hole, since silence is
not numbered. A jump that cannot be loss or reordering starts a new *run* of numbers, and loss is counted in each run.
"""

from capsift.packets.index.query_steps import with_tables

_MIN_PACKETS = 20
_MIN_LOST = 5
_MIN_LOSS = 0.01
# A sender that changes its source may go on with any number. RFC 3550 gives these limits for telling that from loss.
_MAX_DROPOUT = 3000
_MAX_MISORDER = 100
_SEQ_RANGE = 2**16
_LONG_HOLE_PACKETS = 100
_MIN_PACKET_INTERVAL_S = 0.001
"""A step of more than `_LONG_HOLE_PACKETS` is loss only if it took at least this time for each packet."""

_STREAM = "src, dst, dst_port, ssrc"
"""The columns that identify an RTP stream."""

# The RTP packets, without those that an ICMP error quotes.
_MEDIA = """
SELECT frame, time, src, dst, dst_port,
    "rtp.ssrc"[1] AS ssrc,
    TRY_CAST("rtp.seq"[1] AS INTEGER) AS number
FROM details JOIN packets USING (frame) WHERE "rtp.ssrc" NOT NULL AND "rtp.seq" NOT NULL AND quoted_src IS NULL
"""

# Each packet with its `step` from the previous one. The numbers wrap around at 16 bits, so the shorter way counts:
#     65535 to 0    forward_step 1        step +1
#     7 to 5        forward_step 65534    step -2
_STEPPED = f"""
SELECT *,
    time - lag(time) OVER in_order AS gap_s,
    (number - lag(number) OVER in_order + {_SEQ_RANGE}) % {_SEQ_RANGE} AS forward_step,
    if(forward_step < {_SEQ_RANGE // 2}, forward_step, forward_step - {_SEQ_RANGE}) AS step
FROM media WINDOW in_order AS (PARTITION BY {_STREAM} ORDER BY frame)
"""

# Each packet, with what its step means.
_SIGNS = f"""
SELECT *,
    step IS NULL AS is_first,
    step NOT BETWEEN -{_MAX_MISORDER} AND {_MAX_DROPOUT} AS is_out_of_range,
    step > {_LONG_HOLE_PACKETS} AND gap_s < step * {_MIN_PACKET_INTERVAL_S} AS is_too_quick_for_loss,
    is_first OR is_out_of_range OR is_too_quick_for_loss AS starts_run,
    step > 1 AND NOT starts_run AS follows_hole
FROM stepped
"""

# Each packet with its `run`, which counts the starts so far, and its `place`, which sums the steps and never wraps:
#     number  65534  65535  1  9000  9001
#     run     1      1      1  2     2
#     place   0      1      3  3     4
_PLACED = f"""
SELECT *,
    count_if(starts_run) OVER in_order AS run,
    sum(if(starts_run, 0, step)) OVER in_order AS place
FROM signs WINDOW in_order AS (PARTITION BY {_STREAM} ORDER BY frame)
"""

# For each run, how many packets its range of numbers implies, and how many arrived.
_RUNS = f"""
SELECT {_STREAM}, run,
    max(place) - min(place) + 1 AS expected,
    count(DISTINCT place) AS received,
    -- This is NULL if the numbers never skipped forward.
    max(gap_s) FILTER (follows_hole) AS longest_hole_s,
    -- Our macro `earliest` lists the lowest few frame numbers, as evidence.
    earliest(if(follows_hole, frame, NULL)) AS frames,
    min(time) FILTER (follows_hole) AS time
FROM placed GROUP BY {_STREAM}, run
"""

# Each run, with whether it lost enough to be reported.
_JUDGED = f"""
SELECT *,
    expected - received AS missing,
    missing >= greatest({_MIN_LOST}, expected * {_MIN_LOSS}) AS misses_many,
    misses_many AND received >= {_MIN_PACKETS} AND longest_hole_s NOT NULL AS is_lossy
FROM runs
"""

# All runs of the streams that have a lossy one, since the share of loss is that of the whole stream.
_OF_LOSSY_STREAMS = f"FROM judged QUALIFY bool_or(is_lossy) OVER (PARTITION BY {_STREAM})"

_BY_PAIR = """
SELECT src AS client, dst AS server,
    count(DISTINCT (dst_port, ssrc)) AS stream_count,
    sum(expected)::BIGINT AS expected,
    (sum(missing) FILTER (is_lossy))::BIGINT AS lost,
    max(longest_hole_s) FILTER (is_lossy) AS longest_gap_s,
    flatten(list(frames) FILTER (is_lossy)) AS frames,
    min(time) FILTER (is_lossy) AS time
FROM of_lossy_streams GROUP BY src, dst ORDER BY lost DESC, time
"""

RTP_LOSS = with_tables(
    media=_MEDIA,
    stepped=_STEPPED,
    signs=_SIGNS,
    placed=_PLACED,
    runs=_RUNS,
    judged=_JUDGED,
    of_lossy_streams=_OF_LOSSY_STREAMS,
    select=_BY_PAIR,
)
