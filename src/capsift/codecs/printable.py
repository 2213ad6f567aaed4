"""Tells text from binary data."""

CONTROL_BYTES = bytes(byte for byte in range(32) if byte not in b"\t\n\v\f\r\x1b")
"""The bytes that do not occur in text."""


def printable(data: bytes) -> str | None:
    """Return the data as UTF-8 text, or None if it is binary."""
    if len(data.translate(None, CONTROL_BYTES)) < len(data):
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
