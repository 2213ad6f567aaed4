"""Redis. A command is a list of strings, of which the first one or two are its name."""

from collections.abc import Iterator
from itertools import pairwise

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_BLOCKING_COMMANDS = frozenset(
    "BLPOP BRPOP BRPOPLPUSH BLMOVE BLMPOP BZPOPMIN BZPOPMAX BZMPOP WAIT WAITAOF MONITOR PSYNC SYNC REPLCONF".split()
)
_UNANSWERED_COMMANDS = ("SHUTDOWN", "CLIENT REPLY")
_STREAM_READS = ("XREAD", "XREADGROUP")
_COMMANDS_WITH_SUBCOMMANDS = frozenset(
    "ACL CLIENT CLUSTER COMMAND CONFIG DEBUG FUNCTION MEMORY OBJECT SCRIPT SLOWLOG XGROUP".split()
)
# A cluster's redirections, the request to send a script's text, and a consumer group that exists already.
_ROUTINE_ERRORS = ("MOVED", "ASK", "NOSCRIPT", "BUSYGROUP")
# A client library tries these as it connects, and goes on without them if the server is too old.
_FEATURE_PROBES = frozenset(
    {("HELLO", "2"), ("HELLO", "3"), ("CLIENT", "SETINFO"), ("CLIENT", "MAINT_NOTIFICATIONS"), ("COMMAND", "DOCS")}
)
_UNSUPPORTED_ERRORS = ("ERR unknown", "ERR Unknown", "NOPROTO")
_LAST_REQUEST_HAD_PROBE = "probes"
"""A key of `frame.session`. Its value is yes or no."""


def read(frame: Frame) -> Iterator[Request | Answer]:
    if frame.from_client:
        yield from _request(frame)
        return
    errors = [error for error in frame.all("resp.error") if not _is_routine(error, frame)]
    # Redis quotes the arguments of an unknown command, which may be secrets.
    yield Answer(errors[0].partition(", with args")[0] if errors else "")


def _is_routine(error: str, frame: Frame) -> bool:
    """Return whether clients expect the error in normal use, so that it is not a failure."""
    is_declined_probe = error.startswith(_UNSUPPORTED_ERRORS) and frame.session.get(_LAST_REQUEST_HAD_PROBE) == "yes"
    return is_declined_probe or error.startswith(_ROUTINE_ERRORS)


def _request(frame: Frame) -> Iterator[Request]:
    """Yield one request for the frame. Of several commands in a pipeline, the first gives it its name."""
    # `as_sent` has the strings of all the frame's commands in one list, such as ["set", "a", "1", "get", "a"].
    as_sent = [_decoded(value) for value in frame.all("resp.bulk_string.value")]
    words = [text.upper() for text in as_sent]
    name = _command_name(words)
    if not name or name in _UNANSWERED_COMMANDS:
        return
    # All the words are searched, because a probe may come later in a pipeline.
    has_probe = name == "HELLO" or not _FEATURE_PROBES.isdisjoint(pairwise(words))
    frame.session[_LAST_REQUEST_HAD_PROBE] = "yes" if has_probe else "no"
    has_arguments = len(words) > len(name.split())
    statement = f"{name} ?" if has_arguments else name
    may_block = name in _BLOCKING_COMMANDS or (name in _STREAM_READS and "BLOCK" in words)
    yield Request(name, statement, may_block=may_block, full_statement=" ".join(as_sent))


def _command_name(words: list[str]) -> str:
    """Return the name that the words begin with, such as `GET` or `CONFIG SET`, or "" if they begin with none."""
    if not words or not _could_be_name(words[0]):
        return ""
    if words[0] in _COMMANDS_WITH_SUBCOMMANDS and len(words) > 1 and _could_be_name(words[1]):
        return f"{words[0]} {words[1]}"
    return words[0]


def _decoded(in_hex: str) -> str:
    """Return the text of a field of bytes. tshark writes `<MISSING>` for an empty one."""
    if not in_hex.isalnum():  # `<MISSING>`
        return ""
    return bytes.fromhex(in_hex).decode(errors="replace")


def _could_be_name(word: str) -> bool:
    letters = word.replace(".", "").replace("-", "").replace("_", "")
    return letters.isascii() and letters.isalpha()


TRANSACTION_PROTOCOLS.add("redis", Protocol("resp", ("resp.bulk_string.value", "resp.error"), read))
