"""Small helpers for the sentences, sizes and times in replies."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime

# DEL and the C1 controls, zero-width and filler characters, direction marks, variation selectors, surrogates and tags.
_INVISIBLE = re.compile(
    "[\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180b-\u180f\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ufe00-\ufe0e"
    "\ufeff\uffa0\ufff9-\ufffb\ud800-\udfff\U000e0000-\U000e0fff]"
)
_MAX_ECHOED_CHARS = 80
# A choice such as `[body|bodies]`.
_SINGULAR_OR_PLURAL = re.compile(r"\[(.*?)\|(.*?)\]")


def visible(text: str) -> str:
    """Return the text with JSON escapes for the characters that hide text, reorder it or drive a terminal.

    The controls below U+0020, such as ESC, are left to the caller. JSON has escaped them already.
    """
    return _INVISIBLE.sub(_json_escape, text)


def _json_escape(match: re.Match[str]) -> str:
    if match[0] == "\x7f":  # `json.dumps` does not escape DEL
        return "\\u007f"
    return json.dumps(match[0]).strip('"')


def counted(count: int, phrase: str) -> str:
    """Return the count with its phrase: `counted(2, "[body was|bodies were] lost")` is "2 bodies were lost".

    Never pass captured text as the phrase: its brackets would be taken for a choice.
    """
    chosen_form = r"\1" if count == 1 else r"\2"
    return f"{count} {_SINGULAR_OR_PLURAL.sub(chosen_form, phrase)}"


def quoted(text: str) -> str:
    """Quote captured text for use in a message.

    It is not shortened here: a cut before masking could show a secret.
    """
    return json.dumps(text, ensure_ascii=False)


def echoed(argument: str) -> str:
    """Cut a caller's argument to a length that suits an error message."""
    return argument[:_MAX_ECHOED_CHARS]


def times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def shortened(masked_text: str, longest: int) -> str:
    """Cut a text that has been masked already. A cut before masking could show part of a secret."""
    return masked_text if len(masked_text) <= longest else masked_text[:longest] + "…"


def whole_words(text: str, longest: int) -> str:
    """Shorten unmasked text, cutting only at a space, since masking would not recognise half of a secret."""
    if len(text) <= longest:
        return text
    return text[:longest].rpartition(" ")[0] + " …"


def size(byte_count: float) -> str:
    """Return a number of bytes with its unit, such as "900 bytes", "12 kB" or "1.5 MB"."""
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:.1f} GB"
    if byte_count >= 1e6:
        return f"{byte_count / 1e6:.1f} MB"
    if byte_count >= 1e4:
        return f"{byte_count / 1e3:.0f} kB"
    return f"{byte_count:.0f} bytes"


def iso_time(seconds: float | None) -> str | None:
    """Return seconds since the epoch as a time in UTC, such as "2026-03-01T09:30:05.120Z"."""
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def listed(items: Sequence[object], total: int | None = None, most: int = 3) -> str:
    """Return the first items and a count of the rest, as in "a, b, c and 2 more".

    `total` is the full count, if `items` holds only some of them.
    """
    shown = items[:most]
    if total is None:
        total = len(items)
    text = ", ".join(str(item) for item in shown)
    if total > len(shown):
        text += f" and {total - len(shown)} more"
    return text
