"""Keeps the arrival times of a streamed answer's first chunks, to measure the time to its first token."""

from collections.abc import Iterable
from itertools import islice

from capsift.model import Message

from .content_encoding import unpack
from .decoder_input import Content
from .decoders.streamed_answer import answer_framing_of

_MAX_ARRIVALS = 256
_MAX_UNPACKED = 4 << 20
# A compressed body is unpacked from its start again for each arrival, so timing stops after this many decoded bytes.
_MAX_TIMED_BYTES = 1 << 18


def arrivals_of(sent: bytes, coding: str, arrivals: Iterable[tuple[int, float]]) -> list[tuple[int, float]]:
    """Return how many decoded bytes had arrived at each time, for `Exchange.arrivals`.

    `sent` is the body, still compressed with `coding`. Each of `arrivals` is a count of those bytes, and a time in ms.
    """
    first_arrivals = islice(arrivals, _MAX_ARRIVALS)
    if not coding:
        return [(size, round(ms, 3)) for size, ms in first_arrivals]
    decoded_arrivals = []
    for sent_size, ms in first_arrivals:
        body_so_far = unpack(sent[:sent_size], coding, _MAX_UNPACKED, maybe_decoded=False)
        decoded_size = 0 if body_so_far.undecodable else len(body_so_far.data)
        decoded_arrivals.append((decoded_size, round(ms, 3)))
        if decoded_size > _MAX_TIMED_BYTES:
            break
    return decoded_arrivals


def may_be_answer(response: Message) -> bool:
    """Return whether the body may be a language model's streamed answer, so that its arrivals are worth keeping."""
    return bool(response.body.data and answer_framing_of(Content.of(response)))
