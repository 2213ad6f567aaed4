"""LDAP logins: simple binds, SASL binds with the mechanism PLAIN, and comparisons and changes of a password."""

from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials import ber, sasl
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, Outcome, outcome_of
from capsift.framing.half_stream import HalfStream

BIND_RESPONSE = 0x61
_BIND_REQUEST = 0x60
_SIMPLE_AUTHENTICATION = 0x80
_SASL_AUTHENTICATION = 0xA3
_VERSIONS = (b"\x02", b"\x03")
_SUCCESS = b"\x00"
_SASL_IN_PROGRESS = b"\x0e"
_COMPARE_REQUEST = 0x6E
_EXTENDED_REQUEST = 0x77
_PASSWORD_MODIFY = b"1.3.6.1.4.1.4203.1.11.1"
# The tags of that request's fields, each of which is optional: the user, the old password and the new one.
_USER_TAG = 0x80
_KIND_BY_PASSWORD_TAG = {0x81: "password", 0x82: "new_password"}


@stream_extractor("ldap", order=70)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    responses = None  # read only once a bind is found, since most connections are not LDAP
    for message_id, request in operations(dialogue.client, _BIND_REQUEST, _COMPARE_REQUEST, _EXTENDED_REQUEST):
        for attempt in _attempts_in(request):
            if request.tag == _BIND_REQUEST:
                if responses is None:
                    responses = dict(operations(dialogue.server, BIND_RESPONSE))
                attempt.outcome = bind_outcome(responses.get(message_id))
            yield attempt


def _attempts_in(request: ber.Element) -> list[Attempt]:
    """Return the passwords in a request, without outcomes."""
    read = {_BIND_REQUEST: _in_bind, _COMPARE_REQUEST: _in_comparison, _EXTENDED_REQUEST: _in_change}[request.tag]
    try:
        return list(read(request))
    except ber.MALFORMED:
        return []


def operations(stream: HalfStream, *tags: int) -> Iterator[tuple[bytes, ber.Element]]:
    """Yield the message id and the operation of each message whose operation has one of these tags."""
    for message in ber.messages(stream, ber.SEQUENCE):
        try:
            message_id, operation = message.children()[:2]
        except ber.MALFORMED:
            continue
        if message_id.tag == ber.INTEGER and operation.tag in tags:
            yield message_id.content, operation


def bind_outcome(response: ber.Element | None) -> Outcome:
    if response is None:
        return "unknown"
    result_code = response.content[2:3]  # after its tag and its length
    if result_code in (b"", _SASL_IN_PROGRESS):
        return "unknown"
    return outcome_of(result_code == _SUCCESS)


def _in_bind(bind: ber.Element) -> Iterator[Attempt]:
    """Yield the login in a bind request, if it has a password."""
    version, name, authentication = bind.children()[:3]
    if version.content not in _VERSIONS or name.tag != ber.OCTET_STRING:
        return
    if authentication.tag == _SIMPLE_AUTHENTICATION:
        credentials = authentication
        user = to_text(name.content)
        password = to_text(credentials.content)
    elif authentication.tag == _SASL_AUTHENTICATION and authentication.children()[0].content == b"PLAIN":
        credentials = authentication.children()[1]
        _, user, password = sasl.read_plain(credentials.content)
    else:
        return
    if password:
        yield Attempt("ldap", "password", bind.extent, user, password, secret_ranges=[credentials.content_range])


def _in_comparison(request: ber.Element) -> Iterator[Attempt]:
    """Yield the password, if the request compares one. Some servers check their users' logins in this way."""
    name, assertion = request.children()
    attribute, value = assertion.children()
    if attribute.content.lower() == b"userpassword" and value.content:
        user, password = to_text(name.content), to_text(value.content)
        yield Attempt("ldap", "password", request.extent, user, password, secret_ranges=[value.content_range])


def _in_change(request: ber.Element) -> Iterator[Attempt]:
    """Yield the old and the new password, if this extended request changes a password."""
    name, value = request.children()
    if name.content != _PASSWORD_MODIFY:
        return
    fields = {field.tag: field for field in value.children()[0].children()}
    user = to_text(fields[_USER_TAG].content) if _USER_TAG in fields else ""
    for tag, kind in _KIND_BY_PASSWORD_TAG.items():
        password = fields.get(tag)
        if password and password.content:
            secret = to_text(password.content)
            yield Attempt("ldap", kind, request.extent, user, secret, secret_ranges=[password.content_range])
