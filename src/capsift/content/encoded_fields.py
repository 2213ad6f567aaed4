"""Decodes a field whose whole value is encoded, such as in base64, to the field inside it."""

from collections.abc import Iterator

from capsift.codecs.codec import CODECS, SHORTEST_ENCODED_FIELD, Codec
from capsift.codecs.printable import printable

from .decoder_input import MAX_NESTING
from .field import ENCODED, Field, Step


def likely_decoding(value: str) -> Field | None:
    """Return a field with the text inside a value that is very likely encoded, or None.

    The field's only step is the decoding, since the place of the value itself is not known here.
    """
    if len(value) < SHORTEST_ENCODED_FIELD:
        return None
    encoded = value.encode()
    for codec in CODECS.alphabets:
        try:
            if codec.is_likely(encoded):
                text = printable(codec.decode(encoded))
                if text:
                    return Field((Step(ENCODED, codec.name),), "", text, codec.name)
        except ValueError:
            continue
        except Exception as error:
            CODECS.report_failure(codec.name, error)
    return None


def decoded_field(field: Field, codec: Codec) -> Field | None:
    """Return the text that this codec finds inside the field, if any."""
    text = printable(CODECS.try_decode(codec, field.value.encode()) or b"")
    if not text or text == field.value:
        return None
    return Field((*field.steps, Step(ENCODED, codec.name)), "", text, codec.name)


def possible_decodings(field: Field) -> Iterator[Field]:
    """Yield every text that the field could be an encoding of, each followed by its own possible decodings.

    Unlike `likely_decoding`, this yields what decodes by mere chance too, so the caller needs other evidence.
    """
    codecs: tuple[Codec, ...] = CODECS.alphabets  # such as base64 and hex
    is_decoded_text = field.kind == ENCODED
    if is_decoded_text:
        # Only decoded text can still have escapes such as `%20`. Elsewhere, parsing the message has undone them.
        codecs += CODECS.escapes
    if len(encodings_around(field)) >= MAX_NESTING:
        return
    for codec in codecs:
        decoded = decoded_field(field, codec)
        if decoded:
            yield decoded
            yield from possible_decodings(decoded)


def encodings_around(field: Field) -> list[str]:
    """Return the names of the codecs on the way to the field, outermost first."""
    return [str(step.key) for step in field.steps if step.kind == ENCODED]
