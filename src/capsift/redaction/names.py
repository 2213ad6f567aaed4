"""Which names of fields, headers and cookies announce a secret."""

import re
from enum import Enum
from functools import lru_cache


class Suspicion(Enum):
    PASSWORD = "password"
    """The value is secret however short it is."""
    TOKEN = "token"
    """The value is secret unless it is short or common."""
    AMBIGUOUS = "key"
    """Names such as `code` and `key` also label plain data, so the value is secret only if it is opaque."""


_PASSWORD_WORDS = "pass userpass newpass oldpass loginpass psw pswd pw pin otp totp cvv cvc".split()
_TOKEN_WORDS = (
    "token secret authorization authentication apikey appkey credential csrf xsrf jwt bearer sid "
    "sessionid sessid sessionkey accesskey privatekey secretkey authkey verifier assertion samlresponse"
).split()
_AMBIGUOUS_WORDS = "key code state auth session signature sig ticket".split()
_SUSPICION_OF_WORD = (
    dict.fromkeys(_PASSWORD_WORDS, Suspicion.PASSWORD)
    | dict.fromkeys(_TOKEN_WORDS, Suspicion.TOKEN)
    | dict.fromkeys(_AMBIGUOUS_WORDS, Suspicion.AMBIGUOUS)
)
# The longer words also count as the end of a name that is written without breaks, such as `csrfmiddlewaretoken`.
_ENDINGS = [word for word in _PASSWORD_WORDS + _TOKEN_WORDS if len(word) > 4]
# These count anywhere in a name.
PASSWORD_PATTERN = "passw(?:or)?[dt]|pwd|passphrase|passcode|密码|密碼|口令|パスワード|비밀번호|пароль"

# Last words that change nothing, as in `password_confirm`.
_QUALIFIERS = "confirm confirmation repeat again hash value new old field input text str string plain enc v".split()
# First and last words of a name that is only about a password, as in `show_password` and `password_hint`.
_FIRST_WORDS_OF_METADATA = frozenset(
    "show hide remember save has is use need needs require requires forgot boarding min max".split()
)
_LAST_WORDS_OF_METADATA = frozenset(
    "policy rule rules length hint label title placeholder strength type mode required enabled expired expires expiry "
    "age at date time url link page error errors message msg status level count id name passwordless".split()
)
# What comes before `key`, `code` or `state` decides what it is.
_BEFORE_HARMLESS_KEY = frozenset(
    "idempotency public publishable cache surrogate sort partition primary foreign websocket file object row".split()
)
_BEFORE_OPAQUE_CODE = frozenset("auth oauth authorization device relay access reset".split())
_BEFORE_TYPED_CODE = frozenset("pin pass otp totp sms mfa fa verify verification recovery backup security".split())
_BEFORE_OPAQUE_STATE = frozenset({"auth", "oauth", "relay"})

_LONGEST_NAME = 200
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SESSION_COOKIE_NAME = re.compile(
    r"(?i)sess(?:ion)?(?:[_.-]?(?:id|key|token))?$|(?:^|[_.-])(?:sid|auth|jwt|login)(?:$|[_.-])|token$"
)
_SHORTEST_SESSION_ID = 6

# The end of a suspect name: one of the words, perhaps in the plural, with qualifiers, a number or a closing bracket.
NAME_PATTERN = rf"(?:(?:{'|'.join(_SUSPICION_OF_WORD)})s?(?:[_-]?(?:id|{'|'.join(_QUALIFIERS)}))*\d*|(?:{PASSWORD_PATTERN})[\w$-]*)\]?"


def words_of(name: str) -> list[str]:
    """Return the words in lower case, whether the name is in camel case or has separators. Digits are left out."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=8192)
def suspicion_of(name: str) -> Suspicion | None:
    """Return what kind of secret the name announces. Its last word decides: `access_token` does, `token_type` not."""
    name = name[-_LONGEST_NAME:]
    words = words_of(name)
    while len(words) > 1 and words[-1] in _QUALIFIERS:
        words.pop()
    suspicion = _suspicion_of_last_words(words)
    if suspicion is None and re.search(PASSWORD_PATTERN, name, re.IGNORECASE):
        suspicion = Suspicion.PASSWORD
    if suspicion is Suspicion.PASSWORD and _is_metadata(words):
        return None
    return suspicion


def is_csrf(name: str) -> bool:
    return "csrf" in name.lower() or "xsrf" in name.lower()


def is_session_cookie(name: str, value: str) -> bool:
    if len(value) < _SHORTEST_SESSION_ID or is_csrf(name):
        return False
    return bool(_SESSION_COOKIE_NAME.search(name)) or value.startswith("eyJ")


def _is_metadata(words: list[str]) -> bool:
    return len(words) > 1 and (words[0] in _FIRST_WORDS_OF_METADATA or words[-1] in _LAST_WORDS_OF_METADATA)


def _suspicion_of_last_words(words: list[str]) -> Suspicion | None:
    if not words:
        return None
    last = words[-1]
    if last not in _SUSPICION_OF_WORD:
        last = last.removesuffix("s")
    if len(words) == 1:
        return _suspicion_of_ending(last) or _SUSPICION_OF_WORD.get(last)
    return _suspicion_of_pair(words[-2], last)


def _suspicion_of_pair(before: str, last: str) -> Suspicion | None:
    if before == "postman":  # Postman-Token only defeats caches
        return None
    if last == "key" and before in _BEFORE_HARMLESS_KEY:
        return None
    if last == "code" and before in _BEFORE_TYPED_CODE:
        return Suspicion.PASSWORD
    if last == "code" and before not in _BEFORE_OPAQUE_CODE:
        return None
    if last == "state" and before not in _BEFORE_OPAQUE_STATE:
        return None
    if last == "id" and before == "token":
        return Suspicion.AMBIGUOUS
    return _suspicion_of_ending(before + last) or _SUSPICION_OF_WORD.get(last)


def _suspicion_of_ending(text: str) -> Suspicion | None:
    for ending in _ENDINGS:
        if text.endswith(ending):
            return _SUSPICION_OF_WORD[ending]
    return None
