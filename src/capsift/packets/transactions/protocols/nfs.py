"""NFS 2, 3 and 4, whose calls and replies are those of ONC RPC.

tshark lists each field's values for the whole frame, so they are dealt out to its messages by how many each must have.
Where the numbers do not add up, a call goes without its name and a reply without its error, rather than with another's.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_CALL = 0
_NFS_PROGRAM = 100003
_NULL_PROCEDURE = 0
# Success, no such file, and version 4's "the same" and "not the same".
_ROUTINE_STATUSES = (0, 2, 10009, 10027)
_PROCEDURE_FIELDS = ("nfs.procedure_v4", "nfs.procedure_v3", "nfs.procedure_v2")
# The operations of version 4 that mostly serve another, the least telling first: SEQUENCE, PUTFH, SAVEFH, RESTOREFH,
# GETFH, PUTPUBFH, PUTROOTFH, GETATTR, VERIFY, NVERIFY, ACCESS, LOOKUPP and LOOKUP.
_AUXILIARY_OPERATIONS = (53, 22, 32, 31, 10, 23, 24, 9, 37, 17, 3, 16, 15)


class _Message(NamedTuple):
    xid: int
    is_call: bool
    procedure: int | None
    """None if it is unknown."""


def read(frame: Frame) -> Iterator[Request | Answer]:
    messages = _messages(frame)
    operations = _operations_of_each(frame, messages)
    statuses = _statuses_of_each(frame, messages, operations)
    for message, own_operations, own_statuses in zip(messages, operations, statuses, strict=True):
        if message.is_call:
            yield Request(_name(frame, message, own_operations), key=message.xid)
        else:
            yield Answer(_error(frame, own_statuses), message.xid)


def _messages(frame: Frame) -> list[_Message]:
    """Return the frame's messages, without those of the programs that share the connection: ACLs and callbacks.

    If any message lacks its program or procedure, the values cannot be dealt out. Then all are kept, with no procedure.
    """
    xids = frame.numbers("rpc.xid")
    kinds = frame.numbers("rpc.msgtyp")
    programs = frame.numbers("rpc.program")
    procedures = frame.numbers("rpc.procedure")
    # A reply whose call was not captured has no program and no procedure.
    are_all_known = len(programs) == len(procedures) == len(xids)
    if are_all_known:
        return [
            _Message(xid, kind == _CALL, procedure)
            for xid, kind, program, procedure in zip(xids, kinds, programs, procedures, strict=False)
            if program == _NFS_PROGRAM
        ]
    return [_Message(xid, kind == _CALL, procedure=None) for xid, kind in zip(xids, kinds, strict=False)]


def _operations_of_each(frame: Frame, messages: list[_Message]) -> list[list[int]]:
    """Return each message's operations. Versions 2 and 3 have none.

    In version 4, every procedure other than NULL is a COMPOUND, which is a list of operations.
    """
    compound_sizes = iter(frame.numbers("nfs.ops.count"))
    counts = [next(compound_sizes, 0) if _has_known_work(message) else 0 for message in messages]
    return _dealt_out(frame.numbers("nfs.opcode"), counts)


def _statuses_of_each(frame: Frame, messages: list[_Message], operations: list[list[int]]) -> list[list[int]]:
    """Return each message's statuses. A reply has one of its own, and one for each operation."""
    statuses = frame.numbers("nfs.status")
    if len(messages) == 1:
        return [statuses]
    counts = []
    for message, own_operations in zip(messages, operations, strict=True):
        has_status = _has_known_work(message) and not message.is_call
        counts.append(1 + len(own_operations) if has_status else 0)
    return _dealt_out(statuses, counts)


def _has_known_work(message: _Message) -> bool:
    """Return whether the procedure is known and is other than NULL, a ping that has no operations and no status."""
    return message.procedure not in (None, _NULL_PROCEDURE)


def _dealt_out(values: list[int], counts: list[int]) -> list[list[int]]:
    """Return the values in consecutive lists of these lengths, or empty lists if there are more or fewer."""
    if sum(counts) != len(values):
        return [[] for _ in counts]
    remaining = iter(values)
    return [list(islice(remaining, count)) for count in counts]


def _name(frame: Frame, call: _Message, operations: list[int]) -> str:
    """Return the name of the call's most telling operation, or else that of its procedure."""
    if operations:
        return frame.name_of("nfs.opcode", max(operations, key=_significance))
    for field in _PROCEDURE_FIELDS:
        if call.procedure is not None and call.procedure in frame.numbers(field):
            return frame.name_of(field, call.procedure)
    return "call"


def _significance(operation: int) -> int:
    if operation in _AUXILIARY_OPERATIONS:
        return _AUXILIARY_OPERATIONS.index(operation)
    return len(_AUXILIARY_OPERATIONS)


def _error(frame: Frame, statuses: list[int]) -> str:
    errors = [status for status in statuses if status not in _ROUTINE_STATUSES]
    return frame.name_of("nfs.status", errors[0]) if errors else ""


_RPC_FIELDS = ("rpc.xid", "rpc.msgtyp", "rpc.program", "rpc.procedure")
_FIELDS = (*_RPC_FIELDS, "nfs.ops.count", "nfs.opcode", "nfs.status", *_PROCEDURE_FIELDS)
TRANSACTION_PROTOCOLS.add("nfs", Protocol("nfs", _FIELDS, read))
