"""Breaks text into lines for a terminal, keeping placeholders and numbers whole where it can.

Widths are in terminal cells, of which a wide character, such as a Chinese one, takes two.
"""

import re

from rich.cells import cell_len, chop_cells

GLUE = "\0"
"""A space at which no line breaks. It never occurs in captured text, whose control characters are escaped earlier."""
PLACEHOLDER_START = "<REDACTED "
_WORD = re.compile(
    r"""
    (?: <REDACTED[ ] [^<>]{1,40} >           # the spaces in a placeholder do not end a word,
      | \d [ ] (?: m?s | bytes | [kMG]B ) \b  # nor does the space between a number and its unit
      | [^ ]
    )+
    """,
    re.VERBOSE,
)
_SEPARATORS = f"/?&,;|>=[-{GLUE}"
_DIGITS = "0123456789"
_NARROWEST_TEXT = 16


def glued(text: str) -> str:
    """Return the text so that it stays on one line, if a line has room for it."""
    return text.replace(" ", GLUE)


def width_of(text: str) -> int:
    return cell_len(text.replace(GLUE, " "))


def line_spans(text: str, first_width: int, later_width: int) -> list[slice]:
    """Return the slice of the text for each line. Lines break at spaces, and within a word only if it fits on none."""
    return _LineBreaker(text, first_width, later_width).spans()


class _LineBreaker:
    def __init__(self, text: str, first_width: int, later_width: int) -> None:
        self._text = text
        self._later_width = max(later_width, _NARROWEST_TEXT)
        self._finished_lines: list[slice] = []
        self._line_start = 0
        self._line_width = max(first_width, _NARROWEST_TEXT)

    def spans(self) -> list[slice]:
        previous_word_end = 0
        for word in _WORD.finditer(self._text):
            is_first_on_line = previous_word_end <= self._line_start
            if not is_first_on_line and self._starts_new_line(word):
                self._break_line(end=previous_word_end, next_start=word.start())
            self._cut_while_too_long(word)
            previous_word_end = word.end()
        return [*self._finished_lines, slice(self._line_start, previous_word_end)]

    def _starts_new_line(self, word: re.Match[str]) -> bool:
        line = self._text[self._line_start : word.start()]
        if width_of(line + word[0]) <= self._line_width:
            return False
        if width_of(word[0]) <= self._later_width:
            return True
        # The word will be cut anyway, so it starts on this line unless that is nearly full.
        return self._line_width - width_of(line) < _NARROWEST_TEXT

    def _cut_while_too_long(self, word: re.Match[str]) -> None:
        while True:
            line = self._text[self._line_start : word.end()]
            if width_of(line) <= self._line_width:
                return
            word_start_in_line = max(word.start() - self._line_start, 0)
            cut = self._line_start + _length_before_cut(line, self._line_width, word_start_in_line)
            self._break_line(end=cut, next_start=cut)

    def _break_line(self, end: int, next_start: int) -> None:
        self._finished_lines.append(slice(self._line_start, end))
        self._line_start = next_start
        self._line_width = self._later_width


def _length_before_cut(text: str, width: int, word_start: int) -> int:
    """Return how many characters of an overlong text go on this line: always at least one.

    The text ends with the word to cut, which begins at `word_start`. The cut is at the first of these that applies:

    1. before a placeholder that the line's end would split;
    2. after the word's last separator that fits, if that is in the line's second half;
    3. before a number that the line's end would split;
    4. at the line's end.
    """
    beginning = text[: width * 2]  # enough for one line, and quicker to measure than a long text
    fitting = chop_cells(beginning.replace(GLUE, " "), width)[0]
    length = len(fitting)

    placeholder_start = _start_of_split_placeholder(text, length)
    if placeholder_start:  # A placeholder at position 0 is wider than a whole line, so it must be split.
        return placeholder_start
    after_separator = max(text.rfind(separator, word_start, length) for separator in _SEPARATORS) + 1
    if after_separator > length // 2:
        return after_separator
    digit_follows = text[length : length + 1].isdecimal()
    before_number = len(text[:length].rstrip(_DIGITS))
    if digit_follows and before_number:
        return before_number
    return max(length, 1)


def _start_of_split_placeholder(text: str, cut: int) -> int | None:
    """Return the position of the placeholder that begins before `cut` and ends after it, if there is one."""
    last_position = cut - 1
    start = text.rfind(PLACEHOLDER_START, 0, last_position + len(PLACEHOLDER_START))
    if start < 0 or ">" in text[start:cut]:
        return None
    return start
