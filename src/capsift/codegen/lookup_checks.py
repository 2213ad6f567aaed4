"""Tries a lookup on the recorded reply, and on a copy in which the wanted value is changed."""

from msgspec.structs import replace

from capsift.model import Body, Exchange
from capsift.provenance.coincidence import is_distinctive

from .evaluation import Scope, result_of
from .expressions import Expression, Recode, ReplyPart, subexpressions
from .structure_lookups import Wanted
from .variables import Variables

_EXCERPT_LENGTH = 6
_LONGEST_EXCERPTED = 200
_ADDED_LENGTH = 4


def is_sound(expression: Expression, wanted: Wanted, variables: Variables) -> bool:
    """Return whether the expression gives the value and holds no secret.

    A distinctive value, such as a UUID, is too particular to be a constant. For such a value, the expression must also
    hold no part of the value, and still work when the value changes.
    """
    result = result_of(expression, Scope(variables.recorded, wanted.producer))
    # The line breaks in `wanted.value` have been changed to LF.
    if not isinstance(result, str) or result.replace("\r\n", "\n") != wanted.value:
        return False
    constants = [operand for operand in subexpressions(expression) if isinstance(operand, str)]
    # Each constant is masked as a field's name would be, so that a key such as `password` does not count as a secret.
    holds_secret = any(variables.redactor.name(constant) != constant for constant in constants)
    if holds_secret:
        return False
    if not is_distinctive(wanted.value):
        return True
    return not _has_part_of(wanted.value, constants) and _survives_change(expression, wanted, variables)


def _has_part_of(value: str, constants: list[str]) -> bool:
    return any(excerpt in constant for excerpt in _excerpts_with_digits(value) for constant in constants)


def _survives_change(expression: Expression, wanted: Wanted, variables: Variables) -> bool:
    """Return whether the expression also finds a longer, changed value that is put into the reply.

    The expression passes untested if no value can be put in: a binary reply has length fields that would become wrong,
    and another reply may have the value only in an encoding.
    """
    reads_binary_format = ReplyPart("bytes") in subexpressions(expression)
    if reads_binary_format:
        return True
    changed = _changed(wanted.value)
    exchange = _with_replaced_value(wanted.producer, wanted.value, changed)
    if exchange is None:
        return True
    result = result_of(expression, Scope(variables.recorded, exchange))
    # An expression that decodes may read an encoded copy of the value, which was not replaced.
    decodes = any(isinstance(operand, Recode) for operand in subexpressions(expression))
    return bool(result == changed or (decodes and result == wanted.value))


def _with_replaced_value(exchange: Exchange, old: str, new: str) -> Exchange | None:
    """Return a copy whose response has the new value in its headers and body, or None if it lacks the old one."""
    response = exchange.response
    headers = [(name, text.replace(old, new)) for name, text in response.headers]
    data = response.body.data.replace(old.encode(), new.encode())
    if headers == response.headers and data == response.body.data:
        return None
    body = Body(data, response.body.state, response.body.charset)
    return replace(exchange, response=replace(response, headers=headers, body=body))


def _excerpts_with_digits(value: str) -> list[str]:
    """Return the short stretches of a value that have a digit. Those without may be a fixed prefix."""
    last_start = min(len(value), _LONGEST_EXCERPTED) - _EXCERPT_LENGTH
    excerpts = [value[start : start + _EXCERPT_LENGTH] for start in range(last_start + 1)]
    return [excerpt for excerpt in excerpts if any(map(str.isdigit, excerpt))]


def _changed(value: str) -> str:
    """Return a longer value with other characters of the same kinds."""
    # Each hex digit becomes the next of its kind, but 9 becomes 1, so that no number starts with a zero.
    shifted = value.translate(str.maketrans("0123456789abcdef", "1234567891bcdefa"))
    alphanumerics = "".join(filter(str.isalnum, shifted))
    return alphanumerics[:_ADDED_LENGTH] + shifted
