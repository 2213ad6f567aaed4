"""Data carried in DNS names and answers."""

from collections.abc import Iterator
from itertools import takewhile

from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.kinds import Kind, Suspect, SuspectIn
from capsift.checks.network import filters
from capsift.checks.network.context import Record, finding
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.domains import site_of
from capsift.redaction.patterns import reads_as_words
from capsift.wording import quoted

from .context import ThreatContext

LEAST_MESSAGES = 10
_CROWD = 5
_SAMPLE = 50
# Security products look file hashes and addresses up under these.
_REPUTATION = frozenset(
    "sophosxl.net sophosxl.com mcafee.com e5.sk cymru.com spamhaus.org spamhaus.net surbl.org uribl.com senderbase.org "
    "trendmicro.com barracudabrts.com".split()
)

# One row for each name that a client asked for. Reversed addresses, services and mail policies are many by design.
_NAMES = rf"""
WITH asked AS (
    SELECT *, lower(name) AS lowered,
        type IN ('TXT', 'NULL', 'MX', 'CNAME', 'SRV', 'ANY') OR type SIMILAR TO '\d+' AS roomy
    FROM dns WHERE protocol = 'dns' AND NOT regexp_matches(
        name, '(?i)\.(arpa|local)$|^(\d{{1,3}}\.){{4}}|^([0-9a-f]\.){{32}}|(^|\.)_(tcp|udp|dmarc|domainkey|msdcs)\.')
), reached AS (
    SELECT DISTINCT client, lowered FROM (SELECT client, lowered, unnest(answers) AS address FROM asked) a
    SEMI JOIN (FROM connections WHERE server_port != 53) c ON c.client = a.client AND c.server = a.address
), names AS (
    SELECT client, lowered AS name, mode(server) AS resolver, count(*) AS lookups, bool_or(roomy) AS roomy,
        min(coalesce(query_frame, response_frame)) AS frame, min(time) AS time,
        count(DISTINCT answers) FILTER (type = 'TXT' AND len(answers) = 1) AS texts,
        regexp_extract(lowered, '[^.]+\.[^.]+$') AS ending
    FROM asked GROUP BY client, lowered
)
SELECT n.*, r.client NOT NULL AS reached, client_count, c.client NOT NULL AS seen_connecting
FROM names n LEFT JOIN reached r ON r.client = n.client AND r.lowered = n.name
JOIN (SELECT ending, count(DISTINCT client) AS client_count FROM names GROUP BY ALL) USING (ending)
LEFT JOIN (SELECT DISTINCT client FROM connections WHERE server_port != 53) c ON c.client = n.client
QUALIFY sum(greatest(texts, 1)) OVER (PARTITION BY n.client, ending) >= {LEAST_MESSAGES} ORDER BY frame
"""


@check(
    THREAT_CHECKS,
    "dns_tunnel",
    order=30,
    kinds=[Kind("dns_tunnel", Suspect("DNS tunnel domain", SuspectIn.OTHER_HOSTS))],
)
def tunnels(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    by_client = grouped(packets.query(_NAMES), lambda row: (row.client, site_of(row.name)))
    for (client, site), names in by_client.items():
        parts = _varying_parts([row.name.removesuffix(site) for row in names])
        length = sum(map(len, parts)) / len(parts)
        if site in _REPUTATION or not (grade := _grade(names, parts, length, site)):
            continue
        carried, texts = sum(map(len, parts)), sum(row.texts for row in names)
        summary = (
            f"{packets.host(client)} made {sum(row.lookups for row in names)} look-ups of {len(names)} names under "
            f"{quoted(site)}, which carry about {length:.0f} changing characters each"
        )
        if texts > 1:
            summary += f" and got {texts} different TXT answers"
        summary += "." if any(row.reached for row in names) else ". It connected to none of the answers."
        yield finding(
            "dns_tunnel",
            grade,
            summary,
            Record(frames=[row.frame for row in names], time=names[0].time),
            [client, site],
            filters.all_of(filters.host(client), f"lower(dns.qry.name) contains {filters.text(site)}"),
            "T1071.004",
            domain=site,
            names=len(names),
            name_characters=carried,
            resolver=names[0].resolver,
        )


def _varying_parts(subdomains: list[str]) -> list[str]:
    """Without the labels at the end that all share, and without dots."""
    labels = [subdomain.split(".")[::-1] for subdomain in subdomains]
    shared = len(list(takewhile(lambda same_place: len(set(same_place)) == 1, zip(*labels, strict=False))))
    return ["".join(reversed(each[shared:])) for each in labels]


def _grade(names: list[Record], parts: list[str], length: float, site: str) -> tuple[Severity, Confidence] | None:
    count = len(names)
    roomy = sum(row.roomy for row in names) >= count / 2
    sample = parts[:: max(count // _SAMPLE, 1)]
    is_encoded = sum(not reads_as_words(part) for part in sample) >= len(sample) / 2
    # A CDN's names are hashed too, but they are there to be connected to, and by everybody.
    is_used = sum(row.reached for row in names) >= count / 3
    is_shared = names[0].client_count >= _CROWD and site == names[0].ending
    if count >= LEAST_MESSAGES and is_encoded and (length >= 70 or (length >= 20 and roomy and not is_used)):
        return ("high", "likely") if count >= 30 else ("medium", "likely")
    if is_used or is_shared:
        return None
    if sum(row.texts for row in names) >= 30 and (is_encoded or count >= 100 or max(row.texts for row in names) >= 30):
        return "medium", "possible"
    if is_encoded and length >= 40 and count >= LEAST_MESSAGES:
        return ("high", "likely") if count >= 30 else ("medium", "possible")
    least = _least_short_names(length, roomy, names[0].seen_connecting)
    return ("medium", "possible") if is_encoded and length >= 6 and count >= least else None


def _least_short_names(length: float, roomy: bool, seen_connecting: bool) -> int:
    """Where only DNS was recorded, that nobody connected says nothing, so it takes more."""
    if seen_connecting:
        return 30 if length >= 16 else 100
    return 100 if roomy else 300
