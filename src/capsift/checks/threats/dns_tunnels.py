"""Finds DNS tunnels: data smuggled in the names that a client looks up, or in the answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Finding, Grade
from capsift.checks.grouping import distinct_texts, grouped
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.domains import site_of
from capsift.redaction.value_shapes import reads_as_words
from capsift.wording import quoted

from .context import ThreatContext

DNS_TUNNEL = Kind("dns_tunnel", Suspect("DNS tunnel domain", SuspectIn.OTHER_HOSTS))

# Counts of different names under one domain, or of different TXT answers.
FEW = 10
MANY = 30
VERY_MANY = 100
EXTREMELY_MANY = 300
# Mean lengths of the part of the names that changes.
_MIN_LENGTH = 6
_SHORT_LENGTH = 16
_MEDIUM_LENGTH = 20
_LONG_LENGTH = 40
_VERY_LONG_LENGTH = 70

_MANY_CLIENTS = 5
_SAMPLE_SIZE = 50
_MITRE_DNS_PROTOCOL = "T1071.004"
# Security products encode file hashes and addresses in look-ups under these domains, which resembles a tunnel.
_REPUTATION_SERVICES = frozenset(
    "sophosxl.net sophosxl.com mcafee.com e5.sk cymru.com spamhaus.org spamhaus.net surbl.org uribl.com senderbase.org "
    "trendmicro.com barracudabrts.com".split()
)
# A client normally looks up many different names of these forms.
_ROUTINE_NAME = (
    r"(?i)\.(arpa|local)$"  # reverse look-ups and local names
    r"|^(\d{1,3}\.){4}|^([0-9a-f]\.){32}"  # an IPv4 or IPv6 address in a block list
    r"|(^|\.)_(tcp|udp|dmarc|domainkey|msdcs)\."  # services and mail policies
)

# One row for each name that a client asked for, if it asked for enough names that end in the same two labels.
_NAMES = rf"""
-- A record type that has no name is given as its number. It is taken to have room for data, as TXT has.
WITH lookups AS (
    SELECT *, lower(name) AS lowered,
        type IN ('TXT', 'NULL', 'MX', 'CNAME', 'SRV', 'ANY') OR type SIMILAR TO '\d+' AS has_data_type
    FROM dns WHERE protocol = 'dns' AND NOT regexp_matches(name, '{_ROUTINE_NAME}')
),
-- The names at whose addresses the client then connected to something other than DNS.
connected AS (
    SELECT DISTINCT client, lowered FROM (SELECT client, lowered, unnest(answers) AS address FROM lookups) answer
    SEMI JOIN (FROM connections WHERE server_port != 53) non_dns
        ON non_dns.client = answer.client AND non_dns.server = answer.address
    -- The answers may be missing, as in a capture of one direction.
    UNION SELECT client, lower(server_name) FROM connections WHERE one_way AND server_name NOT NULL
),
-- Each name that each client asked for. Its `suffix` is its last two labels.
names AS (
    SELECT client, lowered AS name, mode(server) AS resolver, count(*) AS lookup_count,
        bool_or(has_data_type) AS has_data_type, min(coalesce(query_frame, response_frame)) AS frame, min(time) AS time,
        count(DISTINCT answers) FILTER (type = 'TXT' AND len(answers) = 1) AS txt_answers,
        regexp_extract(lowered, '[^.]+\.[^.]+$') AS suffix
    FROM lookups GROUP BY client, lowered
), suffixes AS (
    SELECT suffix, count(DISTINCT client) AS suffix_clients FROM names GROUP BY ALL
), clients_with_connections AS (
    SELECT DISTINCT client FROM connections WHERE server_port != 53 AND NOT one_way
)
SELECT n.*, connected.client NOT NULL AS was_connected_to, suffix_clients, c.client NOT NULL AS client_has_connections
FROM names n LEFT JOIN connected ON connected.client = n.client AND connected.lowered = n.name
JOIN suffixes USING (suffix)
LEFT JOIN clients_with_connections c ON c.client = n.client
-- A name with several different TXT answers counts once for each.
QUALIFY sum(greatest(txt_answers, 1)) OVER (PARTITION BY n.client, suffix) >= {FEW} ORDER BY frame
"""


@dataclass(frozen=True, kw_only=True)
class _Name:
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


class _Domain:
    """The names that one client asked for under one registrable domain."""

    def __init__(self, site: str, names: list[_Name]) -> None:
        self.site = site
        self.names = names
        self.varying_parts = _varying_parts([row.name.removesuffix(site) for row in names])
        self.characters = sum(len(part) for part in self.varying_parts)
        self.mean_length = self.characters / len(names)
        self.txt_answers = sum(row.txt_answers for row in names)

    @cached_property
    def is_encoded(self) -> bool:
        """Whether at least half of a sample of the names look like encoded data rather than words."""
        step = max(len(self.names) // _SAMPLE_SIZE, 1)
        sample = self.varying_parts[::step]
        encoded = [part for part in sample if not reads_as_words(part)]
        return len(encoded) >= len(sample) / 2

    @property
    def uses_data_types(self) -> bool:
        """Whether at least half of the names were asked for with a record type that can carry data, such as TXT."""
        with_data_type = [row for row in self.names if row.has_data_type]
        return len(with_data_type) >= len(self.names) / 2

    @property
    def is_connected_to(self) -> bool:
        """Whether the client went on to connect to at least a third of the names."""
        connected = [row for row in self.names if row.was_connected_to]
        return len(connected) >= len(self.names) / 3

    @property
    def is_popular(self) -> bool:
        """Whether many clients look up names in this domain."""
        first = self.names[0]
        # Clients were counted by the last two labels, which says nothing of a site such as `example.co.uk`.
        return first.suffix == self.site and first.suffix_clients >= _MANY_CLIENTS


@check(THREAT_CHECKS, "dns_tunnel", order=30, kinds=[DNS_TUNNEL])
def dns_tunnels(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    rows = packets.select(_Name, _NAMES)
    for (client, site), names in grouped(rows, lambda row: (row.client, site_of(row.name))).items():
        if site in _REPUTATION_SERVICES:
            continue
        domain = _Domain(site, names)
        grade = _grade(domain)
        if grade:
            yield _tunnel_finding(packets, client, domain, grade)


def _varying_parts(subdomains: list[str]) -> list[str]:
    """Return each subdomain without its dots and the last labels that all share: `a.b.t` and `c.t` give `ab`, `c`."""
    label_lists = [subdomain.split(".") for subdomain in subdomains]
    while _share_last_label(label_lists):
        for labels in label_lists:
            labels.pop()
    return ["".join(labels) for labels in label_lists]


def _share_last_label(label_lists: list[list[str]]) -> bool:
    if not all(label_lists):
        return False
    last_labels = {labels[-1] for labels in label_lists}
    return len(last_labels) == 1


def _grade(domain: _Domain) -> Grade | None:
    """Return the severity and confidence of a tunnel under this domain, or None if it does not look like one.

    The shorter the names, the more of them it takes.
    """
    count = len(domain.names)
    has_encoded_names = count >= FEW and domain.is_encoded
    if has_encoded_names and _cannot_be_a_cdn(domain):
        return Grade("high" if count >= MANY else "medium", "likely")
    # A CDN's names look random too, but clients connect to them, and many clients use them.
    if domain.is_connected_to or domain.is_popular:
        return None
    if _downloads_through_txt(domain):
        return Grade("medium", "possible")
    if not has_encoded_names:
        return None
    if domain.mean_length >= _LONG_LENGTH:
        return Grade("high", "likely") if count >= MANY else Grade("medium", "possible")
    if domain.mean_length >= _MIN_LENGTH and count >= _suspicious_count_of_short_names(domain):
        return Grade("medium", "possible")
    return None


def _cannot_be_a_cdn(domain: _Domain) -> bool:
    """Return whether the names are very long, or else fairly long, asked for as data and seldom connected to."""
    if domain.mean_length >= _VERY_LONG_LENGTH:
        return True
    return domain.mean_length >= _MEDIUM_LENGTH and domain.uses_data_types and not domain.is_connected_to


def _downloads_through_txt(domain: _Domain) -> bool:
    """Return whether the client got so many different TXT answers that they may be the pieces of a download."""
    if domain.txt_answers < MANY:
        return False
    most_for_one_name = max(row.txt_answers for row in domain.names)
    return domain.is_encoded or len(domain.names) >= VERY_MANY or most_for_one_name >= MANY


def _suspicious_count_of_short_names(domain: _Domain) -> int:
    """Return how many short names make a domain suspect.

    More are needed if only DNS was recorded, since the absence of connections then proves nothing.
    """
    if domain.names[0].client_has_connections:
        return MANY if domain.mean_length >= _SHORT_LENGTH else VERY_MANY
    return VERY_MANY if domain.uses_data_types else EXTREMELY_MANY


def _tunnel_finding(packets: NetworkContext, client: str, domain: _Domain, grade: Grade) -> Finding:
    names = domain.names
    lookups = sum(row.lookup_count for row in names)
    summary = (
        f"{packets.describe(client)} made {lookups} look-ups of {len(names)} names under {quoted(domain.site)}, "
        f"which carry about {domain.mean_length:.0f} changing characters each"
    )
    if domain.txt_answers > 1:
        summary += f" and got {domain.txt_answers} different TXT answers"
    summary += "."
    if not any(row.was_connected_to for row in names):
        summary += " It connected to none of the answers."
    evidence = frames_as_evidence(
        [row.frame for row in names],
        display_filters.all_of(
            display_filters.host(client), f"lower(dns.qry.name) contains {display_filters.text(domain.site)}"
        ),
        domain=domain.site,
        names=len(names),
        name_characters=domain.characters,
        resolver=names[0].resolver,
    )
    hosts = distinct_texts([client, domain.site])
    severity, confidence = grade
    return Finding("dns_tunnel", severity, confidence, summary, evidence, _MITRE_DNS_PROTOCOL, hosts, names[0].time)
