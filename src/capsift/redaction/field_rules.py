"""Decides whether a field's value is a secret, given the field's name and kind, or is too ordinary to be one."""

from collections.abc import Collection
from urllib.parse import unquote

from capsift.content.field import DOCUMENT_KINDS, Field

from .harmless_base64 import encodes_a_name
from .harmless_captions import is_caption, is_worded
from .json_paths import json_path_of, keys_in
from .lazy_regexes import regex
from .secret_names import (
    SECOND_HALVES_OF_A_NAME,
    Suspicion,
    is_doubtful_password,
    is_plain_password,
    is_word_list,
    speaks_of_secret,
    suspicion_of,
    words_of,
)
from .value_shapes import UUID, is_opaque, is_prose, reads_as_words

_COOKIE_KINDS = ("cookie", "set-cookie")
_SHORTEST_TOKEN = 6
_SHORTEST_SECRET_COOKIE = 8
_SHORTEST_PIN = 4
_DIGITS_IN_CARD_CODE = 3
_MIN_WORD_IN_TEXT = 8
_MIN_DIGITS_IN_NUMBER = 6
_WALLET_PHRASE_LENGTHS = (12, 15, 18, 21, 24)

_COMMON_WORDS = frozenset(
    "true false null none undefined deleted delete expired unknown default enabled disabled required optional "
    "accepted declined rejected dismiss dismissed necessary anonymous desktop mobile include same-origin bearer "
    "string redacted [redacted] nocheck english standard".split()
)
_SWITCH_VALUES = frozenset("0 1 on off yes no y n".split())
# Inside an object named `token` or `password`, these keys hold the secret itself.
_KEYS_INSIDE_A_SECRET = frozenset("value val id access refresh raw plain new old current confirm first second".split())
# Under most other keys, a `code` is that of an error or a status.
_KEYS_AROUND_A_TYPED_CODE = ("otp", "totp", "pin")
# The names of cookies that hold a preference or a display name.
_PREFERENCE_COOKIE = regex(r"(?i)name|user|city|country|region|lang|locale|zone|currency|theme|plan|role|mode|view")
# Names of passwords that also label small numbers: a page's width (`pw`), a connector's pin or a status code.
_ALSO_A_NUMBER_NAME = regex(r"(?i)(?:pw|pass|pin|code)$")
_CARD_CODE_NAME = regex(r"(?i)(?:card|security)[_ -]?code$")
# One word of five or more characters, with both a letter and a digit.
_LETTERS_AND_DIGITS = regex(r"(?=.*\d)(?=.*[A-Za-z])[^\s(){}]{5,}")
# A path, perhaps after a scheme and a host. The group is the path with its query.
_RETURN_PATH = regex(r"(?:https?://[\w.:-]+)?(/[\w/.~:?&=#,%-]*)")
_PART_OF_PATH = regex(r"[^/?&=#]+")
# Such as `content-font-size1`, or the shortcut `Ctrl Shift ,`.
_KEY_OF_A_SETTING = regex(r"[a-z]{2,12}(?:[_.-][a-z]{2,12})+\d|(?:Ctrl|Alt|Shift|Accel|Cmd|Mod)[ +-].+")
# What follows a scheme in a challenge, `Bearer realm="Users"`, or in a sentence about `Bearer authentication`.
_NOT_CREDENTIALS = regex(r"(?:realm|error|scope)=.*|(?i:auth|token|scheme)[a-z]*")
_TYPED_CODE = regex(r"\d{4,10}")
# A backup code such as `ab12 cd34`.
_CODE_IN_GROUPS = regex(r"[a-z0-9]{4,5}(?: [a-z0-9]{4,5})+")
_TYPED_IN_A_FORM = ("form", "multipart")
# Letters other than capitals. BIP 39 writes accents and Japanese voicing marks as characters of their own.
_WALLET_WORD = r"(?:[^\W\dA-Z]|[\u0300-\u036f\u3099\u309a])+"
# Six or more such words, as in a wallet's recovery phrase.
_WORD_LIST = regex(rf"{_WALLET_WORD}(?:[\s,]+{_WALLET_WORD}){{5,}}")
# The number of a card, an account or a person, such as `536-90-4399` or `DE89 3704 0044`.
_IDENTITY_NUMBER = regex(r"[A-Za-z\d][A-Za-z\d ./+-]{5,41}")
# Words, a number, or a key such as `color_fondo` or `menu.inicio`.
_WORDS_OR_NUMBER = regex(r"[^\W\d]+(?:[ .'-][^\W\d]+)*|[A-Z]{0,4}-?[\d.-]+")
# What stands where a secret would: a URL without a query or a login, asterisks, or a template's variable.
_PLACEHOLDER = regex(r"\w+://[^?#@]*|[*•x]+|\$?\{.?\w+.?\}")
_ORDINARY = regex(
    _PLACEHOLDER.pattern
    + r"|/[a-z/_.-]*|\.?(?:[a-z][a-z0-9-]*\.)+[a-z]{2,6}"  # a path, a host
    + r"|@[a-z-]+/[a-z][a-z0-9.-]*"  # a package in a scope
    + r"|[A-Z][a-z]+/[A-Z][A-Za-z_]+|[a-z]{2}[_-][A-Za-z-]{2,7}"  # a time zone, a locale
    + r"|\d{4}-\d\d-\d\d[\dT:.+Z -]*|[\d.,:|x -]{1,13}"  # a date, a few numbers
)


