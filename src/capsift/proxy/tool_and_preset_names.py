"""Matches the name of a proxy's tool or throttling preset, however the caller spells it."""

import re
from collections.abc import Collection

from capsift.errors import InvalidParameter, suggestion
from capsift.wording import echoed

_TOOL_ALIASES = {"blacklist": "blocklist", "whitelist": "allowlist", "mocks": "mock"}


def normalized_name(name: str) -> str:
    """Normalise a name for comparison, so that `Map Local`, `map_local` and `map-local` are equal."""
    plain = re.sub(r"[\s_-]", "", name.lower())
    return _TOOL_ALIASES.get(plain, plain)


def choose(what: str, wanted: str, known: Collection[str]) -> str:
    """Return the known name that `wanted` spells, or raise InvalidParameter. `what` is "tool" or "preset"."""
    for name in known:
        if normalized_name(name) == normalized_name(wanted):
            return name
    raise InvalidParameter(
        f"This proxy has no {what} {echoed(wanted)}.{suggestion(wanted, known)} Choose from: {', '.join(known)}."
    )
