"""Reads Charles' zipped session (.chlz): `N-meta.json` for each transaction, with `N-req.*` and `N-res.*` beside it."""

import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from capsift.content.json_content import as_object
from capsift.formats.charles_transactions import TITLE, read_transaction
from capsift.formats.chlz_members import META_SUFFIX, transaction_members
from capsift.formats.malformed_entries import read_entries
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange

from . import READERS, ArchiveReader, FormatMatch

_BODY_SUFFIXES = {"request": "req", "response": "res"}


def detect(archive: ZipFile) -> FormatMatch:
    if transaction_members(archive):
        return FormatMatch.LIKELY
    if not archive.namelist():  # an empty session
        return FormatMatch.POSSIBLE
    return FormatMatch.NO


def read(archive: ZipFile, context: ReadContext) -> Iterator[Exchange]:
    context.producer = "Charles"
    return read_entries(read_transaction, _transactions(archive, context), context)


def _transactions(archive: ZipFile, context: ReadContext) -> Iterator[Any]:
    """Yield each transaction, with the member that holds each side's body as its `bodyFile`. None for a damaged one."""
    # The stem of both `3-res.json` and `3-res-enc.dat` is `3-res`.
    members_by_stem = {name.rpartition(".")[0].removesuffix("-enc"): name for name in archive.namelist()}
    for name in transaction_members(archive):
        try:
            transaction = json.loads(context.attachment(name) or b"")
        except (ValueError, RecursionError):
            transaction = None
        _name_body_files(as_object(transaction), name.removesuffix(META_SUFFIX), members_by_stem)
        yield transaction


def _name_body_files(transaction: dict[str, Any], number: str, members_by_stem: dict[str, str]) -> None:
    """Set each side's `bodyFile` to its member, such as `3-res.json`, unless the transaction names one itself."""
    for side, suffix in _BODY_SUFFIXES.items():
        fields = transaction.get(side)
        if isinstance(fields, dict) and not fields.get("bodyFile"):
            fields["bodyFile"] = members_by_stem.get(f"{number}-{suffix}")


READERS.add("chlz", ArchiveReader(TITLE, detect, read, suffixes=(".chlz",)), order=21)
