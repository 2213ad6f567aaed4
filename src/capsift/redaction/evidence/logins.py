"""Recognises a login by its path, its operation or the session that it is granted, and finds what was typed in."""

import re
from collections.abc import Collection
from enum import IntEnum
from itertools import filterfalse, pairwise
from typing import NamedTuple

from capsift.content.field import DOCUMENT_KINDS, Field
from capsift.content.form_syntax import unquote
from capsift.redaction.field_rules import is_secret
from capsift.redaction.json_paths import ends_in_index, json_path_of
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import Suspicion, suspicion_of
from capsift.redaction.value_shapes import UUID

from .login_words import names_account, names_ordinary_field, says_login, says_session
from .session_grants import Grant, grant_of
from .submissions import Submission

_MAX_FIELDS = 60
_MAX_TYPED_UNLESS_SURE = 4
_MAX_PASSWORD_LENGTH = 1024
_MIN_PASSWORD_LENGTH = 3
_MIN_LIKELY_PASSWORD_LENGTH = 6

# Fields whose value names what a request does, as in `action=login`.
_OPERATION_NAMES = frozenset(
    "method methodname action do op cmd command operation operationname type msg act task fn func function route "
    "target rpc call mode authaction".split()
)
_OPERATION_IN_QUERY = regex(rf"[?&](?i:{'|'.join(sorted(_OPERATION_NAMES))})=([^&#]*)")
# Some APIs take the login with every read. The password is then `p`, right after the account name.
_LOGIN_IN_QUERY = regex(r"[?&]u(?:ser|sername)?=[^&]++&p=[^&]{6}")
# Where a call that is a list has its name. Socket.IO's MessagePack parser puts that list under `data`.
_FIRST_OF_A_CALL = ((0,), ("data", 0))
_OPERATION_HEADERS = ("soapaction", "x-amz-target")
# The first field of a GraphQL operation, after any alias: `login` in `{ result: login(…) }`.
_GRAPHQL_CALL = regex(r"\{\s*+(?:\w++\s*+:\s*+)?(\w++)")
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
# The names of what only holds arguments, in JSON-RPC, XML-RPC and SOAP, perhaps with a number.
_POSITIONAL_NAME = regex(r"(?:params?|args?|arguments|in|value|string|int|i4|item)?\d*")
# Punctuation, other than that of paths, addresses and dates.
_SYMBOL = regex(r"[^\w\s./:,@-]")


class Certainty(IntEnum):
    """How strong the evidence is that a submission is a login."""

    NONE = 0
    POSSIBLE = 1
    """A remote call or a renewed session. Its values must look like an account name and a password."""
    LIKELY = 2
    SURE = 3


class TypedLogin(NamedTuple):
    account: str
    secrets: list[Field]
    """What was typed beside the account name and is not named as a secret. The likeliest password comes first."""
    has_named_password: bool


def certainty_of(submission: Submission) -> Certainty:
    """Return how sure it is that the submission is a login."""
    exchange = submission.exchange
    if not submission.is_write:
        return certainty_of_read(exchange.url)
    if len(submission.fields) > _MAX_FIELDS:
        return Certainty.NONE

    path_ending = _path_ending(exchange.url)
    operations = _operations(submission)
    if any(map(says_login, operations)) or (says_login(path_ending) and not submission.is_message):
        return Certainty.SURE
    grant = Grant.NOTHING if submission.is_message else grant_of(exchange)
    if grant is Grant.FIRST or any(map(says_session, [path_ending, *operations])):
        return Certainty.LIKELY
    if grant is Grant.RENEWED or any(map(is_positional, submission.body_fields)):
        return Certainty.POSSIBLE
    return Certainty.NONE


def certainty_of_read(url: str) -> Certainty:
    """Return how sure it is that a GET or the like is a login. It needs at least two query parameters."""
    if "&" not in url:
        return Certainty.NONE
    path_ending = _path_ending(url)
    if says_login(path_ending):
        return Certainty.LIKELY
    for operation in _OPERATION_IN_QUERY.findall(url):
        if says_login(unquote(operation)):
            return Certainty.LIKELY
    if says_session(path_ending) or _LOGIN_IN_QUERY.search(url):
        return Certainty.POSSIBLE
    return Certainty.NONE


def _path_ending(url: str) -> str:
    """Return the last two segments of the path, without numbers.

    They name what the request does: /login/check is a login, and /login/apps/7 is not.
    """
    without_query = url.partition("?")[0].rstrip("/")
    _host, *segments = without_query.partition("://")[2].split("/")
    return unquote("/".join(filterfalse(str.isdecimal, segments[-2:])))


def _operations(submission: Submission) -> list[str]:
    """Return the texts that may name what the submission does."""
    operations = [submission.exchange.request.header(name).rpartition("/")[2] for name in _OPERATION_HEADERS]
    for field in submission.fields:
        if _is_operation(field, submission):
            operations.append(field.value)
        elif field.name == "query":
            call = _GRAPHQL_CALL.search(field.value)
            if call:
                operations.append(call[1])
        elif field.kind == "xml":  # the root element names the call, or in SOAP the first one in the body
            path = str(field.steps[-1].key)
            operations.append(path.removeprefix("Envelope/Body/").partition("/")[0])
        elif field.kind in DOCUMENT_KINDS:
            json_path = json_path_of(field)
            if len(json_path) > 1:
                operations.append(str(json_path[0]))  # the outermost key, as in {"login": {…}}
    return operations


