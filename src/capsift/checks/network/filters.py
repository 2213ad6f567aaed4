"""Wireshark display filters that show a finding."""

import ipaddress
from collections.abc import Iterable

from capsift.content.text import to_bytes


def text(value: str) -> str:
    """A string literal. Wireshark expands `${…}` even between quotes, so the dollar is escaped too."""
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\$' else f"\\x{byte:02x}" for byte in to_bytes(value))
    return f'"{"".join(escaped)}"'


def host(address: str | None, role: str = "addr") -> str:
    """`role` is addr, src or dst. Empty for what is no IP address."""
    try:
        parsed = ipaddress.ip_address(address or "")
    except ValueError:
        return ""
    return f"{'ip' if parsed.version == 4 else 'ipv6'}.{role} == {address}"


def between(one: str | None, other: str | None, *conditions: str) -> str:
    return all_of(host(one), host(other), *conditions)


def among(field: str, numbers: Iterable[int]) -> str:
    return f"{field} in {{{', '.join(f'{number:d}' for number in sorted(set(numbers)))}}}"


def all_of(*conditions: str) -> str:
    return " && ".join(filter(None, conditions))


def any_of(*conditions: str) -> str:
    given = list(dict.fromkeys(filter(None, conditions)))
    return f"({' || '.join(given)})" if len(given) > 1 else "".join(given)
