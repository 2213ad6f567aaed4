"""Says which protocols carry much of the capture although no check understands their requests and errors."""

from collections.abc import Iterable

from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, CannotCheck, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import listed

from .context import NetworkContext

_MIN_SHARE = 0.2
_WITH_CHECKS_OF_THEIR_OWN = tuple("dns mdns llmnr dhcp http http2 http3 grpc websocket rtp bgp".split())

# Each connection, with the ways in which it may be accounted for.
_VOLUMES = f"""
SELECT protocol, encrypted,
    client_payload + server_payload AS payload,
    protocol IN {_WITH_CHECKS_OF_THEIR_OWN} AS has_own_checks,
    (transport, stream) IN (SELECT (transport, stream) FROM transactions) AS has_transactions,
    -- An answer over UDP may be in another stream than its request.
    (transport, client, server, server_port) IN (FROM udp_services) AS service_has_transactions
FROM connections
"""

# Each protocol that no check reads, with its share of all payload. The reply's `coverage` reports what is encrypted.
_SHARES = """
SELECT protocol, sum(payload) / (SELECT sum(payload) FROM volumes) AS share
FROM volumes WHERE NOT (encrypted OR has_own_checks OR has_transactions OR service_has_transactions)
GROUP BY protocol HAVING sum(payload) > 0
ORDER BY share DESC, protocol
"""

_UNCHECKED_SHARES = with_tables(
    udp_services="SELECT (transport, client, server, server_port) FROM transactions WHERE transport = 'udp'",
    volumes=_VOLUMES,
    select=_SHARES,
)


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
