"""Reads the password columns of a CSV table."""

import csv
from collections.abc import Iterator

from capsift.content.csv_limit import allow_long_cells
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.name_spellings import names_of, pattern_of, without_accents
from capsift.redaction.secret_names import is_plain_password

from .label import QUOTE, Label, Standing, Text, as_text

# A password column is known only by a name in ASCII, which keeps the fast scan small.
_ALL_NAMES = map(without_accents, names_of("password_stems") + names_of("password_words"))
_NAMES = [name for name in _ALL_NAMES if name.isascii()]
_LONG_NAME = pattern_of(name for name in _NAMES if len(name) > 3)
# Other words end in three given letters by chance. So such a name must begin a word, as in `user_pwd` and `userPwd`.
_SHORT_NAMES = [name for name in _NAMES if len(name) <= 3]
_SHORT_NAME = pattern_of(_SHORT_NAMES)
_CAPITALISED_SHORT_NAME = "|".join(f"{name[0].upper()}(?i:{name[1:]})" for name in _SHORT_NAMES)
_PASSWORD = f"(?:^|[^ ])(?:(?i:{_LONG_NAME})|{_CAPITALISED_SHORT_NAME})|(?:^|[^ a-z])(?i:{_SHORT_NAME})"
# A delimiter or a line's end, perhaps escaped.
_CELL_END = r"(?:[,;\t\r\n]|\\+[nrt])"
# For the fast scan: a cell that ends in a word for password, such as `,Passwort,` or `_PWD";`. After a space, the word
# is rather in a sentence. The cell's start is not matched, since that would give the scan many more states.
SIGNS = (rf"(?:{_PASSWORD}){QUOTE}?{_CELL_END}",)

# Such as `Prénom`, `City/Town` or `Quota (GB)`. A bracket closes within its name, unlike that of `f(a,password,b)`.
_COLUMN_NAME = rb"""(?:[\w" .\x80-\xff-]|(?<=\w)/|\([^(),;\t\n]{1,20}+\)){1,40}+"""
# The first line of a table: short names, each followed by the same delimiter.
_HEADER = regex(rb"%b([,;\t])(?:%b\1?){1,60}+\r?\n" % (_COLUMN_NAME, _COLUMN_NAME))


def read(text: Text) -> Iterator[Label]:
    """Yield the cells of the password columns, if the text is a CSV table with a header."""
    header = _HEADER.match(text.data)
    if header is None:
        return
    allow_long_cells()
    rows = csv.reader(as_text(text.data).splitlines(), delimiter=as_text(header[1]))
    columns = {number: name for number, name in enumerate(next(rows)) if name.isascii() and is_plain_password(name)}
    if not columns:
        return
    for row in rows:
        for number, name in columns.items():
            if number < len(row) and row[number]:
                yield Label(name, row[number], Standing.SETTING)
