"""The tables of an exchange store."""

from enum import IntFlag
from typing import Any

import msgspec

TABLES = """
-- What listing and statistics need of each exchange. `gaps` holds the flags of `Missing`.
CREATE TABLE IF NOT EXISTS exchanges (
    idx INTEGER PRIMARY KEY, started REAL, method TEXT, url TEXT, host TEXT, path TEXT, template TEXT, operation TEXT,
    status INTEGER, failed INTEGER, mime TEXT, http_version TEXT, resource_class TEXT, priority INTEGER,
    duration_ms REAL, request_bytes INTEGER, response_bytes INTEGER, messages INTEGER, gaps INTEGER, error TEXT);
CREATE INDEX IF NOT EXISTS incomplete ON exchanges (gaps) WHERE gaps;

-- Each side's headers as lines of text, and the whole exchange but for its content as MessagePack.
-- The exchange's index is `idx`, whatever the record says.
CREATE TABLE IF NOT EXISTS heads (idx INTEGER PRIMARY KEY, request TEXT, response TEXT, record BLOB);

-- Each distinct body or WebSocket message. `readable` is its decoded text, where that differs from `data`.
CREATE TABLE IF NOT EXISTS bodies (
    id INTEGER PRIMARY KEY, digest BLOB, searchable INTEGER, readable BLOB, data BLOB);

-- Where each body occurs.
CREATE TABLE IF NOT EXISTS contents (
    idx INTEGER, side TEXT, number INTEGER, body INTEGER, PRIMARY KEY (idx, side, number)) WITHOUT ROWID;

-- Each secret, once for each name under which it travelled.
CREATE TABLE IF NOT EXISTS secrets (value TEXT, name TEXT, PRIMARY KEY (value, name)) WITHOUT ROWID;

-- The logins whose password is known by evidence, and not by its name.
CREATE TABLE IF NOT EXISTS logins (idx INTEGER, account TEXT, password TEXT, PRIMARY KEY (idx, password)) WITHOUT ROWID;

-- Each exchange in which a rule of `decrypt` found ciphertext, whole and as it was captured, as MessagePack.
CREATE TABLE IF NOT EXISTS captured (idx INTEGER PRIMARY KEY, record BLOB);

-- How many of an exchange's values had each outcome under each rule of `decrypt`.
CREATE TABLE IF NOT EXISTS decryptions (
    idx INTEGER, rule INTEGER, outcome TEXT, count INTEGER, PRIMARY KEY (idx, rule, outcome)) WITHOUT ROWID;

-- As MessagePack: the `StoreFacts` in the row `facts`, the forms that ask for a secret in the row `forms`, and what the
-- decryptor has learned in the row `evidence`.
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value BLOB);
"""

Row = tuple[Any, ...]

BODY = -1
"""The `contents.number` of an HTTP body. WebSocket messages are numbered from 0.

A text that a WebSocket streams in pieces is also stored joined, under the number `collector.JOINED_MESSAGES`.
"""


class Missing(IntFlag):
    """What the capture lacks of an exchange."""

    REQUEST_BODY = 1
    RESPONSE_BODY = 2
    REQUEST_CUT = 4
    RESPONSE_CUT = 8
    UNDECODABLE = 16
    TUNNEL = 32
    MALFORMED = 64
    IN_FLIGHT = 128
    START_INDEXED = 256
    """The capture has all of a large download, but the store only its start."""


class StoreFacts(msgspec.Struct):
    """What is known of the capture as a whole."""

    format: str = ""
    producer: str = ""
    notes: list[str] = []
    """What the reader could not read."""
    missing_files: list[str] = []
    """Bodies that should have been in files beside the capture."""
    failures: list[str] = []
    """A note on each reader or decoder that raised an exception while the store was built."""
    has_stripped_headers: bool = False
    """Whether the file says that cookies and credentials were removed from it."""
