"""What every reader shares: the state of one read, and tolerant access to loosely typed input."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from capsift.content.json_numbers import Number
from capsift.content.text import well_formed
from capsift.model import Exchange, Headers, Url
from capsift.settings import Settings

_LATEST_TIME = 2.5e11
WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
"""What reading an entry raises when one of its fields is not of the expected type or size."""


@dataclass
class ReadContext:
    """A reader yields exchanges and tells the rest here."""

    settings: Settings
    format: str = ""
    producer: str = ""
    notes: list[str] = field(default_factory=list)
    """What could not be read, for `coverage`."""
    attachment: Callable[[str], bytes | None] = lambda name: None
    """Reads a body that lies beside the capture or in its archive."""
    missing_files: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def is_own_traffic(self, url: str) -> bool:
        """Charles records the requests that control it, with the Web Interface password."""
        host = self.settings.control_host
        return host in url and Url.parse(url).host == host and not self.settings.include_control_traffic


def unreadable_entry(why: str) -> Exchange:
    """Stands in for an entry, so that those after it keep their indexes."""
    return Exchange("", "", parse_error=why)


def guarded(
    read_entry: Callable[[Any, ReadContext], Exchange | None], entry: Any, reading: ReadContext
) -> Exchange | None:
    """What `read_entry` returns, or a stand-in if the entry is malformed, so that it costs no other entry."""
    try:
        return read_entry(entry, reading)
    except WRONG_SHAPE:
        return unreadable_entry("the entry is malformed")


def text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else well_formed(value)
    return str(value) if isinstance(value, int | float | Number) else ""


def number(value: Any) -> float | None:
    """A size or duration. Exporters write strings, and -1 for unknown."""
    if value is None or value == "":
        return None
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if 0 <= result < 1e15 else None


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def records(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def status_code(value: Any) -> int | None:
    code = number(value)
    return int(code) if code and code < 1000 else None


def timestamp(value: Any) -> float | None:
    """Seconds since the epoch. A time without a zone is taken as UTC; one that cannot be read is unknown."""
    if not isinstance(value, str) or ("-" not in value and value.replace(".", "", 1).isdecimal()):
        epoch = number(value)
        seconds = epoch / 1000 if epoch and epoch > 1e11 else epoch
    elif moment := _date(value):
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    else:
        return None
    return seconds if seconds is not None and 0 <= seconds < _LATEST_TIME else None


def _date(value: str) -> datetime | None:
    try:
        return datetime.fromisoformat(value)
    except ValueError:
        from dateutil import parser

    try:
        # Two defaults show whether the text names a whole date. Read both ways, 01/02/2024 does not.
        moment = parser.parse(value[:100], default=datetime(2000, 1, 1))
        other = parser.parse(value[:100], default=datetime(2001, 2, 2), dayfirst=not value[:4].isdecimal())
        return moment if moment == other else None
    except (ValueError, OverflowError):
        return None


def header_list(pairs: Any) -> Headers:
    """From records of name and value, or from one object."""
    if isinstance(pairs, dict):
        pairs = [{"name": name, "value": value} for name, value in pairs.items()]
    values = ((text(pair.get("name")), pair.get("value")) for pair in records(pairs))
    return tidied([(name, "\n".join(map(text, v)) if isinstance(v, list) else text(v)) for name, v in values])


def tidied(headers: Headers) -> Headers:
    """Without pseudo-headers. Some exporters join repeats with newlines; they are parted again."""
    kept: Headers = []
    for header in headers:
        name, value = header
        if not name or name[0] == ":":
            continue
        if "\n" in value:
            kept += [(name, line.strip()) for line in value.split("\n") if line.strip()]
        else:
            kept.append(header)
    return kept


def http_version(value: Any) -> str:
    return _http_version(value) if isinstance(value, str) else ""


@lru_cache(maxsize=64)
def _http_version(written: str) -> str:
    version = written.lower().removeprefix("http/").removeprefix("h")
    if version[:1] in ("2", "3"):
        return f"HTTP/{version[0]}"
    return f"HTTP/{version}" if version in ("0.9", "1.0", "1.1") else ""


def build_url(scheme: str, host: str, port: float | None, target: str) -> str:
    if ":" in host and not host.startswith("["):
        host = f"[{host}]"
    is_default = not port or port == (443 if scheme in ("https", "wss") else 80)
    return f"{scheme}://{host}{'' if is_default else f':{port:.0f}'}{target}"
