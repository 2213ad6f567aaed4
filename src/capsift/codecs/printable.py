"""Tells text from binary data."""

CONTROL_BYTES = bytes(byte for byte in range(32) if byte not in b"\t\n\v\f\r\x1b")


def printable(data: bytes) -> str | None:
    """The text that these bytes spell in UTF-8, unless they are binary."""
    if len(data.translate(None, CONTROL_BYTES)) < len(data):
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
