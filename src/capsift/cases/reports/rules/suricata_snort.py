"""Writes Suricata and Snort rules for a case's indicators. The two share their syntax but not their keywords."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator
from capsift.cases.model import Indicator
from capsift.cases.reports.stable_ids import stable_id
from capsift.model import Url

from .reliable_indicators import indicators_for_rules
from .shared import dns_wire_name, review_notice, title

# The range of signature ids that is reserved for locally written rules.
_LOCAL_SIDS = range(1_000_000, 2_000_000)
_ANYWHERE = "any any -> any any"
_TO_SERVER = "flow:established,to_server;"
_TLS_HANDSHAKE_RECORD = b"\x16\x03"
_DNS_HEADER_BYTES = 12
_UNSAFE_IN_CONTENT = re.compile(rb"[^\w ./=?&%+,@~-]+")
_UNSAFE_IN_MESSAGE = re.compile(r"[^\w ,.()-]", re.ASCII)


class Signature(NamedTuple):
    header: str
    topic: str
    """What it matches, in a word or two for the rule's message."""
    options: str


def write_suricata(case: Case) -> str:
    return _write(case, _suricata_signatures)


def write_snort(case: Case) -> str:
    """Return rules in the syntax of Snort 2.9, which match raw payloads."""
    return _write(case, _snort_signatures)


def _write(case: Case, signatures_for: Callable[[Indicator], Iterator[Signature]]) -> str:
    rules = []
    used_sids: set[int] = set()
    for graded in indicators_for_rules(case):
        for signature in signatures_for(graded.indicator):
            # With a stable seed, a rule keeps its id between exports, and the rules of two cases rarely collide.
            seed = stable_id(case, graded.indicator.value, signature.topic).int
            sid = _free_sid(seed, used_sids)
            used_sids.add(sid)
            rules.append(_rule(case, graded, signature, sid))
    if not rules:
        return ""
    return f"# {review_notice(case)}\n" + "".join(rules)


def _free_sid(seed: int, used_sids: set[int]) -> int:
    """Return the local signature id that the seed selects, or the next one that is not in use."""
    while True:
        sid = _LOCAL_SIDS[seed % len(_LOCAL_SIDS)]
        if sid not in used_sids:
            return sid
        seed += 1


def _rule(case: Case, graded: GradedIndicator, signature: Signature, sid: int) -> str:
    message = _UNSAFE_IN_MESSAGE.sub(" ", f"capsift {case.name} - {signature.topic}, {title(graded)}")
    options = signature.options
    if graded.mitre:
        options += f" metadata:mitre_technique_id {graded.mitre};"
    return f'alert {signature.header} (msg:"{message}"; {options} sid:{sid}; rev:1;)\n'


def _suricata_signatures(indicator: Indicator) -> Iterator[Signature]:
    if indicator.is_address:
        yield _address_signature(indicator.value)
    elif indicator.type == "domain":
        # `dotprefix` puts a dot before the name seen, so `.evil.test` ends `evil.test` and its subdomains alike.
        suffix = f"dotprefix; {_content('.' + indicator.value)}"
        yield Signature(f"dns {_ANYWHERE}", "look-up", f"dns.query; {suffix} nocase; endswith;")
        yield Signature(f"tls {_ANYWHERE}", "TLS name", f"{_TO_SERVER} tls.sni; {suffix} nocase; endswith;")
        yield Signature(f"http {_ANYWHERE}", "HTTP host", f"{_TO_SERVER} http.host; {suffix} endswith;")
    elif indicator.type == "url":
        url = Url.parse(indicator.value)
        host = f"http.host; bsize:{len(url.host.encode())}; {_content(url.host)}"
        path = f"http.uri.raw; {_content(url.target)} startswith;"
        yield Signature(f"http {_ANYWHERE}", "request", f"{_TO_SERVER} {host} {path}")
    elif indicator.type in ("ja3", "ja4"):
        yield Signature(f"tls {_ANYWHERE}", "TLS client", f"{indicator.type}.hash; {_content(indicator.value)}")


def _snort_signatures(indicator: Indicator) -> Iterator[Signature]:
    if indicator.is_address:
        yield _address_signature(indicator.value)
    elif indicator.type == "domain":
        question = f"{_content(dns_wire_name(indicator.value))} nocase; offset:{_DNS_HEADER_BYTES};"
        yield Signature("udp any any -> any 53", "look-up", question)
        hello = f"{_content(_TLS_HANDSHAKE_RECORD)} depth:2; {_content(indicator.value)} nocase;"
        yield Signature(f"tcp {_ANYWHERE}", "TLS name", f"{_TO_SERVER} {hello}")
    elif indicator.type == "url":
        url = Url.parse(indicator.value)
        target_after_method = _content(f" {url.target}")
        host_header = _content(f"Host: {url.address}")
        yield Signature(f"tcp {_ANYWHERE}", "request", f"{_TO_SERVER} {target_after_method} {host_header} nocase;")


def _address_signature(address: str) -> Signature:
    once_a_minute = "threshold:type limit, track by_src, count 1, seconds 60;"
    return Signature(f"ip any any <> {address} any", "traffic", once_a_minute)


def _content(value: str | bytes) -> str:
    """Return a `content` option. Bytes that could end it or change its meaning are written in hex, as in `|3B 22|`."""
    if isinstance(value, str):
        value = value.encode()
    escaped = _UNSAFE_IN_CONTENT.sub(_hex_between_bars, value)
    return f'content:"{escaped.decode()}";'


def _hex_between_bars(match: re.Match[bytes]) -> bytes:
    return f"|{match[0].hex(' ').upper()}|".encode()
