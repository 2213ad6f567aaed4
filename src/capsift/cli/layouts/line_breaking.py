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
    later_width = max(later_width, _NARROWEST_TEXT)
    line_width = max(first_width, _NARROWEST_TEXT)
    spans = []
    line_start = 0
    previous_word_end = 0
    for word in _WORD.finditer(text):
        is_first_on_line = previous_word_end <= line_start
        if not is_first_on_line and _starts_new_line(text[line_start : word.start()], word[0], line_width, later_width):
            spans.append(slice(line_start, previous_word_end))
            line_start = word.start()
            line_width = later_width
        # A word that is still too long is cut, as often as necessary.
        while width_of(text[line_start : word.end()]) > line_width:
            word_start_in_line = max(word.start() - line_start, 0)
            cut = line_start + _length_before_cut(text[line_start : word.end()], line_width, word_start_in_line)
            spans.append(slice(line_start, cut))
            line_start = cut
            line_width = later_width
        previous_word_end = word.end()
    spans.append(slice(line_start, previous_word_end))
    return spans


def _starts_new_line(line: str, word: str, line_width: int, next_line_width: int) -> bool:
    """Return whether the word goes on the next line, rather than after `line`."""
    if width_of(line + word) <= line_width:
        return False
    if width_of(word) <= next_line_width:
        return True
    # The word will be cut anyway, so it starts on this line unless that is nearly full.
    return line_width - width_of(line) < _NARROWEST_TEXT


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
