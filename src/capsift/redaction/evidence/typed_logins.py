"""Picks the account name and the secrets that a user typed from the fields of a login, whatever they are called.

The `certainty` says how strong the evidence is that the request is a login at all: possible, likely or sure.
"""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from capsift.content.field import Field
from capsift.redaction.field_rules import is_secret
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import Suspicion, suspicion_of
from capsift.redaction.value_shapes import UUID

from .login_certainty import Certainty, is_operation, is_positional
from .login_words import names_account, names_ordinary_field, says_login
from .submissions import Submission

_MAX_TYPED_UNLESS_SURE = 4
_MAX_PASSWORD_LENGTH = 1024
_MIN_PASSWORD_LENGTH = 3
_MIN_LIKELY_PASSWORD_LENGTH = 6

_EMAIL = regex(r"[\w.+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.[a-zA-Z]{2,20}")
_ONE_TIME_CODE = regex(r"\d{4,8}")
# Values that a program sends, and that nobody types as an account name or a password.
_NOT_TYPED = regex(
    r"""(?i:true|false|null|none|undefined|yes|no|on|off)
      | \d{1,3} | 1\d{9}(?:\d{3})? | v?\d{1,4}(?:\.\d{1,4}){1,3}    # a small number, a timestamp, a version
      | [a-z]{2}(?:[_-][A-Z][A-Za-z]{1,3})?                         # a locale
      | [A-Z][a-z]+/[A-Z][A-Za-z_]+ | \d{4}-\d\d-\d\d[\dT:.+Z -]*   # a time zone, a date
      | \{.*:.*\} | \[.*\] | ".*" | \d{14,}                         # data; a number too long to type
      | [a-z]+://\S* | /(?:[a-z][\w./-]*)?(?:[?\#]\S*)?             # a URL, a path
      | \$(?:undefined|[K@][0-9a-f]{1,3}) | [*•]+                   # a reference between an action's arguments; a mask
    """,
    re.VERBOSE,
)
# Punctuation, other than that of paths, addresses and dates.
_SYMBOL = regex(r"[^\w\s./:,@-]")


class TypedLogin(NamedTuple):
    account: str
    secrets: list[Field]
    """What was typed beside the account name and is not named as a secret. The likeliest password comes first."""
    has_named_password: bool

    @property
    def likeliest_password(self) -> Field:
        return self.secrets[0]

    @property
    def secrets_by_their_look(self) -> list[Field]:
        """The secrets that still count when another field is known to be the password, such as a one-time code."""
        return [field for field in self.secrets if _is_code_or_strong_password(field) and field.value != self.account]


def typed_login(submission: Submission, certainty: Certainty, presets: Collection[str]) -> TypedLogin | None:
    """Return the account name and the secrets that the user typed, or None if the values do not fit a login.

    `presets` are the names of the fields that the page filled in, such as hidden ones.
    """
    fields = [field for field in submission.fields if field.value and field.name not in presets]
    account, typed = _account_and_typed(fields, submission, certainty)
    has_named_password = any(map(_is_named_password, fields))
    if has_named_password:
        secrets = _secrets_beside_password(account, typed, certainty)
    elif account:
        secrets = _secrets_beside_account(account, typed, certainty)
    elif len(typed) > 1:
        account = _account_by_position(typed)
        secrets = _secrets_beside_guessed_account(account, typed, certainty)
    else:
        secrets = _secrets_without_account(typed, certainty)
    if not secrets:
        return None
    secrets.sort(key=lambda field: _looks_like_password(field.value), reverse=True)
    return TypedLogin(account.value if account else "", secrets, has_named_password)


def _account_and_typed(
    fields: list[Field], submission: Submission, certainty: Certainty
) -> tuple[Field | None, list[Field]]:
    """Return the account's field and all the typed fields, among which the account's field is too.

    The account's field is None if neither a field's name nor an e-mail address shows which one it is.
    """
    typed = [field for field in fields if _may_be_typed(field, submission)]
    account = _account_among(typed)
    if account:
        return account, typed
    # If a sure login has only one typed value, that is the password, and the account may be a number under `id`.
    if len(typed) == 1 and certainty is Certainty.SURE:
        account_id = _id_among(fields)
        if account_id:
            return account_id, [account_id, *typed]
    return None, typed


def _secrets_beside_password(account: Field | None, typed: list[Field], certainty: Certainty) -> list[Field]:
    """Return the further secrets of a login whose password is known by its name, such as a one-time code."""
    if certainty is not Certainty.SURE:
        return []
    return [field for field in _possible_secrets(account, typed) if _is_code_or_strong_password(field)]


def _secrets_beside_account(account: Field, typed: list[Field], certainty: Certainty) -> list[Field]:
    """Return the secrets among the typed values. The less sure the login, the more they must look like passwords.

    In a sure login, every possible secret counts. Any other login must have few typed values, and its secrets must look
    like passwords. If a likely login has just one possible secret, a one-time code or a long enough word will do.
    """
    others = _possible_secrets(account, typed)
    if certainty is Certainty.SURE:
        return others
    if len(typed) > _MAX_TYPED_UNLESS_SURE:
        return []
    if certainty is Certainty.LIKELY and len(others) == 1:
        return [field for field in others if _may_be_lone_secret(field.value) and " " not in field.value]
    return [field for field in others if _looks_like_password(field.value)]


