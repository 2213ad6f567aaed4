"""Redis. A command is a list of strings, of which only the name is kept."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_BLOCKING_COMMANDS = frozenset(
    "BLPOP BRPOP BRPOPLPUSH BLMOVE BLMPOP BZPOPMIN BZPOPMAX BZMPOP WAIT WAITAOF MONITOR PSYNC SYNC REPLCONF".split()
)
_STREAM_READS = ("XREAD", "XREADGROUP")
_COMMANDS_WITH_SUBCOMMANDS = frozenset("ACL CLIENT CLUSTER CONFIG DEBUG FUNCTION MEMORY OBJECT SCRIPT SLOWLOG".split())
# A cluster's redirections, and the request to send a script's text.
_ROUTINE_ERRORS = ("MOVED", "ASK", "NOSCRIPT")


def read(frame: Frame) -> Iterator[Request | Answer]:
    if not frame.from_client:
        error = frame.first("resp.error").partition(", with args")[0]
        yield Answer("" if error.startswith(_ROUTINE_ERRORS) else error)
        return
    words = [_word(value) for value in frame.all("resp.bulk_string.value")]
    if not words or not words[0]:
        return
    command = words[0]
    name_length = 2 if command in _COMMANDS_WITH_SUBCOMMANDS else 1
    name = " ".join(words[:name_length])
    may_block = command in _BLOCKING_COMMANDS or (command in _STREAM_READS and "BLOCK" in words)
    yield Request(name, f"{name} ?" if len(words) > name_length else name, may_block=may_block)


def _word(in_hex: str) -> str:
    """Return a string in upper case if it could be a command's name, and otherwise an empty one."""
    data = bytes.fromhex(in_hex) if in_hex.isalnum() else b""
    return data.decode().upper() if data.replace(b".", b"").replace(b"-", b"").isalpha() else ""


TRANSACTION_PROTOCOLS.add("redis", Protocol("resp", ("resp.bulk_string.value", "resp.error"), read))
