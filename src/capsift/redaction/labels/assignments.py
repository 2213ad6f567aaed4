"""Reads `name = value` and `name: value` in configuration files, connection strings, scripts and logs."""

import re
from collections.abc import Iterable, Iterator

from capsift.content.form_syntax import unquote
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_name_patterns import AMBIGUOUS_PATTERN
from capsift.redaction.secret_names import Suspicion, is_plain_password, suspicion_of

from .label import (
    OPAQUE,
    QUOTE,
    QUOTED,
    SPACE,
    Label,
    Standing,
    Text,
    after_telling_name,
    as_text,
    sign_starts,
    without_quotes,
)

# For the fast scan: what assigns to a name, such as the `=` of `password=` or the `"]:` of `["password"]:`.
AFTER_NAME = rf"{QUOTE}?\]?{SPACE}*(?:[:=]|：)"
# An ambiguous name, such as `key`, is a sign only with an opaque value after it: `key = "Zk8Qw3Lp`.
SIGNS = (rf"{AMBIGUOUS_PATTERN}{AFTER_NAME}[=>]?{SPACE}*(?:\[{SPACE}*)?{QUOTE}?{OPAQUE}",)
_ALL_SIGNS = (after_telling_name(AFTER_NAME), *SIGNS)

_MAX_NAME = 120
_MAX_WORDS_IN_NAME = 4
_SURROUNDINGS = 160
_MAX_BLOCK = 8192
_MAX_BLOCK_LINES = 32

# What stands between a name and its value, with the spaces after it.
_OPERATOR = regex("(?::=|=>|={1,3}|::?|：)(?:[ \t]|\N{NO-BREAK SPACE})*".encode())
# This is matched against the reversed text before the operator: quotes and brackets, then the name's last word.
_REVERSED_NAME = regex(r"""\s*\]?["'`]?\]?(?P<word>[\w$-]+)(?P<earlier_words>(?:[ .][\w-]+)*)""")
# What may stand on a line before the name of a setting: indentation, a comment, a list's dash, a command, or a section.
_LINE_START = regex(r"(?:.*\n)?[ \t#;/*>-]*(?:(?i:export|set|setx|env|arg) )?(?:\$env:)?[\w.\[\]/:-]*", re.DOTALL)
# A string, perhaps with a prefix as in `b"…"`, or as the first item of a list. `joined` is a `+` after it.
_STRING = regex(rb"(?:[bruNE@]|\[\s*)?(?P<string>" + QUOTED + rb")(?P<joined>\s?\+)?")
_TRIPLE_QUOTED = regex(rb"(?P<quotes>\"{3}|'{3})(?P<value>.{1,4096}?)(?P=quotes)", re.DOTALL)
# A string that the end of the text cuts off.
_CUT_STRING = regex(rb"""["'](?P<value>[^"'\n]{1,4096}+)\s*\Z""")
# YAML's `|` or `>`, and the indented lines after it.
_BLOCK_SCALAR = regex(rb"[|>][+-]?\d?[ \t]*\r?\n(?P<block>(?P<indent>[ \t]+).*(?:\n(?P=indent).*)*)")
_REST_OF_LINE = regex(rb"[^\x00-\x1f]{1,4096}+")
# What follows a value on its line: a comment, or the next command or setting.
_AFTER_VALUE = regex(r" (?:[#;]|//|-->|&&|\\$|[\w.-]++=).*")
# A value without quotes, up to a space or a separator of code or URLs.
_WORD = regex(rb"""[^\x00-\x20"'`&;,<>()?\\=:][^\x00-\x20"'`&;,<>()?\\]{0,4096}+""")
# In ADO and ODBC a value runs to the semicolon, or stands in braces.
_CONNECTION_VALUE = regex(rb"""\{(?P<braced>(?:[^}\n]|\}\}){1,256}+)\}|(?P<plain>[^;"'`<\x00-\x1f]{1,256}+)""")
# Another part of a connection string, such as `Server=db;`.
_CONNECTION_KEY = regex(
    rb"(?i)(?<![\w.])(?:server|host|data source|database|dsn|driver|user id|uid|initial catalog)=[^;\n]*;"
    rb"|(?:Endpoint|AccountName)=[^;\n]*;"
    rb"|;\s?(?:server|host|data source|database|user id|uid|initial catalog)=|jdbc:"
)
_BEFORE_FIELD = (" ", "\t", "\n", ";", '"', "'", "`")
# The colon after these belongs to `x ? "password" : "text"` or `case "password":`, and assigns nothing.
_BEFORE_BRANCH = ("?", '?"', "?'", '? "', "? '", 'case "', 'case"', "case '")
# The value of an Authorization header, such as `Bearer abc`.
_SCHEME_AND_CREDENTIALS = regex(r"(?P<scheme>(?i:basic|bearer|digest|token|negotiate|ntlm)) (?P<credentials>\S+).*")
# Another part of a PostgreSQL connection string, such as `host=db `.
_LIBPQ_KEY = regex(rb"\b(?:host|dbname|user)=\S+ ")
# What shows that a text is JavaScript or Python.
_CODE = regex(
    rb"""\b(?: function\ ?\w*\( | def\ \w+\( | (?:const|let|var)\ \w+\ ?= | (?:this|self)\.\w | return\ )
       | \)\ ?(?:\{|=>)""",
    re.VERBOSE,
)
# Such as `config.db.password` or `user?.token;`.
_PROPERTY_PATH = regex(r"[!+-]*[A-Za-z_$]+\d?(?:\??\.[A-Za-z_$][\w$]*)+[,;]?")
# A call or an index, or what the next line continues.
_EXPRESSION = regex(r"[\w$.]+[(\[].*[)\]][,;]?|.*[{(\[,]")
# Such as `hunter2` or `Zk8+Qw3==`.
_WORD_WITH_DIGIT = regex(r"(?=\D*\d)[\w~+/%@#*-][\w.~+/%!@#*-]+=*")
# A type of GraphQL, or an anchor, alias or tag of YAML.
_TYPE = regex(r"\[?(?:String|ID|Int|[A-Z][A-Za-z]*(?:Input|Token|Password))[!\]]+|[&*!][a-z_-]+")
# Outside code and URLs, a separator ends a word only if a space or the next field follows it.
_WORD_IN_SENTENCE = regex(rb"""(?![=:])(?:[^\x00-\x20"'`&;,<>\\]|[&;,](?![\w.-]{0,64}+[=:]|[\s"']|\Z)){1,4096}+""")
# What follows a whole value: the end of the line, string or object, or the next `name=`.
_FIELD_END = regex(rb"""[.,]?[ \t]*(?:[\x00-\x1f"'}]|\Z)|[,;]? [\w.-]+[=:]""")


