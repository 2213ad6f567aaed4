"""Wireshark's expert messages. The index keeps only the errors in the frames that tshark was given."""

from capsift.packets.tshark.field_output import REPEAT_SEPARATOR

ERROR_LEVEL = 8
NOTE_LEVEL = 4


def expert_messages(printed: str, lowest_level: int) -> str:
    """Return a query for the `frame`, `severity` and `message` of each expert message from this level up.

    `printed` is SQL for rows of `frame`, `expert_messages` and `expert_severities`, as tshark prints them.
    """
    # The three replacements remove from a message:
    # - frame numbers, since they may count within a shard;
    # - checksum values, which may give a secret away;
    # - the pointer that Wireshark 4.4 quotes in its notes on HTTP/3 headers.
    return rf"""
    WITH each_message AS (
        -- A printed severity is the level shifted left by 20 bits.
        SELECT frame, unnest(string_split(expert_messages, '{REPEAT_SEPARATOR}')) AS message,
            TRY_CAST(unnest(string_split(expert_severities, '{REPEAT_SEPARATOR}')) AS INTEGER) >> 20 AS level
        FROM {printed} WHERE expert_messages NOT NULL
    )
    SELECT frame,
        CASE level WHEN {NOTE_LEVEL} THEN 'note' WHEN {ERROR_LEVEL} THEN 'error' ELSE 'warning' END AS severity,
        message.regexp_replace('(?i)\bframe #?\d+', 'another frame', 'g')
            .regexp_replace('(?i)((?:checksum|fcs|crc).*?)0x[0-9a-f]+(.*0x[0-9a-f]+)?', '\1…')
            .regexp_replace('bytes (0x)?[0-9A-Fa-f]{{6,16}} pos', 'bytes pos', 'g') AS message
    FROM each_message WHERE level >= {lowest_level} ORDER BY ALL
    """
