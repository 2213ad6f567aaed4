"""SNMP. A trap wants no answer, and is no request."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_REQUESTS = {"0": "get", "1": "get-next", "3": "set", "5": "get-bulk", "6": "inform"}
_RESPONSE, _REPORT = "2", "8"
_STATUS_NAMES = """noError tooBig noSuchName badValue readOnly genErr noAccess wrongType wrongLength wrongEncoding
wrongValue noCreation inconsistentValue resourceUnavailable commitFailed undoFailed authorizationError notWritable
inconsistentName""".split()
_STATUSES = {str(number): name for number, name in enumerate(_STATUS_NAMES)}
_SUCCESS, _NO_SUCH_NAME = "0", "2"
# The reports of version 3, by the counter that they name. The reports of an unknown engine and of a wrong time are left
# out: they are no errors, but the normal way in which a manager learns an agent's engine id and clock.
_REPORTED_ERRORS = {
    "1.3.6.1.6.3.15.1.1.1.0": "unsupported security level",
    "1.3.6.1.6.3.15.1.1.3.0": "unknown user name",
    "1.3.6.1.6.3.15.1.1.5.0": "wrong digest: the password or its algorithm is wrong",
    "1.3.6.1.6.3.15.1.1.6.0": "decryption error",
}


def read(frame: Frame) -> Iterator[Request | Answer]:
    """Yield the frame's message, with its request id as the key if that can be known.

    A repeat keeps its request id, but in version 3 it gets a new message id. An answer may show only the message id,
    which lies outside the encrypted part. So `frame.session` holds the key that each message id stands for.
    """
    kind = frame.first("snmp.data")  # empty if the message is encrypted
    message_id = frame.first("snmp.msgID")  # empty in versions 1 and 2
    request_id = frame.first("snmp.request_id")
    if not message_id and not request_id:
        return
    if _is_request(frame, kind):
        key = request_id or message_id
        if message_id:
            frame.session[message_id] = key
        yield Request(_REQUESTS.get(kind, "encrypted request"), key=key)
    elif kind in (_RESPONSE, _REPORT, ""):
        key = frame.session.pop(message_id, message_id or request_id)
        yield Answer(_error(frame, kind), key=key)


def _is_request(frame: Frame, kind: str) -> bool:
    if kind:
        return kind in _REQUESTS
    # Version 3 says outside a message's encrypted part whether it wants an answer.
    return frame.first("snmp.v3.flags.report") in ("1", "True")


def _error(frame: Frame, kind: str) -> str:
    if kind == _REPORT:
        return _REPORTED_ERRORS.get(frame.first("snmp.name"), "")
    status = frame.first("snmp.error_status")
    if status in (_SUCCESS, _NO_SUCH_NAME):  # version 1 ends each walk with noSuchName
        return ""
    return _STATUSES.get(status, status)


_FIELDS = ("snmp.data", "snmp.msgID", "snmp.request_id", "snmp.v3.flags.report", "snmp.error_status", "snmp.name")
TRANSACTION_PROTOCOLS.add("snmp", Protocol("snmp", _FIELDS, read))
