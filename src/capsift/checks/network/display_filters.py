"""Builds the Wireshark display filters that show a finding. An empty string stands for no condition."""

import ipaddress
from collections.abc import Iterable
from typing import Literal

from capsift.checks.grouping import distinct_texts
from capsift.content.text import to_bytes

# Wireshark expands `${…}` even between quotes, so the dollar is escaped too.
_UNESCAPED_BYTES = set(range(0x20, 0x7F)) - set(b'"\\$')


def text(value: str) -> str:
    """Return the value as a string literal."""
    escaped = "".join(_escape(byte) for byte in to_bytes(value))
    return f'"{escaped}"'


def _escape(byte: int) -> str:
    if byte in _UNESCAPED_BYTES:
        return chr(byte)
    return f"\\x{byte:02x}"


def host(address: str | None, role: Literal["addr", "src", "dst"] = "addr") -> str:
    """Return a condition that matches the host's packets, or an empty string if `address` is not an IP address."""
    try:
        parsed = ipaddress.ip_address(address or "")
    except ValueError:
        return ""
    protocol = "ip" if parsed.version == 4 else "ipv6"
    return f"{protocol}.{role} == {address}"


def between(one: str | None, other: str | None, *conditions: str) -> str:
    """Return a filter for the packets between two hosts that also meet the other conditions."""
    return all_of(host(one), host(other), *conditions)


def among(field: str, numbers: Iterable[int]) -> str:
    """Return a condition such as `tcp.port in {80, 443}`."""
    members = ", ".join(f"{number:d}" for number in sorted(set(numbers)))
    return f"{field} in {{{members}}}"


def all_of(*conditions: str) -> str:
    return " && ".join(distinct_texts(conditions))


def any_of(*conditions: str) -> str:
    given = distinct_texts(conditions)
    joined = " || ".join(given)
    if len(given) > 1:
        return f"({joined})"
    return joined