def is_secret(field: Field, from_client: bool, sensitive_headers: Collection[str] = ()) -> bool:
    """Return whether the field's value is a secret.

    `from_client` says that a request holds it. A response often has a message under a secret's name, so there a value
    needs more evidence. `sensitive_headers` are the lower-case names of the headers whose values are always secret.
    """
    value = field.value
    if not value:
        return False
    follows_scheme = field.kind == "scheme"  # it is what follows `Bearer` or `Basic`
    if follows_scheme and not from_client and _NOT_CREDENTIALS.fullmatch(value):
        return False
    if field.kind == "header" or follows_scheme:
        header_name = field.steps[0].key
        if header_name in sensitive_headers:
            return value.lower() not in _COMMON_WORDS

    suspicion = _suspicion_of_field(field)
    if _is_cookie(field):  # it may be secret under any name
        return _is_credential(field, suspicion, from_client)
    if suspicion is None:
        return False
    if suspicion is Suspicion.NUMBER:
        return _is_identity_number(value)
    if suspicion is Suspicion.PHRASE:
        return _is_phrase(field, from_client)
    return _is_credential(field, suspicion, from_client)


def _is_cookie(field: Field) -> bool:
    """True for a cookie's value, and for what stands between its quotes."""
    if field.kind == "quoted":
        return field.steps[0].kind in _COOKIE_KINDS
    return field.kind in _COOKIE_KINDS


def _is_credential(field: Field, suspicion: Suspicion | None, from_client: bool) -> bool:
    """Return whether a cookie, or a value under the name of a password, a token or a key, is a secret.

    Free text, passwords, cookies, and tokens or keys each have their own rules. The first kind that fits decides.
    """
    if is_doubtful_password(field.name) and _has_ordinary_sense(field, from_client):
        return False
    if field.kind == "assigned":  # `name = value` in free text
        return _is_password_in_text(field, suspicion, from_client) or _is_key_in_text(field.value)
    if suspicion is Suspicion.PASSWORD:
        return _is_password(field, from_client)
    if field.value.lower() in _COMMON_WORDS:
        return False
    if suspicion is not Suspicion.TOKEN and _is_return_path(field.value):
        return False
    if _is_cookie(field):
        return _is_secret_cookie(field, suspicion)
    return _is_token_or_key(field, suspicion, from_client)


def _is_token_or_key(field: Field, suspicion: Suspicion | None, from_client: bool) -> bool:
    """Under a token's name most values count. Under an ambiguous one, only an opaque value or a typed code does."""
    value = field.value
    if suspicion is Suspicion.TOKEN:
        if not from_client and _spells_out_its_name(field):
            return False
        return _is_token(value, may_read_as_words=from_client)
    if not from_client and _KEY_OF_A_SETTING.fullmatch(value):
        return False
    return _is_opaque_key(field) or _is_typed_code(field)


def _spells_out_its_name(field: Field) -> bool:
    """True for a caption such as `"accessToken": "Access token"`."""
    return words_of(field.value) == words_of(field.name) and is_worded(field.value)


def _suspicion_of_field(field: Field) -> Suspicion | None:
    """Return what the field's name announces, with the key of the object or element around it where that matters."""
    keys = _keys_on_path(field)
    if len(keys) < 2:
        return suspicion_of(field.name)
    outer_key = keys[-2]
    name = field.name.lower()
    if name in SECOND_HALVES_OF_A_NAME:  # `{"card": {"number": …}}`
        return suspicion_of(_joined_name(outer_key, name))
    if name in _KEYS_INSIDE_A_SECRET:  # `{"token": {"value": …}}`
        return _inherited_suspicion(outer_key, name)
    if name == "code" and outer_key.lower() in _KEYS_AROUND_A_TYPED_CODE:  # `{"otp": {"code": …}}`
        return Suspicion.PASSWORD
    return suspicion_of(field.name)


