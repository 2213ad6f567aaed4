"""The variables of a generated program, and its literals, which must not hold a secret."""

import builtins
import keyword

from capsift.provenance.value_sources import ValueSource
from capsift.redaction.redactor import Redactor

from . import runtime
from .codec_expressions import codec_modules
from .script import snake_case

_RECIPES = {
    "uuid": "str(uuid.uuid4())",
    "random": "secrets.token_urlsafe(48)[:{length}]",
    "seconds": "int(time.time())",
    "milliseconds": "int(time.time() * 1000)",
}
_LONGEST_RANDOM = 64
_EMPTY_LITERALS = ("''", "b''")


class Variables:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self.environment: dict[str, str] = {}
        """The environment variables that the user sets, each with its purpose."""
        self.setup: list[str] = []
        """The statements that define variables before the first request."""
        self.numbers: set[str] = set()
        """The variables that hold a number, not text."""
        self.harmless: set[str] = set()
        """Random-looking text that is not a secret: multipart boundaries."""
        self._by_value: dict[str, str] = {}
        self._reserved = {"reply", "main", *keyword.kwlist, *dir(builtins), *dir(runtime)}
        self._reserved.update(module.partition(".")[0] for module in codec_modules())

    def name_for(self, value: str) -> str | None:
        """Return the variable that stands for this captured value, if there is one."""
        return self._by_value.get(value)

    def declare(self, value: str, label: str, *, is_number: bool = False) -> str:
        """Return a new variable for the value, named after the label. The caller writes its assignment."""
        if self._is_secret_name(label):
            label = ""
        stem = snake_case(label) or "value"
        if stem in self._reserved:
            stem += "_value"
        taken = set(self._by_value.values())
        name = stem
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}_{number}"
        self._by_value[value] = name
        if is_number:
            self.numbers.add(name)
        return name

    def from_user(self, value: str, label: str, purpose: str, default: str | None = None) -> str:
        """Return a variable that is read from the environment. Without a default, the user must set it."""
        if value in self._by_value:
            return self._by_value[value]
        name = self.declare(value, label)
        # The prefix keeps clear of variables that the system sets, such as USERNAME.
        environment_name = f"INPUT_{name.upper()}"
        self.environment[environment_name] = purpose
        if default is None:
            self.setup.append(f"{name} = given({environment_name!r})")
        else:
            self.setup.append(f"{name} = os.environ.get({environment_name!r}, {default!r})")
        return name

    def expression(self, source: ValueSource) -> str:
        """Return an expression for any source but a constant. A response's value must have its variable already."""
        if source.kind == "user" and self._is_namesake(source):
            return self.from_user(f"{source.name}={source.value}", source.name, "required")
        if source.value in self._by_value:
            return self._by_value[source.value]
        if source.hashed:
            return self._digest(source.hashed, source.recipe)
        if source.kind == "generated":
            return self._generated(source)
        if source.kind != "user":
            return self.from_user(source.value, source.name, "required; the capture does not show where it came from")
        if self.redactor.would_hide(source.value):
            return self.from_user(source.value, source.name, "required")
        return self.from_user(source.value, source.name, "optional; the captured value is the default", source.value)

    def _is_namesake(self, source: ValueSource) -> bool:
        """Return whether the value only equals a secret, as a user's name may, and so needs a variable of its own."""
        return self.redactor.would_hide(source.value) and not self.redactor.would_hide(source.value, name=source.name)

    def _digest(self, hashed: ValueSource, recipe: str) -> str:
        algorithm, encoding = recipe.split("-")
        argument = self.literal(hashed.value) if hashed.kind == "constant" else self.expression(hashed)
        return f"digest({argument}, {algorithm!r}, {encoding!r})"

    def _generated(self, source: ValueSource) -> str:
        name = self.declare(source.value, source.name, is_number=source.value.isdecimal())
        expression = _RECIPES[source.recipe].format(length=min(len(source.value), _LONGEST_RANDOM))
        self.setup.append(f"{name} = {expression}")
        return name

    def key(self, name: str) -> str:
        """Return an expression for a field's name."""
        if self._is_secret_name(name):
            return self.literal(name)
        return repr(name)

    def _is_secret_name(self, name: str) -> bool:
        return self.redactor.name(name) != name

    def literal(self, text: str | bytes, field_name: str = "") -> str:
        """Return an expression for the text, in which whatever would be masked comes from the environment."""
        is_text = isinstance(text, str)
        data = text.encode() if isinstance(text, str) else text
        parts = []
        position = 0
        for start, end, secret in self.redactor.spans(data, name=field_name):
            if secret.strip("-") in self.harmless:
                continue
            as_captured = data[start:end].decode(errors="replace")
            name = self.from_user(as_captured, "secret", "required; a secret within a text")
            parts.append(_plain_literal(data[position:start], is_text))
            parts.append(name if is_text else f"{name}.encode()")
            position = end
        parts.append(_plain_literal(data[position:], is_text))
        return joined(parts)


def _plain_literal(data: bytes, is_text: bool) -> str:
    if is_text:
        return repr(data.decode(errors="replace"))
    return repr(data)


def joined(expressions: list[str]) -> str:
    """Return the concatenation of the expressions, without empty literals."""
    non_empty = [expression for expression in expressions if expression not in _EMPTY_LITERALS]
    return " + ".join(non_empty) or expressions[0]
