"""Reduces an SQL statement to its shape, in which each literal is `?`: `WHERE id = 7` becomes `WHERE id = ?`."""

import re
from functools import cache

from capsift.wording import whole_words

from .protocol_reader import Request

_LONGEST_SHAPE = 300

# Quoted text may be cut off by the end of the capture. A quote inside it is doubled.
_SINGLE_QUOTED = r"'(?:[^']|'')*(?:'|\Z)"
_DOUBLE_QUOTED = r'"(?:[^"]|"")*(?:"|\Z)'
# In these, a backslash escapes the next character too.
_SINGLE_QUOTED_WITH_ESCAPES = r"'(?:[^'\\]|\\.|'')*(?:'|\\?\Z)"
_DOUBLE_QUOTED_WITH_ESCAPES = r'"(?:[^"\\]|\\.|"")*(?:"|\\?\Z)'


@cache
def _tokens(is_mysql: bool, backslash_escapes: bool) -> re.Pattern[str]:
    """Return a pattern for a comment, a literal or a quoted name."""
    comment_start = r"(?:--|\#)" if is_mysql else "--"
    string = _SINGLE_QUOTED_WITH_ESCAPES if backslash_escapes else _SINGLE_QUOTED
    double_quoted = _DOUBLE_QUOTED_WITH_ESCAPES if backslash_escapes else _DOUBLE_QUOTED
    return re.compile(
        rf"""
          (?P<comment> {comment_start}[^\n]* | /\*.*?(?:\*/|\Z) )
        | (?P<backquoted> `[^`]*` )  # a name, which may hold a quote or a comment's sign
        | (?P<double_quoted> {double_quoted} )
        | \b[Ee]{_SINGLE_QUOTED_WITH_ESCAPES}  # PostgreSQL's escape string
        | (?:\b[NnXxBb])?{string}  # a string, perhaps national, hexadecimal or binary
        | \$(?P<tag>(?:[A-Za-z_]\w*)?)\$.*?(?:\$(?P=tag)\$|\Z)  # PostgreSQL's dollar quotes
        | (?<![\w$@])(?:0[xX][0-9a-fA-F]+|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\b  # a number, but not in t2, $1 or @1
        """,
        re.VERBOSE | re.DOTALL,
    )


_LIST_OF_LITERALS = re.compile(r"\?(?:, ?\?)+")
_FIRST_WORD = re.compile(r"[A-Za-z]+")


def sql_request(sql: str, is_mysql: bool = False) -> Request:
    """Return the request for a statement as tshark prints it. Its operation is the first word, such as SELECT."""
    shape = _shape(_with_white_space(sql, is_mysql), is_mysql)
    first_word = _FIRST_WORD.search(shape)
    operation = first_word[0].upper() if first_word else "query"
    return Request(operation, shape, full_statement=sql)


def _with_white_space(printed: str, is_mysql: bool) -> str:
    r"""Return the statement with white space in place of `\n`, `\r` and `\t`, which is how tshark prints it."""
    if "\\" not in printed:
        return printed
    sql = printed.replace("\\r", " ").replace("\\t", " ").replace("\\n", "\n")
    # A backslash and an n that were really sent look like a line end too. They would end the comment `-- trim '\n'`
    # early, and its last quote would turn the literals after it inside out. Then the comment gets all that follows.
    if _leaves_a_quote_open(sql, is_mysql):
        return sql.replace("\n", " ")
    return sql


def _leaves_a_quote_open(sql: str, is_mysql: bool) -> bool:
    """Return whether a further line would be taken for a part of the statement's last token."""
    outside_tokens = _tokens(is_mysql, backslash_escapes=is_mysql).sub("", f"{sql}\nfurther line")
    return not outside_tokens.endswith("further line")


def _shape(sql: str, is_mysql: bool) -> str:
    """Return the statement on one line, without comments and literals. In MySQL, `"text"` is a literal too."""

    def replacement(match: re.Match[str]) -> str:
        if match["comment"]:
            return " "
        if match["backquoted"] or (match["double_quoted"] and not is_mysql):
            return match[0]  # an identifier
        return "?"

    shape = _tokens(is_mysql, backslash_escapes=False).sub(replacement, sql)
    if "\\" in sql:
        # Whether a backslash escapes a quote is a setting of the server. From where the two readings differ, either
        # could show a literal, so the shape ends there.
        with_escapes = _tokens(is_mysql, backslash_escapes=True).sub(replacement, sql)
        if with_escapes != shape:
            shape = _shared_start(shape, with_escapes) + " …"
    shape = _LIST_OF_LITERALS.sub("?, …", " ".join(shape.split()))
    return whole_words(shape, _LONGEST_SHAPE)


def _shared_start(one: str, other: str) -> str:
    for position, (character, other_character) in enumerate(zip(one, other, strict=False)):
        if character != other_character:
            return one[:position]
    return min(one, other, key=len)
