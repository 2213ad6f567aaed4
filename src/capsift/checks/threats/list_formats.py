"""Parses the text of a threat list, which may be one entry per line, a hosts file, CSV or JSON."""

import csv
import json
import re
from collections.abc import Iterator

from capsift.errors import UnsupportedFormat

from .list_entries import ListEntry, parse_entry

# An object, or a list that starts with a string or an object or is empty. Adblock's `[Adblock Plus]` is not JSON.
_JSON_START = re.compile(r'\s*(\{|\[\s*["{\]])')
_COMMENT_STARTS = ("#", ";", "!", "//", '"#', "[Adblock")
_TRAILING_COMMENT = re.compile(r"\s+[#;]")
# The separator after the first cell, which may hold any of them if it is in quotes.
_FIRST_SEPARATOR = re.compile(r'(?:"[^"]*")*+[^,;\t]*(?P<separator>[,;\t])')
# A hosts file blocks a name by giving it one of these addresses.
_SINKHOLES = ("0.0.0.0", "127.0.0.1", "::", "::1", "0", "255.255.255.255", "fe80::1%lo0", "ff02::1", "ff02::2")
# A host's names for itself, such as `localhost`, `localhost.localdomain` or `localhost6.localdomain6`.
_LOCALHOST = re.compile(r"(?:.+\.)?localhost\d?(?:\.localdomain\d?)?\.?")
_JSON_LABEL_KEYS = ("label", "category")
_URLHAUS_COLUMNS = ("id", "added", "url", "status", "last_online", "threat", "tags", "link", "reporter")


def parse_rows(text: str, name: str) -> Iterator[list[ListEntry]]:
    """Yield the entries of each line or JSON item. For one that was not understood, the list is empty.

    `name` is the list's file name. Raises UnsupportedFormat for broken JSON.
    """
    if _JSON_START.match(text):
        return _json_rows(text, name)
    return _text_rows(text, is_csv=".csv" in name.lower())


def _json_rows(text: str, name: str) -> Iterator[list[ListEntry]]:
    """Parse a JSON threat list.

    Its items are strings or objects, in a bare list or under `fingerprints` (Wireshark-MCP's format).
    """
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        raise UnsupportedFormat(f"The list {name} is not valid JSON. Fix it, or give one entry a line.") from None
    if isinstance(items, dict):
        items = items.get("fingerprints")
    if not isinstance(items, list):
        yield []  # the whole file counts as one item that was not understood
        return
    for item in items:
        yield _json_entries(item)


def _json_entries(item: object) -> list[ListEntry]:
    fields = item if isinstance(item, dict) else {"value": item}
    label = ", ".join(str(fields[key]) for key in _JSON_LABEL_KEYS if fields.get(key))
    texts = [value for key, value in fields.items() if key not in _JSON_LABEL_KEYS and isinstance(value, str)]
    return _parse_entries(texts, label)


def _parse_entries(texts: list[str], label: str = "") -> list[ListEntry]:
    """Parse each text as an entry, leaving out those that are not one."""
    parsed = [parse_entry(text, label) for text in texts]
    return [entry for entry in parsed if entry]


def _text_rows(text: str, is_csv: bool) -> Iterator[list[ListEntry]]:
    for line in _content_lines(text):
        first_word, *other_words = _TRAILING_COMMENT.split(line)[0].split()
        if first_word in _SINKHOLES:  # a line of a hosts file, whatever the file is named
            yield from _hosts_line_rows(other_words)
            continue
        yield _csv_entries(line) if is_csv else _plain_line_entries(line, first_word)


def _content_lines(text: str) -> Iterator[str]:
    """Yield the stripped lines that are neither blank nor a comment."""
    for raw_line in text.splitlines():
        line = raw_line.strip()
        if line and not line.startswith(_COMMENT_STARTS):
            yield line


def _hosts_line_rows(names: list[str]) -> Iterator[list[ListEntry]]:
    """Yield at most one row, with the entries among the names that a hosts file's line gives to a sinkhole address.

    A standard line, such as localhost's, yields no row, since an empty row would mean that it was not understood.
    """
    blocked = _parse_entries([name for name in names if not _LOCALHOST.fullmatch(name) and name not in _SINKHOLES])
    if blocked:
        yield blocked


def _plain_line_entries(line: str, first_word: str) -> list[ListEntry]:
    """Return the first word as an entry, labelled with the rest of the line. If it is no entry, read the line as CSV.

    The first word is tried first because a URL may hold commas.
    """
    entry = parse_entry(first_word, label=line.removeprefix(first_word).strip(" \t#;"))
    return [entry] if entry else _csv_entries(line)


def _csv_entries(line: str) -> list[ListEntry]:
    """Return a list with the entry in the first cell that holds one, or an empty list.

    Later cells are ignored, because the URLhaus feed has one that links to URLhaus itself.
    """
    match = _FIRST_SEPARATOR.match(line)
    delimiter = match["separator"] if match else ","
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []
    for position, cell in enumerate(cells):
        entry = parse_entry(cell, _csv_label(cells, position))
        if entry:
            return [entry]
    return []


def _csv_label(cells: list[str], position: int) -> str:
    """Return the label for the entry in `cells[position]`: the threat columns of a URLhaus row, or the last cell."""
    if len(cells) == len(_URLHAUS_COLUMNS) and _URLHAUS_COLUMNS[position] == "url":
        row = dict(zip(_URLHAUS_COLUMNS, cells, strict=True))
        return ", ".join(row[column] for column in ("threat", "tags", "status") if row[column])
    if position < len(cells) - 1:
        return cells[-1]
    return ""