def read(text: Text) -> Iterator[Label]:
    """Yield a label for each value that is assigned to a secret's name."""
    data = text.data
    if not _OPERATOR.search(data):
        return
    for start in sign_starts(_ALL_SIGNS, data):
        operator = _OPERATOR.search(data, start + 1, start + _MAX_NAME)
        if operator is None:
            continue
        before = data[max(operator.start() - _MAX_NAME, 0) : operator.start()].decode(errors="ignore")
        name, before_name = _name_at_end(before)
        if not name:
            continue
        for value, standing in _values(text, operator, before_name):
            yield Label(name, value, standing)


def _name_at_end(text: str) -> tuple[str, str]:
    """Return the secret's name with which the text ends, and the text before it. The name is empty if there is none."""
    # A regex cannot match leftwards from the end, so the text is reversed, and the words are reversed back.
    match = _REVERSED_NAME.match(text[::-1])
    if match is None:
        return "", ""
    last_word = match["word"][::-1]
    earlier_words = match["earlier_words"][::-1]
    name = _clearest_name(earlier_words, last_word)
    name_end = len(text) - match.start("word")
    return name, text[: name_end - len(name)]


def _clearest_name(earlier_words: str, last_word: str) -> str:
    """Return the ending of the words that most clearly names a secret: `API key` for `my API key`. It may be empty.

    `earlier_words` ends with its space or dot. The last word is also tried alone, as the `password` of `db.password`.
    """
    words = (earlier_words + last_word).split(" ")[-_MAX_WORDS_IN_NAME:]
    endings = [last_word]
    for count in range(1, len(words) + 1):
        endings.append(" ".join(words[-count:]))
    names = [ending for ending in endings if suspicion_of(ending)]
    if not suspicion_of(last_word):
        # Keep only the names that the last word completes. `password reset sent` is suspect without `sent` too, so it
        # is a sentence about a password, not the name of one.
        names = [name for name in names if not suspicion_of(_without_last_word(name))]
    return max(names, key=_clarity, default="")  # of equally clear names, the shortest


