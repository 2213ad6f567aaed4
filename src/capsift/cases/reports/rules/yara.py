"""YARA rules, for file hashes, domains and URLs."""

import re
from typing import NamedTuple

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator
from capsift.cases.model import Indicator
from capsift.cases.reports.stable_ids import stable_id
from capsift.cases.reports.value_formatting import printable
from capsift.model import Url

from .reliable_indicators import indicators_for_rules
from .shared import dns_wire_name, review_notice, title

# A quote, a backslash, or a byte that is not printable ASCII.
_UNSAFE_IN_STRING = re.compile(rb'[^ -~]|["\\]')
_NAME_SUFFIX_LENGTH = 12


class Matcher(NamedTuple):
    """The `strings` and `condition` sections of a YARA rule."""

    strings: list[str]
    condition: str


def write(case: Case) -> str:
    indicators = indicators_for_rules(case)
    rules = []
    for graded in indicators:
        matcher = _matcher(graded.indicator)
        if matcher:
            rules.append(_rule(case, graded, matcher))
    if not rules:
        return ""
    preamble = [f"// {review_notice(case)}\n"]
    if any(graded.indicator.type == "file_sha256" for graded in indicators):
        preamble.append('import "hash"\n')
    return "\n".join(preamble + rules)


def _matcher(indicator: Indicator) -> Matcher | None:
    """Return the strings and condition that find the indicator in a file.

    Returns None for an IP address, which is too short to be distinctive, and for TLS fingerprints and certificate
    hashes, which files do not contain.
    """
    if indicator.type == "file_sha256":
        return Matcher([], f'filesize == {indicator.size} and hash.sha256(0, filesize) == "{indicator.value}"')
    if indicator.type == "domain":
        strings = [
            f"$name = {_string(indicator.value)} ascii wide nocase fullword",
            f"$in_dns = {_string(dns_wire_name(indicator.value).decode())} nocase",
        ]
        return Matcher(strings, "any of them")
    if indicator.type == "url":
        url = Url.parse(indicator.value)
        strings = [f"$host = {_string(url.host)} ascii wide nocase", f"$path = {_string(url.target)} ascii wide"]
        return Matcher(strings, "all of them")
    return None


def _rule(case: Case, graded: GradedIndicator, matcher: Matcher) -> str:
    indicator = graded.indicator
    suffix = stable_id(case, "yara", indicator.value).hex[:_NAME_SUFFIX_LENGTH]
    lines = [
        f"rule capsift_{indicator.type}_{suffix} {{",
        "  meta:",
        f"    description = {_string(printable(title(graded)))}",
        f"    case = {_string(case.name)}",
    ]
    if matcher.strings:
        lines.append("  strings:")
        lines += [f"    {string}" for string in matcher.strings]
    lines += ["  condition:", f"    {matcher.condition}", "}"]
    return "\n".join(lines) + "\n"


def _string(text: str) -> str:
    """Return a string literal of the text's UTF-8 bytes."""
    escaped = _UNSAFE_IN_STRING.sub(_hex_escape, text.encode())
    return f'"{escaped.decode()}"'


def _hex_escape(byte: re.Match[bytes]) -> bytes:
    return rb"\x" + byte[0].hex().encode()
