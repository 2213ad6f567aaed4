"""Parses and checks the rules of `decrypt`. No message quotes a rule's text, since any part of it may be the key."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from capsift.content.text import well_formed
from capsift.errors import InvalidParameter, suggestion
from capsift.model import SIDES
from capsift.open_options import DecryptRule

from .encoded_bytes import BLOCK_SIZE, given_readings, key_readings, without_label

GivenRule = str | Mapping[str, object]

PREFIX = "prefix"
"""The `iv` of a rule whose data starts with its IV."""
PLACES = ("field", "header", "query")
"""Where an IV, a tag, the aad or a salt can be taken from, as in `header:X-IV`."""
IV_SIZES: dict[str, Sequence[int]] = {"cbc": (BLOCK_SIZE,), "ctr": (BLOCK_SIZE, 12, 8), "gcm": range(8, 129)}
TAG_SIZES = (16, 12)
MAX_RULES = 64

_MODES = ("cbc", "gcm", "ecb", "ctr")
_NAMES = DecryptRule.__struct_fields__
_MAX_ITERATIONS = 1_000_000
# `name=value` or `name="a JSON string"`, up to white space. The placeholder of a masked secret, such as
# `<REDACTED len=32 id=…>`, has spaces but needs no quotes.
_SETTING = re.compile(
    r'(?P<name>\w+)=(?:(?P<quoted>"(?:[^"\\]|\\.)*+")|(?P<bare>(?!")(?:<REDACTED len=\d+ id=|\S)*+))(?:\s+|\Z)'
)
# As in `cbc`, `aes-256-cbc` and `AES/CBC/PKCS5Padding`.
_MODE = re.compile(r"(?:aes[-_/]?(?:128|192|256)?[-_/]?)?(?P<mode>[a-z]{3})(?:/\w+)?")
_HOST = re.compile(r"[^/\s]+")
_EXAMPLE = "host=api.example.com path=/v1 field=data mode=cbc key=hex:… iv=prefix"
_IV_FORMS = "prefix (the data starts with it), field:NAME, header:NAME, query:NAME, or the fixed IV"


class Place(NamedTuple):
    """Where an exchange holds an IV, a tag, the aad or a salt. `header:X-IV` has the kind `header`."""

    kind: str
    name: str


def parse_rules(given: GivenRule | Sequence[GivenRule], resolve: Callable[[str], str] = str) -> tuple[DecryptRule, ...]:
    """Return the rules in their order. Raises InvalidParameter with the number of a faulty rule and the cause."""
    if isinstance(given, str | Mapping):
        given = [given]
    if len(given) > MAX_RULES:
        raise InvalidParameter(f"decrypt takes at most {MAX_RULES} rules. A host or path may hold * to cover several.")
    rules = []
    for number, given_rule in enumerate(given, 1):
        try:
            rules.append(parse_rule(given_rule, resolve))
        except ValueError as error:
            raise InvalidParameter(f"Decrypt rule {number} is not valid: {error}") from None
    return tuple(rules)


def parse_rule(given: GivenRule, resolve: Callable[[str], str] = str) -> DecryptRule:
    """Parse `name=value` settings, a JSON object or a mapping. Raises ValueError with a sentence that says why not.

    A key, passphrase, IV or aad may be a secret of the capture, which the user knows only by its masked id. `resolve`
    returns a setting's text with the real values in place of such ids.
    """
    settings = _settings_of(given)
    for name in settings.keys() & {"key", "passphrase", "iv", "aad"}:
        settings[name] = resolve(settings[name])
    iterations = _iterations(settings.pop("iterations", ""))
    settings["mode"] = _mode(settings)
    settings["host"] = settings.get("host", "").lower()
    rule = DecryptRule(**settings, iterations=iterations)
    _check_scope(rule)
    if rule.passphrase:
        _check_passphrase(rule)
    else:
        _check_key(rule)
        _check_iv(rule)
    _check_tag_and_aad(rule)
    return rule


def place_in(setting: str) -> Place | None:
    """Return the place that a setting such as `header:X-IV` names, or None for any other setting."""
    kind, colon, name = setting.partition(":")
    if colon and kind in PLACES:
        return Place(kind, name)
    return None


def _settings_of(given: GivenRule) -> dict[str, str]:
    """Return the rule's settings as text, by name. Raises ValueError for an unknown, repeated or empty one."""
    settings: dict[str, str] = {}
    for position, (name, value) in enumerate(_pairs_of(given), 1):
        if name not in _NAMES:
            hint = suggestion(str(name).lower(), _NAMES)
            raise ValueError(f"setting {position} has an unknown name.{hint} A rule takes {', '.join(_NAMES)}.")
        if name in settings:
            raise ValueError(f"{name} is given twice. Write one rule for each.")
        settings[name] = _setting_text(name, value)
    if not settings:
        raise ValueError(f"it is empty. Write it like: {_EXAMPLE}")
    return settings


def _setting_text(name: str, value: object) -> str:
    """Return a setting's value as text. Raises ValueError if it is empty or of another type."""
    is_count = name == "iterations" and isinstance(value, int)
    if not isinstance(value, str) and not is_count:
        raise ValueError(f"{name} must be text.")
    if not str(value).strip():
        raise ValueError(f"{name} is empty. Give it a value, or leave it out.")
    return well_formed(str(value))


def _pairs_of(given: object) -> Iterable[tuple[str, object]]:
    if isinstance(given, Mapping):
        return given.items()
    if not isinstance(given, str):
        raise ValueError(f"it must be text, like: {_EXAMPLE}")
    text = given.strip()
    if not text.startswith("{"):
        return _pairs_in_text(text)
    try:
        pairs: list[tuple[str, object]] = json.loads(text, object_pairs_hook=list)
    except (ValueError, RecursionError):
        raise ValueError(f"it starts like JSON, but is not a JSON object. Write it like: {_EXAMPLE}") from None
    return pairs


