"""Makes a file's name from the traffic safe to write under, and tells whether it has an extension."""

import re

_SEPARATOR = re.compile(r"[/\\]")
_UNSAFE_CHARACTERS = re.compile(r"[^\w.+=@, -]+")
_WINDOWS_DEVICE = re.compile(r"(?i)(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)")
_LONGEST_STEM_BYTES = 120
_LONGEST_EXTENSION = 12


def has_extension(name: str) -> bool:
    return "." in name[-_LONGEST_EXTENSION:]


def safe_name(name: str) -> str:
    """Return one path component that means nothing special on any system, and is neither hidden nor an option."""
    base_name = _SEPARATOR.split(name.rstrip("/\\"))[-1]
    safe = _shortened(_UNSAFE_CHARACTERS.sub("_", base_name).strip(". -"))
    if _WINDOWS_DEVICE.match(safe):
        return f"_{safe}"
    return safe or "file"


def _shortened(name: str) -> str:
    """Return the name with its stem cut to the limit, and its extension kept."""
    stem, dot, extension = name.rpartition(".") if has_extension(name) else (name, "", "")
    short_stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore").rstrip(". ")
    return short_stem + dot + extension
