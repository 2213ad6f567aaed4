"""The SQLite file in which the segments of connections are recorded.

The payloads of plain TCP and UDP stay in the capture, and a connection's row holds *references* to them. Only what
tshark had to decrypt or unwrap is copied, into the table `segments`.
"""

import struct

VERSION = 4
"""Increase it whenever the tables change, or what is recorded in them."""

# `null_trailer` is set only for TLS with a NULL cipher. It is the size of the MAC after each record's plain text.
SCHEMA = """
CREATE TABLE connections (
    id INTEGER PRIMARY KEY, transport TEXT, number INTEGER, first_frame INTEGER, payload_bytes INTEGER,
    -- End 0 is the client, and end 1 the server.
    address0 TEXT, port0 INTEGER, address1 TEXT, port1 INTEGER, layers TEXT, null_trailer INTEGER,
    -- Each sender's references, by offset and then by frame. NULL if the payloads are in `segments`.
    references0 BLOB, references1 BLOB);
CREATE TABLE segments (
    connection INTEGER, layer INTEGER, sender INTEGER,
    frame INTEGER, time REAL, offset INTEGER, data BLOB, flags INTEGER, ack INTEGER, size INTEGER);
-- One row: an array with a `CONNECTION_ID` for each frame number.
CREATE TABLE carriers (connection_ids BLOB);
"""
INDEXES = """
CREATE INDEX in_order ON segments (connection, layer, sender, offset, frame);
CREATE INDEX by_frame ON segments (frame, connection);
CREATE INDEX by_first_frame ON connections (first_frame, payload_bytes);
CREATE INDEX by_number ON connections (transport, number);
CREATE INDEX by_port0 ON connections (port0);
CREATE INDEX by_port1 ON connections (port1);
"""

SEGMENT_REFERENCE = {
    "frame": "q",
    "time": "d",
    "offset": "q",
    "flags": "H",
    "has_ack": "?",
    "ack": "q",
    "size": "I",
    # Where the payload is: in which file of the capture, at what position, and how much of it was captured.
    "file": "I",
    "position": "q",
    "captured": "I",
}
"""The fields of one reference, with their types as both `struct` and numpy write them.

Those up to `size` give the fields of a `Segment`, apart from its data. Its `ack` is None unless `has_ack`.
"""

CONNECTION_ID = struct.Struct("=I")
"""An item of the array in `carriers`: the id of the connection that has a reference to the frame, or 0 if none has."""
