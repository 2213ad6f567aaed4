"""The fields of the installed tshark, with their types and value names."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from capsift.errors import suggestion
from capsift.packets.index.tshark_fields import DETAIL_FIELDS
from capsift.settings import Settings

from . import programs
from .capabilities import cached_answer, dry_run
from .field_output import selected

# The lines of `tshark -G fields` have cells between tabs: F, title, name, type and more; or P, title and name.
_FIELD_IN_GLOSSARY = re.compile(rb"\nF\t[^\t\n]*\t([^\t\n]+\t\w+)")
_PROTOCOL_IN_GLOSSARY = re.compile(rb"\nP\t[^\t\n]*\t([^\t\r\n]+)")
_GLOSSARY_BATCH_BYTES = 1 << 18


def supported(settings: Settings, names: Sequence[str]) -> list[str]:
    """Return the fields among these that this tshark has, each once. One unknown field would abort a whole run."""

    def ask_for_unknown() -> str:
        try:
            dry_run(settings, ["-T", "fields", *selected(names)]).raise_if_failed()
        except programs.UnknownFields as error:
            return "\n".join(error.names)
        return ""

    unknown = set(cached_answer(settings, tuple(names), ask_for_unknown).split())
    return [name for name in dict.fromkeys(names) if name not in unknown]


def _catalogue(settings: Settings) -> str:
    """Return every field and protocol as a line of name, tab and type. A line feed comes before each line.

    It stays text, to be searched with patterns: a dict of 240,000 fields would take 40 MB.
    """

    def ask() -> str:
        entries = []
        with programs.started(settings, "tshark", ["-G", "fields"]) as tshark:
            while lines := tshark.stdout.readlines(_GLOSSARY_BATCH_BYTES):
                batch = b"\n" + b"".join(lines)
                entries += _FIELD_IN_GLOSSARY.findall(batch)
                entries += [name + b"\tFT_PROTOCOL" for name in _PROTOCOL_IN_GLOSSARY.findall(batch)]
            tshark.finish().raise_if_failed()
        return "\n" + b"\n".join(entries).decode(errors="replace")

    return cached_answer(settings, "fields", ask)


@contextmanager
def loading_field_types(settings: Settings) -> Iterator[None]:
    """Load what `field_type` needs in another thread, while the block runs. The first time, that runs tshark."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(copy_context().run, _catalogue, settings)  # `field_type` will meet any error again
        yield


def field_type(settings: Settings, name: str) -> str | None:
    """Return the field's type, such as FT_UINT16 or FT_BYTES; None for an unknown field."""
    match = re.search(f"\n{re.escape(name)}\t(\\w+)", _catalogue(settings))
    return match[1] if match else None


def value_names(settings: Settings, field: str) -> dict[int, str]:
    """Return Wireshark's names for the numbers of a field, which `-T fields` prints bare."""
    # `tshark -G values` is slow and huge, so the lines for all of the index's fields are cached from a single run.
    cached_together = DETAIL_FIELDS if field in DETAIL_FIELDS else (field,)
    # The cells of a line are V, field, number and name; or, for a range, R, field, first number, last number and name.
    # The pattern takes a range only if it holds a single number, such as 7 to 7.
    pattern = re.compile(
        rf"^[VR]\t{re.escape(field)}\t(?P<number>\w+)\t(?:(?P=number)\t)?(?P<name>[^\t\n]*)$", re.MULTILINE
    )
    names: dict[int, str] = {}
    for number, name in pattern.findall(_value_lines(settings, cached_together)):
        names.setdefault(int(number, 0), name)
    return names


def _value_lines(settings: Settings, field_names: Sequence[str]) -> str:
    """Return the lines of `tshark -G values` that are about these fields."""

    def ask() -> str:
        wanted = {name.encode() for name in field_names}
        kept_lines = []
        for line in programs.lines(settings, ["-G", "values"]):
            field_of_line = line[2:].partition(b"\t")[0]  # after the line's kind, a letter, and a tab
            if field_of_line in wanted:
                kept_lines.append(line)
        return b"\n".join(kept_lines).decode(errors="replace")

    return cached_answer(settings, ("values", field_names), ask)


def nearest(settings: Settings, name: str) -> str:
    """Return a sentence that suggests a similar field name, with a leading space, or "" if there is none."""
    current_name = re.sub(r"^ssl\b", "tls", name.lower())  # Wireshark renamed the protocol
    return suggestion(current_name, _candidates(_catalogue(settings), current_name))


def _candidates(catalogue: str, name: str) -> list[str]:
    """Return the names that a mistyped one could have meant."""
    protocol, _, rest = name.partition(".")
    if not rest:  # a name without a dot is a protocol's
        return re.findall(r"\n([^\t\n]+)\tFT_PROTOCOL", catalogue)
    of_same_protocol = re.findall(rf"\n({re.escape(protocol)}\.[^\t]+)", catalogue)
    if of_same_protocol:
        return of_same_protocol
    return re.findall(rf"\n([^\t.\n]+\.{re.escape(rest)})\t", catalogue)  # the same field of any protocol
