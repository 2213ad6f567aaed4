"""The variables of a plan, and its literals, which must not hold a secret."""

import builtins
import keyword
import re
from collections.abc import Hashable
from typing import Any

from capsift.content.form_syntax import unquote
from capsift.redaction.redactor import Redactor

from .app_encryption import CIPHERTEXT_LABEL, CIPHERTEXT_PURPOSE, Encryption
from .expressions import Expression, Variable, call, joined
from .identifiers import snake_case
from .plan import Parameter
from .reserved_names import reserved_names

# Two words or more in quotes: `my report` in `SELECT 'my report'`.
_QUOTED_PHRASE = r"""["'](\w[^"'\n]* [^"'\n]*)["']"""
_LONG_NUMBER = re.compile(r"\d{4,}")
_SHORTEST_SLUG = 3


class Variables:
    def __init__(self, redactor: Redactor, encryption: Encryption) -> None:
        self._encryption = encryption
        self.redactor = redactor
        self.parameters: list[Parameter] = []
        self.recorded: dict[str, Any] = {}
        """What each variable was in the recording."""
        self.typed: dict[str, Variable] = {}
        """The variables for what the user typed, by their recorded text. Callers add them, and `labels` reads them."""
        self.harmless = {text.strip("-") for text in encryption.harmless}
        """Random-looking text that is not a secret: multipart boundaries, IVs and tags.

        Each is kept without outer dashes, since a body adds some to its boundary.
        """
        self._by_key: dict[Hashable, Variable] = {}

    def get(self, key: Hashable) -> Variable | None:
        """Return the variable that was declared with this key, if any."""
        return self._by_key.get(key)

    def declare(self, key: Hashable, label: str, recorded: Any) -> Variable:
        """Return a new variable, named after the label.

        `key` identifies what the variable stands for, so that `get` can find it again. This only reserves the name:
        the caller must add the parameter or the step that gives the variable its value.
        """
        name = self._unused_name(label)
        self.recorded[name] = recorded
        self._by_key[key] = Variable(name)
        return Variable(name)

    def _unused_name(self, label: str) -> str:
        """Return an identifier like the label that is neither reserved nor taken, such as `token` or `token_2`."""
        if self._is_secret_name(label):
            label = ""
        stem = snake_case(_LONG_NUMBER.sub("", label)) or "value"
        if keyword.iskeyword(stem) or hasattr(builtins, stem):
            stem += "_value"
        elif stem in reserved_names():
            stem += "_"  # `client_` is still read from the environment as INPUT_CLIENT
        name = stem
        number = 1
        while name in self.recorded:
            number += 1
            name = f"{stem.rstrip('_')}_{number}"
        return name

    def required(self, value: str, label: str, purpose: str = "required", key: Hashable = None) -> Variable:
        """Return a parameter that the user must set. Equal values share one, unless a `key` tells them apart."""
        return self._parameter(key or value, label, value, default=None, purpose=purpose)

    def optional(self, value: str, label: str) -> Variable:
        """Return a parameter whose default is the recorded value."""
        purpose = "optional; the captured value is the default"
        return self._parameter(value, label, value, default=value, purpose=purpose)

    def _parameter(self, key: Hashable, label: str, recorded: str, default: str | None, purpose: str) -> Variable:
        """Return the variable with this key, which is declared as a parameter if there is none yet."""
        variable = self.get(key)
        if variable:
            return variable
        if self._encryption.is_ciphertext(recorded):
            label = CIPHERTEXT_LABEL
            default = None
            purpose = CIPHERTEXT_PURPOSE
        variable = self.declare(key, label, recorded)
        self.parameters.append(Parameter(variable.name, default, purpose))
        return variable

    def labels(self) -> dict[str, Expression]:
        """Return the texts by which a page may show an object that the user created, each with its expression.

        They are each text that the user typed, and the first quoted phrase in that text. Having typed
        `SELECT 'my report'`, the user may see the new object listed as `my report`.
        """
        labels: dict[str, Expression] = dict(self.typed)
        for text, variable in self.typed.items():
            phrase = re.search(_QUOTED_PHRASE, text)
            if phrase:
                labels[phrase[1]] = call("search", variable, _QUOTED_PHRASE)
        return labels

    def literal_name(self, name: str) -> Expression:
        """Return an expression for a field's name, in which any secret is a parameter."""
        return self.literal(name) if self._is_secret_name(name) else name

    def resembles_a_value(self, text: str) -> bool:
        """Return whether the text may come from a variable, and so be another in a new run."""
        return any(_resembles(text, recorded) for recorded in self.recorded.values())

    def is_safe(self, name: str) -> bool:
        """Return whether a name or a selector holds no secret, and so may stand in a script as it is.

        As a side effect, each secret in it is declared as a parameter. The plan keeps only those that its steps use.
        """
        return self.literal_name(name) == name

    def _is_secret_name(self, name: str) -> bool:
        return self.redactor.name(name) != name

    def literal(self, text: str | bytes, field_name: str = "") -> Expression:
        """Return an expression for the text, in which whatever would be masked is a parameter."""
        data = text.encode() if isinstance(text, str) else text
        parts = self._cut_at_secrets(data, field_name)
        if len(parts) == 1:
            return text
        if isinstance(text, bytes):
            return call("as_bytes", *parts)
        return joined([part.decode(errors="replace") if isinstance(part, bytes) else part for part in parts])

    def _cut_at_secrets(self, data: bytes, field_name: str) -> list[bytes | Variable]:
        """Split the data at its secrets, and put a parameter in the place of each.

        `a=SECRET&b` gives `[b"a=", parameter, b"&b"]`. Data without a secret gives `[data]`.
        """
        parts: list[bytes | Variable] = []
        position = 0
        for start, end, secret in self.redactor.spans(data, name=field_name):
            if secret.strip("-") not in self.harmless:
                as_captured = data[start:end].decode(errors="replace")
                parts.append(data[position:start])
                parts.append(self.required(as_captured, "secret", "required; a secret within a text"))
                position = end
        return [*parts, data[position:]]


def _resembles(text: str, recorded: object) -> bool:
    """Return whether the text is a variable's recorded value, or a slug that may be made from it."""
    if not isinstance(recorded, str):
        return False
    letters = _letters_and_digits(text)
    recorded_letters = _letters_and_digits(recorded)
    if min(len(letters), len(recorded_letters)) < _SHORTEST_SLUG:
        return False
    return letters.startswith(recorded_letters) or recorded_letters.startswith(letters)


def _letters_and_digits(text: str) -> str:
    return "".join(filter(str.isalnum, unquote(text).casefold()))
