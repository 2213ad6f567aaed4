"""Finds the fields that are secret by their own name or label, in a message or in any text.

To *walk* content is to decode it into fields. A *label* is a name beside a value where no decoder gives a field, as in
a log line. A *sign* is a match of `MAY_HOLD_SECRET`, the fast scan for any secret that the walk or a label shows.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from urllib.parse import unquote_to_bytes

from msgspec.structs import replace

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.encoded_fields import possible_decodings
from capsift.content.field import ENCODED, Field, located, name_in
from capsift.content.json_slices import JsonSlice, json_slices
from capsift.content.text import to_bytes
from capsift.content.walk import Node, body_field, children, descend
from capsift.model import Side
from capsift.settings import Settings

from .checked_numbers import checked_number_spans
from .field_rules import is_secret, names_what_it_holds
from .json_paths import keys_in
from .labels import base64_logins, csv_columns, graphql_variables, json_secret_flags, name_value_pairs, url_logins
from .labels.all_readers import labels_in, labels_in_markup, secrets_among
from .labels.label import Label, Standing, Text
from .lazy_regexes import regex
from .prefilter import MAY_HOLD_SECRET, has_sign
from .value_shapes import is_key_in_place_of_user

# The only header that a browser's WebSocket can set, so tokens travel in it.
SUBPROTOCOL_HEADER = "sec-websocket-protocol"
_MAX_SUBPROTOCOL_NAME = 24
_MIN_LABELLED_TEXT = 8
_MIN_ENCODED_SECRET = 8
# A larger text is read whole for labels, but walked for nested documents only around each sign of a secret.
_MAX_WALKED_WHOLE = 1 << 16
_MAX_JSON_WALKED_WHOLE = 1 << 20
_MANY_RECORDS = 50
_EXCERPT_MARGIN = 200
_BINARY_MARGIN = 8192
_WORD_END = regex(rb"""[^!#-&(-~]""")  # a quote, a space, or a byte that is not ASCII text
# Express writes a session cookie as s:ID.SIGNATURE, and the id alone occurs elsewhere.
_SIGNED_COOKIE = regex(r"s:(?P<session_id>[\w-]{16,})\.[\w+/]{27,}")
_ONE_WORD = regex(r"[\w+/.~-]++=*")  # such as a token or an id, which has no room for a label
_SCRIPT_TYPES = ("javascript", "ecmascript", "typescript", "jsx", "css")
# The `_inner_kind` of text without a structure of its own: it holds no fields, or `name = "value"`, or lines.
_PLAIN_TEXT_KINDS = ("", "assigned", "line")


def secret_fields(fields: Iterable[Field], side: Side, settings: Settings) -> Iterator[Field]:
    """Yield the fields whose values are secrets, among these and all that are nested inside them."""
    return _with_decoded_forms(_secret_fields(fields, side, settings))


def secret_fields_in(content: Content, readable: bytes | None, side: Side, settings: Settings) -> Iterator[Field]:
    """`secret_fields` for a body or a WebSocket message. `readable` is its text, if that differs from its bytes."""
    slices = json_slices(content) if len(content.data) > _MAX_JSON_WALKED_WHOLE else None
    if slices:
        yield from _secret_fields_in_slices(content, slices, side, settings)
        return
    is_large_and_unstructured = len(content.data) > _MAX_WALKED_WHOLE and decode(content).kind in ("text", "binary")
    if is_large_and_unstructured:
        yield from _secret_fields_in_unstructured(content, readable, side, settings)
    else:
        yield from secret_fields([body_field(content)], side, settings)


def _secret_fields_in_unstructured(
    content: Content, readable: bytes | None, side: Side, settings: Settings
) -> Iterator[Field]:
    """`secret_fields_in` for large text or binary data. It is read for labels, and walked only around each sign."""
    data = readable or content.data
    # On compressed or encrypted bytes the patterns for labels are very slow, so they get only what is near a sign.
    text_for_labels = data if content.is_text else _text_around_signs(data, _BINARY_MARGIN)
    labels = _labels_in_text(content, text_for_labels)
    yield from _with_decoded_forms(secrets_among(labels, from_client=side == "request"))

    excerpts = Content(_text_around_signs(data, _EXCERPT_MARGIN), content.mime, "utf-8")
    if excerpts.is_text:
        yield from secret_fields(children(body_field(excerpts)), side, settings)


def _secret_fields_in_slices(
    content: Content, slices: list[JsonSlice], side: Side, settings: Settings
) -> Iterator[Field]:
    """`secret_fields_in` for a large JSON body. Its long lists are walked only where a secret may be."""
    worth_walking = [piece for piece in slices if _is_worth_walking(piece)]
    if any(json_secret_flags.has_sign(piece.data) for piece in worth_walking):
        yield from _with_decoded_forms(secrets_among(_labels_in_content(content), from_client=side == "request"))
    fields = chain.from_iterable(piece.fields() for piece in worth_walking)
    yield from _with_decoded_forms(_secret_fields(fields, side, settings, around=(body_field(content),)))


def _is_worth_walking(piece: JsonSlice) -> bool:
    """Return whether the slice may hold a secret.

    Only a slice of a long list of records is judged by its own bytes: by a sign, plain or escaped, or by encoded text.
    In any other slice, and in a list under a key that names its items or holds GraphQL variables, a value may get a
    secret's name from outside the slice.
    """
    if piece.has_scalars or piece.sibling_count < _MANY_RECORDS:
        return True
    keys = keys_in(piece.path)
    if keys and (names_what_it_holds(keys[-1]) or graphql_variables.VARIABLES in keys):
        return True
    if has_sign(piece.data) or piece.may_hold_encoded_text():
        return True
    plain = _with_strings_unescaped(piece.data)
    return plain != piece.data and has_sign(plain)


def _with_strings_unescaped(text: bytes) -> bytes:
    """Undo the escapes that hide the signs of a form or a document which lies inside a JSON string."""
    plain = text.replace(b'\\"', b'"').replace(b"+", b" ")
    if b"%" in plain:
        plain = unquote_to_bytes(plain)
    return plain


def _secret_fields(
    fields: Iterable[Field], side: Side, settings: Settings, around: tuple[Field, ...] = ()
) -> Iterator[Field]:
    """Yield the secrets among the fields and all inside them. `around` are the fields that they themselves lie in."""
    sensitive_headers = {name.lower() for name in settings.sensitive_headers}
    from_client = side == "request"
    filled_fields = []  # those with a value, other than a body itself, which has no steps
    for node in descend(fields, around):
        yield from _own_secrets(node, from_client, sensitive_headers)
        if node.field.value and node.field.steps:
            filled_fields.append(node.field)
    yield from _secrets_named_by_other_fields(filled_fields, from_client)


def _own_secrets(node: Node, from_client: bool, sensitive_headers: set[str]) -> Iterator[Field]:
    """Yield the secrets that one field shows by itself: its whole value, and the labelled values and numbers in it."""
    field = node.field
    inner_kind = _inner_kind(node)
    is_only_a_wrapper = inner_kind in ("scheme", "quoted")  # in `Bearer abc` and `"abc"`, the secret is `abc`
    is_judged_as_label = field.kind == "assigned"  # `name = "value"` in text, which is read for labels too
    if not is_only_a_wrapper and not is_judged_as_label and is_secret(field, from_client, sensitive_headers):
        yield field
    yield from secrets_among(_labels(field, inner_kind, from_client), from_client)
    if node.is_leaf and field.kind == ENCODED:
        yield from _checked_numbers_in(field)


def _checked_numbers_in(decoded: Field) -> Iterator[Field]:
    """Yield the card numbers and the like in a text that was decoded, as from base64.

    The patterns that mask such numbers do not match their encoded form, which is masked only for a known secret.
    """
    data = to_bytes(decoded.value)
    for start, end in checked_number_spans(data, name_in(decoded.where)):
        yield replace(decoded, value=data[start:end].decode())


def _secrets_named_by_other_fields(fields: list[Field], from_client: bool) -> Iterator[Field]:
    """Yield the secrets that get their name from another field, as in `{"name": "password", "value": "abc"}`."""
    yield from secrets_among(name_value_pairs.read_lists(fields), from_client)
    for name, field in [*name_value_pairs.read_fields(fields), *graphql_variables.read_fields(fields)]:
        renamed = replace(field, name=name)
        if is_secret(renamed, from_client):
            yield renamed


def _inner_kind(node: Node) -> str:
    """Return the kind of the fields nested in a value, such as `json` or `url`. It is empty for a leaf or a body."""
    if node.is_leaf or node.field.content:
        return ""
    return next(children(node.field)).kind


def _labels(field: Field, inner_kind: str, from_client: bool) -> Iterator[Label]:
    """Yield the named values in the field that no decoder gives as fields of their own."""
    if field.content:
        yield from _labels_in_content(field.content)
        return
    if from_client:
        yield from base64_logins.read_field(field)
    if len(field.value) < _MIN_LABELLED_TEXT:
        return
    yield from _parts_of_credentials(field)
    if from_client:
        yield from graphql_variables.read_defaults(field)

    if _ONE_WORD.fullmatch(field.value):
        return
    data = to_bytes(field.value)
    if inner_kind == "url":
        yield from url_logins.read(Text(data))
    elif inner_kind in ("html", "xml"):
        yield from labels_in_markup(data)
    elif inner_kind in _PLAIN_TEXT_KINDS and has_sign(data):
        yield from labels_in(Text(data))


def _labels_in_content(content: Content) -> Iterable[Label]:
    """Return the labels of a whole body. In JSON, those are only the values that it flags as secret."""
    decoded = decode(content)
    kind = decoded.kind
    documents = [] if kind == "compressed" else decoded.documents()
    if documents:
        text = content.data if decoded.is_literal else decoded.searchable_text()
        return json_secret_flags.read_json(text, documents)
    if kind == "text":
        return _labels_in_text(content, to_bytes(content.text))
    if kind in ("html", "xml"):
        return labels_in_markup(to_bytes(content.text))
    return ()


def _labels_in_text(content: Content, text: bytes) -> Iterator[Label]:
    """Yield the labels of content that has no structure. `text` is what to read of it, in UTF-8."""
    yield from labels_in(Text(text, _is_script(content)))
    yield from csv_columns.read_legacy(content)  # a table that is not in UTF-8


def _is_script(content: Content) -> bool:
    return content.mime.endswith(_SCRIPT_TYPES)


def _parts_of_credentials(field: Field) -> Iterator[Label]:
    """Yield the tokens that are only a part of a value: of a signed cookie, a list of subprotocols or a URL."""
    signed_cookie = _SIGNED_COOKIE.fullmatch(field.value)
    if signed_cookie:
        yield Label("session id", signed_cookie["session_id"], Standing.MENTION)
    if field.name == SUBPROTOCOL_HEADER:
        for item in field.value.split(","):
            if len(item) > _MAX_SUBPROTOCOL_NAME:
                yield Label("token", item.strip(), Standing.MENTION)
    if field.kind == "url" and field.name == "user" and url_logins.is_token_as_user(field.value):
        yield Label("token", field.value, Standing.CREDENTIAL)


def _with_decoded_forms(secrets: Iterable[Field]) -> Iterator[Field]:
    """Yield each secret, and the text of which it is the base64 or hex, since replies show what they can decode.

    Of a Basic login, only a key in the user's place is added, since the walk decodes its password.
    """
    for secret in secrets:
        yield secret
        is_basic_login = secret.kind == "scheme" and str(secret.steps[-1].key).lower() == "basic"
        if is_basic_login:
            yield from _key_in_place_of_user(secret)
        elif len(secret.value) >= _MIN_ENCODED_SECRET:
            yield from _decoded_forms(secret)


def _decoded_forms(secret: Field) -> Iterator[Field]:
    """Yield what the secret decodes to, where that is secret too, and the password if it is `user:password`."""
    for decoded in possible_decodings(secret):
        text = decoded.value.strip()
        if _is_secret_once_decoded(secret, text):
            yield replace(decoded, name=secret.name, value=text)
    yield from secrets_among(base64_logins.read_field(secret), from_client=True)


def _key_in_place_of_user(basic_login: Field) -> Iterator[Field]:
    """Yield the login's user name if that is an API key. A password is found as a field of its own."""
    parts = {part.name: part for part in children(basic_login)}
    if parts.keys() == {"username", "password"}:
        user = parts["username"]
        if is_key_in_place_of_user(user.value, parts["password"].value):
            yield replace(user, name="api_key")


def _is_secret_once_decoded(secret: Field, text: str) -> bool:
    """Return False if the secret decodes to something ordinary, such as the return path in OAuth's `state`."""
    if secret.kind in ("header", "scheme"):
        return True
    # `is_secret` is wary of the kind "assigned", which comes from free text. This one has already proved to be a
    # secret, so its decoded text is judged as an ordinary field.
    kind = "setting" if secret.kind == "assigned" else secret.kind
    return is_secret(located(kind, secret.name, text), from_client=True)


def _text_around_signs(data: bytes, margin: int) -> bytes:
    """Return excerpts of `margin` bytes around each sign of a secret, between line feeds. Overlapping ones are one."""
    excerpts = []
    excerpt_start = 0
    excerpt_end = 0
    for sign in MAY_HOLD_SECRET.finditer(data):
        wanted_start = sign.start() - margin
        wanted_end = sign.end() + margin
        if wanted_start > excerpt_end:  # a gap, so the excerpt so far is complete
            excerpts.append(data[excerpt_start:excerpt_end])
            excerpt_start = wanted_start
        if wanted_end > excerpt_end:
            # An excerpt must not end inside a token.
            word_end = _WORD_END.search(data, wanted_end)
            excerpt_end = word_end.end() if word_end else len(data)
    excerpts.append(data[excerpt_start:excerpt_end])
    return b"\n".join(excerpts)
