"""The result of generate_script, and what the writers of all languages share."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from capsift.codecs.decoded_text_search import plain_forms
from capsift.content.field import Content
from capsift.content.searchable_text import concealed_text
from capsift.model import Url
from capsift.redaction.redactor import Redactor

Language = Literal["python", "k6", "postman", "curl"]

_LONGEST_NAME = 40
# A lower-case or capitalised word, or an acronym, with any digits after it.
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*")


@dataclass(frozen=True)
class Script:
    """A program or a command. It holds no secret."""

    text: str
    language: str
    requests: list[int]
    """The indexes of the requests that it sends, in order."""
    environment: dict[str, str]
    """For each environment variable that the script reads, a note on whether it is required and why."""
    caveats: list[str]
    """What could not be derived or is sent as recorded, what failed a check, and which bodies are damaged."""
    left_out: list[int] = field(default_factory=list)
    """The indexes of the earlier writes that it does not send."""
    path: Path | None = None
    """The file that it was written to, if any."""


@dataclass(frozen=True)
class Encryption:
    """What the app encrypts itself, which a script can only send as it was recorded."""

    caveats: tuple[str, ...] = ()
    ciphertexts: frozenset[str] = frozenset()
    harmless: frozenset[str] = frozenset()
    """The IVs and tags, which look random and are no secrets."""

    def is_ciphertext(self, recorded: str) -> bool:
        """Return whether a value is one of the ciphertexts, perhaps with the escapes of a form or of JSON."""
        if not self.ciphertexts:
            return False
        forms = [form.decode(errors="replace").strip() for form in plain_forms(recorded)]
        return not self.ciphertexts.isdisjoint(forms)


NO_ENCRYPTION = Encryption()
CIPHERTEXT_LABEL = "ciphertext"
"""Names the variable for a ciphertext. If the variable were named after its field, such as `password`, the user would
set it to the plain password, and the script would send that unencrypted.
"""
CIPHERTEXT_PURPOSE = "required; the recorded ciphertext, not its plain text"


def snake_case(name: str) -> str:
    """Return a field's name as an identifier, without the `X` of `X-Api-Key`. It may be empty."""
    words = [word.lower() for word in _WORD.findall(name)]
    return "_".join(word for word in words if word != "x")[:_LONGEST_NAME]


def http_scheme(url: Url) -> str:
    """Return the URL's scheme, with `http` for `ws` and `https` for `wss`."""
    return url.scheme.replace("ws", "http")


def conceals_a_secret(body: Content, redactor: Redactor) -> bool:
    """Return whether only the body's decoder reveals one of its secrets. A script must not copy such a body."""
    revealed = {span.value for span in redactor.spans(concealed_text(body), by_entropy=False)}
    if not revealed:
        return False
    found_in_raw_bytes = {span.value for span in redactor.spans(body.data, by_entropy=False)}
    return any(secret.encode() not in body.data for secret in revealed - found_in_raw_bytes)
