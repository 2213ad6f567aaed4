"""Decodes a value by itself, without a capture."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from capsift.codecs.codec import Arguments
from capsift.content import encoding_layers
from capsift.content.decoders import as_text
from capsift.content.field import located
from capsift.content.jwt import Jwt
from capsift.decryption.rules import parse_rule
from capsift.errors import InvalidParameter
from capsift.redaction.redactor import HANDLE
from capsift.redaction.secret import Secret
from capsift.redaction.secret_fields import secret_fields
from capsift.sources import resolver

from .system_errors import explained
from .workspace import Workspace

_NAME_SEPARATOR = re.compile(r"[\s,+]+")


@dataclass(frozen=True)
class DecodedValue:
    """The result of `decode_value`."""

    steps: list[str]
    """The encodings that were undone, outermost first."""
    kind: str
    """`text`, `json`, `hex` (for binary data), `jwt`, `protobuf`, `struct` or `xor` (for a list of likely keys)."""
    result: Any
    """Text, data that JSON can hold, or a `Jwt`."""
    is_secret: bool
    """Whether the value held a known secret, so that the whole result is one too."""


def decode_value(
    workspace: Workspace, value: str, encoding: str = "auto", key: str = "", format: str = ""
) -> DecodedValue:
    """Return a value, or the secret behind a masked id, with its encodings undone.

    `encoding` lists the encodings, separated by commas; with `auto` they are detected. For xor, `key` is the key in
    hex, and for aes it is a rule of `decrypt`. `format` is the layout for struct. Raises InvalidParameter if an
    encoding is unknown or does not fit, or the key is wrong, and NotFound for an unknown id.

    The result is not masked. The workspace's redactor learns the secrets in it, so that a reply can mask them.
    """
    with explained(workspace.settings):
        text = workspace.resolve(value)
        for secrets in resolver.indexed_secrets(workspace.settings):
            workspace.redactor.add_secrets(secrets)
    # This is decided before decoding, since a step such as XOR makes a secret unrecognisable.
    has_masked_id = bool(HANDLE.search(value))
    is_secret = has_masked_id or bool(workspace.redactor.spans(text.encode(), by_entropy=False))
    _learn_secrets_in(workspace, text)

    encodings = _named_encodings(encoding)
    encoded = text.removeprefix("Bearer ").removeprefix("Basic ").encode()
    if encodings:
        decrypt = partial(_decrypt, workspace, key)
        decoded = encoding_layers.remove_named(encoded, encodings, Arguments(key=key, layout=format), decrypt)
    else:
        decoded = encoding_layers.remove_detected(encoded)
    _hide_secrets_of_result(workspace, decoded.result, is_secret)
    return DecodedValue(decoded.steps, decoded.kind, decoded.result, is_secret)


def _named_encodings(encoding: str) -> list[str]:
    """Return the names in a list such as `base64, gzip`. `auto` names none."""
    return [name for name in _NAME_SEPARATOR.split(encoding.lower()) if name not in ("", "auto")]


def _hide_secrets_of_result(workspace: Workspace, result: Any, is_secret: bool) -> None:
    """Tell the redactor of the whole result if it was decoded from a secret, or else of the secrets inside it."""
    if isinstance(result, Jwt):  # a JWT's claims stay readable, even if the token is a secret
        return
    if is_secret:
        workspace.redactor.add_secrets([as_text(result)])
    else:
        _learn_secrets_in(workspace, as_text(result))


def _decrypt(workspace: Workspace, rule_text: str, value: bytes) -> bytes:
    """Return the value's plain text. Raises ValueError with the cause if there is none."""
    from capsift.decryption.standalone_value import decrypt_value

    try:
        rule = parse_rule(rule_text, workspace.resolve)
    except ValueError as error:
        raise InvalidParameter(f"For aes, key is a rule of decrypt, and this one is not valid: {error}") from None
    workspace.hide_keys([rule])
    return decrypt_value(rule, value, workspace.settings.max_body_bytes)


def _learn_secrets_in(workspace: Workspace, text: str) -> None:
    """Tell the redactor of the secrets that the text's own structure names, such as a password in JSON."""
    fields = secret_fields([located("value", "", text)], "request", workspace.settings)
    workspace.redactor.add_secrets(Secret(field.value, field.name) for field in fields)
