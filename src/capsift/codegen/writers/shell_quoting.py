"""Quotes captured data for a POSIX shell, with a variable in place of each secret."""

import re
from collections.abc import Callable, Collection

from capsift.codegen.app_encryption import CIPHERTEXT_LABEL, CIPHERTEXT_PURPOSE, Encryption
from capsift.codegen.identifiers import snake_case
from capsift.codegen.unprintable_escapes import needs_escape
from capsift.content.field import Field, name_in
from capsift.redaction.finder import Span
from capsift.redaction.redactor import Redactor

from .shell_literals import printf_format, shell_word

_REFUSED_IN_URL = re.compile(r"[\x00-\x20\x7f]")
"""curl takes these only percent-encoded."""
_BYTES_PER_PRINTF = 2000
"""Where printf is not built into the shell, the system limits its arguments."""


def is_plain_text(data: bytes) -> bool:
    """Return whether the data is UTF-8 that can stand in a command as it is."""
    try:
        return not any(map(needs_escape, set(data.decode())))
    except UnicodeDecodeError:
        return False


class ShellQuoter:
    def __init__(
        self, fields: list[Field], redactor: Redactor, signatures: Collection[str], encryption: Encryption
    ) -> None:
        """A variable is named after the one of the request's `fields` that holds its secret.

        `signatures` are values that the client computed from this request. A signature never becomes a variable: one
        that is secret is left out of the command.
        """
        self._fields = fields
        self._redactor = redactor
        self._signatures = signatures
        self._encryption = encryption
        self._references: dict[bytes, str] = {}
        """The reference to each secret's variable, such as `"${INPUT_TOKEN:?}"`, by the secret's captured bytes."""
        self.environment: dict[str, str] = {}
        """The purpose of each variable that the user must set, by the variable's name."""
        self.harmless = {text.strip("-") for text in encryption.harmless}
        """Values that look random, but are known not to be secrets.

        They are kept and compared without outer dashes, since a multipart body writes the boundary `abc` as `--abc`.
        """
        self.omitted_signatures: set[str] = set()

    def word(self, text: str) -> str:
        """Return one shell word for the text."""
        return self._word(text.replace("\0", ""), shell_word)

    def url(self, text: str) -> str:
        """Return one shell word for the URL, with escapes for what curl refuses."""
        return self._word(text, _url_word)

    def required(self, name: str, purpose: str = "required") -> str:
        """Return a reference to a variable, which stops the shell if the variable is not set."""
        self.environment[name] = purpose
        return '"${' + name + ':?}"'

    def holds_a_secret(self, data: bytes) -> bool:
        return bool(self._secrets(data))

    def omits(self, text: str) -> bool:
        """Return whether a header or a parameter must be left out for its signature, and note it if so."""
        data = text.encode()
        signatures = []
        for span in self._secrets(data):
            signatures += self._signatures_in(span, data)
        self.omitted_signatures.update(signatures)
        return bool(signatures)

    def without_signatures(self, parameters: str) -> str:
        """Return a query or a form without the pairs that hold a secret signature."""
        if not self._signatures:
            return parameters
        # The `?` makes the redactor read the lone pair as a URL's parameter.
        return "&".join(pair for pair in parameters.split("&") if not self.omits(f"?{pair}"))

    def printf(self, data: bytes, may_hold_secrets: bool = True) -> str:
        """Return a command that writes data of any kind and size."""
        printf_commands = _printf_text if is_plain_text(data) else _printf_bytes
        pieces = self._pieces(data) if may_hold_secrets else [data]
        commands = []
        for piece in pieces:
            if isinstance(piece, str):  # a reference to a variable
                commands.append(f"printf %s {piece}")
            else:
                commands += printf_commands(piece)
        return _as_one_command(commands)

    def _word(self, text: str, quote: Callable[[str], str]) -> str:
        word = ""
        for piece in self._pieces(text.encode()):
            if not piece:
                continue
            if isinstance(piece, str):  # a reference to a variable, which has its quotes
                word += piece
            else:
                word += quote(piece.decode(errors="replace"))
        return word or "''"

    def _secrets(self, data: bytes) -> list[Span]:
        return [span for span in self._redactor.spans(data) if span.value.strip("-") not in self.harmless]

    def _signatures_in(self, span: Span, data: bytes) -> list[str]:
        """Return the signatures that the span holds or overlaps."""
        signatures = []
        for signature in self._signatures:
            reach = len(signature.encode()) - 1  # any farther out, it would share no byte with the span
            nearby = data[max(span.start - reach, 0) : span.end + reach]
            if signature in span.value or signature.encode() in nearby:
                signatures.append(signature)
        return signatures

    def _pieces(self, data: bytes) -> list[bytes | str]:
        """Return the data as captured bytes and, for each secret, a string that refers to its variable.

        A secret signature gets no variable. It is left out, and noted in `omitted_signatures`.
        """
        pieces: list[bytes | str] = []
        position = 0
        for span in self._secrets(data):
            pieces.append(data[position : span.start])
            position = span.end
            signatures = self._signatures_in(span, data)
            if signatures:
                self.omitted_signatures.update(signatures)
            else:
                pieces.append(self._variable(data[span.start : span.end], span.value))
        pieces.append(data[position:])
        return pieces

    def _name_of(self, secret: str) -> str:
        """Return the name of the last field in which this value counts as a secret. Elsewhere it may be a word."""
        for field in reversed(self._fields):
            if field.value == secret and self._redactor.would_hide(secret, name=name_in(field.where)):
                return field.name
        return ""

    def _variable(self, as_captured: bytes, secret: str) -> str:
        """Return a reference to the variable for a secret, which is declared at its first use."""
        if as_captured in self._references:
            return self._references[as_captured]
        if self._encryption.is_ciphertext(secret):
            label, purpose = CIPHERTEXT_LABEL, CIPHERTEXT_PURPOSE
        else:
            label, purpose = self._name_of(secret), "required"
        if as_captured != secret.encode():
            purpose += ", encoded as in the capture"
        self._references[as_captured] = self.required(self._unused_name(label), purpose)
        return self._references[as_captured]

    def _unused_name(self, label: str) -> str:
        """Return a free name such as `INPUT_TOKEN`. A label that would be masked is not used."""
        stem = "" if self._redactor.would_hide(label) else snake_case(label)
        name = f"INPUT_{stem or 'secret'}".upper()
        if name in self.environment:  # no label gives such a suffix, since snake_case drops a bare number
            return f"{name}_{len(self.environment) + 1}"
        return name


def _printf_text(data: bytes) -> list[str]:
    text = data.decode(errors="replace")
    return [f"printf %s {shell_word(text[part])}" for part in _printf_slices(len(text))]


def _printf_bytes(data: bytes) -> list[str]:
    return [f"printf '{printf_format(data[part])}'" for part in _printf_slices(len(data))]


def _as_one_command(commands: list[str]) -> str:
    if len(commands) == 1:
        return commands[0]
    if not commands:
        commands = [":"]  # a shell refuses empty braces
    return "\n  ".join(["{", *commands]) + "\n}"


def _printf_slices(length: int) -> list[slice]:
    return [slice(start, start + _BYTES_PER_PRINTF) for start in range(0, length, _BYTES_PER_PRINTF)]


def _url_word(text: str) -> str:
    return shell_word(_REFUSED_IN_URL.sub(lambda match: f"%{ord(match[0]):02X}", text))
