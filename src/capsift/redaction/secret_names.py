"""Tells which names of fields, headers and cookies announce a secret.

`suspicion_of` judges one name. `secret_name_patterns` finds the same names in raw text.
Under a *telling* name, such as `password`, any value may be secret. An *ambiguous* one, such as `key`, also labels
plain data.
"""

from enum import Enum
from functools import lru_cache

from .lazy_regexes import regex
from .name_spellings import folded, names_of, words_in_any_script


class Suspicion(Enum):
    """The kind of secret that a name announces."""

    PASSWORD = "password"
    """The value is secret however short it is."""
    TOKEN = "token"
    """The value is secret unless it is short or common."""
    AMBIGUOUS = "key"
    """Names such as `code` and `key` also label plain data, so the value is secret only if it is opaque."""
    PHRASE = "phrase"
    """A recovery phrase or the answer to a security question, which is secret although it is words."""
    NUMBER = "number"
    """The number of a card, a bank account or a person."""


PASSWORD_WORDS = (
    "pass userpass newpass oldpass loginpass psw pswd pw oldpw newpw userpw rootpw bindpw pin otp totp cvv cvc "
    "requirepass"
).split()
TOKEN_WORDS = (
    "token secret authorization authentication apikey appkey credential csrf xsrf jwt bearer sid "
    "sessionid sessid sessionkey accesskey privatekey secretkey authkey verifier assertion samlresponse"
).split()
AMBIGUOUS_WORDS = "key code state auth session signature sig ticket tan".split()
_SUSPICION_OF_WORD = (
    dict.fromkeys(PASSWORD_WORDS, Suspicion.PASSWORD)
    | dict.fromkeys(TOKEN_WORDS, Suspicion.TOKEN)
    | dict.fromkeys(AMBIGUOUS_WORDS, Suspicion.AMBIGUOUS)
)
# The longer words also count as the end of a name that is written without breaks, such as `csrfmiddlewaretoken`.
_SUFFIX_WORDS = [word for word in PASSWORD_WORDS + TOKEN_WORDS if len(word) > 4]
# From `names.toml`, which explains each kind. A stem counts anywhere in a name.
_ANY_PASSWORD_STEM = "|".join(map(folded, names_of("password_stems")))
_PASSWORD_STEM = regex(_ANY_PASSWORD_STEM)
_PASSWORD_STEM_AT_END = regex(f"(?:{_ANY_PASSWORD_STEM})$")
_FOREIGN_PASSWORD_WORDS = frozenset(map(folded, names_of("password_words")))
_DOUBTFUL_PASSWORDS = frozenset(map(folded, names_of("doubtful_passwords")))
_WORD_LISTS = frozenset(names_of("word_lists"))
_SUSPICION_OF_KIND = {
    "codes": Suspicion.PASSWORD,
    "keys": Suspicion.TOKEN,
    "phrases": Suspicion.PHRASE,
    "word_lists": Suspicion.PHRASE,
    "numbers": Suspicion.NUMBER,
}


def _listed_names() -> dict[str, Suspicion]:
    """Return the *listed* names: those in `names.toml` of the kinds above, which count at the end of a name."""
    suspicions = {}
    for kind, suspicion in _SUSPICION_OF_KIND.items():
        for name in names_of(kind):
            suspicions[name] = suspicion
    return suspicions


SUSPICION_OF_LISTED_NAME = _listed_names()
_SUSPICION_OF_FOLDED_NAME = {folded(name): suspicion for name, suspicion in SUSPICION_OF_LISTED_NAME.items()}
_MAX_WORDS_IN_LISTED_NAME = 4
# Chinese, Japanese and Korean join words without a break: `短信验证码` ends with the listed `验证码`.
_FIRST_EAST_ASIAN_LETTER = "\u3040"
_EAST_ASIAN_NAMES = [name for name in _SUSPICION_OF_FOLDED_NAME if name[0] >= _FIRST_EAST_ASIAN_LETTER]
_EAST_ASIAN_NAME_AT_END = regex(f"(?:{'|'.join(_EAST_ASIAN_NAMES)})$")

