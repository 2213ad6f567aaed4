"""Reads the user name and password in a URL, wherever the URL stands."""

import re
from collections.abc import Iterator

from capsift.content.form_syntax import unquote
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.value_shapes import is_opaque

from .label import Label, Standing, Text
from .quoting import as_text
from .scan_patterns import sign_starts

# For the fast scan: `://user:password@`, perhaps with escaped slashes; `jdbc:oracle:thin:user/`; and Go's `@tcp(`.
SIGNS = (
    r""":(?:\\*/){2}[^/\s"]*@""",
    r"jdbc:oracle:\w+:\w+\\*/|@(?:tcp|unix)\(",
)

_MAX_LOGIN = 256
_MIN_TOKEN_AS_USER = 16
_USER = rb"""://(?P<user>[^\s/:"'<>?#\\]{0,256}?)"""
# Drivers take a password up to the last `@` before the host, so it may hold one itself. It ends before a query,
# and before the next string of a list, as in `'//u:pw@db','ann@example.com'`.
_PASSWORD = rb"""(?P<password>(?:(?!\?[\w-]+=|',')[^\s/"<>\\]){0,512})"""
_HOST_START = rb"@[\w\[$%{/-]"
# `://user:password@h`. The user may be an e-mail address.
_LOGIN = regex(_USER + b":" + _PASSWORD + _HOST_START)
# `://user@h`
_USER_ALONE = regex(_USER + _HOST_START)
# `jdbc:oracle:thin:user/password@`, perhaps with the password in quotes.
_ORACLE_LOGIN = regex(rb"""jdbc:oracle:\w+:(?P<user>\w+)/"?(?P<password>[^\s"]{1,256})"?@""")
# What precedes `@tcp(host)` in the data source name of Go's MySQL driver.
_GO_LOGIN = regex(rb"""\b(?P<user>\w++):(?P<password>[^\s"'`]++)\Z""")
# These look like a login but are none: the `user:password` is a host and its port, and other text follows the URL.
_HOST_AND_PORT = regex(
    rb"""://localhost:\d{1,5}[?#,;]              # //localhost:8080,ann@example.com
       | ://[\w-]+(?:\.[\w-]+)+:\d{1,5}[?#,;]    # //a.test:8080,ann@example.com
       | ://[\w.-]+:\d{1,5}'                     # '//web:80','ann@example.com', where a quote ends the URL
    """,
    re.VERBOSE,
)
# What documentation writes in the place of a password, as in `postgres://user:password@host`.
_EXAMPLES = frozenset("password passwd pass pwd pw secret token".split())


def read(text: Text) -> Iterator[Label]:
    for start in sign_starts(SIGNS, text.data):
        login = _login_at(text.data, start)
        if login:
            password = login.groupdict().get("password", b"")
            yield from _labels(as_text(login["user"]), as_text(password))


def _login_at(data: bytes, sign_start: int) -> re.Match[bytes] | None:
    if data.startswith(b"@", sign_start):  # Go's `@tcp(` or `@unix(`, the only signs that follow their login
        return _GO_LOGIN.search(data, max(sign_start - _MAX_LOGIN, 0), sign_start)
    if _HOST_AND_PORT.match(data, sign_start):
        return None
    return (
        _LOGIN.match(data, sign_start) or _USER_ALONE.match(data, sign_start) or _ORACLE_LOGIN.match(data, sign_start)
    )


def _labels(user: str, password: str) -> Iterator[Label]:
    if is_token_as_user(user):
        yield Label("token", unquote(user), Standing.CREDENTIAL)
    if password and password.lower() not in _EXAMPLES:
        yield Label("password", unquote(password), Standing.CREDENTIAL)


def is_token_as_user(user: str) -> bool:
    """True for a user name that looks like a token. Git hosts and many APIs take one there."""
    return len(user) >= _MIN_TOKEN_AS_USER and "@" not in unquote(user) and is_opaque(user)
