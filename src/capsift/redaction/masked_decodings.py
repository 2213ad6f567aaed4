"""Hides the decoded text of a value that is masked as it was sent, for the replies and scripts that show it decoded.

Base64 may be masked only because it looks random. Its text is then no known secret, and may not look random itself.
"""

from collections.abc import Iterable, Iterator

from capsift.content.field import ENCODED, Field, name_in
from capsift.content.walk import Node, children, descend

from .redactor import Redactor
from .secret import Secret
from .value_shapes import is_opaque


def hide_masked_decodings(fields: Iterable[Field], redactor: Redactor) -> None:
    """Tell the redactor of each text inside these fields whose encoded form it masks.

    An encoded document is left alone: its fields have names, and are judged by those as the claims of a JWT are.
    """
    secrets = []
    for node in descend(fields):
        if node.field.kind != ENCODED:
            continue
        name = name_in(node.field.where)
        texts = _unnamed_texts(node)
        if texts and any(redactor.would_hide(encoded, name=name) for encoded in _encoded_forms(node)):
            secrets += [Secret(text, name) for text in texts]
    redactor.add_secrets(secrets)


def _unnamed_texts(decoded: Node) -> list[str]:
    """Return the decoded text if it has no fields. If it reads as a path, as a key may, return its opaque segments."""
    if decoded.is_leaf:
        return [decoded.field.value.strip()]
    return [inner.value for inner in children(decoded.field) if inner.kind == "path" and is_opaque(inner.value)]


def _encoded_forms(decoded: Node) -> Iterator[str]:
    """Yield each encoded form of the decoded text, from the innermost to the form that was sent.

    If `hi` was sent as Base64 of hex, the forms are `6869` and then `Njg2OQ==`.
    """
    for outer in reversed(decoded.around):
        yield outer.value
        if outer.kind != ENCODED:
            return
