"""Which names announce a secret."""

import re
from enum import Enum
from functools import lru_cache

from .patterns import bytes_pattern


class Suspicion(Enum):
    PASSWORD = "password"
    """Secret however short."""
    TOKEN = "token"
    """Secret unless short or common."""
    AMBIGUOUS = "key"
    """Names such as `code` and `key` also label plain data: secret only if the value is opaque."""


_WORDS = {
    Suspicion.PASSWORD: "pass userpass newpass oldpass loginpass psw pswd pw pin otp totp cvv cvc",
    Suspicion.TOKEN: "token secret authorization authentication apikey appkey credential csrf xsrf jwt bearer sid "
    "sessionid sessid sessionkey accesskey privatekey secretkey authkey verifier assertion samlresponse",
    Suspicion.AMBIGUOUS: "key code state auth session signature sig ticket",
}
_SUSPICION = {word: suspicion for suspicion, words in _WORDS.items() for word in words.split()}
# These also count as the end of a name written without breaks, such as `csrfmiddlewaretoken`.
_ENDINGS = tuple(word for word, kind in _SUSPICION.items() if len(word) > 4 and kind is not Suspicion.AMBIGUOUS)
# These count anywhere in a name.
_PASSWORD = "passw(?:or)?[dt]|pwd|passphrase|passcode|密码|密碼|口令|パスワード|비밀번호|пароль"
_QUALIFIERS = "confirm confirmation repeat again hash value new old field input text str string plain enc v".split()
_ASKS_ABOUT = frozenset(
    "show hide remember save has is use need needs require requires forgot boarding min max".split()
)
_TELLS_ABOUT = frozenset(
    "policy rule rules length hint label title placeholder strength type mode required enabled expired expires expiry "
    "age at date time url link page error errors message msg status level count id name passwordless".split()
)
_HARMLESS_KEYS = frozenset(
    "idempotency public publishable cache surrogate sort partition primary foreign websocket file object row".split()
)
_BEFORE_CODE = {
    **dict.fromkeys("auth oauth authorization device relay access reset".split(), Suspicion.AMBIGUOUS),
    **dict.fromkeys(
        "pin pass otp totp sms mfa fa verify verification recovery backup security".split(), Suspicion.PASSWORD
    ),
}
_SESSION_NAME = re.compile(
    r"(?i)sess(?:ion)?(?:[_.-]?(?:id|key|token))?$|(?:^|[_.-])(?:sid|auth|jwt|login)(?:$|[_.-])|token$"
)
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")

_NAME = rf"(?:(?:{'|'.join(_SUSPICION)})s?(?:[_-]?(?:id|{'|'.join(_QUALIFIERS)}))*\d*|(?:{_PASSWORD})[\w$-]*)\]?"
_QUOTE = r"""(?:\\*["']|&quot;)"""
# The name before its value, the name as a label, and what may wrap one.
_SIGNS = (
    rf"(?i:{_NAME}(?:{_QUOTE}?\s*[:=]|>|%22|%3[ad]|%5d|\s+\w+=))",
    rf"(?i:(?:name|id|property|key|type){_QUOTE}?\s*(?:[:=]\s*{_QUOTE}[\w\[\]:.$-]*{_NAME}{_QUOTE}|=\w*{_NAME}))",
    rf"(?i:[(\[>]\s*{_QUOTE}?[\w.-]*(?:{_PASSWORD}|token|secret)(?:{_QUOTE}\s*,|<))",
    r"""eyJ|(?i:bearer) |Basic |://[^/\s"]*@""",
)
MAY_HOLD_SECRET = bytes_pattern("|".join(_SIGNS))
"""Matches all text in which the walk could find a secret's name. Most bodies fail it, and are never parsed."""


def words_of(name: str) -> list[str]:
    """In lower case, whether the name is in camel case or has separators. Digits are left out."""
    return [word.lower() for word in _NAME_PARTS.findall(name)]


@lru_cache(maxsize=8192)
def suspicion_of(name: str) -> Suspicion | None:
    """The last word decides: `access_token` is a token, `token_type` is not."""
    name = name[-200:]
    words = words_of(name)
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    suspicion = _by_last_word(words)
    if suspicion is None and re.search(_PASSWORD, name, re.IGNORECASE):
        suspicion = Suspicion.PASSWORD
    is_only_about_one = len(words) > 1 and (words[0] in _ASKS_ABOUT or words[-1] in _TELLS_ABOUT)
    return None if suspicion is Suspicion.PASSWORD and is_only_about_one else suspicion


def is_csrf(name: str) -> bool:
    return "csrf" in name.lower() or "xsrf" in name.lower()


def is_session_cookie(name: str, value: str) -> bool:
    return len(value) >= 6 and not is_csrf(name) and (bool(_SESSION_NAME.search(name)) or value.startswith("eyJ"))


def _by_last_word(words: list[str]) -> Suspicion | None:
    before, last = ["", "", *words][-2:]
    last = last if last in _SUSPICION else last.removesuffix("s")
    if (last == "key" and before in _HARMLESS_KEYS) or before == "postman":  # Postman-Token only defeats caches
        return None
    if last in ("code", "state") and before:
        return _BEFORE_CODE.get(before) if last == "code" or before in ("auth", "oauth", "relay") else None
    if last == "id" and before == "token":
        return Suspicion.AMBIGUOUS
    return _SUSPICION.get(next((ending for ending in _ENDINGS if (before + last).endswith(ending)), last))