def _is_operation(field: Field, submission: Submission) -> bool:
    """True if the field names what the submission does, as in `action=login` or `["login", …]`."""
    if field.name.lower() in _OPERATION_NAMES:
        return True
    if field.name == "event":  # over HTTP, an event is a report to an analytics service
        return submission.is_message
    # A list may also start with an argument, so its first item counts only as a plain word for a login or a session.
    may_name_call = json_path_of(field) in _FIRST_OF_A_CALL and field.value.isalpha()
    return may_name_call and (says_login(field.value) or says_session(field.value))


def is_positional(field: Field) -> bool:
    """True for an argument without a name, such as an item of JSON-RPC's `params` or XML-RPC's `<string>`."""
    is_list_item = field.kind in DOCUMENT_KINDS and ends_in_index(json_path_of(field))
    if is_list_item or field.kind == "xml":
        return bool(_POSITIONAL_NAME.fullmatch(field.name))
    return False


def typed_login(submission: Submission, certainty: Certainty, presets: Collection[str]) -> TypedLogin | None:
    """Return the account name and the secrets that the user typed, or None if the values do not fit a login.

    `presets` are the names of the fields that the page filled in, such as hidden ones.
    """
    fields = [field for field in submission.fields if field.value and field.name not in presets]
    known_account, typed = _account_and_typed(fields, submission, certainty)
    has_named_password = any(map(_is_named_password, fields))
    if has_named_password:
        account = known_account
        secrets = _second_secrets(known_account, typed, certainty)
    elif known_account:
        account = known_account
        secrets = _secrets_beside_account(known_account, typed, certainty)
    else:
        account = _account_by_position(typed)
        secrets = _secrets_beside_guessed_account(account, typed, certainty)
    if not secrets:
        return None
    secrets.sort(key=lambda field: _looks_like_password(field.value), reverse=True)
    return TypedLogin(account.value if account else "", secrets, has_named_password)


def _account_and_typed(
    fields: list[Field], submission: Submission, certainty: Certainty
) -> tuple[Field | None, list[Field]]:
    """Return the account's field, if a name or an e-mail address shows it, and all the typed fields, including it."""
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


def _second_secrets(account: Field | None, typed: list[Field], certainty: Certainty) -> list[Field]:
    """Return the further secrets of a login whose password is known by its name, such as a one-time code."""
    if certainty is not Certainty.SURE:
        return []
    return [field for field in _possible_secrets(account, typed) if is_second_secret(field)]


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


def _secrets_beside_guessed_account(account: Field | None, typed: list[Field], certainty: Certainty) -> list[Field]:
    """Return the secrets among the typed values, where the account name is missing or known only by its position.

    In a sure login, every possible secret counts; without an account, only a one-time code or a long enough value.
    Any other login needs few typed values, a plausible account name, and a strong password as its first possible
    secret. That password must also be an unnamed argument, or the only possible secret of a likely login.
    """
    others = _possible_secrets(account, typed)
    if certainty is Certainty.SURE:
        if account:
            return others
        return [field for field in others if _may_be_lone_secret(field.value)]

    is_plausible_name = account is not None and account.value[0].isalpha()
    if not is_plausible_name or not others or len(typed) > _MAX_TYPED_UNLESS_SURE:
        return []
    password = others[0]
    if not _is_strong_password(password.value):
        return []
    if is_positional(password) or (certainty is Certainty.LIKELY and len(others) == 1):
        return [password]
    return []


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
    if len(value) > _MAX_PASSWORD_LENGTH or "\n" in value or field.name.startswith("$"):
        return False
    if names_account(field.name):
        return True
    if len(value) < _MIN_PASSWORD_LENGTH or _NOT_TYPED.fullmatch(value) or UUID.fullmatch(value):
        return False
    if _is_operation(field, submission) or suspicion_of(field.name) in (Suspicion.PASSWORD, Suspicion.TOKEN):
        return False
    is_button = says_login(value) and value.replace(" ", "").isalpha()
    if is_button:
        return False
    if field.name.lower() == "name":  # listed as an ordinary field, but it may hold the account name
        return True
    return not names_ordinary_field(field.name)


def _account_among(typed: list[Field]) -> Field | None:
    """Return the first field that is named like an account or, failing that, holds an e-mail address."""
    for field in typed:
        if names_account(field.name):
            return field
    for field in typed:
        if _EMAIL.fullmatch(field.value):
            return field
    return None


def _account_by_position(typed: list[Field]) -> Field | None:
    """Guess the account name: the value just before a strong password, else the first that is not one."""
    if len(typed) < 2:
        return None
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


def is_second_secret(field: Field) -> bool:
    """True for a value that may be a secret beside the password: a one-time code, or another strong password."""
    return bool(_ONE_TIME_CODE.fullmatch(field.value)) or _is_strong_password(field.value)


def _may_be_lone_secret(value: str) -> bool:
    """True for a one-time code, or any value as long as a password. It is the weakest of these tests."""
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
