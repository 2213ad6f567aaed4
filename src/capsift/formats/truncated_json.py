"""Keeps the entries that were read before a JSON capture breaks off, and reports the break."""

from collections.abc import Iterable, Iterator

from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.model import Exchange

from .json_stream import Broken, EntryTooLarge
from .read_context import ReadContext
from .readers import supported_formats


def until_broken(exchanges: Iterable[Exchange], context: ReadContext) -> Iterator[Exchange]:
    """Pass on exchanges that come from a `JsonStream`, and add a note to `context` if the JSON breaks off.

    Raises UnsupportedFormat or LimitExceeded if the break comes before the first exchange.
    """
    count = context.already_read.exchange_count  # the entries that worker processes have read
    try:
        for exchange in exchanges:
            count += 1
            yield exchange
    except Broken as why:
        if count:
            context.note(f"The file could be read for {count} entries only, then {why}. Whatever followed is missing.")
            return
        message = f"No entry could be read from the file: {why}. Export it again. {supported_formats()}"
        if isinstance(why, EntryTooLarge):
            raise LimitExceeded(message) from None
        raise UnsupportedFormat(message) from None
