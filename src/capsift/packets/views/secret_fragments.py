"""Locates parts of secrets in text that tshark printed.

A frame may carry only a part of a secret, and Wireshark cuts long labels short. A search for the whole finds neither.
"""

import re
from collections.abc import Iterator, Sequence

from capsift.framing.half_stream import Range
from capsift.redaction.finder import Span
from capsift.redaction.truncated_secrets import Remnants

from .masked_bytes import HIDDEN, SECRET, MaskedBytes

SHORTEST_DISTINCT_PART = 4
"""A shorter part of a secret could be anything, and is recognised only by the bytes around it."""

# Wireshark marks a label that it cut short. Depending on the version, the mark is at the label's start, after its
# title, or at the cut. `_MARK_ANYWHERE` tells only that the label was cut. `_MARK_AT_CUT` finds where the cut may be.
# It also takes exactly three dots for a mark, as in `Bearer ab...`, unless a space is before them.
_MARK_ANYWHERE = re.compile(r"\[truncated\]|\[…\]".encode())
_MARK_AT_CUT = re.compile(r" ?\[truncated\]| ?\[…\]|…|(?<![. ])\.\.\.(?!\.)".encode())
_MARKS_AFTER_PART = tuple(mark.encode() for mark in ("…", "...", " [truncated]", " […]"))
"""If the start of a secret is directly followed by one of these, its rest was cut off."""
_BIT_PATTERN = re.compile(rb"[01. ]*")
"""The bit pattern that starts a flag's label, such as "..1. ....". Its dots are not a truncation mark."""
_ENDING_BYTES = 8
"""How much of the text before a cut is looked for in the packet's bytes."""
_SHORTEST_POSSIBLY_CUT = 200
"""Text this long may have been cut without a mark: labels are cut at 240 bytes, and columns at 256 or more."""
_UNPRINTABLE_BYTE = re.compile(rb"[^ -~]")
_CONTEXT_BYTES = 4
# A label's value starts the text or follows "Title: ". It ends with the text, a line or a NUL, which may be escaped.
_AT_START_OF_VALUE = r"(?:^|(?<=: ))"
_AT_END_OF_VALUE = r"(?=$|\\[rn0]|[\r\n])"
# What stands before a value: a sign or a space, as it is or escaped, or nothing.
_BEFORE_A_VALUE = re.compile(rb"(?:^|[^A-Za-z0-9]|%[0-9A-Fa-f]{2}|\\[nrt0])\Z")


def cut_positions(text: bytes) -> list[int]:
    """Return the positions at which Wireshark may have cut the text."""
    positions = [mark.start() for mark in _MARK_AT_CUT.finditer(text) if mark.start() > 0]
    if len(text) >= _SHORTEST_POSSIBLY_CUT or _MARK_ANYWHERE.search(text):
        positions.append(len(text))
    return positions


def find_short_head(text: bytes, cut: int, sources: Sequence[MaskedBytes], remnants: Remnants) -> Iterator[Range]:
    """Yield the ranges just before `cut` that hold only the first one to three bytes of a secret.

    If the text before the cut occurs in the packet's bytes (`sources`), their masks decide: a mask has `SECRET` for
    each secret byte. Otherwise, if the text was likely cut, the start of any known secret (`remnants`) counts.
    """
    if _BIT_PATTERN.fullmatch(text, 0, cut):
        return
    ending = text[max(cut - _ENDING_BYTES, 0) : cut]
    masks: list[bytes] = []
    for source in sources:
        masks += source.masks_of(ending)
    if not masks and not _is_likely_cut(text):
        return
    sizes = _short_heads_in_masks(masks) if masks else _short_heads_that_start_a_value(ending, remnants)
    for size in sizes:
        yield cut - size, cut


def _short_heads_in_masks(masks: list[bytes]) -> list[int]:
    """Return the number of secret bytes at the end of each mask that ends in one to three of them."""
    sizes = [len(mask) - len(mask.rstrip(SECRET)) for mask in masks]
    return [size for size in sizes if 0 < size < SHORTEST_DISTINCT_PART]


