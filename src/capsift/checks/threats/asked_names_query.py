"""Lists the DNS names that each client asked for, with the facts by which the check for tunnels judges them."""

from dataclasses import dataclass

from capsift.checks.network.context import NetworkContext
from capsift.packets.index.query_steps import with_tables

_DNS_PORT = 53
# A client normally looks up many different names of these forms.
_ROUTINE_NAME = (
    r"(?i)\.(arpa|local)$"  # reverse look-ups and local names
    r"|^(\d{1,3}\.){4}|^([0-9a-f]\.){32}"  # an IPv4 or IPv6 address in a block list
    r"|(^|\.)_(tcp|udp|dmarc|domainkey|msdcs)\."  # services and mail policies
)

# The look-ups of names that are not routine.
_LOOKUPS = rf"""
SELECT client, server, time, type, answers,
    lower(name) AS name,
    coalesce(query_frame, response_frame) AS frame,
    -- A record type that has no name is given as its number. It is taken to have room for data, as TXT has.
    type IN ('TXT', 'NULL', 'MX', 'CNAME', 'SRV', 'ANY') OR type SIMILAR TO '\d+' AS has_data_type
FROM dns WHERE protocol = 'dns' AND NOT regexp_matches(dns.name, '{_ROUTINE_NAME}')
"""

# Each name that each client asked for. Its `suffix` is its last two labels.
_NAMES = r"""
SELECT client, name,
    regexp_extract(name, '[^.]+\.[^.]+$') AS suffix,
    mode(server) AS resolver,
    count(*) AS lookup_count,
    bool_or(has_data_type) AS has_data_type,
    count(DISTINCT answers) FILTER (type = 'TXT' AND len(answers) = 1) AS txt_answers,
    min(frame) AS frame,
    min(time) AS time
FROM lookups GROUP BY client, name
"""

# A client's names with one suffix, if there are at least `$min_per_suffix` of them. A name that got several different
# TXT answers counts once for each answer.
_FREQUENT_NAMES = """
FROM names QUALIFY sum(greatest(txt_answers, 1)) OVER (PARTITION BY client, suffix) >= $min_per_suffix
"""

_SUFFIXES = "SELECT suffix, count(DISTINCT client) AS suffix_clients FROM names GROUP BY suffix"

_NON_DNS_CONNECTIONS = f"SELECT client, server, one_way FROM connections WHERE server_port != {_DNS_PORT}"

# Each address that a client was given for a name.
_RESOLVED = "SELECT client, name, unnest(answers) AS server FROM lookups"

# The names to which a client then connected.
_CONNECTED_NAMES = """
SELECT client, name FROM resolved SEMI JOIN non_dns_connections USING (client, server)
UNION
-- A capture of one direction lacks the DNS answers, so there the connection's own `server_name` is used.
SELECT client, lower(server_name) FROM connections WHERE one_way AND server_name NOT NULL
"""

# The clients of which the capture shows more than DNS, in both directions.
_CONNECTING_CLIENTS = "SELECT DISTINCT client FROM non_dns_connections WHERE NOT one_way"

# Each frequent name, as the fields of `AskedName`.
_DESCRIBED_NAMES = """
SELECT frequent_names.*, suffix_clients,
    connected_names.name NOT NULL AS was_connected_to,
    connecting_clients.client NOT NULL AS client_has_connections
FROM frequent_names
JOIN suffixes USING (suffix)
LEFT JOIN connected_names USING (client, name)
LEFT JOIN connecting_clients USING (client)
ORDER BY frame
"""

_ASKED_NAMES = with_tables(
    lookups=_LOOKUPS,
    names=_NAMES,
    frequent_names=_FREQUENT_NAMES,
    suffixes=_SUFFIXES,
    non_dns_connections=_NON_DNS_CONNECTIONS,
    resolved=_RESOLVED,
    connected_names=_CONNECTED_NAMES,
    connecting_clients=_CONNECTING_CLIENTS,
    select=_DESCRIBED_NAMES,
)


@dataclass(frozen=True, kw_only=True)
class AskedName:
    """A name that one client asked for."""

    client: str
    name: str
    resolver: str
    frame: int
    time: float
    lookup_count: int
    has_data_type: bool
    """Whether it was asked for with a record type whose answer has room for data, such as TXT."""
    txt_answers: int
    """How many different replies its TXT look-ups got. Only replies with a single record count."""
    was_connected_to: bool
    """The client connected to one of its addresses."""
    suffix: str
    """Its last two labels."""
    suffix_clients: int
    """How many clients asked for any name with that suffix."""
    client_has_connections: bool
    """The capture shows any traffic of the client other than DNS, in both directions."""


def asked_names(packets: NetworkContext, min_per_suffix: int) -> list[AskedName]:
    """Return the names whose client asked for at least `min_per_suffix` that end in the same two labels."""
    return packets.select(AskedName, _ASKED_NAMES, min_per_suffix=min_per_suffix)