def _keys_on_path(field: Field) -> list[str]:
    """Return the keys that lead to a JSON value, or the tags that lead to an XML element's text."""
    if field.kind == "xml":
        path = str(field.steps[-1].key)
        is_attribute = "@" in path
        return [] if is_attribute else path.split("/")
    return keys_in(json_path_of(field))


def _inherited_suspicion(outer_key: str, inner_key: str) -> Suspicion | None:
    """Return the outer key's suspicion, if it passes on to the inner key."""
    suspicion = suspicion_of(outer_key)
    if suspicion is Suspicion.AMBIGUOUS:
        return None
    if suspicion is Suspicion.NUMBER and inner_key == "id":  # the `id` under `iban` is no IBAN
        return None
    return suspicion


def _joined_name(outer_key: str, inner_key: str) -> str:
    """Return `card_number` for `cards` and `number`."""
    return f"{outer_key.removesuffix('s')}_{inner_key}"


def names_what_it_holds(key: str) -> bool:
    """Return whether this key of a list or an object may make a secret of a value inside it, as `tokens` or `cards`."""
    names = [key] + [_joined_name(key, half) for half in SECOND_HALVES_OF_A_NAME]
    return any(map(suspicion_of, names))


def _is_token(value: str, may_read_as_words: bool) -> bool:
    """Return whether a value under a token's name is one.

    With `may_read_as_words`, even prose or an ordinary value such as a path counts. That suits what a client sends,
    whereas a response may put a message under a token's name.
    """
    if len(value) < _SHORTEST_TOKEN:
        return False
    if may_read_as_words:
        return not _PLACEHOLDER.fullmatch(value)
    if is_prose(value):
        return False
    return value.isdecimal() or not _ORDINARY.fullmatch(value)


def _is_secret_cookie(field: Field, suspicion: Suspicion | None) -> bool:
    value = field.value
    if suspicion:
        return _is_token(value, may_read_as_words=False)
    if value.isalpha() and _PREFERENCE_COOKIE.search(field.name):
        return False
    return len(value) >= _SHORTEST_SECRET_COOKIE and not _ORDINARY.fullmatch(value)


def _is_opaque_key(field: Field) -> bool:
    """True for an opaque value under an ambiguous name.

    A UUID under `key` in JSON is a record's id, and a name in base64, as etcd sends its keys, only seems opaque.
    """
    is_record_id = field.kind in DOCUMENT_KINDS and field.name.lower() == "key" and UUID.fullmatch(field.value)
    if is_record_id or not is_opaque(field.value):
        return False
    return not _ORDINARY.fullmatch(field.value) and not encodes_a_name(field.value)


def _has_ordinary_sense(field: Field, from_client: bool) -> bool:
    """True if a name such as `clave` or `parola` here means a key or a word, and not a password.

    What a user submits under such a name is taken for a password.
    """
    if field.kind in _TYPED_IN_A_FORM:
        return False
    if from_client and field.kind in DOCUMENT_KINDS and field.value.isalnum():
        return False
    return bool(_WORDS_OR_NUMBER.fullmatch(field.value))


def _is_return_path(value: str) -> bool:
    """True for the page to which a login leads back. Base64 may start with a slash too, but is not made of words."""
    match = _RETURN_PATH.fullmatch(unquote(unquote(value)))  # a URL within a URL is escaped twice
    if not match:
        return False
    path = match[1]
    parts = _PART_OF_PATH.findall(UUID.sub("", path))
    return not any(map(is_opaque, parts)) and (path.islower() or reads_as_words(path))


def _is_typed_code(field: Field) -> bool:
    """True for a few digits under a name such as `auth_code`, `reset_code` or a bank's `tan`, but not `code` alone."""
    words = words_of(field.name)
    if not words:
        return False
    names_code = words[-1] == "tan" or (words[-1] == "code" and len(words) > 1)
    return names_code and bool(_TYPED_CODE.fullmatch(field.value))