# Last words that change nothing, as in `password_confirm`.
QUALIFIERS = "confirm confirmation repeat again hash value new old field input text str string plain enc v".split()
# Words that say which password is meant, or whose, as in `nueva_clave` and `db_password`.
_WHICH_PASSWORD = frozenset(
    QUALIFIERS
    + "current temp temporary initial default generated my your user admin root account login master app client".split()
    + "db database mysql postgres pg redis smtp mail ftp ssh ldap proxy wifi wlan wpa vpn keystore txt".split()
    + "nueva nuevo actual confirmar repetir nova atual nuova noua yeni eski tekrar baru lama nouveau neues".split()
)
# First and last words of a name that is only about a password, as in `show_password` and `password_hint`.
_FIRST_WORDS_OF_METADATA = frozenset(
    "show hide remember save has is use need needs require requires forgot boarding min max".split()
)
_LAST_WORDS_OF_METADATA = frozenset(
    "policy rule rules length hint label title placeholder strength type mode required enabled expired expires expiry "
    "age at date time url link page error errors message msg status level count id name passwordless".split()
)
# What comes before `key`, `code` or `state` decides what it is. A *typed* code is one that a person types in.
_BEFORE_HARMLESS_KEY = frozenset(
    "idempotency public publishable cache surrogate sort partition primary foreign websocket file object row".split()
)
BEFORE_OPAQUE_CODE = frozenset("auth oauth authorization device relay access reset".split())
# `fa` is what `words_of` leaves of `2fa`.
BEFORE_TYPED_CODE = frozenset("pin pass otp totp sms mfa fa verify verification recovery backup security".split())
BEFORE_OPAQUE_STATE = frozenset({"auth", "oauth", "relay"})

# Words that end in `id` but name no id. Any noun may be joined with `id`, so it is these exceptions that are listed.
_ONLY_ENDS_LIKE_ID = frozenset(
    "android droid valid invalid isvalid paid unpaid prepaid postpaid ispaid hybrid grid sendgrid plaid liquid fluid "
    "rapid solid squid void avoid forbid".split()
)

_LONGEST_NAME = 200
# A word in lower case or camel case, or an abbreviation in capitals.
_WORD = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Such as `PHPSESSID`, `connect.sid` or `access_token`.
_SESSION_COOKIE_NAME = regex(
    r"(?i)sess(?:ion)?(?:[_.-]?(?:id|key|token))?$|(?:^|[_.-])(?:sid|auth|jwt|login)(?:$|[_.-])|token$"
)
_SHORTEST_SESSION_ID = 6

SECOND_HALVES_OF_A_NAME = ("number", "answer", "phrase")
"""Keys that are judged together with the key around them: `card.number` is read as `card_number`."""


def words_of(name: str) -> list[str]:
    """Return the words in lower case, whether the name is in camel case or has separators. Digits are left out."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=8192)
def suspicion_of(name: str) -> Suspicion | None:
    """Return what kind of secret the name announces, if any.

    The last words decide, qualifiers aside: `access_token` announces one, and `token_type` does not. Failing that, a
    word for a password counts anywhere. A name that is only about a password, such as `password_hint`, announces none.
    """
    name = name[-_LONGEST_NAME:]
    words = _folded_words(name)
    while len(words) > 1 and words[-1] in QUALIFIERS:
        words.pop()
    suspicion = _suspicion_of_listed_name(words) or _suspicion_of_last_words(words)
    if suspicion is None and (_has_password_word(words) or is_doubtful_password(name)):
        suspicion = Suspicion.PASSWORD
    if suspicion is Suspicion.PASSWORD and _is_metadata(words):
        return None
    return suspicion


def is_doubtful_password(name: str) -> bool:
    """True for a name such as `clave` or `parola`, which means a password and also something ordinary."""
    return _core_of(name) in _DOUBTFUL_PASSWORDS


def is_plain_password(name: str) -> bool:
    """True for `password` or `dbPassword`, and not for `password_mismatch`, which is more likely a message's key."""
    core = _core_of(name)
    return core in _FOREIGN_PASSWORD_WORDS or core == "psk" or bool(_PASSWORD_STEM.fullmatch(core))


def ends_in_password(name: str) -> bool:
    """True for a compound that is written as one word, such as `Kundenpasswort` or `登录密码`."""
    words = _folded_words(name[-_LONGEST_NAME:])
    return len(words) == 1 and bool(_PASSWORD_STEM_AT_END.search(words[0]))


def is_word_list(name: str) -> bool:
    """True for `mnemonic` and `seed`, which are secret only as a wallet's list of words."""
    words = _folded_words(name)
    return bool(words) and words[-1].removesuffix("s") in _WORD_LISTS


def speaks_of_secret(text: str) -> bool:
    """True if the text has a word for a password, in any language, or ends in another name from `names.toml`."""
    words = _folded_words(text[:_LONGEST_NAME])
    if _has_password_word(words) or not _DOUBTFUL_PASSWORDS.isdisjoint(words):
        return True
    return _suspicion_of_listed_name(words) is not None


def is_word_for_id(word: str) -> bool:
    """True for `id`, `uuid` and `playerid`, and false for `valid`. The word must be in lower case."""
    return word.endswith("id") and word not in _ONLY_ENDS_LIKE_ID


