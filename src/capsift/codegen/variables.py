"""The variables of a generated program, and the literals that must not hold a secret."""

import builtins
import keyword
import re
from dataclasses import dataclass, field

from capsift.provenance.dependencies import ValueSource
from capsift.redaction.redactor import Redactor

from . import runtime

_RECIPES = {
    "uuid": "str(uuid.uuid4())",
    "random": "secrets.token_urlsafe(48)[:{length}]",
    "seconds": "int(time.time())",
    "milliseconds": "int(time.time() * 1000)",
}


def snake_case(name: str) -> str:
    words = re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*", name)
    return "_".join(word.lower() for word in words if word.lower() != "x")[:40]


@dataclass
class Variables:
    redactor: Redactor
    environment: dict[str, str] = field(default_factory=dict)
    """What the user sets, and what for."""
    setup: list[str] = field(default_factory=list)
    numbers: set[str] = field(default_factory=set)
    """The variables that hold a number, not text."""
    harmless: set[str] = field(default_factory=set)
    """Random-looking text that is no secret: multipart boundaries."""
    _by_value: dict[str, str] = field(default_factory=dict)

    def known(self, value: str) -> str | None:
        return self._by_value.get(value)

    def new(self, value: str, label: str, *, is_number: bool = False) -> str:
        stem = snake_case(label if self.redactor.name(label) == label else "") or "value"
        if keyword.iskeyword(stem) or hasattr(builtins, stem) or hasattr(runtime, stem) or stem in ("reply", "main"):
            stem += "_value"
        taken = set(self._by_value.values())
        names = (f"{stem}_{number}" if number > 1 else stem for number in range(1, len(taken) + 2))
        self._by_value[value] = name = next(name for name in names if name not in taken)
        if is_number:
            self.numbers.add(name)
        return name

    def from_user(self, value: str, label: str, purpose: str, default: str | None = None) -> str:
        if name := self.known(value):
            return name
        name = self.new(value, label)
        # The prefix keeps clear of variables that the system sets, such as USERNAME.
        variable = f"INPUT_{name.upper()}"
        self.environment[variable] = purpose
        reading = f"given({variable!r})" if default is None else f"os.environ.get({variable!r}, {default!r})"
        self.setup.append(f"{name} = {reading}")
        return name

    def expression(self, source: ValueSource) -> str:
        """For any source but a constant. A response's value must have been given a variable before."""
        if name := self.known(source.value):
            return name
        if source.of:
            hashed = self.literal(source.of.value) if source.of.kind == "constant" else self.expression(source.of)
            return f"digest({hashed}, {', '.join(map(repr, source.recipe.split('-')))})"
        if source.kind == "generated":
            name = self.new(source.value, source.name, is_number=source.value.isdecimal())
            self.setup.append(f"{name} = {_RECIPES[source.recipe].format(length=min(len(source.value), 64))}")
            return name
        if source.kind == "user" and not self.redactor.would_hide(source.value):
            return self.from_user(
                source.value, source.name, "optional; the captured value is the default", source.value
            )
        purpose = "required" if source.kind == "user" else "required; the capture does not show where it came from"
        return self.from_user(source.value, source.name, purpose)

    def name(self, name: str) -> str:
        return repr(name) if self.redactor.name(name) == name else self.literal(name)

    def literal(self, text: str | bytes) -> str:
        """A Python expression for the text, in which whatever would be masked comes from the environment."""
        data = text.encode() if isinstance(text, str) else text
        parts, at = [], 0
        for start, end, value in self.redactor.spans(data):
            if value.strip("-") in self.harmless:
                continue
            name = self.from_user(
                data[start:end].decode(errors="replace"), "secret", "required; a secret within a text"
            )
            parts += [_plain(data[at:start], text), name if isinstance(text, str) else f"{name}.encode()"]
            at = end
        return joined([*parts, _plain(data[at:], text)])


def _plain(data: bytes, like: str | bytes) -> str:
    return repr(data.decode(errors="replace") if isinstance(like, str) else data)


def joined(parts: list[str]) -> str:
    return " + ".join(part for part in parts if part not in ("''", "b''")) or parts[0]
