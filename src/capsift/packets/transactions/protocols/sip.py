"""SIP. A request counts as answered by its final response."""

from collections import deque
from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_LOWEST_FINAL_STATUS = 200
_LOWEST_ERROR_STATUS = 400
# The two challenges, busy, cancelled and declined.
_ROUTINE_STATUSES = (401, 407, 486, 487, 603)


def read(frame: Frame) -> Iterator[Request | Answer]:
    # Over TCP a frame may hold several messages, and tshark gives one list for each field. Every message has a Call-ID
    # and a CSeq, such as `2 INVITE`, but only requests have a method, and only responses a status. So a message is
    # taken for a request if its CSeq names the next unused method, and otherwise for a response.
    methods = deque(frame.all("sip.Method"))
    statuses = deque(zip(frame.numbers("sip.Status-Code"), frame.all("sip.Status-Line"), strict=False))
    for call_id, cseq in zip(frame.all("sip.Call-ID"), frame.all("sip.CSeq"), strict=False):
        key = (call_id, cseq)
        is_request = bool(methods) and methods[0] in cseq.split()
        if is_request:
            method = methods.popleft()
            if method != "ACK":  # an ACK gets no response
                yield Request(method, key=key, may_block=method == "INVITE")  # the phone rings meanwhile
            continue
        if statuses:
            status, line = statuses.popleft()
            if status >= _LOWEST_FINAL_STATUS:
                yield Answer(_error(status, line), key=key)


def _error(status: int, line: str) -> str:
    if status < _LOWEST_ERROR_STATUS or status in _ROUTINE_STATUSES:
        return ""
    return line.removeprefix("SIP/2.0 ")


_FIELDS = ("sip.Call-ID", "sip.CSeq", "sip.Method", "sip.Status-Code", "sip.Status-Line")
TRANSACTION_PROTOCOLS.add("sip", Protocol("sip", _FIELDS, read))
