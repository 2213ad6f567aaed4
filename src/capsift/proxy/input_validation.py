"""Checks the JSON objects in which callers write rules.

Throughout, `where` is the place of a value among the arguments, such as `map_local[0].from`. Errors start with it.
"""

import re
from collections.abc import Collection
from typing import Any, TypeVar

import msgspec

from capsift.content.json_numbers import Number
from capsift.errors import InvalidParameter, suggestion
from capsift.wording import echoed

T = TypeVar("T", bound=msgspec.Struct)

_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_PROBLEM_CHARS = 200


def invalid(where: str, problem: str) -> InvalidParameter:
    return InvalidParameter(f"{where} {problem}.")


def non_null_fields(item: Any, where: str, any_text: Collection[str] = ()) -> dict[str, Any]:
    """Return a copy of the object without its nulls.

    Rules may be written as Charles' XML, so a character that XML forbids raises InvalidParameter. The fields named in
    `any_text` are exempt.
    """
    if not isinstance(item, dict):
        raise invalid(where, "must be an object")
    fields = {}
    for name, value in item.items():
        if isinstance(value, str) and name not in any_text and _ILLEGAL_IN_XML.search(value):
            raise invalid(f"{where}.{name}", "holds a control character")
        if value is not None:
            fields[name] = value
    return fields


def to_struct(fields: dict[str, Any], struct_type: type[T], where: str, allowed: Collection[str] = ()) -> T:
    """Convert the fields to a struct. `allowed` names the fields that a caller may give, by default all.

    An integer is accepted for a text field. Raises InvalidParameter for an unknown field or a wrong type.
    """
    type_of_field = {field.encode_name: field.type for field in msgspec.structs.fields(struct_type)}
    _check_field_names(fields, list(allowed or type_of_field), where)

    values = dict(fields)
    for name, value in fields.items():
        if type_of_field[name] is str and type(value) is int:  # isinstance would let a bool through
            values[name] = str(value)
        elif isinstance(value, Number):  # a decimal that kept its text, such as the 1e3 of `"delay_ms": 1e3`
            values[name] = float(value)
    try:
        return msgspec.convert(values, struct_type, strict=False)
    except msgspec.ValidationError as error:
        # msgspec's message reads like this: Expected `bool`, got `str` - at `$.enabled`
        problem, _, inner_place = str(error).partition(" - at `$")
        raise invalid(where + inner_place.rstrip("`"), f"is not valid: {problem[:_MAX_PROBLEM_CHARS]}") from None


def _check_field_names(fields: dict[str, Any], known: list[str], where: str) -> None:
    unknown = fields.keys() - set(known)
    if unknown:
        name = min(unknown)
        raise InvalidParameter(
            f"{where} has no field {echoed(name)}.{suggestion(name, known)} It takes: {', '.join(known)}."
        )
