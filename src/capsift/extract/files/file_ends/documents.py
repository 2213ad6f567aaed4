"""Finds the end of a PDF file."""

import re

from . import Data

# The end of a revision, or the start of another document.
_PDF_BOUNDARY = re.compile(rb"startxref\s+(?P<table_offset>\d{1,12})\s+%%EOF(?:\r\n|\r|\n)?|%PDF-\d\.\d")
# The start of a cross-reference table: `xref`, or an object such as `12 0 obj` that holds the table as a stream.
_PDF_TABLE = re.compile(rb"\s*(?:xref|\d+ \d+ obj)")


def pdf(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a PDF file: that of the last revision with a valid pointer to its cross-reference table."""
    end = None
    for boundary in _PDF_BOUNDARY.finditer(data, start + len(b"%PDF-1.7"), limit):
        if not boundary["table_offset"]:  # another document starts here
            break
        table = start + int(boundary["table_offset"])
        if table < boundary.start() and _PDF_TABLE.match(data[table : table + 32]):
            end = boundary.end()
    return end
