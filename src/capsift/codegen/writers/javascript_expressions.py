"""Prints a plan's expressions as JavaScript, for both k6 and Postman."""

import base64
import re
from collections.abc import Callable

from capsift.codegen.expressions import (
    Call,
    Cookie,
    Expression,
    Item,
    Items,
    Join,
    Pairs,
    Recode,
    ReplyPart,
    Spread,
    Table,
    Variable,
)
from capsift.codegen.line_wrapping import Code, Group, around, flat, lines_of
from capsift.codegen.unprintable_escapes import needs_escape
from capsift.content.json_numbers import Number

from .javascript_helper_selection import names_in

INDENT = "  "

_OTHER_NAMES = {"int": "integer", "Number": "jsonNumber", "exact_json": "parseJson"}
"""The JavaScript names of a plan's functions, where they are not simply the same name in camel case."""
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_KEYWORD_LITERALS = ("null", "true", "false")
# A number that JavaScript prints as it is written here: `1.5`, but not `1.50`, `007` or `1e3`.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d*(\.\d*[1-9])?")
_SHORT = 24
"""A string literal of at most this length is never broken into lines."""
_LONGEST_KEY = 60
_LONGEST_LEADING_ARGUMENTS = 60
_LONGEST_CHUNK = 80
_MAX_EXACT_DIGITS = 15


def camel_case(name: str) -> str:
    """Return `formUrl` for `form_url`. A leading underscore stays."""
    return re.sub(r"(?<=[^_])_([a-z])", lambda match: match[1].upper(), name)


def twin_of(function: str) -> str:
    """Return the name in JavaScript of a function that a plan calls."""
    return _OTHER_NAMES.get(function, camel_case(function))


def escaped(character: str, quote: str = "") -> str:
    """Return a character as it is written in a string literal that is enclosed in `quote`."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character == quote:
        return f"\\{quote}"
    if needs_escape(character) or not character.isprintable():
        code_point = ord(character)
        return f"\\u{code_point:04x}" if code_point <= 0xFFFF else f"\\u{{{code_point:x}}}"
    return character


def string(text: str) -> Code:
    """Return a string literal, which is broken into a sum of literals where it does not fit on a line."""
    quote = "'" if text.count('"') > text.count("'") else '"'
    chunks = [""]
    for character in text:
        if _is_complete_chunk(chunks[-1]):
            chunks.append("")
        chunks[-1] += escaped(character, quote)
    whole = quote + "".join(chunks) + quote
    if len(whole) <= _SHORT:
        return whole
    return Group("(", [quote + chunk + quote for chunk in chunks], ")", separator=" +", on_one_line=whole)


def _is_complete_chunk(chunk: str) -> bool:
    """Return whether to break a literal here: at the limit, after a line break, or at a separator near the limit."""
    if len(chunk) >= _LONGEST_CHUNK or chunk.endswith("\\n"):
        return True
    return chunk.endswith((" ", "&", ",")) and len(chunk) >= _LONGEST_CHUNK * 3 / 4


def _template_text(text: str) -> str:
    """Return literal text as it is written in a template literal."""
    return "".join(escaped(character, "`") for character in text).replace("${", "\\${")


def braces(members: list[Code]) -> Code:
    """Return an object literal with these members."""
    if not members:
        return "{}"
    return Group("{", members, "}", on_one_line=f"{{ {', '.join(map(flat, members))} }}")


def member(key: str, value: Code) -> Code:
    """Return a member of an object literal."""
    sets_prototype = key == "__proto__"  # unless the key is computed
    if sets_prototype or len(flat(string(key))) > _LONGEST_KEY:
        return _computed_member(string(key), value)
    if not _IDENTIFIER.fullmatch(key):
        return around(f"{flat(string(key))}: ", value)
    if value == key and key not in _KEYWORD_LITERALS:
        return key  # the shorthand for `key: key`
    return around(f"{key}: ", value)


def _computed_member(key: Code, value: Code) -> Code:
    """Return `[key]: value` or, for a long key, a form with the same effect that can be broken into lines."""
    if len(flat(key)) > _LONGEST_KEY:
        return Group("...Object.fromEntries([[", [key, value], "]])")
    return around(f"[{flat(key)}]: ", value)


def applied(function: str, arguments: list[Code]) -> Code:
    """Return a call. A last argument in brackets opens on the call's own line, if the others are short."""
    if arguments and isinstance(arguments[-1], Group) and arguments[-1].opening in ("{", "["):
        start = "".join(f"{flat(argument)}, " for argument in arguments[:-1])
        if len(start) <= _LONGEST_LEADING_ARGUMENTS:
            return around(f"{function}({start}", arguments[-1], ")")
    return Group(f"{function}(", arguments, ")")


