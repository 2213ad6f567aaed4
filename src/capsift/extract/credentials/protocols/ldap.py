"""LDAP logins: simple binds, SASL binds with the mechanism PLAIN, and changes of a password (RFC 3062)."""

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
_EXTENDED_REQUEST = 0x77
_PASSWORD_MODIFY = b"1.3.6.1.4.1.4203.1.11.1"
# The tags of that request's fields, each of which is optional: the user, the old password and the new one.
_USER_TAG = 0x80
_KIND_BY_PASSWORD_TAG = {0x81: "password", 0x82: "new_password"}


@stream_extractor("ldap", order=70)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    responses = None  # read only once a bind is found, since most connections are not LDAP
    for message_id, request in operations(dialogue.client, _BIND_REQUEST, _EXTENDED_REQUEST):
        if request.tag == _EXTENDED_REQUEST:
            yield from _passwords_in_change(request)
            continue
        try:
            attempt = _bind_attempt(request)
        except ber.MALFORMED:
            continue
        if attempt is None:
            continue
        if responses is None:
            responses = dict(operations(dialogue.server, BIND_RESPONSE))
        attempt.outcome = bind_outcome(responses.get(message_id))
        yield attempt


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


def _bind_attempt(bind: ber.Element) -> Attempt | None:
    """Return the login in a bind request, or None if it has no password."""
    version, name, authentication = bind.children()[:3]
    if version.content not in _VERSIONS or name.tag != ber.OCTET_STRING:
        return None
    if authentication.tag == _SIMPLE_AUTHENTICATION:
        credentials = authentication
        user = to_text(name.content)
        password = to_text(credentials.content)
    elif authentication.tag == _SASL_AUTHENTICATION and authentication.children()[0].content == b"PLAIN":
        credentials = authentication.children()[1]
        _, user, password = sasl.read_plain(credentials.content)
    else:
        return None
    if not password:
        return None
    return Attempt("ldap", "password", bind.extent, user, password, secret_ranges=[credentials.content_range])


def _passwords_in_change(request: ber.Element) -> Iterator[Attempt]:
    """Yield the old and the new password, without outcomes, if this extended request changes a password."""
    try:
        name, value = request.children()
        if name.content != _PASSWORD_MODIFY:
            return
        fields = {field.tag: field for field in value.children()[0].children()}
    except ber.MALFORMED:
        return
    user = to_text(fields[_USER_TAG].content) if _USER_TAG in fields else ""
    for tag, kind in _KIND_BY_PASSWORD_TAG.items():
        password = fields.get(tag)
        if password and password.content:
            secret = to_text(password.content)
            yield Attempt("ldap", kind, request.extent, user, secret, secret_ranges=[password.content_range])
