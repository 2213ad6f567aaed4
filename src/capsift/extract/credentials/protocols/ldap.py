"""LDAP logins: simple binds, and SASL binds with the mechanism PLAIN."""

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


@stream_extractor("ldap", order=70)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    responses = None  # read only once a bind is found, since most connections are not LDAP
    for message_id, bind in operations(dialogue.client, _BIND_REQUEST):
        try:
            attempt = _bind_attempt(bind)
        except ber.MALFORMED:
            continue
        if attempt is None:
            continue
        if responses is None:
            responses = dict(operations(dialogue.server, BIND_RESPONSE))
        attempt.outcome = bind_outcome(responses.get(message_id))
        yield attempt


def operations(stream: HalfStream, tag: int) -> Iterator[tuple[bytes, ber.Element]]:
    """Yield the message id and the operation of each message whose operation has this tag."""
    for message in ber.messages(stream, ber.SEQUENCE):
        try:
            message_id, operation = message.children()[:2]
        except ber.MALFORMED:
            continue
        if message_id.tag == ber.INTEGER and operation.tag == tag:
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