def _pairs_in_text(text: str) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    position = 0
    while position < len(text):
        number = len(pairs) + 1
        setting = _SETTING.match(text, position)
        if not setting:
            raise ValueError(
                f"setting {number} is not name=value. Put a value that has spaces in double quotes. "
                f"Write a rule like: {_EXAMPLE}"
            )
        try:
            value = json.loads(setting["quoted"]) if setting["quoted"] else setting["bare"]
        except ValueError:
            raise ValueError(f"setting {number} is in quotes, so a backslash in it must be doubled.") from None
        pairs.append((setting["name"], value))
        position = setting.end()
    return pairs


def _mode(settings: dict[str, str]) -> str:
    if "mode" not in settings:
        if "passphrase" in settings:
            return "cbc"
        raise ValueError(f"it needs mode: one of {', '.join(_MODES)}.")
    match = _MODE.fullmatch(settings["mode"].lower())
    if not match or match["mode"] not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}. The cipher is always AES.")
    return match["mode"]


def _iterations(text: str) -> int:
    if not text:
        return 0
    is_number = text.isdecimal() and len(text) <= len(str(_MAX_ITERATIONS))
    if not is_number or not 1 <= int(text) <= _MAX_ITERATIONS:
        raise ValueError(f"iterations must be a number from 1 to {_MAX_ITERATIONS}.")
    return int(text)


def _check_scope(rule: DecryptRule) -> None:
    if rule.host and not _HOST.fullmatch(rule.host):
        raise ValueError("host is a name such as api.example.com or *.example.com, without a scheme or a path.")
    if rule.path and (not rule.path.startswith(("/", "*")) or "?" in rule.path):
        raise ValueError("path starts with / and has no query. For a value in the query, give field=query:NAME.")
    if rule.side and rule.side not in SIDES:
        raise ValueError("side must be request or response. Leave it out for both.")
    if rule.field.startswith(("header:", "cookie:")):
        raise ValueError("field must be in a body or the query. For a header or a cookie, use decode_value.")


def _check_passphrase(rule: DecryptRule) -> None:
    if rule.key or rule.iv:
        raise ValueError("passphrase gives both the key and the IV. Leave out key and iv, or passphrase.")
    if rule.mode == "gcm":
        raise ValueError("the Salted__ form of passphrase has no GCM. Give key and iv.")
    if rule.salt and not _is_place(rule, "salt") and not given_readings(rule.salt):
        raise ValueError(f"salt {_describe(rule.salt)}.")


def _check_key(rule: DecryptRule) -> None:
    if not rule.key:
        raise ValueError("it needs key, or passphrase for data that starts with Salted__ (U2FsdGVk in base64).")
    if rule.salt or rule.iterations:
        raise ValueError("salt and iterations apply only to passphrase.")
    if not key_readings(rule.key):
        raise ValueError(
            f"key {_describe(rule.key)}, and AES needs 16, 24 or 32 bytes. "
            "If the app hands it to CryptoJS as a string, give it as passphrase."
        )


def _check_iv(rule: DecryptRule) -> None:
    if rule.mode == "ecb":
        if rule.iv:
            raise ValueError("ECB has no IV. Leave out iv.")
        return
    if not rule.iv:
        raise ValueError(f"{rule.mode.upper()} needs iv: {_IV_FORMS}.")
    if rule.iv == PREFIX or _is_place(rule, "iv"):
        return
    if not _has_size(rule.iv, IV_SIZES[rule.mode]):
        usual_size = 12 if rule.mode == "gcm" else BLOCK_SIZE
        raise ValueError(f"iv {_describe(rule.iv)}, and {rule.mode.upper()} takes {usual_size}. It can be {_IV_FORMS}.")


def _check_tag_and_aad(rule: DecryptRule) -> None:
    if (rule.tag or rule.aad) and rule.mode != "gcm":
        raise ValueError("tag and aad apply only to GCM.")
    if rule.tag and not _is_place(rule, "tag") and not _has_size(rule.tag, TAG_SIZES):
        raise ValueError("tag is field:NAME, header:NAME or query:NAME. Leave it out if it is part of the data.")
    if rule.aad and not _is_place(rule, "aad") and not given_readings(rule.aad):
        raise ValueError(f"aad {_describe(rule.aad)}.")


def _has_size(value: str, sizes: Sequence[int]) -> bool:
    """Return whether the value has one of these sizes in bytes, in any encoding that it may be written in."""
    return any(len(reading.data) in sizes for reading in given_readings(value))


def _is_place(rule: DecryptRule, name: str) -> bool:
    """Return whether the rule's setting of this name, such as `iv`, gives a place. Raises ValueError for a bad one."""
    place = place_in(getattr(rule, name))
    if place is None:
        return False
    if not place.name:
        raise ValueError(f"{name} lacks the name after {place.kind}:.")
    if place.kind == "field" and not rule.field:
        raise ValueError(f"{name} is in a field, so the rule needs field too: the one that holds the ciphertext.")
    return True


def _describe(value: str) -> str:
    """Return words for an error, such as `has 10 bytes as text or 5 bytes as hex`, or `is not valid hex`."""
    # A reading is the bytes that the value stands for in one encoding. A label such as `hex:` allows only that one.
    sizes = [f"{len(reading.data)} bytes as {reading.name}" for reading in given_readings(value)]
    if not sizes:
        _, encodings = without_label(value)
        return f"is not valid {encodings[0]}"
    return f"has {' or '.join(sizes)}"
