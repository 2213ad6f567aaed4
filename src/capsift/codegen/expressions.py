"""The expressions of a plan. They belong to no language: each writer prints them, and the rehearsal evaluates them.

A string, bytes, an integer, a boolean, None and a JSON `Number` stand for themselves.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from capsift.codecs.codec import Codec
from capsift.content.json_numbers import Number


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Call:
    """A call of one of the functions in `helpers.values`."""

    function: str
    arguments: tuple["Expression", ...]


@dataclass(frozen=True)
class Join:
    """The parts as one text. A part that is a number is written out."""

    parts: tuple["Expression", ...]


@dataclass(frozen=True)
class Item:
    """A member of an object, or an item of a list. A negative position counts from the end."""

    of: "Expression"
    key: "Expression"


@dataclass(frozen=True)
class Spread:
    """In a `Table` or in `Items`: all that another object or list holds."""

    of: "Expression"


@dataclass(frozen=True)
class Table:
    """A JSON object."""

    members: tuple["tuple[Expression, Expression] | Spread", ...]

    @property
    def pairs(self) -> "tuple[tuple[Expression, Expression], ...] | None":
        """The keys with their values, or None if a `Spread` adds members that only a run can tell."""
        pairs = tuple(member for member in self.members if not isinstance(member, Spread))
        return pairs if len(pairs) == len(self.members) else None


@dataclass(frozen=True)
class Items:
    """A JSON list."""

    items: tuple["Expression | Spread", ...]


@dataclass(frozen=True)
class Pairs:
    """The names and values of a form, in order. A name may repeat. It evaluates to a list of pairs."""

    pairs: tuple[tuple["Expression", "Expression"], ...]


@dataclass(frozen=True)
class Recode:
    """Text that is encoded or decoded with a codec."""

    direction: Literal["encode", "decode"]
    codec: Codec
    of: "Expression"


@dataclass(frozen=True)
class ReplyPart:
    """A part of the reply that has just arrived.

    `url` is that of its request, and `location` is its Location header as an absolute URL.
    """

    kind: Literal["text", "bytes", "header", "url", "location"]
    name: str = ""
    """A header's name, in lower case."""


@dataclass(frozen=True)
class Cookie:
    """The value that the client's cookie of this name has at present."""

    name: str
    is_ambiguous: bool = True
    """Whether the client's cookie jar may hold cookies of this name for several hosts or paths."""


Constant: TypeAlias = str | bytes | int | bool | Number | None
Expression: TypeAlias = Constant | Variable | Call | Join | Item | Table | Items | Pairs | Recode | ReplyPart | Cookie

REPLY_TEXT = ReplyPart("text")


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def joined(parts: list[Expression]) -> Expression:
    """Return the concatenation of texts in its simplest form. With bytes among them, the result is bytes."""
    merged = _merged(_flattened(parts))
    if not merged:
        return ""
    if len(merged) == 1:
        return merged[0]
    if any(isinstance(part, bytes) for part in merged):
        return call("as_bytes", *merged)
    return Join(tuple(merged))


def _merged(parts: Iterable[Expression]) -> list[Expression]:
    """Return the parts without the empty ones, and with adjacent strings made into one."""
    merged: list[Expression] = []
    for part in parts:
        if part in ("", b""):
            continue
        last = merged[-1] if merged else None
        if isinstance(part, str) and isinstance(last, str):
            merged[-1] = last + part
        else:
            merged.append(part)
    return merged


def _flattened(parts: list[Expression]) -> Iterator[Expression]:
    """Yield the parts, with each `Join` replaced by its own parts.

    A `Join` of a single part is kept, since its job is to turn a number into text.
    """
    for part in parts:
        if isinstance(part, Join) and len(part.parts) > 1:
            yield from part.parts
        else:
            yield part


def subexpressions(expression: Expression | Spread) -> Iterator[Expression | Spread]:
    """Yield the expression and all that it is made of, at any depth."""
    yield expression
    for operand in _operands(expression):
        yield from subexpressions(operand)


def _operands(expression: Expression | Spread) -> list[Expression | Spread]:
    match expression:
        case Call(arguments=operands) | Join(parts=operands) | Items(items=operands):
            return list(operands)
        case Item(of, key):
            return [of, key]
        case Spread(of) | Recode(of=of):
            return [of]
        case Table(members=members) | Pairs(pairs=members):
            inner: list[Expression | Spread] = []
            for member in members:
                if isinstance(member, Spread):
                    inner.append(member)
                else:
                    name, value = member
                    inner += [name, value]
            return inner
    return []
