"""Kafka."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

# API keys, which give the type of a request.
_PRODUCE, _FETCH, _JOIN_GROUP, _SYNC_GROUP = 0, 1, 11, 14
# Produce gets no answer with acks=0. Fetch, JoinGroup and SyncGroup wait for data or for the group's other members.
_WAITING_REQUESTS = (_PRODUCE, _FETCH, _JOIN_GROUP, _SYNC_GROUP)


def read(frame: Frame) -> Iterator[Request | Answer]:
    return _requests(frame) if frame.from_client else _answers(frame)


def _requests(frame: Frame) -> Iterator[Request]:
    correlation_ids = frame.numbers("kafka.correlation_id")
    for correlation_id, api_key in zip(correlation_ids, frame.numbers("kafka.request_key"), strict=False):
        name = frame.name_of("kafka.request_key", api_key)
        yield Request(name, key=correlation_id, may_block=api_key in _WAITING_REQUESTS)


def _answers(frame: Frame) -> Iterator[Answer]:
    correlation_ids = frame.numbers("kafka.correlation_id")
    errors = [code for code in frame.numbers("kafka.error") if code]
    error = ""
    # With several answers in a frame, tshark does not tell which one an error belongs to.
    if errors and len(correlation_ids) == 1:
        error = frame.name_of("kafka.error", errors[0])
    for correlation_id in correlation_ids:
        yield Answer(error, correlation_id)


_FIELDS = ("kafka.correlation_id", "kafka.request_key", "kafka.error")
TRANSACTION_PROTOCOLS.add("kafka", Protocol("kafka", _FIELDS, read))
