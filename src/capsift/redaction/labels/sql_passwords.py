"""Reads the SQL statements that set a password, in the dialects of PostgreSQL, MySQL, SQL Server and Oracle."""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex

from .label import Label, Standing, Text
from .quoting import QUOTED, as_text, without_quotes
from .scan_patterns import QUOTE, SPACE, sign_starts

# For the fast scan: `ALTER USER `, `SET PASSWORD `, `DATABASE LINK `, `GRANT DBA`, `IDENTIFIED BY ` or `crypt('`.
_CLAUSE_SIGNS = (
    rf"(?i:(?:create|alter){SPACE}+(?:user|role|login|group|master{SPACE}+key)|set{SPACE}+password){SPACE}",
    rf"(?i:database{SPACE}+link{SPACE}|grant{SPACE}+(?:connect|resource|dba))",
    rf"(?i:identified{SPACE}+(?:by|with|via)){SPACE}",
    rf"(?i:password|crypt)\({QUOTE}",
)
# An INSERT with a column that may hold a secret: `INSERT INTO users (name, password) VALUES`.
_INSERT_SIGNS = (rf"(?i:insert{SPACE}+into{SPACE}[^()]*\([^()]*(?:pass|pwd|secret|token|key)[^()]*\){SPACE}*values)",)
SIGNS = _CLAUSE_SIGNS + _INSERT_SIGNS

# `'abc'` or `$$abc$$`.
_QUOTED = QUOTED + rb"|\$\$[^$]{1,256}\$\$"
# The same, perhaps with a prefix as in `N'abc'` or `e'abc'`.
_STRING = rb"(?:[NEne](?='))?(?P<value>" + _QUOTED + rb")"
# Up to the semicolon or the end of the protocol's message.
_STATEMENT = regex(rb"(?:" + _QUOTED + rb"|[^;\x00]){1,1024}+")
# `PASSWORD 'abc'`, `IDENTIFIED BY 'abc'`, `REPLACE 'abc'` or `crypt('abc'`.
_PASSWORD_CLAUSE = regex(
    rb"""(?ix)(?: password (?: \s+ for \s+ [^\s=]++ )? \s*+ [=(]?
                | identified \s+ (?: (?:with|via) \s+ \S++ \s+ )? (?:by|as|using)
                | \s replace \s
                | \A crypt \(
              ) \s*+"""
    + _STRING
)
# Oracle takes a password without quotes, and the old one after `REPLACE`. In `BY PASSWORD '…'`, `BY RANDOM PASSWORD`
# and `BY VALUES '…'`, a keyword stands there. Only a GRANT of a built-in role counts, or else a sentence would match:
# "grant access to users identified by email".
_BARE_PASSWORDS = regex(
    rb"""(?ix)(?: (?:create|alter) \s+ (?:user|role) (?: \s+ if \s+ (?:not\s+)? exists )?
                | database \s+ link \s+ (?: if \s+ not \s+ exists \s+ )? \S+ \s+ connect \s+ to
                | grant \s+ (?:connect|resource|dba) (?: \s*, [\w\s,]*? )? \s+ to
              ) \s+ \S+ \s+ identified \s+ by \s+
              (?: "[^"]*+" | (?! (?:password|random|values) (?![\w$#]) ) (?P<new>[\w$#]+) )
              (?: \s+ replace \s+ (?P<old>[\w$#]++) (?!') )?"""
)
# The parentheses of a call, which may hold further calls: `('abc', gen_salt('bf'))`.
_ARGUMENTS = rb"\((?:" + _QUOTED + rb"|\([^()]*+\)|[^()])*+\)"
# The parts of `INSERT INTO t (a, b) VALUES (1, 'x'), (2, 'y')`: all before the rows, one row, and one cell.
_INSERT = regex(rb"(?i)[^()]{1,256}+\((?P<columns>[^()]{1,4096}+)\)\s*values\s*")
_ROW = regex(rb"\s*,?\s*\((?P<cells>(?:" + _QUOTED + b"|" + _ARGUMENTS + rb"|[^()'\"]){1,8192}+)\)")
_CELL = regex(rb"(?:" + _QUOTED + b"|" + _ARGUMENTS + rb"|[^,])++")
# A cell that is a string, perhaps inside a call such as `MD5('abc')`.
_STRING_CELL = regex(rb"\s*(?:\w+\()?" + _STRING)


def read(text: Text) -> Iterator[Label]:
    data = text.data
    for start in sign_starts(_CLAUSE_SIGNS, data):
        statement = _STATEMENT.match(data, start)
        if statement is None:
            continue
        if statement[0].lower().startswith((b"password(", b"crypt(")):
            yield from _password_of_call(statement[0], text.is_script)
        else:
            yield from _passwords_of_statement(statement[0])
    for start in sign_starts(_INSERT_SIGNS, data):
        yield from _inserted_values(data, start)


def _password_of_call(call: bytes, is_script: bool) -> Iterator[Label]:
    """Yield the first argument of a call such as `crypt('abc', …)`. Programs have functions of these names too."""
    clause = _PASSWORD_CLAUSE.search(call)
    if clause:
        yield Label("password", _value_of(clause["value"]), Standing.MENTION if is_script else Standing.LITERAL)


def _passwords_of_statement(statement: bytes) -> Iterator[Label]:
    """Yield the passwords in a statement such as `CREATE USER`."""
    for clause in _PASSWORD_CLAUSE.finditer(statement):
        value = _value_of(clause["value"])
        # Double quotes prove nothing: they may be the end of a program's string, or enclose a term in a sentence.
        has_sql_quotes = clause["value"].startswith((b"'", b"$"))
        is_concatenation = value.startswith(('"', " ", "+"))  # as in `"… PASSWORD '" + password + "'"`
        is_sql_string = has_sql_quotes and not is_concatenation
        yield Label("password", value, Standing.CREDENTIAL if is_sql_string else Standing.MENTION)
    bare = _BARE_PASSWORDS.match(statement)
    if bare:
        for password in filter(None, bare.group("new", "old")):
            yield Label("password", as_text(password), Standing.CREDENTIAL)


def _inserted_values(data: bytes, start: int) -> Iterator[Label]:
    """Yield each string of an INSERT statement, named by its column."""
    insert = _INSERT.match(data, start)
    if insert is None:
        return
    columns = [column.strip(' \t\r\n"`[]') for column in as_text(insert["columns"]).split(",")]
    row = _ROW.match(data, insert.end())
    while row:
        for column, cell in zip(columns, _CELL.findall(row["cells"]), strict=False):
            string = _STRING_CELL.match(cell)
            if string:
                yield Label(column, _value_of(string["value"]), Standing.SETTING)
        row = _ROW.match(data, row.end())


def _value_of(string: bytes) -> str:
    if string.startswith(b"$$"):
        return as_text(string[2:-2])
    return without_quotes(string)