def _without_last_word(name: str) -> str:
    return name.rpartition(" ")[0]


def _clarity(name: str) -> tuple[bool, bool]:
    """Rank a name: one that plainly means a password is highest, and an ambiguous one lowest."""
    return is_plain_password(name), suspicion_of(name) is not Suspicion.AMBIGUOUS


def _values(text: Text, operator: re.Match[bytes], before_name: str) -> Iterable[tuple[str, Standing]]:
    """Return what may be the value after the operator. Where it ends depends on the kind of text around it."""
    data = text.data
    start = operator.end()
    surroundings = data[max(start - _SURROUNDINGS, 0) : start + _SURROUNDINGS]
    is_code = text.is_script or bool(_CODE.search(surroundings))
    assigns_nothing = operator[0].startswith((b"==", b"::"))  # a comparison, or a scope as in `Token::new`

    string = _string_at(data, start)
    if string is not None:  # a value in quotes
        return [(string, _standing_of_string(before_name, assigns_nothing, is_code))]
    if assigns_nothing:
        return []

    is_bare_equals = operator[0] == b"="  # with no space after it
    starts_field = before_name.endswith(_BEFORE_FIELD) or not before_name
    if is_bare_equals and starts_field and _CONNECTION_KEY.search(surroundings):  # `Server=db;Password=abc`
        return _connection_value(data, start, is_code)
    if is_bare_equals and _ends_with_url_separator(before_name):  # `?password=abc`
        return _word(data, start, is_bare_equals, _WORD)

    if not is_code:
        if _LINE_START.fullmatch(before_name):  # a line of a configuration file
            return _line_values(data, start)
        return _word(data, start, is_bare_equals, _WORD_IN_SENTENCE)

    if is_bare_equals and _LIBPQ_KEY.search(surroundings):  # `host=db password=abc`, in a program's string
        return _word(data, start, is_bare_equals, _WORD)
    if starts_field:
        return _word_in_code(data, start)
    return []


def _standing_of_string(before_name: str, assigns_nothing: bool, is_code: bool) -> Standing:
    if assigns_nothing or before_name.endswith(_BEFORE_BRANCH):
        return Standing.MENTION
    is_name_quoted = before_name.endswith(('"', "'"))
    if is_code or is_name_quoted:
        return Standing.LITERAL
    return Standing.SETTING


def _ends_with_url_separator(text: str) -> bool:
    return text.endswith(("?", "&", "&amp;")) and not text.endswith("&&")


def _string_at(data: bytes, start: int) -> str | None:
    """Return the content of the quoted string that starts here, or None if none does.

    It is empty where the quotes do not enclose a whole value: they hold only its start, as in `token = "ab" + c`, or
    the code between two strings.
    """
    long_string = _TRIPLE_QUOTED.match(data, start)
    if long_string:
        return as_text(long_string["value"]).strip()
    string = _STRING.match(data, start)
    if string:
        value = without_quotes(string["string"])
        # In `"token=" + t + "&"`, the first quote after the name closes a string, so `value` is the code ` + t + `.
        is_between_strings = value.lstrip().startswith(("+", ",", ")", ";", ".")) and not value[-1].isalnum()
        if string["joined"] or is_between_strings:
            return ""
        return value
    cut_string = _CUT_STRING.match(data, start)
    return as_text(cut_string["value"]) if cut_string else None


def _connection_value(data: bytes, start: int, is_code: bool) -> Iterator[tuple[str, Standing]]:
    """Yield the value in a connection string such as `Server=db;Password=abc;`."""
    value = _CONNECTION_VALUE.match(data, start)
    if value is None:
        return
    if is_code and (b"(" in value[0] or _PROPERTY_PATH.fullmatch(as_text(value[0]))):
        return  # a call or a variable
    if value["braced"]:
        yield as_text(value["braced"]).replace("}}", "}"), Standing.SETTING
        return
    yield as_text(value[0]).strip(), Standing.SETTING
    if b" " in value[0] and not data.startswith(b";", value.end()):  # a sentence may follow the last value
        yield from _word(data, start, is_bare_equals=True, pattern=_WORD)


