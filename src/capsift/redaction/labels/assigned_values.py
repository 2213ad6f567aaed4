"""Reads the value of an assignment. Where it ends depends on the text around it: code, settings, a URL or prose."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from capsift.content.form_syntax import unquote
from capsift.redaction.generated_passwords import is_generated_password
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import suspicion_of

from .label import Standing, Text
from .quoted_values import string_at
from .quoting import as_text

_SURROUNDINGS = 160
_MAX_BLOCK = 8192
_MAX_BLOCK_LINES = 32

# What may stand on a line before the name of a setting: indentation, a comment, a list's dash, a command, or a section.
_LINE_START = regex(r"(?:.*\n)?[ \t#;/*>-]*(?:(?i:export|set|setx|env|arg) )?(?:\$env:)?[\w.\[\]/:-]*", re.DOTALL)
# YAML's `|` or `>`, and the indented lines after it.
_BLOCK_SCALAR = regex(rb"[|>][+-]?\d?[ \t]*\r?\n(?P<block>(?P<indent>[ \t]+).*(?:\n(?P=indent).*)*)")
_REST_OF_LINE = regex(rb"[^\x00-\x1f]{1,4096}+")
# What follows a value on its line: a comment, or the next command or setting.
_AFTER_VALUE = regex(r" (?:[#;]|//|-->|&&|\\$|[\w.-]++=).*")
# A value without quotes, up to a space or a separator of code or URLs.
_WORD = regex(rb"""[^\x00-\x20"'`&;,<>()?\\=:][^\x00-\x20"'`&;,<>()?\\]{0,4096}+""")
# Browsers do not escape brackets in a query. A comma belongs to the value if a letter or a digit follows it.
_WORD_IN_QUERY = regex(rb"""(?![=:])(?:[^\x00-\x20"'`&;,<>()?\\]|[(),](?=\w)){1,4096}+""")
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
# Anything up to a space or a quote, a tag such as `<br>`, or a next field such as `&user=`.
_UP_TO_TAG_OR_FIELD = regex(
    rb"""(?:(?!</\w|<[a-z]+/?>|[&;,][A-Za-z][\w.-][a-z][\w.-]*[=:])[^\x00-\x20"'`\\]){1,129}+"""
)
# What follows a whole value: the end of the line, string or object, or the next `name=`.
_FIELD_END = regex(rb"""[.,]?[ \t]*(?:[\x00-\x1f"'}]|\Z)|[,;]? [\w.-]+[=:]""")


@dataclass
class Assignment:
    """A name and an operator in a text, with what their surroundings show about that text."""

    text: Text
    before_name: str
    """A short stretch of the text, which ends where the name starts. It may hold earlier lines."""
    name: str
    operator: bytes
    """Such as `=` or `:`, with the spaces after it."""
    value_start: int

    @property
    def assigns_nothing(self) -> bool:
        """True for a comparison, and for a scope as in `Token::new`."""
        return self.operator.startswith((b"==", b"::"))

    @property
    def is_bare_equals(self) -> bool:
        """True for a `=` with no space after it."""
        return self.operator == b"="

    @property
    def starts_field(self) -> bool:
        """True if the name starts the text, or follows a space, a semicolon or a quote."""
        return self.before_name.endswith(_BEFORE_FIELD) or not self.before_name

    @property
    def is_in_code(self) -> bool:
        return self.text.is_script or self._is_near(_CODE)

    @property
    def is_in_connection_string(self) -> bool:
        """True in `Server=db;Password=abc`."""
        return self.is_bare_equals and self.starts_field and self._is_near(_CONNECTION_KEY)

    @property
    def is_in_libpq_string(self) -> bool:
        """True in PostgreSQL's `host=db password=abc`."""
        return self.is_bare_equals and self._is_near(_LIBPQ_KEY)

    @property
    def is_in_query(self) -> bool:
        """True in `?password=abc`."""
        return self.is_bare_equals and _ends_with_url_separator(self.before_name)

    def _is_near(self, pattern: re.Pattern[bytes]) -> bool:
        surroundings = self.text.data[max(self.value_start - _SURROUNDINGS, 0) : self.value_start + _SURROUNDINGS]
        return bool(pattern.search(surroundings))


def values_of(assignment: Assignment) -> Iterable[tuple[str, Standing]]:
    """Return each text that may be the assigned value, with how surely it is one."""
    data, start = assignment.text.data, assignment.value_start
    string = string_at(data, start)
    if string is not None:
        return [(string, _standing_of_string(assignment))]
    if assignment.assigns_nothing:
        return []
    if assignment.is_in_connection_string:
        return _connection_value(assignment)
    if assignment.is_in_query:
        return _word(assignment, _WORD if assignment.is_in_code else _WORD_IN_QUERY)
    if assignment.is_in_code:
        return _unquoted_value_in_code(assignment)
    if _LINE_START.fullmatch(assignment.before_name):  # a line of a configuration file
        return _line_values(data, start)
    return [*_word(assignment, _WORD_IN_SENTENCE), *_generated_password(data, start)]


def _unquoted_value_in_code(assignment: Assignment) -> Iterable[tuple[str, Standing]]:
    """Return the word after the operator, if the assignment may lie inside one of the program's strings or comments."""
    if assignment.is_in_libpq_string:
        return _word(assignment, _WORD)
    if assignment.starts_field:
        return _word_in_code(assignment.text.data, assignment.value_start)
    return []


def _standing_of_string(assignment: Assignment) -> Standing:
    if assignment.assigns_nothing or assignment.before_name.endswith(_BEFORE_BRANCH):
        return Standing.MENTION
    is_name_quoted = assignment.before_name.endswith(('"', "'"))
    if is_name_quoted or assignment.is_in_code:
        return Standing.LITERAL
    return Standing.SETTING


def _ends_with_url_separator(text: str) -> bool:
    return text.endswith(("?", "&", "&amp;")) and not text.endswith("&&")


def _connection_value(assignment: Assignment) -> Iterator[tuple[str, Standing]]:
    """Yield the value in a connection string such as `Server=db;Password=abc;`."""
    data = assignment.text.data
    value = _CONNECTION_VALUE.match(data, assignment.value_start)
    if value is None:
        return
    is_call_or_variable = b"(" in value[0] or _PROPERTY_PATH.fullmatch(as_text(value[0]))
    if is_call_or_variable and assignment.is_in_code:
        return
    if value["braced"]:
        yield as_text(value["braced"]).replace("}}", "}"), Standing.SETTING
        return
    yield as_text(value[0]).strip(), Standing.SETTING
    if b" " in value[0] and not data.startswith(b";", value.end()):  # a sentence may follow the last value
        yield from _word(assignment, _WORD)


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
    authorization = _SCHEME_AND_CREDENTIALS.fullmatch(value)
    if authorization:
        # Of Basic credentials only the password is secret, and `auth_schemes` reads that.
        if authorization["scheme"].lower() != "basic":
            yield authorization["credentials"], Standing.MENTION
        return
    if _is_code(value):
        yield from _word_in_code(data, start)
        return
    yield value.removesuffix(";"), Standing.SETTING
    yield from _first_of_several_words(data, start)


def _is_code(value: str) -> bool:
    """True for an expression, a type, an object or a list."""
    has_form_of_code = _is_reference(value) or bool(_TYPE.fullmatch(value)) or value.startswith(("{", "["))
    return has_form_of_code and not is_generated_password(value)


def _first_of_several_words(data: bytes, start: int) -> Iterator[tuple[str, Standing]]:
    """Yield the first word if more follows it. It may be the whole value, as in `PGPASSWORD=abc psql`."""
    word = _WORD.match(data, start)
    if word and data.startswith((b" ", b"&", b";", b","), word.end()):
        standing = Standing.SETTING if _is_environment_variable(data, start) else Standing.MENTION
        yield as_text(word[0]), standing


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


def _word(assignment: Assignment, pattern: re.Pattern[bytes]) -> Iterator[tuple[str, Standing]]:
    """Yield the word after a name in the middle of a line, unless it is a URL, code or a type.

    The word is a setting if a bare `=` joins it to the name or if it ends a field, and otherwise only a mention.
    """
    data = assignment.text.data
    word = pattern.match(data, assignment.value_start)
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
        is_setting = assignment.is_bare_equals or _FIELD_END.match(data, word.end())
        yield value, Standing.SETTING if is_setting else Standing.MENTION


def _generated_password(data: bytes, start: int) -> Iterator[tuple[str, Standing]]:
    """Yield the whole of a generated password, whose punctuation would end an ordinary word."""
    run = _UP_TO_TAG_OR_FIELD.match(data, start)
    if run is None:
        return
    value = _without_stray_brackets(as_text(run[0]).rstrip(".,;"))
    if is_generated_password(value):
        yield value, Standing.SETTING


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
    return bool(_EXPRESSION.fullmatch(value)) and not is_generated_password(value)
