"""BGP sessions that a NOTIFICATION ended."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.packets.protocols.framework.extra_fields import extra_fields_table
from capsift.wording import quoted, times

from . import display_filters
from .context import NetworkContext, PairRow

# A NOTIFICATION states its error as a code and a subcode, whose meaning depends on the code.
_OPEN, _CEASE = 2, 6
_REASON_BY_CODE = {
    1: "bad message header",
    _OPEN: "OPEN refused",
    3: "bad UPDATE",
    4: "hold timer expired",
    5: "unexpected message",
    _CEASE: "cease",
    7: "bad ROUTE-REFRESH",
    8: "send hold timer expired",
}
_REASON_BY_SUBCODE = {
    (_OPEN, 1): "unsupported version",
    (_OPEN, 2): "bad peer AS",
    (_OPEN, 3): "bad BGP identifier",
    (_OPEN, 4): "unsupported optional parameter",
    (_OPEN, 6): "unacceptable hold time",
    (_OPEN, 7): "unsupported capability",
    (_CEASE, 1): "too many prefixes",
    (_CEASE, 2): "administrative shutdown",
    (_CEASE, 3): "peer removed from the configuration",
    (_CEASE, 4): "administrative reset",
    (_CEASE, 5): "connection rejected",
    (_CEASE, 6): "configuration changed",
    (_CEASE, 8): "out of resources",
    (_CEASE, 9): "hard reset",
    (_CEASE, 10): "BFD down",
}
_CAUSED_BY_AN_OPERATOR = {(_CEASE, 2), (_CEASE, 3), (_CEASE, 4), (_CEASE, 6)}
_COLLISION = (_CEASE, 7)
"""Both routers connected at once, and one of the two connections is dropped. The session lives on."""

# Wireshark has a field for the subcodes of each error.
# That of code 7 ends in `_capability` in Wireshark 4.0, and in `_route_refresh` since 4.4.
_SUBCODE_SUFFIXES = (
    "",
    "_open",
    "_update",
    "_expired",
    "_state",
    "_cease",
    "_capability",
    "_route_refresh",
    "_unknown",
)
_SUBCODE_FIELDS = [f"bgp.notify.minor_error{suffix}" for suffix in _SUBCODE_SUFFIXES]
_FIELDS = ("bgp.notify.major_error", "bgp.notify.communication", *_SUBCODE_FIELDS)
_SUBCODE_COLUMNS = ", ".join(f'"{field}"[1]' for field in _SUBCODE_FIELDS)

# Each notification. `bgp_fields` has a column for each of `_FIELDS`, which lists the field's occurrences in a frame.
# A packet with a `quoted_src` is only an ICMP error's copy of a notification.
_NOTIFICATIONS = f"""
SELECT frame, time, stream, src, dst,
    TRY_CAST("bgp.notify.major_error"[1] AS INTEGER) AS code,
    TRY_CAST(coalesce({_SUBCODE_COLUMNS}) AS INTEGER) AS stated_subcode,
    "bgp.notify.communication"[1] AS message
FROM bgp_fields JOIN packets USING (frame) WHERE quoted_src IS NULL
"""

# The notifications with the same code and subcode from one router to another. As in any `PairRow`, the ends are
# called `client` and `server`; here `client` is the sender, whichever router opened the connection.
_BY_PAIR = """
SELECT src AS client, dst AS server, code,
    coalesce(stated_subcode, 0) AS subcode,
    arg_min(message, frame) AS message,
    count(DISTINCT stream) AS count,
    earliest(frame) AS frames,
    min(time) AS time
FROM notifications WHERE code NOT NULL GROUP BY src, dst, code, subcode ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _Notifications(PairRow):
    """Notifications with the same code and subcode, sent by `client` to `server`."""

    code: int
    subcode: int
    message: str | None
    count: int
    """How many connections carried such a notification."""


@check(NETWORK_CHECKS, "bgp_errors", order=5, kinds=["protocol_error"])
def bgp_notifications(packets: NetworkContext) -> Iterator[Finding]:
    packets.require_ip()
    if "bgp" not in packets.index.summary.protocols:
        return
    bgp_fields = f"FROM {extra_fields_table(packets.index, _FIELDS)}"
    sql = with_tables(bgp_fields=bgp_fields, notifications=_NOTIFICATIONS, select=_BY_PAIR)
    for row in packets.select(_Notifications, sql):
        if (row.code, row.subcode) != _COLLISION:
            yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _Notifications) -> Finding:
    sender, receiver = packets.describe_ends(row)
    error = (row.code, row.subcode)
    reason = _REASON_BY_SUBCODE.get(error) or _REASON_BY_CODE.get(row.code, "unknown error")
    summary = (
        f"{sender} ended its BGP session with {receiver} {times(row.count)}, "
        f"by NOTIFICATION {row.code}/{row.subcode}: {reason}."
    )
    if row.message:
        summary += f" It said {quoted(row.message)}."
    display_filter = display_filters.between(row.client, row.server, "bgp.type == 3")
    evidence = frames_as_evidence(row.frames, display_filter, code=row.code, subcode=row.subcode, count=row.count)
    severity: Severity = "medium" if error in _CAUSED_BY_AN_OPERATOR else "high"
    return Finding("protocol_error", severity, "confirmed", summary, evidence, hosts=packets.hosts(row), time=row.time)
