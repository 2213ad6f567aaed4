"""Whether a value is secret by its place, or too ordinary to be one."""

import re
from collections.abc import Collection

from capsift.content.field import Field

from .names import Suspicion, suspicion_of
from .patterns import UUID, is_opaque, is_prose

_COOKIES = ("cookie", "set-cookie")
_COMMON = frozenset(
    "true false null none undefined deleted delete expired unknown default enabled disabled required optional "
    "accepted declined rejected dismiss dismissed necessary anonymous desktop mobile include same-origin bearer "
    "string redacted [redacted] nocheck english standard".split()
)
_SWITCHES = frozenset("0 1 on off yes no y n".split())
# Under `token` or `password`, these keys hold the thing itself.
_PARTS_OF_A_SECRET = frozenset("value val id access refresh raw plain new old current confirm first second".split())
_PLAIN_COOKIE = re.compile(r"(?i)name|user|city|country|region|lang|locale|zone|currency|theme|plan|role|mode|view")
_PLACEHOLDER = re.compile(r"\w+://[^?#@]*|[*•x]+|\$?\{.?\w+.?\}")
_ORDINARY = re.compile(
    _PLACEHOLDER.pattern
    + r"|/[a-z/_.-]*|\.?(?:[a-z][a-z0-9-]*\.)+[a-z]{2,6}"  # a path, a host
    + r"|[A-Z][a-z]+/[A-Z][A-Za-z_]+|[a-z]{2}[_-][A-Za-z-]{2,7}"  # a time zone, a locale
    + r"|\d{4}-\d\d-\d\d[\dT:.+Z -]*|[\d.,:|x -]{1,13}"  # a date, a few numbers
)


def is_secret(field: Field, from_client: bool, sensitive_headers: Collection[str] = ()) -> bool:
    value, suspicion = field.value, _suspicion(field)
    in_cookie = field.kind in _COOKIES or (field.kind == "quoted" and field.steps[0].kind in _COOKIES)
    if field.steps and field.steps[0].key in sensitive_headers and field.kind in ("header", "scheme"):
        return bool(value) and value.lower() not in _COMMON
    if not value or (suspicion is None and not in_cookie):
        return False
    if field.kind == "assigned":
        return _is_secret_in_text(value, suspicion, from_client and bool(field.via))
    if suspicion is Suspicion.PASSWORD:
        return _is_password(field, from_client)
    if value.lower() in _COMMON:
        return False
    if suspicion is Suspicion.TOKEN or (in_cookie and suspicion):
        is_plain = _PLACEHOLDER.fullmatch(value) if from_client and not in_cookie else _is_plain(value)
        return len(value) >= 6 and not is_plain
    if in_cookie:
        is_word = value.isalpha() and _PLAIN_COOKIE.search(field.name)
        return len(value) >= 8 and not is_word and not _ORDINARY.fullmatch(value)
    is_record_id = UUID.fullmatch(value) and field.kind == "json" and field.name.lower() == "key"
    return is_opaque(value) and not is_record_id and not _ORDINARY.fullmatch(value)


def _suspicion(field: Field) -> Suspicion | None:
    path = field.steps[-1].key if field.steps else ""
    if field.name.lower() in _PARTS_OF_A_SECRET and isinstance(path, tuple):
        parents = [key for key in path if isinstance(key, str)][-2:-1]
        return next((found for found in map(suspicion_of, parents) if found is not Suspicion.AMBIGUOUS), None)
    return suspicion_of(field.name)


def _is_plain(value: str) -> bool:
    return is_prose(value) or bool(_ORDINARY.fullmatch(value) and not value.isdecimal())


def _is_secret_in_text(value: str, suspicion: Suspicion | None, is_deliberate: bool) -> bool:
    """Scripts and prose are full of `token: "identifier"` and `password: required`. What a client quotes is meant."""
    if suspicion is Suspicion.PASSWORD and value.lower() not in _COMMON | _SWITCHES:
        is_mixed = re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[^\s(){}]{5,}", value)
        if is_deliberate or is_mixed:
            return True
    return is_opaque(value) and not _ORDINARY.fullmatch(value)


def _is_password(field: Field, from_client: bool) -> bool:
    value, is_named_outright = field.value, field.name.lower() in ("password", "passwd", "pwd")
    if not value.strip("*•") or value.lower() in ("true", "false", "null", "undefined"):
        return False
    is_small_number = value.isdecimal() and len(value) < 4 and re.search(r"(?i)(?:pw|pass|pin|code)$", field.name)
    if not (from_client and is_named_outright) and (value.lower() in _SWITCHES or is_small_number):
        return False  # a check box, a page width, a connector's pin
    # In a response, the name is as likely to label a caption or a complaint about the password.
    is_caption = (
        is_prose(value) or (value.isalpha() and value.istitle()) or re.fullmatch(r"(?i)[a-z _-]*passw[a-z]*", value)
    )
    return from_client or not (is_caption or value in _COMMON)
