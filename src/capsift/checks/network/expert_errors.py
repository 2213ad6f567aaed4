"""Packets in which Wireshark's own dissectors found an error, such as a malformed message."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, quoted

from .context import NetworkContext, PairRow

_SEVERAL_PACKETS = 3
# Peers that each send this many packets are taken to understand each other.
_PACKETS_EACH_WAY = 3
_ERROR_SEVERITY = 0x800000  # "Error" in Wireshark's field `_ws.expert.severity`

# Many of Wireshark's errors are about the capture and not the traffic. Those are left out.
_ERRORS = f"""
-- The connections that Wireshark may misread, since they have holes, repeats or only one direction.
WITH incomplete AS (
    SELECT transport, stream FROM packets WHERE lost_segment OR retransmission OR out_of_order
    UNION SELECT transport, stream FROM connections WHERE one_way
),
-- The connections whose requests were answered, so that the peer understood what Wireshark did not.
understood AS (
    SELECT DISTINCT transport, stream FROM transactions WHERE transport = 'tcp' AND latency NOT NULL
),
-- An encrypted connection goes on only if its peers accept each other's handshake, whatever Wireshark makes of it.
-- So find each side's last few packets with data. `max(frame, n)` lists the n last frames, latest first.
side_tails AS (
    SELECT transport, stream, from_client, max(frame, {_PACKETS_EACH_WAY}) AS last_frames
    FROM packets SEMI JOIN (FROM connections WHERE encrypted) USING (transport, stream)
    WHERE transport = 'tcp' AND payload_bytes > 0 AND EXISTS (FROM expert_errors)  -- no scan if there are no errors
    GROUP BY ALL HAVING count(*) >= {_PACKETS_EACH_WAY}
),
-- The connections in which both sides have such a tail. They went on after any error before `tail_start`.
accepted AS (
    SELECT transport, stream, min(last_frames[{_PACKETS_EACH_WAY}]) AS tail_start
    FROM side_tails GROUP BY ALL HAVING count(*) = 2
),
-- The errors that none of the above explains.
suspects AS (
    SELECT frame, time, protocol, message, src, dst, transport, stream, from_client
    FROM expert_errors JOIN packets USING (frame) ANTI JOIN incomplete USING (transport, stream)
    ANTI JOIN understood USING (transport, stream) LEFT JOIN accepted USING (transport, stream)
    -- The packet is whole, and is not the excerpt inside an ICMP error.
    WHERE captured_length >= length AND ip_version NOT NULL AND quoted_src IS NULL
        AND frame >= coalesce(tail_start, 0)
        AND protocol NOT IN ('tcp', 'ip', 'ipv6') AND NOT ($has_duplicates AND transport = 'tcp')
        -- A checksum or length that the network card fills in later, noise on the radio, or a fault in Wireshark.
        AND NOT regexp_matches(message, '(?i)checksum|fcs|overlap|reassembly|dissector bug|IPv. .*length')
),
-- Two peers that keep sending each other such datagrams understand them, as in a VPN that encrypts its headers too.
misread AS (
    SELECT transport, stream FROM suspects WHERE transport = 'udp' GROUP BY ALL
    HAVING least(count(DISTINCT frame) FILTER (from_client), count(DISTINCT frame) FILTER (NOT from_client))
        >= {_PACKETS_EACH_WAY}
), errors AS (
    FROM suspects ANTI JOIN misread USING (transport, stream)
), totals AS (
    SELECT protocol, count(*) AS total FROM packets WHERE protocol IN (SELECT protocol FROM errors) GROUP BY ALL
)
SELECT protocol, total, count(DISTINCT frame) AS count, arg_min(src, frame) AS client, arg_min(dst, frame) AS server,
    lowest_distinct(message) AS messages, count(DISTINCT message) AS message_count,
    earliest(frame) AS frames, min(time) AS time
FROM errors JOIN totals USING (protocol) GROUP BY ALL ORDER BY count DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Errors(PairRow):
    """The errors in one protocol. The first of them went from `client` to `server`."""

    protocol: str
    count: int
    total: int
    messages: list[str]
    message_count: int


@check(NETWORK_CHECKS, "expert_errors", order=138, kinds=["protocol_error"])
def expert_errors(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Errors, _ERRORS, has_duplicates=packets.quality.duplicates > 0):
        sender, receiver = packets.describe_ends(row)
        messages = listed([quoted(message) for message in row.messages], row.message_count)
        summary = (
            f"Wireshark found errors in {row.count} of {counted(row.total, '[packet|packets]')} of {row.protocol}, "
            f"first from {sender} to {receiver}: {messages}. The sender is at fault, or the traffic is of another "
            "protocol and needs decode_as."
        )
        severity: Severity = "low" if row.count >= _SEVERAL_PACKETS else "info"
        display_filter = f"_ws.expert.severity == {_ERROR_SEVERITY}"
        evidence = frames_as_evidence(row.frames, display_filter, protocol=row.protocol, count=row.count)
        hosts = packets.hosts(row)
        yield Finding("protocol_error", severity, "possible", summary, evidence, hosts=hosts, time=row.time)