def is_csrf(name: str) -> bool:
    return "csrf" in name.lower() or "xsrf" in name.lower()


def is_form_token(name: str) -> bool:
    """True for a CSRF token's name, and for the names that ASP.NET, Laravel and Rails give it."""
    return is_csrf(name) or name.lower().endswith("verificationtoken") or name in ("_token", "authenticity_token")


def is_session_cookie(name: str, value: str) -> bool:
    if len(value) < _SHORTEST_SESSION_ID or is_csrf(name):
        return False
    return bool(_SESSION_COOKIE_NAME.search(name)) or value.startswith("eyJ")  # a JWT, or other JSON in base64


def _folded_words(name: str) -> list[str]:
    """Return the words of a name in any script, in lower case and without accents."""
    return words_of(name) if name.isascii() else words_in_any_script(name)


def _core_of(name: str) -> str:
    """Return the name's words joined, without those that say which password it is: `clave` for `user[nueva_clave]`."""
    last_part = name[-_LONGEST_NAME:].rpartition("[")[2]
    return "".join(word for word in _folded_words(last_part) if word not in _WHICH_PASSWORD)


def _endings(words: list[str]) -> list[str]:
    """Return the last few words joined, longest first: `mypincode`, `pincode` and `code` for `my pin code`."""
    last_words = words[-_MAX_WORDS_IN_LISTED_NAME:]
    return ["".join(last_words[start:]) for start in range(len(last_words))]


def _has_password_word(words: list[str]) -> bool:
    if _PASSWORD_STEM.search("".join(words)):
        return True
    # An entry of `password_words` may be several words, and may end at any word of the name.
    for end in range(1, len(words) + 1):
        if not _FOREIGN_PASSWORD_WORDS.isdisjoint(_endings(words[:end])):
            return True
    return False


def _suspicion_of_listed_name(words: list[str]) -> Suspicion | None:
    """Return the suspicion of the longest listed name that the words end with."""
    for ending in _endings(words):
        suspicion = _SUSPICION_OF_FOLDED_NAME.get(ending) or _SUSPICION_OF_FOLDED_NAME.get(ending.removesuffix("s"))
        if suspicion:
            return suspicion
    if words and not words[-1].isascii():
        listed = _EAST_ASIAN_NAME_AT_END.search(words[-1])
        if listed:
            return _SUSPICION_OF_FOLDED_NAME[listed[0]]
    return None


def _is_metadata(words: list[str]) -> bool:
    """True for a name that is only about a password, such as `show_password` or `password_hint`."""
    return len(words) > 1 and (words[0] in _FIRST_WORDS_OF_METADATA or words[-1] in _LAST_WORDS_OF_METADATA)


def _suspicion_of_last_words(words: list[str]) -> Suspicion | None:
    """Judge a name by this module's English words, of which the last may be a plural."""
    if not words:
        return None
    last = words[-1]
    if last not in _SUSPICION_OF_WORD:  # `pass` is no plural
        last = last.removesuffix("s")
    if len(words) == 1:
        return _suspicion_of_suffix(last) or _SUSPICION_OF_WORD.get(last)
    before = "websocket" if words[-3:-1] == ["web", "socket"] else words[-2]  # as in `Sec-WebSocket-Key`
    return _suspicion_of_pair(before, last)


def _suspicion_of_pair(before: str, last: str) -> Suspicion | None:
    """Judge a name by its last two words: `sms_code` announces a secret, and `country_code` does not."""
    if last == "code" and before in BEFORE_TYPED_CODE:
        return Suspicion.PASSWORD
    if (before, last) == ("token", "id"):
        return Suspicion.AMBIGUOUS
    if _makes_ordinary(before, last):
        return None
    return _suspicion_of_suffix(before + last) or _SUSPICION_OF_WORD.get(last)


def _makes_ordinary(before: str, last: str) -> bool:
    """True if the word before the last shows that the name is for plain data, as in `sort_key` and `order_state`."""
    if before == "postman":  # Postman-Token only defeats caches
        return True
    if last == "key":
        return before in _BEFORE_HARMLESS_KEY
    if last == "code":
        return before not in BEFORE_OPAQUE_CODE
    if last == "state":
        return before not in BEFORE_OPAQUE_STATE
    return False


def _suspicion_of_suffix(joined_words: str) -> Suspicion | None:
    """Judge a name that is written without breaks, such as `csrfmiddlewaretoken`, by the word that it ends in."""
    for word in _SUFFIX_WORDS:
        if joined_words.endswith(word):
            return _SUSPICION_OF_WORD[word]
    return None
