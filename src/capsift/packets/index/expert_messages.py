"""Wireshark's expert messages. The index keeps only the errors in the frames that tshark was given."""

from capsift.packets.tshark.field_output import REPEAT_SEPARATOR

from .query_steps import with_tables

ERROR_LEVEL = 8
NOTE_LEVEL = 4

# Each message, with its level. A printed severity is the level shifted left by 20 bits.
_EACH_MESSAGE = f"""
SELECT frame,
    unnest(string_split(expert_messages, '{REPEAT_SEPARATOR}')) AS printed_text,
    TRY_CAST(unnest(string_split(expert_severities, '{REPEAT_SEPARATOR}')) AS INTEGER) >> 20 AS level
FROM printed_rows WHERE expert_messages NOT NULL
"""

# Each message, without what should not be shown of it.
_CLEANED = rf"""
SELECT frame,
    CASE level WHEN {NOTE_LEVEL} THEN 'note' WHEN {ERROR_LEVEL} THEN 'error' ELSE 'warning' END AS severity,
    printed_text
        -- tshark may have read only a shard of the capture, whose frame numbers are not the capture's.
        .regexp_replace('(?i)\bframe #?\d+', 'another frame', 'g')
        -- Checksum values may give a secret away, so `Bad FCS [should be 0x1a2b]` becomes `Bad FCS [should be …]`.
        .regexp_replace('(?i)((?:checksum|fcs|crc).*?)0x[0-9a-f]+(.*0x[0-9a-f]+)?', '\1…')
        -- Wireshark 4.4 quotes a pointer in its notes on HTTP/3 headers.
        .regexp_replace('bytes (0x)?[0-9A-Fa-f]{{6,16}} pos', 'bytes pos', 'g') AS message
FROM severe_enough ORDER BY ALL
"""


def expert_messages(printed: str, lowest_level: int) -> str:
    """Return a query for the `frame`, `severity` and `message` of each expert message from this level up.

    `printed` is SQL for rows of `frame`, `expert_messages` and `expert_severities`, as tshark prints them.
    """
    return with_tables(
        printed_rows=f"FROM {printed}",
        each_message=_EACH_MESSAGE,
        severe_enough=f"FROM each_message WHERE level >= {lowest_level}",
        select=_CLEANED,
    )
