"""Reads the password columns of a CSV table.

A *sign* is a rough pattern for the fast scan that picks the texts worth reading.
"""

import csv
import io
from collections.abc import Iterator

from capsift.content.csv_cell_limit import allow_long_cells
from capsift.content.decoder_input import Content
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.name_spellings import names_of, pattern_in_charsets, pattern_of, without_accents
from capsift.redaction.secret_names import ends_in_password, is_plain_password

from .label import Label, Standing, Text
from .quoting import as_text
from .scan_patterns import QUOTE

_ALL_NAMES = names_of("password_stems") + names_of("password_words")
_NAMES = [name for name in map(without_accents, _ALL_NAMES) if name.isascii()]
_LONG_NAME = pattern_of(name for name in _NAMES if len(name) > 3)
# An unrelated word may end in a short name by chance. So a short name must begin a word, as in `user_pwd` or `userPwd`.
_SHORT_NAMES = [name for name in _NAMES if len(name) <= 3]
_SHORT_NAME = pattern_of(_SHORT_NAMES)
_CAPITALISED_SHORT_NAME = "|".join(f"{name[0].upper()}(?i:{name[1:]})" for name in _SHORT_NAMES)
# After a space, the word is rather in a sentence than in a column's name.
_NOT_AFTER_SPACE = "(?:^|[^ ])"
_NOT_AFTER_SPACE_OR_LOWER_CASE = "(?:^|[^ a-z])"
_PASSWORD = (
    f"{_NOT_AFTER_SPACE}(?:(?i:{_LONG_NAME})|{_CAPITALISED_SHORT_NAME})"
    f"|{_NOT_AFTER_SPACE_OR_LOWER_CASE}(?i:{_SHORT_NAME})"
)
# A delimiter or a line's end, perhaps escaped.
_CELL_END = r"(?:[,;\t\r\n]|\\+[nrt])"
# For the fast scan: a cell that ends in a word for password, such as `,Passwort,` or `_PWD";`.
# The cell's start is not matched, since that would give the scan many more states.
SIGNS = (rf"(?:{_PASSWORD}){QUOTE}?{_CELL_END}",)

# Spreadsheets save CSV in the system's character set, and neither the file nor its upload says which that is.
_LEGACY_CHARSETS = "cp1252 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp874 gbk big5 cp932 cp949".split()

# Such as `Prénom`, `City/Town`, `Quota (GB)`, `Phone #` or `Active?`. The bytes of one character of UTF-8 count once.
# A bracket closes within its name, unlike that of `f(a,password,b)`, and `#` or `?` ends it, unlike a comment's `#`.
_COLUMN_NAME = (
    rb"""(?:[\w" .-]|[\x80-\xff][\x80-\xbf]{0,3}+|(?<=[\w\x80-\xff])/|\([^(),;\t\n]{1,20}+\)"""
    rb"""|[#?](?=[",;\t\r\n])){1,40}+"""
)
# The first line of a table: short names, each followed by the same delimiter.
_HEADER = regex(rb"%b(?P<delimiter>[,;\t])(?:%b(?P=delimiter)?){1,60}+\r?\n" % (_COLUMN_NAME, _COLUMN_NAME))
_LONGEST_LEGACY_HEADER = 4096


def foreign_sign() -> str:
    """Return the sign of a column whose name is outside ASCII. It has a scan of its own, to keep the main one small."""
    names = [name for name in _ALL_NAMES if not name.isascii()]
    in_unicode = pattern_of(names + [name.upper() for name in names])
    return f"(?:(?i:{in_unicode})|{pattern_in_charsets(names, _LEGACY_CHARSETS)}){QUOTE}?{_CELL_END}"


def read(text: Text) -> Iterator[Label]:
    """Yield the cells of the password columns, if the text is a CSV table with a header."""
    header = _HEADER.match(text.data)
    if header:
        rows = _rows(as_text(text.data), header["delimiter"])
        yield from _cells(_password_columns(next(rows)), rows)


def read_legacy(content: Content) -> Iterator[Label]:
    """Like `read`, for a table that is not UTF-8.

    The header is decoded with each legacy character set in turn, until some column's name is a word for password.
    The cells are taken from `content.text`, since that is what replies show.
    """
    first_line, _, _ = content.data[:_LONGEST_LEGACY_HEADER].partition(b"\n")
    is_utf8 = as_text(first_line).encode() == first_line
    if is_utf8:
        return
    for charset in _LEGACY_CHARSETS:
        header = _HEADER.match(first_line.decode(charset, "replace").encode() + b"\n")
        if header is None:
            continue
        delimiter = header["delimiter"]
        names = next(_rows(as_text(header.group()), delimiter))
        columns = _password_columns(names)
        if columns:
            _, _, below_header = content.text.partition("\n")
            yield from _cells(columns, _rows(below_header, delimiter))
            return


def _rows(table: str, delimiter: bytes) -> Iterator[list[str]]:
    allow_long_cells()
    # Not `splitlines`: it also breaks at characters such as U+2028, which CSV writers leave unquoted in a cell.
    return csv.reader(io.StringIO(table, newline=""), delimiter=as_text(delimiter))


def _password_columns(header: list[str]) -> dict[int, str]:
    """Return the names of the columns that hold passwords, by their position."""
    names = [cell.strip('\ufeff" ') for cell in header]  # after a byte-order mark, `csv` leaves the quotes on
    return {number: name for number, name in enumerate(names) if is_plain_password(name) or ends_in_password(name)}


def _cells(columns: dict[int, str], rows: Iterator[list[str]]) -> Iterator[Label]:
    if not columns:
        return
    for row in rows:
        for number, name in columns.items():
            if number < len(row) and row[number]:
                yield Label(name, row[number], Standing.SETTING)
