"""Two exchanges, field by field."""

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from capsift.content.decoders import decode
from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.content.walk import descend, roots
from capsift.model import Exchange, Side

_ALWAYS_VARIES = re.compile(
    r"(?i)(?:^|[-_])(?:date|age|expires|etag|last-modified|content-length|traceparent|tracestate|baggage|cf-ray|nonce|"
    r"(?:request|trace|span|correlation|cf)[-_]?id|sentry-trace|idempotency-key|server-timing|(?:response|service)-time|"
    r"runtime|websocket-(?:key|accept)|timestamp|ts|iat|nbf|jti|report-to|ratelimit-re\w+)$|^_$"
)
_BOUNDARY = re.compile(r"boundary=\S+")


class Difference(NamedTuple):
    side: Side
    where: str
    before: str | None
    after: str | None


def differences(
    before: Exchange, after: Exchange, sides: Iterable[Side], fresh_values: Collection[str] = ()
) -> tuple[list[Difference], list[str]]:
    """What differs, and the places that were set aside because they always do.

    `fresh_values` are those that are new in every run, such as the tokens of two separate logins.
    """
    found: list[Difference] = []
    set_aside: list[str] = []
    for side in sides:
        old, new = _values(before, side), _values(after, side)
        for where in {**old, **new}:
            was, now = (
                "\n".join(field.value for field in fields[where]) if where in fields else None for fields in (old, new)
            )
            if was == now:
                continue
            in_both = where in old and where in new
            if in_both and (_ALWAYS_VARIES.search(old[where][0].name) or (was in fresh_values and now in fresh_values)):
                set_aside.append(f"{side} {where}")
            else:
                found.append(Difference(side, where, was, now))
    return found, set_aside


def _values(exchange: Exchange, side: Side) -> dict[str, list[Field]]:
    line = {"method": exchange.method} if side == "request" else {"status": str(exchange.status or "none")}
    values = defaultdict(list, {name: [Field((), name, value)] for name, value in line.items()})
    for root in roots(exchange, side):
        if (content := root.content) and decode(content).kind in ("text", "binary"):
            whole = (
                content.text if content.is_text else f"{len(content.data)} bytes, CRC {zlib.crc32(content.data):08x}"
            )
            values[root.where].append(Field(root.steps, "", whole))
            continue
        for field, _, is_leaf in descend([root]):
            # A JWT's signature may be all that differs, and that is in none of its claims.
            if (is_leaf and field.steps) or Jwt.parse(field.value):
                field.value = _BOUNDARY.sub("boundary=…", field.value) if field.name == "content-type" else field.value
                values[field.where].append(field)
    return dict(values)
