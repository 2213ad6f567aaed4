"""The inputs of a request, each with the source of its value."""

from dataclasses import dataclass
from typing import Literal

from capsift.content.encoded_fields import encodings_around
from capsift.content.field import Field

from .occurrences import Occurrence

SourceKind = Literal["response", "user", "generated", "digest", "unknown", "constant"]
Basis = Literal[
    "", "form", "document", "cookie", "location", "typed", "choice", "body", "computed", "script", "signature"
]
VAGUE_NAMES = ("", "id", "value", "key", "data", "secret", "result", "href", "action", "content")
"""Field names that would make a poor name for a value."""


@dataclass(frozen=True)
class ValueSource:
    """Where a value comes from."""

    kind: SourceKind
    value: str
    name: str
    """The most telling name that the value has."""
    producer: Occurrence | None = None
    """For `response`: the place that gave the value."""
    recipe: str = ""
    """How to make the value afresh.

    - For `digest`, and for a `generated` digest of the body: an algorithm and an encoding, such as sha256-base64url.
    - For other `generated` values: uuid, random, epoch, http-date or a date's layout.
    """
    hashed: "ValueSource | None" = None
    """For `digest`: the source of the value that was hashed."""
    basis: Basis = ""
    """A finer distinction within the kind, if there is one.

    - For `response`: the `form` that was submitted, a `document` that was written back, a `cookie`, or the `location`
      of a redirect.
    - For `user`: `typed`, for text that is no credential.
    - For `constant`: a form's `choice`.
    - For `generated`: a digest of the `body`, an Authorization header that is `computed` from a password, or a cookie
      that the page's `script` wrote.
    - For `unknown`: a `signature`.
    """
    needs: tuple[int, ...] = ()
    """The requests that must be sent before the value can be."""
    created_by: int | None = None
    """The write that created the object which the value names."""
    doubt: str = ""
    """Why this source may be wrong, or an empty string.

    It is worded to follow the value as its subject, as in "may be an id, and is sent as recorded".
    """

    @property
    def root(self) -> "ValueSource":
        """The source itself or, for a digest, that of the value which was hashed."""
        if self.hashed:
            return self.hashed.root
        return self


@dataclass(frozen=True)
class Input:
    """A part of a request that has a source of its own."""

    field: Field
    source: ValueSource

    @property
    def via(self) -> list[str]:
        """The encodings around the value in its response, any digest, and the encodings around it in the request."""
        via: list[str] = []
        producer = self.source.root.producer
        if producer:
            via += producer.via
        if self.source.hashed or self.source.basis == "body":
            via.append(self.source.recipe.lower())
        if producer:  # the request's encodings are listed only for a value from a response
            via += encodings_around(self.field)
        return via
