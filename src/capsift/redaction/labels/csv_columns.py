"""Reads the password columns of a CSV table."""

import csv
from collections.abc import Iterator

from capsift.content.csv_limit import allow_long_cells
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import is_plain_password

from .label import Label, Standing, Text, as_text

# A column's name between delimiters or line ends: `,password,` or `;"USER_PWD";`.
SIGNS = (r"""(?:^|[\n,;\t])"?(?:\w+_)?(?i:password|passwd|pwd)"?[,;\t\r\n]""",)

# The first line of a table: short names, each followed by the same delimiter.
_HEADER = regex(rb"""[\w" .-]{1,40}+([,;\t])(?:[\w" .-]{1,40}+\1?){1,60}+\r?\n""")


def read(text: Text) -> Iterator[Label]:
    """Yield the cells of the password columns, if the text is a CSV table with a header."""
    header = _HEADER.match(text.data)
    if header is None:
        return
    allow_long_cells()
    rows = csv.reader(as_text(text.data).splitlines(), delimiter=as_text(header[1]))
    columns = {number: name for number, name in enumerate(next(rows)) if is_plain_password(name)}
    if not columns:
        return
    for row in rows:
        for number, name in columns.items():
            if number < len(row) and row[number]:
                yield Label(name, row[number], Standing.SETTING)
