"""Finds DNS tunnels: data smuggled in the names that a client looks up, or in the answers."""

from collections.abc import Iterator
from functools import cached_property

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Finding, Grade
from capsift.checks.grouping import distinct_texts, grouped
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.host_names import site_of
from capsift.redaction.value_shapes import reads_as_words
from capsift.wording import quoted

from .asked_names_query import AskedName, asked_names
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


class _Domain:
    """The names that one client asked for under one registrable domain."""

    def __init__(self, site: str, names: list[AskedName]) -> None:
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
    def has_several_encoded_names(self) -> bool:
        return len(self.names) >= FEW and self.is_encoded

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
        # A name's `suffix` is its last two labels, and `suffix_clients` counts the clients of that suffix.
        # For a site such as `example.co.uk`, that is the count for all of `co.uk`, which says nothing of the site.
        return first.suffix == self.site and first.suffix_clients >= _MANY_CLIENTS


@check(THREAT_CHECKS, "dns_tunnel", order=30, kinds=[DNS_TUNNEL])
def dns_tunnels(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    rows = asked_names(packets, min_per_suffix=FEW)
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
    """Return the severity and confidence of a tunnel under this domain, or None if it does not look like one."""
    if domain.has_several_encoded_names and _cannot_be_a_cdn(domain):
        return Grade("high" if len(domain.names) >= MANY else "medium", "likely")
    # A CDN's names look random too, but clients connect to them, and many clients use them.
    if domain.is_connected_to or domain.is_popular:
        return None
    if _downloads_through_txt(domain):
        return Grade("medium", "possible")
    if domain.has_several_encoded_names:
        return _grade_by_length(domain)
    return None


def _grade_by_length(domain: _Domain) -> Grade | None:
    """Return the grade for encoded names that nothing else explains. Shorter names must be more numerous."""
    count = len(domain.names)
    if domain.mean_length >= _LONG_LENGTH:
        return Grade("high", "likely") if count >= MANY else Grade("medium", "possible")
    if domain.mean_length >= _MIN_LENGTH and count >= _suspicious_count_of_short_names(domain):
        return Grade("medium", "possible")
    return None


def _cannot_be_a_cdn(domain: _Domain) -> bool:
    """Return whether the names are unlike a CDN's.

    Very long names always are. Names of medium length are if they use data record types and are seldom connected to.
    """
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
    summary = _summary(packets, client, domain)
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


def _summary(packets: NetworkContext, client: str, domain: _Domain) -> str:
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
    return summary
