"""Compares two exchanges, field by field."""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.content.walk import descend, roots
from capsift.model import Exchange, Side

# Names of times, sizes and per-request ids, whole or as their last part. A lone `_` is jQuery's cache buster.
_ALWAYS_VARIES = re.compile(
    r"(?i)(?:^|[-_])(?:date|age|expires|etag|last-modified|content-length|traceparent|tracestate|baggage|cf-ray|nonce|"
    r"(?:request|trace|span|correlation|cf)[-_]?id|sentry-trace|idempotency-key|server-timing|(?:response|service)-time|"
    r"runtime|websocket-(?:key|accept)|timestamp|ts|iat|nbf|jti|report-to|ratelimit-re\w+)$|^_$"
)
_MULTIPART_BOUNDARY = re.compile(r"boundary=\S+")


class Difference(NamedTuple):
    side: Side
    where: str
    """The field's place, such as `header:accept` or `json:user.id`."""
    before: str | None
    """None if the first exchange lacks the field. The values of a repeated field are on a line each."""
    after: str | None


class ExchangeDiff(NamedTuple):
    differences: list[Difference]
    set_aside: list[str]
    """The side and place of each field that differs but is expected to, such as a date or a request id."""


def differences(
    before: Exchange, after: Exchange, sides: Iterable[Side], fresh_values: Collection[str] = ()
) -> ExchangeDiff:
    """Compare the given sides of two exchanges.

    `fresh_values` are values that are new in every run, such as tokens. A change from one to another is set aside.
    """
    diff = ExchangeDiff([], [])
    for side in sides:
        for field_name, difference in _changed_fields(before, after, side):
            if _is_expected(difference, field_name, fresh_values):
                diff.set_aside.append(f"{side} {difference.where}")
            else:
                diff.differences.append(difference)
    return diff


def _changed_fields(before: Exchange, after: Exchange, side: Side) -> Iterator[tuple[str, Difference]]:
    """Yield the name and the difference of each field that changed, came or went."""
    before_by_place = _fields_by_place(before, side)
    after_by_place = _fields_by_place(after, side)
    for where in before_by_place | after_by_place:
        fields_before = before_by_place.get(where, [])
        fields_after = after_by_place.get(where, [])
        difference = Difference(side, where, _joined_values(fields_before), _joined_values(fields_after))
        if difference.before != difference.after:
            fields = fields_before or fields_after
            yield fields[0].name, difference


def _is_expected(difference: Difference, field_name: str, fresh_values: Collection[str]) -> bool:
    """Return whether the field's value changes in every run. A field that came or went is never expected."""
    if difference.before is None or difference.after is None:
        return False
    are_both_fresh = difference.before in fresh_values and difference.after in fresh_values
    return are_both_fresh or bool(_ALWAYS_VARIES.search(field_name))


def _joined_values(fields: list[Field]) -> str | None:
    if not fields:
        return None
    return "\n".join(field.value for field in fields)


def _fields_by_place(exchange: Exchange, side: Side) -> dict[str, list[Field]]:
    by_place: dict[str, list[Field]] = defaultdict(list)
    if side == "request":
        by_place["method"].append(Field((), "method", exchange.method))
    else:
        by_place["status"].append(Field((), "status", str(exchange.status or "none")))
    for root in roots(exchange, side):
        for field in _comparable_fields(root):
            by_place[field.where].append(field)
    return dict(by_place)


def _comparable_fields(root: Field) -> Iterator[Field]:
    """Yield the leaves under a root, or the root as one value if it is a body without structure.

    A multipart boundary is left out of the content type, since each message has its own.
    """
    if root.content and decode(root.content).kind in ("text", "binary"):
        yield Field(root.steps, "", _text_or_checksum(root.content))
        return
    for node in descend([root]):
        field = node.field
        is_leaf_with_place = node.is_leaf and bool(field.steps)
        # A JWT is also compared whole, since its signature may be all that differs, and is in none of its claims.
        if is_leaf_with_place or Jwt.parse(field.value):
            if field.name == "content-type":
                field.value = _MULTIPART_BOUNDARY.sub("boundary=…", field.value)
            yield field


def _text_or_checksum(content: Content) -> str:
    if content.is_text:
        return content.text
    return f"{len(content.data)} bytes, CRC {zlib.crc32(content.data):08x}"
