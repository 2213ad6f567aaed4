"""PostgreSQL logins: the password message."""

import re

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

_MD5_RESPONSE = re.compile(r"md5[0-9a-f]{32}")


def _kind_of(secret: str) -> str:
    """The usual answer to the server's challenge is no password, though the password can be guessed from it."""
    return "md5" if _MD5_RESPONSE.fullmatch(secret) else "password"


LOGIN_EXTRACTORS.add("pgsql", FieldExtractor("pgsql", user_field="", password_field="pgsql.password", kind_of=_kind_of))
