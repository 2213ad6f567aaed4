"""HTTP logins, from any source: Authorization headers, forms, and passwords in URLs."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.decoder_input import Content
from capsift.content.decoders import read_if_not_literal
from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.content.text import to_text
from capsift.content.walk import body_field, descend, url_fields
from capsift.extract.credentials import ntlm_message
from capsift.extract.credentials.extractors import LOGIN_EXTRACTORS, ExchangeExtractor
from capsift.extract.credentials.http_form_outcome import form_outcome
from capsift.extract.credentials.login import Login, Outcome
from capsift.model import Exchange
from capsift.redaction.field_rules import is_secret
from capsift.redaction.prefilter import MAY_HOLD_SECRET
from capsift.redaction.secret_names import Suspicion, suspicion_of
from capsift.redaction.value_shapes import is_key_in_place_of_user

_REFUSAL_STATUS_BY_HEADER = {"authorization": 401, "proxy-authorization": 407}
_SHORTEST_BARE_TOKEN = 8

# A name whose last word, after a separator or in camel case, is a way to identify the user.
_USER_FIELD = re.compile(
    r"""
    (?: ^ | [\W_] | (?-i:(?<=[a-z])(?=[A-Z])) )  # the start of a word, as in form_user or formUser
    (?: user(?:_?(?:name|id|login))? | usr | uname | uid
      | log(?:in)?(?:_?(?:name|id))?
      | e?-?mail(?:_?address)?
      | account(?:_?name)?
      | identifier | identity | principal | phone | mobile )
    \]? $  # as in session[email]
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CLIENT_ID_FIELD = re.compile(r"(?i)client_?id\]?$")
# A card's security code, or the repetition of a new password.
_NOT_A_LOGIN_FIELD = re.compile(r"(?i)cv[vc]|confirm|repeat|again")
_DIGEST_USER = re.compile(r'username="([^"]*)"')


def logins(exchange: Exchange) -> Iterator[Login]:
    for header, refusal_status in _REFUSAL_STATUS_BY_HEADER.items():
        for value in exchange.request.all_headers(header):
            login = _header_login(value.strip())
            if login:
                login.outcome = _status_outcome(exchange, refusal_status)
                yield _with_request_details(login, exchange)
    login = _field_login(exchange)
    if login:
        login.outcome = form_outcome(exchange)
        yield _with_request_details(login, exchange)


LOGIN_EXTRACTORS.add("http", ExchangeExtractor(logins))


def form_login(exchange: Exchange, user: str, password: str) -> Login:
    """Return a form login for a password that was recognised from its context and not from its field's name."""
    login = Login("http", "form", user, password)
    is_websocket = bool(exchange.messages)  # its handshake says nothing about a login in its messages
    if not is_websocket:
        login.outcome = form_outcome(exchange)
    return _with_request_details(login, exchange)


def _header_login(value: str) -> Login | None:
    """Return the login in an Authorization header. An unknown scheme, or a value without one, counts as a token."""
    scheme, _, credentials = value.partition(" ")
    scheme = scheme.lower()
    credentials = credentials.strip()
    if scheme == "basic":
        return _basic_login(credentials)
    if scheme in ("ntlm", "negotiate"):
        message = ntlm_message.parse(from_base64(credentials) or b"")
        return Login("http", "ntlm", message.account) if message else None
    if scheme == "digest":
        user = _DIGEST_USER.search(credentials)
        return Login("http", "digest", user[1] if user else "")
    if scheme == "bearer" and credentials:
        return Login("http", "bearer", _subject_of(credentials), credentials)
    if credentials:
        return Login("http", "token", _subject_of(credentials), credentials)
    if len(value) >= _SHORTEST_BARE_TOKEN:
        return Login("http", "token", secret=value)
    return None


def _basic_login(credentials: str) -> Login | None:
    user, _, password = to_text(from_base64(credentials) or b"").partition(":")
    if not user and not password:
        return None
    if is_key_in_place_of_user(user, password):
        return Login("http", "basic", secret=user)
    return Login("http", "basic", user, password)


def _subject_of(token: str) -> str:
    jwt = Jwt.parse(token)
    if not jwt:
        return ""
    return str(jwt.claims.get("sub", ""))


def _field_login(exchange: Exchange) -> Login | None:
    """Return the first password in the URL or the body, with the first field that names a user."""
    fields = _request_fields(exchange)
    for field in fields:
        if _is_login_password(field):
            is_before_host = field.kind == "url"  # as in https://user:password@host
            kind = "basic" if is_before_host else "form"
            return Login("http", kind, _user_among(fields), field.value)
    return None


def _request_fields(exchange: Exchange) -> list[Field]:
    """Return the innermost fields that have a value.

    A body is parsed only if its bytes suggest a secret, or if its format does not hold values as literal text, so that
    a search of the bytes would miss a secret.
    """
    roots: list[Field] = []
    if "=" in exchange.url or "@" in exchange.url:
        roots += url_fields(exchange.url)
    body = exchange.request.body.data
    content = Content.of(exchange.request)
    if body and (MAY_HOLD_SECRET.search(body) or read_if_not_literal(content)):
        roots.append(body_field(content))
    return [node.field for node in descend(roots) if node.is_leaf and node.field.value]


def _is_login_password(field: Field) -> bool:
    if suspicion_of(field.name) is not Suspicion.PASSWORD or _NOT_A_LOGIN_FIELD.search(field.name):
        return False
    return is_secret(field, from_client=True)


def _user_among(fields: list[Field]) -> str:
    """Return the user's name, or else an OAuth client's id.

    Many logins send both, the id first, so all the fields are searched for a name before any is taken for an id.
    """
    for pattern in (_USER_FIELD, _CLIENT_ID_FIELD):
        for field in fields:
            if pattern.search(field.name):
                return field.value
    return ""


def _status_outcome(exchange: Exchange, refusal_status: int) -> Outcome:
    status = exchange.status or 0
    if status == refusal_status:
        return "failed"
    if 200 <= status < 400:
        return "succeeded"
    return "unknown"


def _with_request_details(login: Login, exchange: Exchange) -> Login:
    url = exchange.target
    login.client = exchange.client_host
    login.server = exchange.server_address or url.host
    login.port = url.port
    # The headers of a CONNECT are for the proxy, and are sent before any TLS.
    login.encrypted = url.secure and exchange.method != "CONNECT"
    has_app_encryption = bool(exchange.encrypted)
    if not login.encrypted and has_app_encryption and login.kind == "form":
        login.encrypted = _was_encrypted_by_the_app(login.secret, exchange)
    login.time = exchange.started
    login.frames = exchange.request_frames
    login.url = exchange.url
    is_in_store = exchange.index >= 0
    if is_in_store:
        login.index = exchange.index
    return login


def _was_encrypted_by_the_app(password: str, exchange: Exchange) -> bool:
    """Return whether every field that holds the password was ciphertext on the wire."""
    nodes = descend([*url_fields(exchange.url), body_field(Content.of(exchange.request))])
    places = [node.field.where for node in nodes if node.field.value == password]
    return bool(places) and all(exchange.was_encrypted("request", where) for where in places)
