"""Makes tshark print fields with `-T fields`, and makes its lines the same in every version."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from capsift.settings import Settings

from . import programs
from .capabilities import cached_answer, dry_run

REPEAT_SEPARATOR = "\x1f"
"""What tshark puts between the values of a field that repeats in a packet. Its default, a comma, occurs in values."""
AS_FIELDS = ("-T", "fields", "-E", f"aggregator={REPEAT_SEPARATOR}")
# The escapes that only newer versions of tshark print, and what each stands for.
_NEWER_ESCAPE = re.compile(rb"\\[\\av]")
_ESCAPED = {rb"\\": b"\\", rb"\a": b"\a", rb"\v": b"\v"}
# One Ethernet frame with a TFTP request for the file a\b.
_BACKSLASH_FRAME = (
    bytes.fromhex("020000000002 020000000001 0800 4500 0028 0000 0000 4011 0000 0a000001 0a000002 c350 0045 0014 0000")
    + b"\0\1a\\b\0octet\0"
)


def unescaper(settings: Settings) -> Callable[[bytes], bytes]:
    """Return a function that makes a line of `-T fields` output the same in every version.

    All versions print a tab or a line end as an escape. Newer ones also double each backslash, and escape two more
    control characters; the function undoes that.
    """

    def print_a_backslash() -> str:
        printed = dry_run(settings, ["-T", "fields", "-e", "tftp.source_file"], _BACKSLASH_FRAME).checked()
        return printed.stdout.decode(errors="replace")

    @functools.cache
    def doubles_backslashes() -> bool:
        return "\\\\" in cached_answer(settings, "backslash", print_a_backslash)

    def unescape(line: bytes) -> bytes:
        # Few lines have a backslash, so tshark seldom has to be probed.
        if b"\\" in line and doubles_backslashes():
            return _NEWER_ESCAPE.sub(lambda escape: _ESCAPED[escape[0]], line)
        return line

    return unescape


def lines(settings: Settings, arguments: programs.Arguments) -> Iterator[bytes]:
    """Yield the lines of a run with `-T fields` whose values may be text. See `unescaper`."""
    unescape = unescaper(settings)
    for line in programs.lines(settings, arguments):
        yield unescape(line)


def values_by_field(names: Sequence[str], cells: Sequence[str]) -> dict[str, list[str]]:
    """Return the values in a line's cells by the names of their fields. A field that the packet lacks is left out."""
    return {name: cell.split(REPEAT_SEPARATOR) for name, cell in zip(names, cells, strict=True) if cell}


def selected(names: Iterable[str]) -> list[str]:
    """Return the arguments that make tshark print these fields."""
    arguments = []
    for name in names:
        arguments += ["-e", name]
    return arguments
