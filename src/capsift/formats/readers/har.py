"""Reads HAR, from any producer, also inside a JSONP call."""

import re
from collections.abc import Generator, Iterator
from io import BufferedReader

from capsift.content.json_content import as_object
from capsift.errors import UnsupportedFormat
from capsift.formats.har_entries import read_entry
from capsift.formats.har_schema import Entry
from capsift.formats.json_stream import JsonStream
from capsift.formats.malformed_entries import read_entries
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import text
from capsift.formats.truncated_json import until_broken
from capsift.model import Exchange

from . import READERS, FileHead, FormatMatch, Reader

# A callback's name and its parenthesis, such as `onInputData(`.
_JSONP_CALL = re.compile(r"[\w$.]{1,80}\(")
_JSONP_HAR = re.compile(_JSONP_CALL.pattern + r'\s*\{\s*"log"')
_LONGEST_PRODUCER = 100


def detect(head: FileHead) -> FormatMatch:
    if not head.text.startswith("{") and not _JSONP_HAR.match(head.text):
        return FormatMatch.NO
    if '"log"' in head.text or '"entries"' in head.text:
        return FormatMatch.LIKELY
    return FormatMatch.POSSIBLE


def read(stream: BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    return until_broken(_read_document(JsonStream(stream, context), context), context)


def _read_document(document: JsonStream, context: ReadContext) -> Iterator[Exchange]:
    document.skip(_JSONP_CALL)
    has_entries = yield from _read_log(document, context)
    if not has_entries:
        raise UnsupportedFormat("This is JSON, but not a HAR: it has no log.entries. Export the traffic as HAR.")


def _read_log(document: JsonStream, context: ReadContext) -> Generator[Exchange, None, bool]:
    """Yield the entries of the object that starts here, or of its `log`. Returns whether it has a list of entries."""
    has_entries = False
    for key in document.keys():  # noqa: SIM118
        if key == "log" and document.peek() == "{":
            has_entries |= yield from _read_log(document, context)
        elif key == "entries" and document.peek() == "[":
            has_entries = True
            yield from read_entries(read_entry, document.items(Entry), context)
        elif key == "creator":
            creator = as_object(document.value())
            producer = f"{text(creator.get('name'))} {text(creator.get('version'))}"
            context.producer = producer.strip()[:_LONGEST_PRODUCER]
        else:
            document.value()  # skip it
    return has_entries


READERS.add("har", Reader("HAR", detect, read, suffixes=(".har",)), order=10)
