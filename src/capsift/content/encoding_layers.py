"""Undoes the layers of encoding around a value, for decode_value: those that the caller names, or those detected."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from capsift.codecs.codec import CODECS, Arguments, Codec
from capsift.codecs.compression import coding_by_magic
from capsift.codecs.printable import printable
from capsift.errors import ExecutionError, InvalidParameter, suggestion

from .decoder_input import MAX_NESTING, Content
from .decoders import decode
from .jwt import Jwt
from .protobuf_messages import guess_message

# These are formats, not codecs: they give a structure, so each can only be the last step.
_JWT = "jwt"
_PROTOBUF = "protobuf"
AES = "aes"
"""The step for which `remove_named` calls its `decrypt` argument, since this package may not import `decryption`."""
_OTHER_STEPS = (AES, _JWT, _PROTOBUF)
"""The steps that are no codecs."""
_STRUCTURES = ("json", "protobuf", "msgpack", "cbor")


class Unwrapped(NamedTuple):
    """The names of the encodings that were undone, outermost first, and what was inside them."""

    steps: list[str]
    kind: str
    result: Any
    """Text, data that JSON can hold, or a `Jwt`."""


def remove_detected(data: bytes) -> Unwrapped:
    """Undo encodings for as long as each leads to something readable."""
    steps: list[str] = []
    while len(steps) < MAX_NESTING and not _as_jwt(data):
        layer = _outer_layer(data)
        if layer is None:
            break
        codec, data = layer
        steps.append(_step_name(codec))
    jwt = _as_jwt(data)
    if jwt:
        return Unwrapped([*steps, _JWT], _JWT, jwt)
    return _described(steps, data)


def _outer_layer(data: bytes) -> tuple[Codec, bytes] | None:
    """Return the first codec that turns the data into something else that is readable, and what it gives."""
    is_binary = printable(data) is None
    if not is_binary and data.lstrip().startswith((b"{", b"[")):
        return None
    # A codec of binary data, such as gzip, is not tried on text, or the reverse.
    fitting_codecs = [codec for codec in CODECS.values() if codec.is_binary == is_binary]
    for codec in fitting_codecs:
        decoded = CODECS.try_decode(codec, data)
        if decoded and decoded != data and _is_meaningful(decoded):
            return codec, decoded
    return None


def _is_meaningful(data: bytes) -> bool:
    """Return whether the data is text, a structure such as protobuf, compressed, or one binary codec away from text."""
    if printable(data) or coding_by_magic(data) or guess_message(data):
        return True
    if decode(Content(data)).kind in _STRUCTURES:
        return True
    binary_codecs = [codec for codec in CODECS.values() if codec.is_binary]
    return any(printable(CODECS.try_decode(codec, data) or b"") for codec in binary_codecs)


def remove_named(data: bytes, names: list[str], arguments: Arguments, decrypt: Callable[[bytes], bytes]) -> Unwrapped:
    """Undo these encodings in order. Raises InvalidParameter if one is unknown or does not fit."""
    names = _with_implied_wrapper(data, names)
    steps = [(name, _step_function(name, arguments, decrypt)) for name in names]
    result: Any = data
    for name, undo in steps:
        if not isinstance(result, bytes):  # a step that gives a structure, such as `jwt`, must be the last
            raise _cannot_decode(name, "the step before it gave no bytes")
        try:
            result = undo(result)
        except UnicodeError:
            raise _cannot_decode(name, "it is not well formed") from None
        except ValueError as error:
            raise _cannot_decode(name, str(error)) from None
    if isinstance(result, bytes):
        return _described(names, result)
    return Unwrapped(names, names[-1], result)


def _cannot_decode(step_name: str, reason: str) -> InvalidParameter:
    return InvalidParameter(f"The value cannot be decoded as {step_name}: {reason}.")


def _step_function(name: str, arguments: Arguments, decrypt: Callable[[bytes], bytes]) -> Callable[[bytes], Any]:
    """Return the function that undoes the step of this name. Raises InvalidParameter if the name is unknown."""
    if name == AES:
        return decrypt
    if name in (_JWT, _PROTOBUF):
        return partial(_parse_format, name)
    return partial(_apply_codec, name, _codec_named(name), arguments=arguments)


def _with_implied_wrapper(data: bytes, names: list[str]) -> list[str]:
    """Put hex or base64 before a first step that takes binary data, since the caller's value is text."""
    first = names[0]
    takes_binary = first == _PROTOBUF or (first not in _OTHER_STEPS and _codec_named(first).is_binary)
    if not takes_binary:
        return names
    wrapper = "hex" if CODECS["hex"].may_be(data) else "base64"
    return [wrapper, *names]


def _codec_named(name: str) -> Codec:
    for codec in CODECS.values():
        if name in (codec.name, codec.short_name):
            return codec
    known = [*map(_step_name, CODECS.values()), *_OTHER_STEPS]
    raise InvalidParameter(f"There is no encoding {name}.{suggestion(name, known)} Choose from {', '.join(known)}.")


def _parse_format(name: str, data: bytes) -> Any:
    """Parse the data as `jwt` or `protobuf`. Raises ValueError if it is not well formed."""
    parsed = _as_jwt(data) if name == _JWT else guess_message(data)
    if parsed is None:
        raise ValueError("it is not well formed")
    return parsed


def _apply_codec(name: str, codec: Codec, data: bytes, arguments: Arguments) -> Any:
    """Decode the data. Raises ValueError if the codec does not fit it, and ExecutionError if the codec crashes."""
    try:
        return codec.decode_with(data, arguments)
    except ValueError:
        raise
    except Exception as error:
        CODECS.report_failure(codec.name, error)
        raise ExecutionError(f"The codec {name} failed with {type(error).__name__}. Please report it.") from None


def _step_name(codec: Codec) -> str:
    return codec.short_name or codec.name


def _as_jwt(data: bytes) -> Jwt | None:
    return Jwt.parse(printable(data) or "")


def _described(steps: list[str], data: bytes) -> Unwrapped:
    """Return the decoded data in its most readable form: as a structure, as text, or in hex."""
    decoded = decode(Content(data))
    if decoded.kind in _STRUCTURES:
        return Unwrapped(steps, decoded.kind, decoded.shown())
    text = printable(data)
    if text is None:
        return Unwrapped(steps, "hex", data.hex())
    return Unwrapped(steps, "text", text)