def _secrets_beside_guessed_account(account: Field, typed: list[Field], certainty: Certainty) -> list[Field]:
    """Return the secrets among the typed values, where the account name is known only by its position.

    In a sure login, every possible secret counts. Any other login needs few typed values and a plausible account name,
    and only its first possible secret can count.
    """
    others = _possible_secrets(account, typed)
    if certainty is Certainty.SURE:
        return others
    fits_a_login = len(typed) <= _MAX_TYPED_UNLESS_SURE and account.value[0].isalpha()
    if fits_a_login and _starts_with_clear_password(others, certainty):
        return others[:1]
    return []


def _starts_with_clear_password(possible_secrets: list[Field], certainty: Certainty) -> bool:
    """True if the first possible secret is a strong password, and its place supports that.

    The place does so if the field is an unnamed argument of a call, or is the only possible secret of a likely login.
    """
    if not possible_secrets:
        return False
    first = possible_secrets[0]
    is_only_choice = certainty is Certainty.LIKELY and len(possible_secrets) == 1
    return _is_strong_password(first.value) and (is_positional(first) or is_only_choice)


def _secrets_without_account(typed: list[Field], certainty: Certainty) -> list[Field]:
    """Return the lone typed value of a sure login, if it is a one-time code or long enough for a password."""
    if certainty is not Certainty.SURE:
        return []
    return [field for field in _possible_secrets(None, typed) if _may_be_lone_secret(field.value)]


def _is_named_password(field: Field) -> bool:
    return suspicion_of(field.name) is Suspicion.PASSWORD and is_secret(field, from_client=True)


def _id_among(fields: list[Field]) -> Field | None:
    for field in fields:
        if field.name.lower() == "id":
            return field
    return None


def _may_be_typed(field: Field, submission: Submission) -> bool:
    """True if a user may have typed the value as an account name, or as a secret that its name does not announce."""
    value = field.value
    fits_an_input_box = len(value) <= _MAX_PASSWORD_LENGTH and "\n" not in value
    is_framework_field = field.name.startswith("$")  # such as `$ACTION_KEY` in a Next.js form
    if not fits_an_input_box or is_framework_field:
        return False
    if names_account(field.name):
        return True
    return not _is_set_by_program(value) and not _is_explained_by_name(field, submission)


def _is_set_by_program(value: str) -> bool:
    """True for a value such as `true`, a date, a UUID or the caption of the login button."""
    if len(value) < _MIN_PASSWORD_LENGTH or _NOT_TYPED.fullmatch(value) or UUID.fullmatch(value):
        return True
    return says_login(value) and value.replace(" ", "").isalpha()


def _is_explained_by_name(field: Field, submission: Submission) -> bool:
    """True if the field is already known as an operation, a password, a token or an ordinary one such as `locale`."""
    if is_operation(field, submission) or suspicion_of(field.name) in (Suspicion.PASSWORD, Suspicion.TOKEN):
        return True
    may_hold_account = field.name.lower() == "name"  # though it is listed as an ordinary field
    return names_ordinary_field(field.name) and not may_hold_account


def _account_among(typed: list[Field]) -> Field | None:
    """Return the first field that is named like an account or, failing that, holds an e-mail address."""
    for field in typed:
        if names_account(field.name):
            return field
    for field in typed:
        if _EMAIL.fullmatch(field.value):
            return field
    return None


def _account_by_position(typed: list[Field]) -> Field:
    """Guess the account name: the value just before a strong password, else the first that is not one."""
    for field, following in pairwise(typed):
        if _is_strong_password(following.value) and not _is_strong_password(field.value):
            return field
    for field in typed:
        if not _is_strong_password(field.value):
            return field
    return typed[0]


def _possible_secrets(account: Field | None, typed: list[Field]) -> list[Field]:
    """Return the typed fields that may hold a secret: all but the account name and other names."""
    others = []
    is_before_account = account is not None
    for field in typed:
        if field is account:
            is_before_account = False
            continue
        is_a_name = names_account(field.name) or field.name.lower() == "name"
        # In `login("shop", "bob", "…")`, the argument before the account name is a database or a realm.
        is_realm = is_before_account and is_positional(field) and not _is_strong_password(field.value)
        if not is_a_name and not is_realm:
            others.append(field)
    return others


def account_name_in(fields: list[Field], typed_names: Collection[str]) -> str:
    """Return the account name among a form's fields. `typed_names` are those of the fields that the user types into."""
    filled = [field for field in fields if field.value]
    typed = [field for field in filled if field.name in typed_names]
    account = _account_among(typed) or _account_among(filled)
    if account:
        return account.value
    return typed[0].value if typed else ""


def _is_code_or_strong_password(field: Field) -> bool:
    """True for a value that may be a secret beside the password: a one-time code, or another strong password."""
    return bool(_ONE_TIME_CODE.fullmatch(field.value)) or _is_strong_password(field.value)


def _may_be_lone_secret(value: str) -> bool:
    """True for a one-time code, or any value as long as a password. This asks less than `_looks_like_password`."""
    return bool(_ONE_TIME_CODE.fullmatch(value)) or len(value) >= _MIN_LIKELY_PASSWORD_LENGTH


def _looks_like_password(value: str) -> bool:
    """True for letters with a digit or a symbol, in one word."""
    if len(value) < _MIN_LIKELY_PASSWORD_LENGTH or " " in value or _EMAIL.fullmatch(value):
        return False
    has_letter = any(map(str.isalpha, value))
    return has_letter and (any(map(str.isdigit, value)) or bool(_SYMBOL.search(value)))


def _is_strong_password(value: str) -> bool:
    """True for a password that has a symbol or both cases, as an account name or an id seldom does."""
    has_both_cases = value != value.lower() and value != value.upper()
    return _looks_like_password(value) and (has_both_cases or bool(_SYMBOL.search(value)))