def _short_heads_that_start_a_value(ending: bytes, remnants: Remnants) -> list[int]:
    """Return the size of each start of a known secret that `ending` ends in, if it is not the middle of a word."""
    return [size for size in remnants.short_heads(ending) if _BEFORE_A_VALUE.search(ending[:-size])]


def _is_likely_cut(text: bytes) -> bool:
    """Return whether there is a better sign of a cut than three dots, which ordinary text has too."""
    return len(text) >= _SHORTEST_POSSIBLY_CUT or bool(_MARK_ANYWHERE.search(text)) or "…".encode() in text


def find_long_part(text: bytes, secret: bytes) -> Iterator[Range]:
    """Yield the ranges of the text that hold this secret, either whole or up to a cut."""
    if len(secret) < SHORTEST_DISTINCT_PART:
        return
    as_printed = secret.decode(errors="replace").encode()  # tshark replaces the bytes that are not UTF-8
    head = as_printed[:SHORTEST_DISTINCT_PART]
    start = text.find(head)
    while start >= 0:
        matched = _common_prefix_length(as_printed, text[start : start + len(as_printed)])
        end = start + matched
        is_cut = end == len(text) or text.startswith(_MARKS_AFTER_PART, end)
        if matched == len(as_printed) or is_cut:
            yield start, end
        start = text.find(head, end)


def _common_prefix_length(one: bytes, other: bytes) -> int:
    length = 0
    for byte, other_byte in zip(one, other, strict=False):
        if byte != other_byte:
            break
        length += 1
    return length


def hide_parts(text: bytes, parts: list[Range], whole_secrets: list[Span]) -> str:
    """Hide the parts, except those inside `whole_secrets`, for which the redactor will put placeholders."""
    mask = bytearray(len(text))
    for part in parts:
        if not _is_inside_any(part, whole_secrets):
            start, end = _with_overlapping(part, whole_secrets)
            mask[start:end] = SECRET * (end - start)
    visible = MaskedBytes(text, bytes(mask)).visible_parts()
    return HIDDEN.join(part.decode(errors="replace") for part in visible)


def _is_inside_any(part: Range, secrets: list[Span]) -> bool:
    start, end = part
    return any(secret.start <= start and end <= secret.end for secret in secrets)


def _with_overlapping(part: Range, secrets: list[Span]) -> Range:
    """Widen the part to cover the secrets that it overlaps. With some bytes hidden, they would no longer be found."""
    start, end = part
    overlapping = [secret for secret in secrets if secret.start < end and secret.end > start]
    for secret in overlapping:
        start = min(start, secret.start)
        end = max(end, secret.end)
    return start, end


def hide_short_part(text: str, data: bytes, start: int, end: int) -> str:
    """Hide `data[start:end]` where it is a label's whole value, or has the same neighbours as in the packet.

    For the part `x` of the data `PASS x`, that is the `x` in "Data: x" and in "Request: PASS x", but not in "Text".
    """
    part = data[start:end].decode(errors="replace")
    as_printed = part.replace("\r", "\\r").replace("\n", "\\n")
    pattern = _AT_START_OF_VALUE + re.escape(as_printed) + _AT_END_OF_VALUE
    before, after = _printable_neighbours(data, start, end)
    if before or after:
        between_neighbours = f"(?<={re.escape(before)}){re.escape(part)}(?={re.escape(after)})"
        pattern += f"|{between_neighbours}"
    return re.sub(pattern, HIDDEN, text)


def _printable_neighbours(data: bytes, start: int, end: int) -> tuple[str, str]:
    """Return the few printable characters directly before `start`, and those directly after `end`."""
    preceding = data[max(start - _CONTEXT_BYTES, 0) : start]
    following = data[end : end + _CONTEXT_BYTES]
    before = _UNPRINTABLE_BYTE.split(preceding)[-1].decode().lstrip()
    after = _UNPRINTABLE_BYTE.split(following)[0].decode()
    return before, after
