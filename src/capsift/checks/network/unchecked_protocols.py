"""Says which protocols carry much of the capture although no check understands their requests and errors."""

from collections.abc import Iterable

from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, CannotCheck, check
from capsift.wording import listed

from .context import NetworkContext

_MIN_SHARE = 0.2
_WITH_CHECKS_OF_THEIR_OWN = tuple("dns mdns llmnr dhcp http http2 http3 grpc websocket rtp bgp".split())

# Each protocol that no check reads, with its share of all payload. A connection is accounted for if its protocol has
# checks of its own, if it has transactions, or if it is encrypted, which the reply's `coverage` reports.
_UNCHECKED_SHARES = f"""
WITH volumes AS (
    SELECT protocol, client_payload + server_payload AS payload,
        encrypted OR protocol IN {_WITH_CHECKS_OF_THEIR_OWN}
            OR (transport, stream) IN (SELECT (transport, stream) FROM transactions)
            -- An answer over UDP may be in another stream than its request.
            OR (transport, client, server, server_port) IN (
                SELECT (transport, client, server, server_port) FROM transactions WHERE transport = 'udp'
            ) AS is_accounted_for
    FROM connections
)
SELECT protocol, sum(payload) / (SELECT sum(payload) FROM volumes) AS share FROM volumes
WHERE NOT is_accounted_for GROUP BY protocol HAVING sum(payload) > 0 ORDER BY share DESC, protocol
"""


@check(NETWORK_CHECKS, "other_protocols", kinds=[])
def other_protocols(packets: NetworkContext) -> Iterable[Finding]:
    """Raise CannotCheck if unread protocols carry much data, which names them under `not_checked`.

    This check never has findings.
    """
    packets.require_ip()
    shares = dict(packets.index.rows(_UNCHECKED_SHARES))
    total = sum(shares.values())
    if total >= _MIN_SHARE:
        names = [f"unknown {name.upper()}" if name in ("tcp", "udp") else name for name in shares]
        raise CannotCheck(f"{total:.0%} of the payload is in {listed(names)}, whose requests and errors no check reads")
    return []
