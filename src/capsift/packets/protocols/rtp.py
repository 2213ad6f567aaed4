"""RTP: each media stream with its codec, loss and jitter."""

from .framework.protocol import PROTOCOLS, Protocol

# RFC 3551's static payload types. All of these audio codecs count 8,000 ticks a second.
_CODECS = {0: "PCMU", 3: "GSM", 4: "G723", 8: "PCMA", 9: "G722", 13: "CN", 18: "G729"}
_TICKS_PER_SECOND = 8000


def _step_of(counter: str, bits: int) -> str:
    """Return SQL for the signed change since the previous packet, of a counter that wraps around at `bits` bits.

    The query must define the window `media`: one stream's packets, in the order of their arrival.
    """
    size = 1 << bits
    half = size // 2
    change = f"{counter} - lag({counter}) OVER media"
    # This maps the change into the range from -half to half. Adding `size` keeps the operand of % positive.
    return f"({change} + {size + half}) % {size} - {half}"


# Loss and jitter as RFC 3550 defines them.
MEDIA_STREAMS = f"""
    WITH rtp AS (
        SELECT frame, time, endpoint(src, src_port) AS sender, endpoint(dst, dst_port) AS receiver,
            "rtp.ssrc"[1] AS ssrc, num("rtp.seq") AS number, num("rtp.timestamp") AS ticks, num("rtp.p_type") AS kind
        FROM packet_details WHERE "rtp.ssrc" NOT NULL
    ), steps AS (
        -- `drift` is how much the gap between two arrivals differs from the gap between their time stamps.
        SELECT *, {_step_of("number", bits=16)} AS step,
            time - lag(time) OVER media AS gap,
            abs(gap - ({_step_of("ticks", bits=32)}) / {_TICKS_PER_SECOND}) AS drift
        FROM rtp WINDOW media AS (PARTITION BY sender, receiver, ssrc ORDER BY frame)
    ), places AS (
        -- `place` is the sequence number without its wrap-around, counted from the stream's first packet.
        SELECT *, coalesce(sum(step) OVER (PARTITION BY sender, receiver, ssrc ORDER BY frame), 0) AS place FROM steps
    ), flows AS (
        -- `drifts` is folded into the jitter below. `list_reduce` needs its items in the shape of its result,
        -- so each has the packet's drift as `now`, and a `peak` of 0.
        SELECT sender, receiver, ssrc, mode(kind) AS kind, count(*) AS received,
            max(place) - min(place) + 1 - count(DISTINCT place) AS lost, max(gap) AS gap,
            max(time) - min(time) AS seconds, min(frame) AS frame,
            list({{now: coalesce(drift, 0), peak: 0::DOUBLE}} ORDER BY frame) AS drifts
        FROM places GROUP BY 1, 2, 3
    )
    SELECT sender, receiver, ssrc, coalesce(MAP {_CODECS}[kind::INTEGER], concat('type ', kind)) AS codec,
        received AS packets, lost, round(100 * lost / (received + lost), 2) AS lost_percent,
        -- With each packet, jitter moves a 16th of the way towards its drift. `peak` is the highest that it gets.
        CASE WHEN kind IN {tuple(_CODECS)} THEN ms(list_reduce(drifts, lambda jitter, packet: {{
            now: jitter.now + (packet.now - jitter.now) / 16,
            peak: greatest(jitter.peak, jitter.now + (packet.now - jitter.now) / 16)
        }}).peak) END AS max_jitter_ms, ms(gap) AS max_gap_ms, round(seconds, 3) AS seconds, frame
    FROM flows ORDER BY frame"""

SUMMARY = Protocol(
    layers=("rtp",),
    suggested_by=(),
    own_columns={"codec"},
    views={"media": MEDIA_STREAMS},
)
PROTOCOLS.add("rtp", SUMMARY, order=180)
