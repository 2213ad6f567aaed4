"""Recognises a login by its path, its operation or the session that it is granted.

An *operation* is the name of what a request does, such as the `login` of `action=login` or of a GraphQL mutation.
"""

from enum import IntEnum
from itertools import filterfalse

from capsift.content.field import DOCUMENT_KINDS, Field
from capsift.content.form_syntax import unquote
from capsift.redaction.json_paths import ends_in_index, json_path_of
from capsift.redaction.lazy_regexes import regex

from .login_words import says_login, says_session
from .session_grants import Grant, grant_of
from .submissions import Submission

_MAX_FIELDS = 60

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
# The names of what only holds arguments, in JSON-RPC, XML-RPC and SOAP, perhaps with a number.
_POSITIONAL_NAME = regex(r"(?:params?|args?|arguments|in|value|string|int|i4|item)?\d*")


class Certainty(IntEnum):
    """How strong the evidence is that a submission is a login."""

    NONE = 0
    POSSIBLE = 1
    """A remote call or a renewed session. Its values must look like an account name and a password."""
    LIKELY = 2
    SURE = 3


def certainty_of(submission: Submission) -> Certainty:
    """Return how sure it is that the submission is a login."""
    if not submission.is_write:
        return certainty_of_read(submission.exchange.url)
    if len(submission.fields) > _MAX_FIELDS:
        return Certainty.NONE
    return _certainty_of_write(submission)


def _certainty_of_write(submission: Submission) -> Certainty:
    """Return how sure it is that a POST or the like, or a WebSocket message (`is_message`), is a login.

    A word for a login in the path or in an operation makes that sure. A word for a session there makes it likely, and
    so does a response that grants the client its first session.
    """
    path_ending = _path_ending(submission.exchange.url)
    operations = _operations(submission)
    is_sent_to_login_path = says_login(path_ending) and not submission.is_message
    if is_sent_to_login_path or any(map(says_login, operations)):
        return Certainty.SURE
    grant = Grant.NOTHING if submission.is_message else grant_of(submission.exchange)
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
    in_headers = [submission.exchange.request.header(name).rpartition("/")[2] for name in _OPERATION_HEADERS]
    in_fields = [_operation_shown_by(field, submission) for field in submission.fields]
    return [operation for operation in in_headers + in_fields if operation]


def _operation_shown_by(field: Field, submission: Submission) -> str | None:
    """Return what the field's value or its place suggests as the operation, if anything."""
    if is_operation(field, submission):
        return field.value
    if field.name == "query":
        call = _GRAPHQL_CALL.search(field.value)
        return call[1] if call else None
    if field.kind == "xml":  # the root element names the call, or in SOAP the first one in the body
        path = str(field.steps[-1].key)
        return path.removeprefix("Envelope/Body/").partition("/")[0]
    if field.kind in DOCUMENT_KINDS:  # the outermost key names the call, as in {"login": {…}}
        json_path = json_path_of(field)
        return str(json_path[0]) if len(json_path) > 1 else None
    return None


def is_operation(field: Field, submission: Submission) -> bool:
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
