"""Reads a JSON list of requests: a Charles JSON session (.chlsj), or HAR entries without their log."""

from collections.abc import Iterator
from io import BufferedReader
from itertools import chain
from typing import Any

from capsift.errors import UnsupportedFormat
from capsift.formats import charles_transactions, har_entries
from capsift.formats.json_stream import JsonStream
from capsift.formats.malformed_entries import EntryReader, read_entries
from capsift.formats.read_context import ReadContext
from capsift.formats.truncated_json import until_broken
from capsift.model import Exchange

from . import READERS, FileHead, FormatMatch, Reader, supported_formats

_MAX_UNRECOGNISED_ROWS = 20


def detect(head: FileHead) -> FormatMatch:
    if not head.text.startswith("["):
        return FormatMatch.NO
    if '"protocolVersion"' in head.text:
        return FormatMatch.LIKELY
    return FormatMatch.POSSIBLE


def read(stream: BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    return until_broken(_read_list(JsonStream(stream, context), context), context)


def _read_list(document: JsonStream, context: ReadContext) -> Iterator[Exchange]:
    """Yield the list's exchanges.

    The first recognisable row decides whether it holds Charles transactions or HAR entries. An empty list is taken for
    an empty Charles session.
    """
    rows = document.items()
    first_rows = _up_to_first_request(rows)
    read_row: EntryReader
    if first_rows and har_entries.is_entry(first_rows[-1]):
        context.format = "har"
        read_row = har_entries.read_entry
    elif not first_rows or charles_transactions.is_transaction(first_rows[-1]):
        context.producer = "Charles"
        read_row = charles_transactions.read_transaction
    else:
        raise UnsupportedFormat(f"This is a JSON list, but not of requests. {supported_formats()}")
    yield from read_entries(read_row, chain(first_rows, rows), context)


def _up_to_first_request(rows: Iterator[Any]) -> list[Any]:
    """Take rows up to and including the first that is a request. Gives up after a few that are not."""
    taken = []
    for row in rows:
        taken.append(row)
        if har_entries.is_entry(row) or charles_transactions.is_transaction(row) or len(taken) > _MAX_UNRECOGNISED_ROWS:
            break
    return taken


READERS.add("chlsj", Reader(charles_transactions.TITLE, detect, read, suffixes=(".chlsj",)), order=20)
