"""MQTT: what a client asks of its broker. The messages that the broker delivers are no requests."""

from collections.abc import Iterator
from itertools import chain

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

# The types of packet.
_CONNECT, _CONNACK, _PUBLISH, _PUBACK, _PUBREC, _PUBREL, _PUBCOMP = range(1, 8)
_SUBSCRIBE, _SUBACK, _UNSUBSCRIBE, _UNSUBACK, _PINGREQ, _PINGRESP, _DISCONNECT = range(8, 15)

_NUMBERED_REQUESTS = {_PUBLISH: "PUBLISH", _SUBSCRIBE: "SUBSCRIBE", _UNSUBSCRIBE: "UNSUBSCRIBE"}
_NUMBERED_ANSWERS = (_PUBACK, _PUBREC, _SUBACK, _UNSUBACK)
_ALWAYS_NUMBERED = range(_PUBACK, _UNSUBACK + 1)
_PING_KEY = "ping"

_LOWEST_ERROR = 0x80
_OLD_CONNACK_RESULT = "mqtt.conack.val"
"""Before MQTT 5, any result of a CONNECT but 0 is an error."""
_RESULT_FIELDS = {
    _CONNACK: (_OLD_CONNACK_RESULT, "mqtt.connack.reason_code"),
    _PUBACK: ("mqtt.puback.reason_code",),
    _PUBREC: ("mqtt.pubrec.reason_code",),
    _SUBACK: ("mqtt.suback.qos", "mqtt.suback.reason_code"),
    _UNSUBACK: ("mqtt.unsuback.reason_code",),
    _DISCONNECT: ("mqtt.disconnect.reason_code",),
}


def read(frame: Frame) -> Iterator[Request | Answer]:
    return _requests(frame) if frame.from_client else _answers(frame)


def _requests(frame: Frame) -> Iterator[Request]:
    for kind, number in _packets(frame):
        if kind == _CONNECT:
            yield Request("CONNECT")
        elif kind == _PINGREQ:
            yield Request("PINGREQ", key=_PING_KEY)
        elif kind in _NUMBERED_REQUESTS and number is not None:
            yield Request(_NUMBERED_REQUESTS[kind], key=number)


def _answers(frame: Frame) -> Iterator[Answer]:
    # tshark lists a frame's results together, and a packet may have none or several, so an error cannot be traced to
    # its packet. The errors of each type are handed out in order, one to each answer of that type.
    errors = {kind: _errors(frame, kind) for kind in _RESULT_FIELDS}
    for kind, number in _packets(frame):
        if kind == _CONNACK:
            yield Answer(next(errors[kind], ""))
        elif kind == _PINGRESP:
            yield Answer(key=_PING_KEY)
        elif kind in _NUMBERED_ANSWERS and number is not None:
            yield Answer(next(errors[kind], ""), key=number)
        elif kind == _DISCONNECT:
            # This ends the session, so it counts against the CONNECT, which is the only request without a key.
            for error in errors[kind]:
                yield Answer(f"disconnected later: {error}")


def _packets(frame: Frame) -> Iterator[tuple[int, int | None]]:
    """Yield the type of each MQTT packet in the frame, and its number. A PUBLISH with QoS 0 has none."""
    numbers = iter(frame.numbers("mqtt.msgid"))
    qualities = iter(frame.numbers("mqtt.qos"))
    for kind in frame.numbers("mqtt.msgtype"):
        if kind == _PUBLISH:
            is_numbered = next(qualities, 0) > 0
        else:
            is_numbered = kind in _ALWAYS_NUMBERED
        number = next(numbers, None) if is_numbered else None
        yield kind, number


def _errors(frame: Frame, kind: int) -> Iterator[str]:
    """Yield the name of each error in the frame's packets of this type."""
    for field in _RESULT_FIELDS[kind]:
        lowest_error = 1 if field == _OLD_CONNACK_RESULT else _LOWEST_ERROR
        for result in frame.numbers(field):
            if result >= lowest_error:
                yield frame.name_of(field, result)


_FIELDS = ("mqtt.msgtype", "mqtt.msgid", "mqtt.qos", *chain.from_iterable(_RESULT_FIELDS.values()))
TRANSACTION_PROTOCOLS.add("mqtt", Protocol("mqtt", _FIELDS, read))
