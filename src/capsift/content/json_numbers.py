"""JSON numbers that keep their text, and the JSON writer that knows them."""

import json
import secrets
from decimal import Decimal, InvalidOperation
from typing import Any

from msgspec import Struct

# Python takes quadratic time to convert a long integer, and can be set to refuse one of more than 640 digits.
_LONGEST_INT = 640
# This marks where a number will be written. It is random so that no captured string can pass for it.
_MARK = secrets.token_hex(16)


class Number(Struct, eq=False, gc=False):
    """A number as it was written: `10.50`, `1E5`, `-0`, `1e400`. It equals any number of the same value."""

    text: str

    @property
    def is_integer(self) -> bool:
        """Whether it is written without a fraction or an exponent."""
        return self.text.removeprefix("-").isdecimal()

    def __repr__(self) -> str:
        return self.text

    def __float__(self) -> float:
        return float(self.text)

    def __bool__(self) -> bool:
        return exact_value(self) != 0

    def __eq__(self, other: object) -> bool:
        return is_number(other) and exact_value(self) == exact_value(other)

    def __hash__(self) -> int:
        return hash(exact_value(self))


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Number) and not isinstance(value, bool)


def exact_value(number: object) -> Decimal:
    """Return the value of a number's text. An exponent of more than 18 digits gives zero or infinity."""
    text = str(number)
    try:
        return Decimal(text)
    except InvalidOperation:
        return Decimal(float(text))


def parse_integer(text: str) -> int | Number:
    """Return an `int`, or a `Number` if an `int` would be written differently or be too slow to convert."""
    if text == "-0" or len(text) > _LONGEST_INT:
        return Number(text)
    return int(text)


def write_json(value: Any, separators: tuple[str, str] = (",", ":")) -> str:
    """Return JSON in which each `Number` has its own text. Characters outside ASCII are not escaped."""
    numbers: list[str] = []

    def mark(number: object) -> str:
        if not isinstance(number, Number):
            raise TypeError(f"JSON cannot hold a {type(number).__name__}")
        numbers.append(number.text)
        return _MARK

    # `json` cannot write a number's own text. So it writes a mark for each, and the marks are then replaced in order.
    marked = json.dumps(value, ensure_ascii=False, separators=separators, default=mark)
    if not numbers:
        return marked
    start, *texts_after_numbers = marked.split(f'"{_MARK}"')
    return start + "".join(number + text for number, text in zip(numbers, texts_after_numbers, strict=True))
