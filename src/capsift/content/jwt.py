"""JSON Web Tokens."""

import re
from typing import Any, NamedTuple

from capsift.codecs.encodings.base64 import from_base64

from .json_content import parse_json
from .json_numbers import is_number

JWT_PATTERN = r"eyJ[\w-]{6,}={0,2}\.[\w-]{2,}={0,2}\.[\w-]*"
"""Header, claims and signature in base64url. `eyJ` is how `{"` starts there."""

_JWT = re.compile(JWT_PATTERN, re.ASCII)
_LATEST_EXPIRY_S = 2.5e11  # near the year 9999


class Jwt(NamedTuple):
    header: dict[str, Any]
    claims: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Jwt | None":
        """Return None if the text is not a JWT. The signature is not checked, since a capture does not hold the key."""
        if not _JWT.fullmatch(text):
            return None
        encoded_header, encoded_claims, _ = text.split(".")
        try:
            header = _parse_part(encoded_header)
            claims = _parse_part(encoded_claims)
        except ValueError:
            return None
        if isinstance(header, dict) and isinstance(claims, dict):
            return cls(header, claims)
        return None

    @property
    def expires(self) -> float | None:
        """The claim `exp` in seconds since the epoch, or None if it is missing or out of range."""
        if not is_number(self.claims.get("exp")):
            return None
        expiry = float(str(self.claims["exp"]))  # by way of text, since a huge int would overflow
        if expiry > _LATEST_EXPIRY_S:
            expiry /= 1000  # some issuers write milliseconds
        if 0 <= expiry <= _LATEST_EXPIRY_S:
            return expiry
        return None


def _parse_part(encoded: str) -> Any:
    data = from_base64(encoded) or b""
    return parse_json(data.decode("utf-8-sig", "surrogatepass"))
