"""Prints a plan's expressions as Python."""

from capsift.codecs.codec import Codec
from capsift.codegen.expressions import (
    REPLY_TEXT,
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
from capsift.codegen.line_wrapping import Code, Group, around, chunks_of, flat

_REPLY_PARTS = {
    "text": "reply.text",
    "bytes": "reply.content",
    "url": "str(reply.url)",
    "location": 'str(reply.url.join(reply.headers["location"]))',
}
_MOST_TERMS_OF_A_SUM = 50  # Python's compiler recurses once for each `+`
_LONGEST_F_STRING = 100
_UNSAFE_IN_F_STRING_FIELD = "'\\{}#:!"


def code_of(expression: Expression | Spread) -> Code:
    match expression:
        case str() | bytes():
            return _literal(expression)
        case Variable(name):
            return name
        case Call():
            return _call(expression)
        case Join(parts):
            return _concatenation(parts)
        case Item(of, key):
            return around("", code_of(of), f"[{flat(code_of(key))}]")
        case Recode(direction, codec, of):
            return recoded(codec, direction, code_of(of))
        case ReplyPart("header", name):
            return f"reply.headers[{quoted(name)}]"
        case ReplyPart(kind):
            return _REPLY_PARTS[kind]
        case Cookie(name, is_ambiguous):
            return f"cookie(client, {quoted(name)})" if is_ambiguous else f"client.cookies[{quoted(name)}]"
        case Table() | Items() | Pairs() | Spread():
            return _collection(expression)
    return repr(expression)


def quoted(text: str | bytes) -> str:
    """Return a literal, in double quotes unless the text has some."""
    literal = repr(text)
    if '"' in literal:  # `repr` has chosen double quotes already, or the text has some
        return literal
    prefix, _, content = literal.removesuffix("'").partition("'")  # the prefix is `b` for bytes
    return f'{prefix}"{content}"'


def _literal(text: str | bytes) -> Code:
    chunks: list[Code] = [quoted(chunk) for chunk in chunks_of(text)]
    if len(chunks) == 1:
        return chunks[0]
    return Group("(", chunks, ")", separator="", on_one_line=quoted(text))


def _call(expression: Call) -> Code:
    if expression == Call("parse_json", (REPLY_TEXT,)):
        return "reply.json()"
    if expression.function in ("search", "highest"):  # the script's helpers
        text, pattern, *others = expression.arguments
        arguments = [code_of(text), _raw_literal(pattern), *map(code_of, others)]
    elif expression.function in ("quote", "quote_plus"):  # urllib's
        text, safe, *others = expression.arguments
        arguments = [code_of(text), around("safe=", code_of(safe)), *map(code_of, others)]
    else:
        arguments = [code_of(argument) for argument in expression.arguments]
    function = "json.loads" if expression.function == "parse_json" else expression.function
    return Group(f"{function}(", arguments, ")")


def _raw_literal(pattern: Expression) -> Code:
    """Return a regular expression as a raw string where it can be one, which spares doubled backslashes."""
    if isinstance(pattern, str) and "\\" in pattern and _can_be_raw(pattern):
        for quote in "\"'":
            if quote not in pattern:
                return f"r{quote}{pattern}{quote}"
    return code_of(pattern)


def _can_be_raw(text: str) -> bool:
    return text.isascii() and text.isprintable() and not text.endswith("\\")


def _concatenation(parts: tuple[Expression, ...]) -> Code:
    if len(parts) == 1:  # the result must be text, and the one part may be a number
        return Group("str(", [code_of(parts[0])], ")")
    f_string = _f_string(parts)
    if f_string:
        return f_string
    terms: list[Code] = []
    for part in parts:
        if isinstance(part, str):
            terms += map(quoted, chunks_of(part))
        else:
            terms.append(code_of(part))
    if len(terms) > _MOST_TERMS_OF_A_SUM:
        return Group('"".join([', terms, "])", is_filled=True)
    return Group("(", terms, ")", separator=" +", is_filled=True, on_one_line=" + ".join(map(flat, terms)))


def _f_string(parts: tuple[Expression, ...]) -> str | None:
    """Return an f-string that every Python 3 reads, or None if the parts are too long or need escapes."""
    has_double_quote = any(isinstance(part, str) and '"' in part for part in parts)
    outer_quote = "'" if has_double_quote else '"'
    content = ""
    for part in parts:
        piece = _f_string_text(part, outer_quote) if isinstance(part, str) else _f_string_field(part, outer_quote)
        if piece is None:
            return None
        content += piece
    if len(content) > _LONGEST_F_STRING:
        return None
    return f"f{outer_quote}{content}{outer_quote}"


def _f_string_text(text: str, outer_quote: str) -> str | None:
    """Return literal text as an f-string holds it, or None if it needs an escape."""
    if outer_quote in text or "\\" in text or not text.isprintable():
        return None
    return text.replace("{", "{{").replace("}", "}}")


def _f_string_field(expression: Expression, outer_quote: str) -> str | None:
    """Return the expression in braces, or None if an f-string cannot hold its code."""
    code = flat(code_of(expression))
    if any(character in code for character in _UNSAFE_IN_F_STRING_FIELD):
        return None
    if outer_quote == '"':
        code = code.replace('"', "'")
    return "{" + code + "}"


def recoded(codec: Codec, direction: str, argument: Code) -> Code:
    """Return the codec's Python expression for this direction, with the argument in place of its `{}`."""
    expressions = codec.scripts()["python"]
    template = expressions.encode if direction == "encode" else expressions.decode
    before, _, after = template.partition("{}")
    if before.endswith("(") and after.startswith(")"):  # as in `to_base64({})`
        return Group(before, [argument], after)
    if " + " in flat(argument):  # a sum needs brackets before a method, as in `{}.encode()`
        return Group(f"{before}(", [argument], f"){after}", separator="")
    return around(before, argument, after)


def _collection(expression: Table | Items | Pairs | Spread) -> Code:
    match expression:
        case Spread(of):
            return around("*", code_of(of))
        case Items(items):
            return Group("[", [code_of(item) for item in items], "]", is_filled=True)
        case Pairs(pairs):
            return pair_list([(code_of(name), code_of(value)) for name, value in pairs])
    members = []
    for member in expression.members:
        if isinstance(member, Spread):
            members.append(around("**", code_of(member.of)))
        else:
            key, value = member
            members.append(around(f"{flat(code_of(key))}: ", code_of(value)))
    return Group("{", members, "}", is_filled=True)


def pair_list(pairs: list[tuple[Code, Code]]) -> Code:
    return Group("[", [Group("(", [name, value], ")") for name, value in pairs], "]", is_filled=True)


def mapping(pairs: list[tuple[Code, Code]]) -> Code:
    """Return a dict or, if a name repeats, a list of pairs."""
    if len({flat(name) for name, _ in pairs}) < len(pairs):
        return pair_list(pairs)
    return Group("{", [around(f"{flat(name)}: ", value) for name, value in pairs], "}", is_filled=True)
