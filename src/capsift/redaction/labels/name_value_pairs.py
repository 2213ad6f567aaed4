"""Reads a value that a neighbouring field names, as in `{"field": "password", "val": …}`, a JSON Patch or a list.

A *record* is the object, element or form that holds both. Its *naming key* holds the name, and its *value key* the
value.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from capsift.content.encoded_fields import likely_decoding
from capsift.content.field import Field, JsonPath
from capsift.redaction.json_paths import ends_in_index, json_path_of, keys_in
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_name_patterns import AMBIGUOUS_PATTERN
from capsift.redaction.secret_names import Suspicion, suspicion_of, words_of

from .label import Label, Standing
from .scan_patterns import COMMON_NAME, OPAQUE, QUOTE, SPACE

_NAMING_WORDS = (
    "name key k n id field label title caption type path pointer property prop attribute attr param parameter "
    "setting option variable var header column question".split()
)
_VALUE_WORDS = frozenset("value values val v data content text answer input string default new current to".split())

# `name":` or `field2=`
_NAMING_KEY = rf"(?i:{'|'.join(_NAMING_WORDS)})\d*{QUOTE}?\s*[:=]"
# For the fast scan: what follows a secret's name that is itself a value. In JSON that is `", "value`, in a form
# `&value=`, and in a multipart form the next boundary.
AFTER_NAME = rf"{QUOTE}\s*,{SPACE}*{QUOTE}?\w*(?i:val|data|content|text|answer)|&[\w.%\[\]-]+=|\r?\n--"
# For the fast scan: the pairs that a secret's name followed by `AFTER_NAME` would miss.
SIGNS = (
    # The name ends a naming key's value, an item of a list or an argument: `path": "/user/password"` or `["pin"`.
    rf"(?:{_NAMING_KEY}|[(\[,]){SPACE}*{QUOTE}(?:[\w$./\[\]: -]*{COMMON_NAME}|(?i:pass|pin|otp|cvv)):?{QUOTE}",
    # An ambiguous name, such as `code` or `key`, tells of a secret only if its value is opaque (made by a machine). So
    # the name counts if its record goes on and may hold that value: `name": "code",`.
    rf"(?i:name|id|property|key|type){QUOTE}?\s*[:=]\s*(?:{QUOTE}[\w\[\]:.$-]*|\\*|&quot){AMBIGUOUS_PATTERN}{QUOTE}"
    r"(?:[^}]|$)",
    # Or an opaque value comes before the naming key: `value": "Zk8Qw3Lp", "name"`.
    rf"""(?i:value){QUOTE}\s*:\s*{QUOTE}{OPAQUE}[^"']*{QUOTE},{SPACE}*{QUOTE}(?i:name|key){QUOTE}""",
    # Or an opaque value follows the ambiguous name and ends a list: `"key", "Zk8Qw3Lp"]`.
    rf"{AMBIGUOUS_PATTERN}{QUOTE},{SPACE}*{QUOTE}{OPAQUE}[^\s:,]*{SPACE}*\]",
)

_MAX_NAME = 80
_FORM_KINDS = ("form", "query", "multipart")
# A name, a JSON pointer or a short caption; not a sentence.
_NAME = regex(r"[\w$./\[\]:-]+(?: [\w-]+){0,2}:?")


def read_fields(fields: list[Field]) -> Iterator[tuple[str, Field]]:
    """Yield each field that a neighbour gives a secret's name, with that name."""
    for members in _records_that_name_a_secret(fields):
        if any(json_path_of(member) for member in members):
            yield from _values_of_object(members)
        else:
            yield from _values_after_names(members)


def _records_that_name_a_secret(fields: list[Field]) -> list[list[Field]]:
    """Return the fields under naming keys and value keys, grouped by record, for the records with a secret's name."""
    wanted_records = {_record_of(field) for field in fields if _secret_name_in(field)}
    if not wanted_records:
        return []
    members_by_record: dict[object, list[Field]] = {}
    for field in filter(_is_name_or_value, fields):
        record = _record_of(field)
        if record in wanted_records:
            members_by_record.setdefault(record, []).append(field)
    return list(members_by_record.values())


def _is_name_or_value(field: Field) -> bool:
    key = _key_of(field)
    return _is_naming_key(key) or _is_value_key(key)


