"""Writes a named number with its unit. The name tells the unit, as in `wait_s`, `p50_ms` or `sent_bytes`."""

from typing import Any

from capsift.content.json_numbers import Number
from capsift.wording import size

from .value_formatting import as_text, duration

_SECONDS_BY_WORD = {"s": 1, "seconds": 1, "ms": 0.001}
_SIZE_NAMES = ("size", "largest", "mtu")
# These values are fractions of 1, and are shown as percentages: 0.02 is "2%".
_SHARE_NAMES = ("share", "jitter")
# What is counted, where the name does not say it. `sent` is missing, since it may count packets, requests or bytes.
_COUNTED = {
    "count": "time",
    "lost": "packet",
    "expected": "packet",
    "answering": "host",
    "targets": "host",
    "sources": "host",
}
_LABELS = {
    "rtt": "round trip",
    "count": "seen",
    "per_second": "rate",
    "lookups": "look-ups",
    "streams": "stream numbers",
    "set_by": "set by request",
}


def label_of(name: str) -> str:
    """Return the name in words, without the unit that `with_unit` gives its value: `wait_s` becomes "wait"."""
    if name == "ms":
        return "time"
    stem, _, last_word = name.rpartition("_")
    ends_with_unit = last_word in _SECONDS_BY_WORD or last_word == "bytes"
    stem_stands_alone = bool(stem) and not stem.endswith("_of")  # unlike that of `percent_of_bytes`
    quantity = stem if ends_with_unit and stem_stands_alone else name
    return _LABELS.get(quantity, quantity.replace("_", " "))


def with_unit(name: str, value: Any) -> str:
    """Return the value as text, with the unit that its name implies, if any: 0.081 for `wait_s` is "81 ms"."""
    if isinstance(value, Number):
        number = float(value.text)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        number = value
    else:
        return as_text(value)
    words = name.split("_")
    if words[-1] in _SECONDS_BY_WORD:
        return duration(number * _SECONDS_BY_WORD[words[-1]])
    if words[0] == "percent":
        return f"{number:g}%"
    if "bytes" in words or name in _SIZE_NAMES:
        return size(number)
    if name in _SHARE_NAMES:
        return f"{round(number * 100, 1):g}%"
    if name == "per_second":
        return f"{number:,.0f} packets a second"
    if name in _COUNTED:
        plural = "" if number == 1 else "s"
        return f"{number:,.0f} {_COUNTED[name]}{plural}"
    return as_text(value)
