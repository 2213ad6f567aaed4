"""SMB 2 and 3. Encrypted messages show no command, and so give no transaction."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_CANCEL = 12
# Lock, Ioctl and Notify, which a server may rightly leave unanswered until something happens.
_WAITING_COMMANDS = (10, 11, 15)
_PENDING = 0x00000103
_LOWEST_ERROR = 0xC0000000
# These do not count as errors. A healthy client meets them all the time, as it probes for names, features and links, or
# reads a file to its end.
_ROUTINE_ERRORS = {
    0xC000000F,  # no such file
    0xC0000010,  # invalid device request
    0xC0000011,  # end of file
    0xC0000016,  # more processing required
    0xC0000034,  # name not found
    0xC000003A,  # path not found
    0xC00000BA,  # file is a directory
    0xC00000BB,  # not supported
    0xC0000120,  # cancelled
    0xC0000128,  # file closed
    0xC000019C,  # file system driver required
    0xC0000225,  # not found
    0xC0000275,  # not a reparse point
}


def read(frame: Frame) -> Iterator[Request | Answer]:
    return _requests(frame) if frame.from_client else _answers(frame)


def _requests(frame: Frame) -> Iterator[Request]:
    for message_id, command in zip(frame.numbers("smb2.msg_id"), frame.numbers("smb2.cmd"), strict=False):
        if command != _CANCEL:
            yield Request(frame.name_of("smb2.cmd", command), key=message_id, may_block=command in _WAITING_COMMANDS)


def _answers(frame: Frame) -> Iterator[Answer]:
    for message_id, status in zip(frame.numbers("smb2.msg_id"), frame.numbers("smb2.nt_status"), strict=False):
        if status == _PENDING:
            continue  # the final answer is still to come
        is_error = status >= _LOWEST_ERROR and status not in _ROUTINE_ERRORS
        error = frame.name_of("smb2.nt_status", status) if is_error else ""
        yield Answer(error, message_id)


TRANSACTION_PROTOCOLS.add("smb2", Protocol("smb2", ("smb2.msg_id", "smb2.cmd", "smb2.nt_status"), read))