def _line_values(data: bytes, start: int) -> Iterator[tuple[str, Standing]]:
    """Yield the value of a setting that has its line to itself, or each line of its YAML block."""
    block = _BLOCK_SCALAR.match(data, start, start + _MAX_BLOCK)
    if block:
        for line in as_text(block["block"]).splitlines()[:_MAX_BLOCK_LINES]:
            yield line.strip(), Standing.SETTING
    else:
        yield from _rest_of_line(data, start)


def _rest_of_line(data: bytes, start: int) -> Iterator[tuple[str, Standing]]:
    """Yield what may be the value in the rest of the line, which may also be an expression or hold a comment."""
    line_rest = _REST_OF_LINE.match(data, start)
    if line_rest is None:
        return
    value = _AFTER_VALUE.sub("", as_text(line_rest[0])).strip()
    credentials = _SCHEME_AND_CREDENTIALS.fullmatch(value)
    if credentials:
        if credentials["scheme"].lower() != "basic":  # only its password is secret, and `auth_schemes` reads that
            yield credentials["credentials"], Standing.MENTION
        return
    if _is_reference(value) or _TYPE.fullmatch(value) or value.startswith(("{", "[")):
        yield from _word_in_code(data, start)
        return
    yield value.removesuffix(";"), Standing.SETTING
    first_word = _WORD.match(data, start)
    if first_word and data.startswith((b" ", b"&", b";", b","), first_word.end()):
        # The value may be the first word alone, as in `PGPASSWORD=abc psql`.
        standing = Standing.SETTING if _is_environment_variable(data, start) else Standing.MENTION
        yield as_text(first_word[0]), standing


def _is_environment_variable(data: bytes, value_start: int) -> bool:
    """True if a capital letter and `=` come right before the value."""
    letter_before_operator = data[value_start - 2 : value_start - 1]
    return data.endswith(b"=", 0, value_start) and letter_before_operator.isupper()


def _word_in_code(data: bytes, start: int) -> Iterator[tuple[str, Standing]]:
    """Yield an unquoted word in a program if it has a digit, as a secret in a comment may. Other words are code."""
    word = _WORD.match(data, start)
    if word is None or data.startswith(b"(", word.end()):
        return
    value = as_text(word[0]).rstrip(".")
    if _WORD_WITH_DIGIT.fullmatch(value) and not _PROPERTY_PATH.fullmatch(value):
        yield unquote(value), Standing.MENTION


def _word(data: bytes, start: int, is_bare_equals: bool, pattern: re.Pattern[bytes]) -> Iterator[tuple[str, Standing]]:
    """Yield the word after a name in the middle of a line, unless it is a URL, code or a type.

    It is a setting if a bare `=` joins them or if it ends a field, and otherwise only a mention.
    """
    word = pattern.match(data, start)
    if word is None:
        return
    is_url_or_call = word[0].startswith(b"//") or data.startswith(b"(", word.end())
    if is_url_or_call:
        return
    value = unquote(as_text(word[0])).rstrip(".")
    if _is_reference(value):
        return
    value = _without_stray_brackets(value)
    if not _TYPE.fullmatch(value):
        is_setting = is_bare_equals or _FIELD_END.match(data, word.end())
        yield value, Standing.SETTING if is_setting else Standing.MENTION


def _without_stray_brackets(value: str) -> str:
    """Strip the closing brackets that the value did not open. They belong to the text around it."""
    for opening, closing in ("{}", "()", "[]"):
        if opening not in value:
            value = value.rstrip(closing)
    return value


def _is_reference(value: str) -> bool:
    """True for an expression such as `getPassword()` or `config.password`.

    A password may have dots too, so a dotted path counts only if it ends in `,` or `;`, or is named like a secret.
    """
    if _PROPERTY_PATH.fullmatch(value):
        return value.endswith((",", ";")) or suspicion_of(value) is not None
    return bool(_EXPRESSION.fullmatch(value))