def statement(code: Code, depth: int = 0) -> list[str]:
    """Return the lines of the code as a statement, indented to this depth."""
    return lines_of(around("", code, ";"), INDENT * depth, INDENT)


class Printer:
    """Prints expressions, and notes the helpers that they call."""

    def __init__(self, variable: Callable[[str], Code]) -> None:
        """`variable` returns the code that reads one of the plan's variables."""
        self._variable = variable
        self.helpers: set[str] = set()

    def call(self, helper: str, *arguments: Code) -> Code:
        self.helpers.add(helper)
        return applied(helper, list(arguments))

    def code(self, expression: Expression | Spread) -> Code:
        match expression:
            case Variable(name):
                return self._variable(name)
            case Call(function, arguments):
                return self.call(twin_of(function), *map(self.code, arguments))
            case Join(parts):
                return self._template(parts)
            case Item():
                return self._item(expression)
            case Spread(of):
                return around("...", self.code(of))
            case Table() | Items() | Pairs():
                return self._collection(expression)
            case Recode():
                return self._recoded(expression)
            case ReplyPart():
                return self._reply_part(expression)
            case Cookie(name):
                return self.call("cookie", string(name))
        return self._constant(expression)

    def fields(self, fields: Expression) -> Code:
        """Return a form's fields, as an object where that keeps their order and loses none."""
        if isinstance(fields, Pairs):
            names = [name for name, _ in fields.pairs]
            if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
                return self.code(Table(fields.pairs))
        return self.code(fields)

    def _constant(self, value: str | bytes | int | Number | None) -> Code:
        if isinstance(value, str):
            return string(value)
        if isinstance(value, bytes):
            try:
                return self.call("asBytes", string(value.decode()))
            except UnicodeDecodeError:
                return self.call("fromBase64", string(base64.b64encode(value).decode()))
        if value is None:
            return "null"
        if isinstance(value, bool):
            return str(value).lower()
        text = str(value)
        is_exact = _PLAIN_NUMBER.fullmatch(text) and len(text) <= _MAX_EXACT_DIGITS
        return text if is_exact else self.call("jsonNumber", string(text))

    def _template(self, parts: tuple[Expression, ...]) -> Code:
        """Return a template literal or, where that does not fit on a line, a list that is joined."""
        codes = [self.code(part) for part in parts]
        template = ""
        literal = ""  # the text since the last substitution, kept together since a `${` may lie across two parts
        for part, code in zip(parts, codes, strict=True):
            if isinstance(part, str):
                literal += part
            else:
                template += _template_text(literal) + "${" + flat(code) + "}"
                literal = ""
        template += _template_text(literal)
        return Group("[", codes, '].join("")', is_filled=True, on_one_line=f"`{template}`")

    def _item(self, item: Item) -> Code:
        """Return one call of `at` for a run of nested items: `at(data, "notes", 0)`."""
        keys = []
        of: Expression = item
        while isinstance(of, Item):
            keys.append(self.code(of.key))
            of = of.of
        return self.call("at", self.code(of), *reversed(keys))

    def _collection(self, collection: Table | Items | Pairs) -> Code:
        if isinstance(collection, Pairs):
            return Group("[", [self.code(Items(pair)) for pair in collection.pairs], "]")
        if isinstance(collection, Items):
            items = [self.code(item) for item in collection.items]
            return Group("[", items, "]", is_filled=all(isinstance(item, str) for item in items))
        return self._table(collection)

    def _table(self, table: Table) -> Code:
        pairs = table.pairs or ()  # `pairs` is None for a table with a `Spread`, which always becomes an object
        # An object lists the keys that are numbers first, and a Map keeps their order.
        has_numeric_key = any(isinstance(key, str) and key.isdecimal() for key, _ in pairs)
        if has_numeric_key and len(pairs) > 1:
            return around("new Map(", self.code(Pairs(pairs)), ")")
        return braces([self._member(entry) for entry in table.members])

    def _member(self, entry: tuple[Expression, Expression] | Spread) -> Code:
        if isinstance(entry, Spread):
            return self.code(entry)
        key, value = entry
        if isinstance(key, str):
            return member(key, self.code(value))
        return _computed_member(self.code(key), self.code(value))

    def _recoded(self, recode: Recode) -> Code:
        expressions = recode.codec.scripts().get("javascript")
        if expressions is None:
            return self.call("unsupported", string(f"{recode.direction} {recode.codec.name}"))
        template = expressions.encode if recode.direction == "encode" else expressions.decode
        self.helpers |= names_in(template)
        before, _, after = template.partition("{}")  # in a codec's template, `{}` stands for the input
        return Group(before, [self.code(recode.of)], after, separator="")

    def _reply_part(self, part: ReplyPart) -> Code:
        if part.kind == "header":
            return self.call("header", "reply", string(part.name))
        if part.kind == "location":
            return self.call("locationOf", "reply")
        return f"reply.{part.kind}"
