"""LDAP. A search counts as answered when its last result has come."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_REQUESTS = {0: "bind", 3: "search", 6: "modify", 8: "add", 10: "delete", 12: "rename", 14: "compare", 23: "extended"}
# The response that ends each of those requests, in the same order.
_FINAL_ANSWERS = (1, 5, 7, 9, 11, 13, 15, 24)
# Success, size limit exceeded, compare false and true, referral, SASL bind in progress, and no such object.
_ROUTINE_RESULTS = (0, 4, 5, 6, 10, 14, 32)
_RESULT_FIELD = "ldap.resultCode"
# Later versions of Wireshark have fields of their own for the results of a bind and of an extended operation.
_OWN_RESULT_FIELDS = {1: "ldap.bindResponse_resultCode", 24: "ldap.extendedResponse_resultCode"}
_RESULT_FIELDS = (_RESULT_FIELD, *_OWN_RESULT_FIELDS.values())


def read(frame: Frame) -> Iterator[Request | Answer]:
    # A frame may hold several messages, and each field lists the values of them all. Only final answers have result
    # codes, so the codes do not line up with the messages: each final answer takes the next unused one.
    unused_codes = {field: iter(frame.numbers(field)) for field in _RESULT_FIELDS}
    for message_id, operation in zip(frame.numbers("ldap.messageID"), frame.numbers("ldap.protocolOp"), strict=False):
        if operation in _REQUESTS:
            yield Request(_REQUESTS[operation], key=message_id)
        elif operation in _FINAL_ANSWERS:
            result = next(unused_codes[_result_field(frame, operation)], 0)
            error = "" if result in _ROUTINE_RESULTS else frame.name_of(_RESULT_FIELD, result)
            yield Answer(error, message_id)


def _result_field(frame: Frame, operation: int) -> str:
    """Return the field with this operation's result code: its own if the frame has that, or else the general one."""
    own_field = _OWN_RESULT_FIELDS.get(operation, "")
    return own_field if frame.all(own_field) else _RESULT_FIELD


TRANSACTION_PROTOCOLS.add("ldap", Protocol("ldap", ("ldap.messageID", "ldap.protocolOp", *_RESULT_FIELDS), read))
