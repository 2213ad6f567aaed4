"""Finds the request headers by which a server chose its response, from the recorded requests to one path."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

HeaderValues = dict[str, str]
"""By the header's name in lower case."""

# As in `listOrders` or `cart.add`. A value with a digit may as well be a counter, a time or a token.
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z_.:/#-]*")
# These choose the format or the language of a response, and not what is done.
_NEGOTIATION_PREFIXES = ("accept", "content-")


class Sample(NamedTuple):
    """A recorded exchange. `request` and `response` are only compared with those of other samples."""

    headers: HeaderValues
    request: Hashable
    """All of the request but its headers."""
    response: Hashable


def varying_headers(requests: Sequence[HeaderValues]) -> set[str]:
    """Return the headers whose value is not the same in all of the requests, or that only some of them have."""
    first, *others = requests
    return {name for other in others for name, _ in first.items() ^ other.items()}


def operation_headers(samples: Sequence[Sample]) -> list[str]:
    """Return the headers that name an operation.

    Such a header holds a plain name in every request, and tells apart two that are otherwise equal and got different
    responses.
    """
    found = []
    for name in samples[0].headers:
        if name.startswith(_NEGOTIATION_PREFIXES):
            continue
        always_holds_a_name = all(_PLAIN_NAME.fullmatch(sample.headers.get(name, "")) for sample in samples)
        if always_holds_a_name and _changes_the_response(name, samples):
            found.append(name)
    return found


def _changes_the_response(name: str, samples: Sequence[Sample]) -> bool:
    equal_requests: dict[Hashable, list[Sample]] = defaultdict(list)
    for sample in samples:
        equal_requests[sample.request].append(sample)
    for group in equal_requests.values():
        values = {sample.headers[name] for sample in group}
        responses = {sample.response for sample in group}
        if len(values) > 1 and len(responses) > 1:
            return True
    return False
