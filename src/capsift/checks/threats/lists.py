"""Reads lists of bad URLs, hosts, addresses and TLS fingerprints, in the forms in which they are passed around."""

import csv
import io
import ipaddress
import json
import re
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from capsift import paths, progress
from capsift.codecs import compression
from capsift.content.text import to_text
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.model import Url
from capsift.settings import Settings
from capsift.wording import counted

Type = Literal["url", "host", "address", "network", "fingerprint"]

_HOST = re.compile(r"(?:[\w-]{1,63}\.)+(?!\d+$)[\w-]{2,63}")
_FINGERPRINT = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|[tqd]\w{9}_[0-9a-f]{12}_[0-9a-f]{12}")
_ADDRESS = re.compile(r"\[?(\d+\.\d+\.\d+\.\d+(?=$|[:/])|[0-9a-f]*:[0-9a-f:.]+)(?:(/\d+)|\]?(?::\d+)?)")
_DEFANGED_DOT = re.compile(r"\[\.\]|\(\.\)|\[dot\]")
_SINKS = ("0.0.0.0", "127.0.0.1", "::", "::1", "0", "255.255.255.255", "fe80::1%lo0", "ff02::1", "ff02::2")
_URLHAUS_COLUMNS = 9


class Entry(NamedTuple):
    type: Type
    value: str
    label: str


@dataclass
class ThreatList:
    name: str
    saved: float
    entries: list[Entry] = field(default_factory=list)
    unread: int = 0

    @property
    def age(self) -> str:
        hours = max(time.time() - self.saved, 0) / 3600
        if hours < 2:
            return f"{hours * 60:.0f} min"
        return f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} days"

    @property
    def note(self) -> str:
        unread = f"; {counted(self.unread, '[line was|lines were]')} not understood" if self.unread else ""
        return f"The list {self.name} has {counted(len(self.entries), '[entry|entries]')} and is {self.age} old{unread}"


def url_key(url: str) -> str:
    """What two spellings of one URL have in common. A list's http often stands for https too."""
    parsed = Url.parse(url)
    port = "" if parsed.port in (80, 443) else f":{parsed.port}"
    host = canonical_host(parsed.host)
    return f"{f'[{host}]' if ':' in host else host}{port}{parsed.target}"


def canonical_host(host: str) -> str:
    host = host.lower().rstrip(".")
    with suppress(ValueError):
        if ":" in host:
            return str(ipaddress.ip_address(host))
        if not host.isascii():
            return host.encode("idna").decode()
    return host


def load(settings: Settings, path: str | Path) -> ThreatList:
    file = paths.readable(settings, path)
    return read(settings, file, file.name)


def read(settings: Settings, file: Path, name: str) -> ThreatList:
    found = ThreatList(name, file.stat().st_mtime)
    text = to_text(_unpacked(settings, file, name))
    rows = _json_rows if re.match(r'\s*(\{|\[\s*["{\]])', text) else _rows
    for number, entries in enumerate(rows(text, name)):
        if not number & 0xFFF:
            progress.checkpoint()
        found.entries += entries
        found.unread += not entries
    if found.unread > 10 * len(found.entries):
        raise UnsupportedFormat(
            f"{name} is not a threat list. Give one URL, host, address or TLS fingerprint a line, a hosts file, or CSV."
        )
    return found


def _unpacked(settings: Settings, file: Path, name: str) -> bytes:
    limit = settings.max_body_bytes
    too_large = LimitExceeded(f"The list {name} is larger than {settings.max_body_mb} MB (max_body_mb).")
    if file.stat().st_size > limit:
        raise too_large
    data = file.read_bytes()
    try:
        if coding := compression.coding_by_magic(data):
            return compression.decompress(data, coding, limit)
        if not data.startswith(b"PK\x03\x04"):
            return data
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            member = max(archive.infolist(), key=lambda member: member.file_size)
            if member.file_size > limit:
                raise too_large
            return archive.read(member)
    except compression.TooLarge:
        raise too_large from None
    except (ValueError, RuntimeError, EOFError, zlib.error, zipfile.BadZipFile):
        raise UnsupportedFormat(f"The list {name} is a damaged or locked archive. Save it again, unpacked.") from None


def _json_rows(text: str, name: str) -> Iterator[list[Entry]]:
    """A list of texts or objects, bare or under `fingerprints` as Wireshark-MCP keeps them."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise UnsupportedFormat(f"The list {name} is not valid JSON. Mend it, or give one entry a line.") from None
    items = document.get("fingerprints") if isinstance(document, dict) else document
    for item in items if isinstance(items, list) else [None]:
        fields = dict(item) if isinstance(item, dict) else {"value": item}
        label = ", ".join(str(said) for key in ("label", "category") if (said := fields.pop(key, "")))
        yield [entry for value in fields.values() if isinstance(value, str) and (entry := _entry(value, label))]


def _rows(text: str, name: str) -> Iterator[list[Entry]]:
    is_table = ".csv" in name.lower()
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith(("#", ";", "!", "//", '"#', "[Adblock")):
            continue
        words = re.split(r"\s+[#;]", line)[0].split()
        if words[0] in _SINKS:
            if entries := [entry for word in words[1:] if "localhost" not in word and (entry := _entry(word, ""))]:
                yield entries
        # A URL may hold commas, so outside a table a line that begins with one is not split at them.
        elif not is_table and (entry := _entry(words[0], line.removeprefix(words[0]).strip(" \t#;"))):
            yield [entry]
        else:
            yield _cells(line)


def _cells(line: str) -> list[Entry]:
    """The first cell that is an indicator. In URLhaus's table, a later one links to URLhaus itself."""
    separator = re.search(r"[,;\t]", line)
    try:
        cells = next(csv.reader([line], delimiter=separator[0] if separator else ",", skipinitialspace=True))
    except csv.Error:
        return []
    for at, cell in enumerate(cells):
        is_urlhaus = at == 2 and len(cells) == _URLHAUS_COLUMNS
        said = [cells[5], cells[6], cells[3]] if is_urlhaus else cells[at + 1 :][-1:]
        if entry := _entry(cell, ", ".join(filter(None, said))):
            return [entry]
    return []


def _entry(text: str, label: str) -> Entry | None:
    text = re.sub(
        r"(?i)^hxxp", "http", _DEFANGED_DOT.sub(".", text.strip()).replace("[:]", ":").replace("[://]", "://")
    )
    word = text.lower()
    if address := _ADDRESS.fullmatch(word):
        with suppress(ValueError):
            if address[2]:
                return Entry("network", str(ipaddress.ip_network(address[1] + address[2], strict=False)), label)
            return Entry("address", str(ipaddress.ip_address(address[1])), label)
    if _FINGERPRINT.fullmatch(digest := word.replace(":", "")):
        return Entry("fingerprint", digest, label)
    if _HOST.fullmatch(host := re.sub(r"^(?:\|\||\*?\.)|(?:\^|\.|:\d+)$", "", word)):
        return Entry("host", canonical_host(host), label)
    url = text if "://" in text else f"http://{text}"
    host = Url.parse(url).host
    is_url = "/" in text and bool(_HOST.fullmatch(host) or re.fullmatch(r"\d+(?:\.\d+){3}|[0-9a-f]*:[0-9a-f:]+", host))
    return Entry("url", url_key(url), label) if is_url else None
