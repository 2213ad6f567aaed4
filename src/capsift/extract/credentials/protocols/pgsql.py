"""PostgreSQL logins: the password message."""

import re

from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, FieldExtractor

_MD5_RESPONSE = re.compile(r"md5[0-9a-f]{32}")


def _kind_of(secret: str) -> str:
    """Return "md5" for a hashed response to the server's challenge, and "password" for anything else."""
    return "md5" if _MD5_RESPONSE.fullmatch(secret) else "password"


LOGIN_EXTRACTORS.add("pgsql", FieldExtractor("pgsql", user_field="", password_field="pgsql.password", kind_of=_kind_of))
