"""Base64 and JWT."""

import re
from typing import Any, NamedTuple

from capsift.codecs.encodings.base64 import from_base64

from .json_content import parse_json
from .json_numbers import is_number

JWT_PATTERN = r"eyJ[\w-]{6,}={0,2}\.[\w-]{2,}={0,2}\.[\w-]*"
_JWT = re.compile(JWT_PATTERN, re.ASCII)


def _jwt_part(encoded: str) -> Any:
    data = from_base64(encoded) or b""
    return parse_json(data.decode("utf-8-sig", "surrogatepass"))


class Jwt(NamedTuple):
    header: dict[str, Any]
    claims: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Jwt | None":
        """The signature is not checked: we have no key."""
        if not _JWT.fullmatch(text):
            return None
        try:
            header, claims = map(_jwt_part, text.split(".")[:2])
        except ValueError:
            return None
        return cls(header, claims) if isinstance(header, dict) and isinstance(claims, dict) else None

    @property
    def expires(self) -> float | None:
        if not is_number(self.claims.get("exp")):
            return None
        expiry = float(str(self.claims["exp"]))  # by way of text, since a huge int would overflow
        if not 0 <= expiry < 2.5e14:
            return None
        return expiry / 1000 if expiry > 2.5e11 else expiry  # some issuers write milliseconds