def read_lists(fields: list[Field]) -> Iterator[Label]:
    """Yield what follows a secret's name in a flat list, such as a command's arguments or raw headers."""
    for item, following in pairwise(fields):
        if ends_in_index(json_path_of(item)) and _names_secret_in(item, following):
            is_option = item.value.startswith("--") and not following.value.startswith("-")
            yield Label(item.value, following.value, Standing.SETTING if is_option else Standing.MENTION)


def _names_secret_in(item: Field, following: Field) -> bool:
    """True if a list's item is a secret's name, and `following` is in the same list, as in `["--password", "abc"]`."""
    return _may_be_name(item.value) and _are_siblings(item, following) and _is_clear_secret_name(item.value)


def _may_be_name(value: str) -> bool:
    return len(value) <= _MAX_NAME and bool(_NAME.fullmatch(value))


def _is_clear_secret_name(name: str) -> bool:
    """True for a name such as `password`. False for an ambiguous one such as `code`, and for an ordinary one."""
    return suspicion_of(name) not in (None, Suspicion.AMBIGUOUS)


def _are_siblings(first: Field, second: Field) -> bool:
    """True if both fields lie directly in the same JSON list or object."""
    first_path = first.steps[-1].key
    second_path = second.steps[-1].key
    return isinstance(first_path, tuple) and isinstance(second_path, tuple) and first_path[:-1] == second_path[:-1]


def _values_of_object(members: list[Field]) -> Iterator[tuple[str, Field]]:
    """Yield each value of a JSON object, with the secret's name that another member holds. Their order is free."""
    naming_member = next(member for member in members if _secret_name_in(member))
    name = _secret_name_in(naming_member)
    for member in members:
        if _is_value_key(_key_of(member)):
            yield name, member


def _values_after_names(members: list[Field]) -> Iterator[tuple[str, Field]]:
    """Yield each value that follows a secret's name, with that name. A form or an XML list has many pairs in a row."""
    names_and_values = [member for member in members if not _states_only_type(member)]
    for previous, member in pairwise(names_and_values):
        name = _secret_name_in(previous)
        if name and _is_value_key(_key_of(member)):
            yield name, member


def _states_only_type(field: Field) -> bool:
    """True for the middle of `<Name>password</Name><Type>string</Type><Value>…`."""
    return words_of(_key_of(field))[-1:] == ["type"] and not _secret_name_in(field)


def _secret_name_in(field: Field) -> str:
    """Return `password` for a field such as `"name": "password"` or `"path": "/user/password"`, and otherwise "".

    The name may be in base64, as the keys of etcd are.
    """
    if not _is_naming_key(_key_of(field)):
        return ""
    decoded = likely_decoding(field.value)
    text = decoded.value if decoded else field.value
    if not _may_be_name(text):
        return ""
    name = text.rpartition("/")[2]
    return name if _is_clear_secret_name(name) else ""


def _key_of(field: Field) -> str:
    """Return the key under which the field is written in JSON, XML or a form, and "" for any other field.

    In JSON and XML it is read from the path, since `field.name` may already be a name that a neighbour gave.
    """
    step = field.steps[-1]
    if isinstance(step.key, tuple):  # a JSON path
        keys = keys_in(step.key)
        return keys[-1] if keys else ""
    if step.kind == "xml":
        return str(step.key).rpartition("/")[2]
    return field.name if step.kind in _FORM_KINDS else ""


def _record_of(field: Field) -> object:
    """Return an identity that is equal for the fields of one object, element or form."""
    document, step = field.steps[:-1], field.steps[-1]
    if step.kind == "xml":
        parent_element = str(step.key).rpartition("/")[0]
        return document, parent_element
    if isinstance(step.key, tuple):
        return document, _path_of_record(step.key)
    return document, step.kind


def _path_of_record(path: JsonPath) -> JsonPath:
    """Return the path of the JSON object that holds this value and its name."""
    if ends_in_index(path):  # "values": […]
        path = path[:-1]
    is_wrapped = len(path) > 1 and path[-2] == "value" and _is_value_key(str(path[-1]))  # "value": {"stringValue": …}
    return path[:-2] if is_wrapped else path[:-1]


@lru_cache(maxsize=4096)
def _is_naming_key(key: str) -> bool:
    words = words_of(key)
    return bool(words) and words[-1] in _NAMING_WORDS


@lru_cache(maxsize=4096)
def _is_value_key(key: str) -> bool:
    """True for a key such as `data` or `text` by itself, and for any that ends like `stringValue`."""
    words = words_of(key)
    if len(words) > 1:
        return words[-1] in ("value", "val")
    return bool(words) and words[0] in _VALUE_WORDS
