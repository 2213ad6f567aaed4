"""RTP: each media stream with its codec, and its loss and jitter as RFC 3550 defines them."""

from capsift.packets.index.query_steps import with_tables
from capsift.packets.wrapping_counters import signed_change

from .framework.protocol import PROTOCOLS, Protocol

# RFC 3551's static payload types. All of these audio codecs count 8,000 ticks a second.
_CODECS = {0: "PCMU", 3: "GSM", 4: "G723", 8: "PCMA", 9: "G722", 13: "CN", 18: "G729"}
_TICKS_PER_SECOND = 8000

# One media stream's packets, in the order of their arrival.
_MEDIA_WINDOW = "WINDOW media AS (PARTITION BY sender, receiver, ssrc ORDER BY frame)"

# `is_audio` is false for a key press (a telephone event of RFC 4733), which has a dynamic payload type. It shares the
# audio's sequence numbers, but all its packets have the time stamp of its start, so it is left out of the jitter.
_RTP_PACKETS = f"""
SELECT frame, time,
    endpoint(src, src_port) AS sender,
    endpoint(dst, dst_port) AS receiver,
    "rtp.ssrc"[1] AS ssrc,
    num("rtp.seq") AS sequence_number,
    num("rtp.timestamp") AS ticks,
    num("rtp.p_type") AS payload_type,
    payload_type IN {tuple(_CODECS)} AS is_audio
FROM packet_details WHERE "rtp.ssrc" NOT NULL
"""

# Each packet, with how it differs from the one before.
_CHANGES = f"""
SELECT *,
    {signed_change("sequence_number - lag(sequence_number) OVER media", bits=16)} AS sequence_step,
    time - lag(time) OVER media AS gap_s,
    {signed_change("ticks - lag(ticks) OVER same_kind", bits=32)} AS tick_step,
    time - lag(time) OVER same_kind AS arrival_step_s,
    -- How much the gap between two arrivals differs from the gap between their time stamps.
    abs(arrival_step_s - tick_step / {_TICKS_PER_SECOND}) AS drift_s
FROM rtp_packets {_MEDIA_WINDOW},
    same_kind AS (PARTITION BY sender, receiver, ssrc, is_audio ORDER BY frame)
"""

# Each packet, with its `place`: a sequence number that starts at 0 and does not wrap around.
# The numbers 65534, 65535, 1 have the places 0, 1, 3.
_PLACES = f"SELECT *, coalesce(sum(sequence_step) OVER media, 0) AS place FROM changes {_MEDIA_WINDOW}"

# Those packets, summed up for each media stream.
_STREAMS = """
SELECT sender, receiver, ssrc,
    mode(payload_type) AS payload_type,
    count(*) AS received,
    max(place) - min(place) + 1 AS expected,
    expected - count(DISTINCT place) AS lost,
    max(gap_s) AS max_gap_s,
    max(time) - min(time) AS seconds,
    min(frame) AS frame,
    -- Each audio packet's drift, as `seconds`. The next step folds this list into the current jitter and its peak.
    -- `list_reduce` needs the items in the shape of its result, so each item has a `peak` of 0.
    list({seconds: coalesce(drift_s, 0), peak: 0::DOUBLE} ORDER BY frame) FILTER (is_audio) AS drifts
FROM places GROUP BY sender, receiver, ssrc
"""

# With each packet, the jitter moves a 16th of the way towards that packet's drift.
_NEXT_JITTER = "jitter.seconds + (drift.seconds - jitter.seconds) / 16"

# Each media stream, with the highest that its jitter got. That is NULL if the codec's clock rate is unknown.
_WITH_JITTER = f"""
SELECT *,
    CASE WHEN payload_type IN {tuple(_CODECS)} THEN list_reduce(
        drifts, lambda jitter, drift: {{seconds: {_NEXT_JITTER}, peak: greatest(jitter.peak, {_NEXT_JITTER})}}
    ).peak END AS max_jitter_s
FROM streams
"""

_SHOWN_STREAMS = f"""
SELECT sender, receiver, ssrc,
    coalesce(MAP {_CODECS}[payload_type::INTEGER], concat('type ', payload_type)) AS codec,
    received AS packets,
    lost,
    round(100 * lost / (received + lost), 2) AS lost_percent,
    ms(max_jitter_s) AS max_jitter_ms,
    ms(max_gap_s) AS max_gap_ms,
    round(seconds, 3) AS seconds,
    frame
FROM with_jitter ORDER BY frame
"""

MEDIA_STREAMS = with_tables(
    rtp_packets=_RTP_PACKETS,
    changes=_CHANGES,
    places=_PLACES,
    streams=_STREAMS,
    with_jitter=_WITH_JITTER,
    select=_SHOWN_STREAMS,
)

SUMMARY = Protocol(
    layers=("rtp",),
    suggested_by=(),
    own_columns={"codec"},
    views={"media": MEDIA_STREAMS},
)
PROTOCOLS.add("rtp", SUMMARY, order=180)
