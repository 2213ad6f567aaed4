"""LDAP. A search counts as answered when its last result has come."""

from collections.abc import Iterator
from itertools import chain

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_REQUESTS = {0: "bind", 3: "search", 6: "modify", 8: "add", 10: "delete", 12: "rename", 14: "compare", 23: "extended"}
# The response that ends each of those requests, in the same order.
_FINAL_ANSWERS = (1, 5, 7, 9, 11, 13, 15, 24)
# Success, size limit exceeded, compare false and true, referral, SASL bind in progress, and no such object.
_ROUTINE_RESULTS = (0, 4, 5, 6, 10, 14, 32)
# Later versions of Wireshark have fields of their own for the results of a bind and of an extended operation.
_RESULT_FIELDS = ("ldap.resultCode", "ldap.bindResponse_resultCode", "ldap.extendedResponse_resultCode")


def read(frame: Frame) -> Iterator[Request | Answer]:
    # Only a final answer has a result code, so each takes the next of the frame's codes.
    results = chain.from_iterable(frame.numbers(field) for field in _RESULT_FIELDS)
    for message_id, operation in zip(frame.numbers("ldap.messageID"), frame.numbers("ldap.protocolOp"), strict=False):
        if operation in _REQUESTS:
            yield Request(_REQUESTS[operation], key=message_id)
        elif operation in _FINAL_ANSWERS:
            result = next(results, 0)
            error = "" if result in _ROUTINE_RESULTS else frame.name_of("ldap.resultCode", result)
            yield Answer(error, message_id)


TRANSACTION_PROTOCOLS.add("ldap", Protocol("ldap", ("ldap.messageID", "ldap.protocolOp", *_RESULT_FIELDS), read))
