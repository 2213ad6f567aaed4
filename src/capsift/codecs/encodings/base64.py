"""Base64."""

import base64
import binascii

_URL_ALPHABET = bytes.maketrans(b"-_", b"+/")


def from_base64(text: str | bytes) -> bytes | None:
    """Either alphabet, padded or not, wrapped or not; None if it is not base64."""
    try:
        return binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        data = text.encode("ascii", "replace") if isinstance(text, str) else text
    data = data.translate(_URL_ALPHABET, delete=b" \t\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(data + b"=" * (-len(data) % 4), strict_mode=True)
    except ValueError:
        return None


def to_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
