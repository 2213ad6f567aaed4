"""NFS 2, 3 and 4, whose calls and replies are those of ONC RPC."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_CALL = 0
# Success, no such file, and version 4's "the same" and "not the same".
_ROUTINE_STATUSES = (0, 2, 10009, 10027)
_OPERATION_FIELDS = ("nfs.main_opcode", "nfs.procedure_v4", "nfs.procedure_v3", "nfs.procedure_v2")


def read(frame: Frame) -> Iterator[Request | Answer]:
    xids = frame.numbers("rpc.xid")
    for position, (xid, kind) in enumerate(zip(xids, frame.numbers("rpc.msgtyp"), strict=False)):
        if kind == _CALL:
            yield Request(_operation(frame, position), key=xid)
        else:
            # With several replies in a frame, tshark does not tell which one a status belongs to.
            yield Answer(_error(frame) if len(xids) == 1 else "", xid)


def _operation(frame: Frame, position: int) -> str:
    """Return the name of the call at this position in the frame. Which field has it depends on the NFS version."""
    for field in _OPERATION_FIELDS:
        numbers = frame.numbers(field)
        if position < len(numbers):
            return frame.name_of(field, numbers[position])
    return "call"


def _error(frame: Frame) -> str:
    errors = [status for status in frame.numbers("nfs.status") if status not in _ROUTINE_STATUSES]
    return frame.name_of("nfs.status", errors[0]) if errors else ""


TRANSACTION_PROTOCOLS.add("nfs", Protocol("nfs", ("rpc.xid", "rpc.msgtyp", "nfs.status", *_OPERATION_FIELDS), read))