def _is_identity_number(value: str) -> bool:
    digits = [character for character in value if character.isdecimal()]
    is_blank_form = len(set(digits)) == 1  # such as 000-00-0000
    return len(digits) >= _MIN_DIGITS_IN_NUMBER and not is_blank_form and bool(_IDENTITY_NUMBER.fullmatch(value))


def _is_phrase(field: Field, from_client: bool) -> bool:
    """Return whether the value is a recovery phrase or the answer to a security question.

    A list of six or more words is a phrase. An answer may be any text, so only what is plainly none is ruled out.
    """
    value = field.value
    if is_word_list(field.name):
        return _is_wallet_phrase(value)
    if _is_common(value) or _PLACEHOLDER.fullmatch(value):
        return False
    if _WORD_LIST.fullmatch(value) and value.isascii():
        return True
    is_unquoted_in_text = field.kind == "assigned" and not _is_quoted_in_text(field)
    if is_unquoted_in_text and len(value) < _MIN_WORD_IN_TEXT:
        return False
    return from_client or not is_caption(field)


def _is_wallet_phrase(value: str) -> bool:
    """True for a list of words. With capitals, as a phone types it, it must have a length that BIP 39 allows."""
    phrase = value.strip()  # one that was pasted or read from a file may end in a newline
    if len(phrase.split()) in _WALLET_PHRASE_LENGTHS:
        phrase = phrase.lower()
    return bool(_WORD_LIST.fullmatch(phrase))


def _is_quoted_in_text(field: Field) -> bool:
    """True for an `assigned` field that was read as a quoted string, as in `pw = "a b"`. Only those have a `via`."""
    return bool(field.via)


def _is_common(value: str) -> bool:
    return value.lower() in _COMMON_WORDS or value.lower() in _SWITCH_VALUES


def _is_password_in_text(field: Field, suspicion: Suspicion | None, from_client: bool) -> bool:
    """Return whether a value that is assigned in free text is a password.

    The bar is high, since prose is full of `password: required`. Under a password's name, a value counts if a client
    sent it in quotes, since it is then no part of a sentence, or if it mixes letters and digits. Under a name that can
    only mean a password, such as `dbPassword`, a long value of letters counts too, unless it is a caption.
    """
    if _is_common(field.value):
        return False
    is_quoted_by_client = from_client and _is_quoted_in_text(field)
    if suspicion is Suspicion.PASSWORD and (is_quoted_by_client or _LETTERS_AND_DIGITS.fullmatch(field.value)):
        return True
    return is_plain_password(field.name) and _is_password_of_letters(field)


def _is_key_in_text(value: str) -> bool:
    """True if a value that is assigned in free text is opaque. Scripts are full of `token: "identifier"`."""
    if _KEY_OF_A_SETTING.fullmatch(value) or _ORDINARY.fullmatch(value) or _is_return_path(value):
        return False
    # Code marks an identifier with a sign in front, as in `key: "_partition"` and `token: "@brackets"`.
    return is_opaque(value.lstrip("_@$"))


def _is_password_of_letters(field: Field) -> bool:
    """True for a long value of letters that is no caption. A short word is more likely prose, or a type's name."""
    value = field.value
    if len(value) < _MIN_WORD_IN_TEXT or not value.replace(" ", "").isalpha():
        return False
    return not is_caption(field)


def _is_password(field: Field, from_client: bool) -> bool:
    """Return whether a value under a password's name is one, and not a mask, a switch or a message."""
    value = field.value
    if not value.strip("*•") or value.lower() in ("true", "false", "null", "undefined"):
        return False
    if from_client and field.name.lower() in ("password", "passwd", "pwd"):
        return True
    if value.lower() in _SWITCH_VALUES:
        return False  # a check box
    if value.isdecimal() and len(value) < _SHORTEST_PIN and _ALSO_A_NUMBER_NAME.search(field.name):
        # So short a number is a secret only as a card's security code.
        return len(value) == _DIGITS_IN_CARD_CODE and bool(_CARD_CODE_NAME.search(field.name))
    return from_client or _is_password_in_response(field)


def _is_password_in_response(field: Field) -> bool:
    """Return whether a response's value under a password's name is one, and not a text for the user."""
    value = field.value
    if field.name.lower().endswith("codes") and _CODE_IN_GROUPS.fullmatch(value):
        return not speaks_of_secret(value)
    if value.lower() in _COMMON_WORDS or is_caption(field):
        return False
    # Under a name such as `password_mismatch` or `pin`, words in a response are a text for the user.
    return is_plain_password(field.name) or not is_worded(value)
