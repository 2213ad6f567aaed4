"""Refuses a caller's unknown field or invalid display filter, and suggests what may have been meant."""

import re
from collections.abc import Iterable

from capsift.errors import InvalidParameter
from capsift.settings import Settings

from . import field_catalogue
from .capabilities import dry_run

_FIELD_NAME = re.compile(r"[\w.-]{1,200}", re.ASCII)
# How tshark's complaints about a display filter name the word that it does not know. `is n` is the start of both
# "foo.bar is neither a field nor a protocol name" and "is not ...".
_UNKNOWN_WORD_PATTERNS = (r'([\w.-]+)"? (?:is n|was unexpected)', r"not ([\w.-]+)$")


def check_fields(settings: Settings, names: Iterable[str]) -> None:
    """Raise InvalidParameter for a caller's field that tshark lacks."""
    for name in names:
        if not _is_known_field(settings, name):
            hint = field_catalogue.nearest(settings, name[:200])
            raise InvalidParameter(f"Wireshark has no field {name[:200]}.{hint}")


def _is_known_field(settings: Settings, name: str) -> bool:
    if not _FIELD_NAME.fullmatch(name):
        return False
    is_column = name.startswith("_ws.col.")  # not in the catalogue
    return is_column or field_catalogue.field_type(settings, name) is not None


def check_filter(settings: Settings, display_filter: str) -> None:
    """Raise InvalidParameter for a display filter that does not compile. It costs a start of tshark: 0.2 s."""
    finished = dry_run(settings, ["-Y", display_filter])
    if not finished.status:
        return
    reason = finished.stderr.removeprefix("tshark: ").partition("\n")[0].rstrip(".")
    word = _unknown_word(reason)
    hint = ""
    if word and not field_catalogue.field_type(settings, word):
        hint = field_catalogue.nearest(settings, word)
    raise InvalidParameter(f"The display filter is not valid: {reason}.{hint}")


def _unknown_word(complaint: str) -> str | None:
    for pattern in _UNKNOWN_WORD_PATTERNS:
        match = re.search(pattern, complaint)
        if match:
            return match[1]
    return None
