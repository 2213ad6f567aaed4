"""Recognises PostgreSQL, MySQL and Redis by a payload. Wireshark dissects each on its usual port alone."""

import re
from collections.abc import Callable
from typing import NamedTuple

# The first word of a common statement.
_SQL = rb"\s*(?i:select|insert|update|delete|begin|with|set) "
_POSTGRESQL_LOGIN = re.compile(
    rb"\0\0..\0\x03\0."  # a startup message's length, and protocol 3
    rb"(?:\w+\0[^\0]*\0)*?user\0"  # its names and values, up to the name `user`
    rb"|\0\0\0\x08\x04\xd2\x16[/0]\Z",  # or the whole of a request for TLS (/) or GSSAPI (0) encryption
    re.DOTALL,
)
# A Query, or a Parse with its statement's name.
_POSTGRESQL_STATEMENT = re.compile(rb"(?:Q\0\0..|P\0\0..[^\0]{0,63}\0)" + _SQL, re.DOTALL)
# A packet's length and number, and then protocol 10 with the server's version, or the command Query or Prepare.
_MYSQL_GREETING = re.compile(rb".\0\0\0\x0a\d{1,2}\.\d{1,2}\.\d[ -~]*\0", re.DOTALL)
_MYSQL_STATEMENT = re.compile(rb".\0\0\0[\x03\x16]" + _SQL, re.DOTALL)
# A reply can be a list of strings too, so the first string must be a common command.
_REDIS_COMMAND = re.compile(
    rb"\*\d\r\n\$\d\r\n(?i:auth|hello|client|command|ping|info|select|get|set|mget|hget|hset|hgetall|incr|del|eval"
    rb"|evalsha|multi|publish|lpush|rpush|blpop|brpop|xadd|keys|scan|exists)\r\n"
)


def _possible_starts() -> frozenset[bytes]:
    """Return the first four bytes of the likely messages. Most start with a length, or a letter and a length."""
    starts = set()
    for length in range(8, 256):
        starts.add(b"\0\0\0%c" % length)  # PostgreSQL's login, with a big-endian length
        # MySQL, with a little-endian length. The lengths 81 and 80 are the letters Q and P, so this also covers
        # PostgreSQL's Query and Parse of less than 256 bytes.
        starts.add(b"%c\0\0\0" % length)
    for high_byte in range(1, 8):
        starts.add(b"Q\0\0%c" % high_byte)  # PostgreSQL's Query of 256 bytes or more
        starts.add(b"P\0\0%c" % high_byte)  # and Parse
    for string_count in range(1, 10):
        starts.add(b"*%d\r\n" % string_count)  # a Redis command
    return frozenset(starts)


FIRST_BYTES = _possible_starts()
"""The first four bytes of the payloads that are worth passing to `recognise`."""


class Signature(NamedTuple):
    dissector: str
    is_from_server: bool
    matches: Callable[[bytes], object]


_SIGNATURES = (
    Signature("pgsql", False, _POSTGRESQL_LOGIN.match),
    Signature("pgsql", False, _POSTGRESQL_STATEMENT.match),
    Signature("mysql", True, _MYSQL_GREETING.match),
    Signature("mysql", False, _MYSQL_STATEMENT.match),
    Signature("resp", False, _REDIS_COMMAND.match),
)


def recognise(payload: bytes) -> Signature | None:
    """Return the signature that a TCP payload starts with, or None."""
    for signature in _SIGNATURES:
        if signature.matches(payload):
            return signature
    return None
