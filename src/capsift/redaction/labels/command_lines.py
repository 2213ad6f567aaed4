"""Reads the options of a command line, such as `--password abc` or `curl -u ann:abc`."""

from collections.abc import Iterator
from itertools import islice

from capsift.redaction.lazy_regexes import regex

from .label import Label, Standing, Text
from .quoting import QUOTED, as_text, without_quotes
from .scan_patterns import QUOTE, matches_at_signs, sign_starts
from .url_logins import is_token_as_user

# Between an option and its argument: spaces or, in a list of strings, `", "`.
_BEFORE_ARGUMENT = rf"(?: +|{QUOTE}, ?{QUOTE})"
# A sign is a pattern for a fast scan of the text. The exact patterns below are tried only where a sign starts.
# This sign is a long option and the start of its argument, as in `--db-password a`.
_OPTION_SIGNS = (rf"--[\w-]*(?i:pass\w*|pwd?|psk|pin|otp|token|secret|key|auth){_BEFORE_ARGUMENT}[^\s-]",)
# This one is a program and the first character of its arguments, as in `curl -` or `mysql s`.
_PROGRAM_SIGNS = (
    r"(?:curl|mysql|mysqldump|mysqladmin|mariadb|sshpass|redis-cli|mongosh|sqlcmd|docker login)(?:\.exe)? +[^\s]",
)
SIGNS = _OPTION_SIGNS + _PROGRAM_SIGNS

# A string in quotes, or a word that is not the next option.
ARGUMENT = rb"(?P<value>" + QUOTED + rb"""|[^\s"'`<-][^\s"'`<]{0,512}+)"""
_OPTION = regex(rb"--(?P<name>[\w-]{1,64}+) +" + ARGUMENT)
# A command may be written as a list of strings. The value must be one word there, as in
# `["--password", "abc"]`, since several words are more likely the option's help text.
_OPTION_IN_LIST = regex(rb"""--(?P<name>[\w-]{1,64}+)(["']), ?\2(?P<value>[^\s"'\\]{1,512}+)\2""")
# A command ends with its line, unless a backslash continues it.
_COMMAND = regex(rb"(?P<program>[a-z-]+)(?:\\\r?\n|[^\n]){0,2048}+")
# The `ann:` of `ann:'abc'`, where only the password is quoted. The group is empty for any other argument, and also in
# `"curl -u ann:" + typed`, where the quote only ends a string of source code.
_USER_BEFORE_QUOTE = rb"""(?P<unquoted_user>[^\s"':]{1,256}+:(?=["'][^\s,+)])|)"""
# `-u user:password`, also as `-su`, `-U`, `--user` or `--proxy-user`.
_CURL_LOGIN = regex(rb"\s(?:-[a-zA-Z]{0,4}[uU] ?|--(?:proxy-)?user[ =])" + _USER_BEFORE_QUOTE + ARGUMENT)
_MAX_CURL_LOGINS = 2  # the server's and the proxy's
_ATTACHED_P = regex(rb"\s-p" + ARGUMENT)  # in `mysql -p shop`, the word after the space is a database
_SEPARATE_P = regex(rb"\s-p ?" + ARGUMENT)
_PASSWORD_OPTION_OF_PROGRAM = {
    b"mysql": _ATTACHED_P,
    b"mysqldump": _ATTACHED_P,
    b"mysqladmin": _ATTACHED_P,
    b"mariadb": _ATTACHED_P,
    b"sshpass": _SEPARATE_P,
    b"mongosh": _SEPARATE_P,
    b"docker": _SEPARATE_P,
    b"redis-cli": regex(rb"\s-a " + ARGUMENT),
    b"sqlcmd": regex(rb"\s-P ?" + ARGUMENT),
}
_METAVARIABLE = regex(r"[A-Z_]+|(?i:pass(?:word)?|pwd)")
# In "the --password option", the next word is no argument.
_SENTENCE_GOES_ON = frozenset("option flag argument parameter switch with when from instead".split())


def read(text: Text) -> Iterator[Label]:
    for start in sign_starts(_OPTION_SIGNS, text.data):
        yield from _long_option_at(text.data, start)
    for command in matches_at_signs(_PROGRAM_SIGNS, _COMMAND, text.data):
        yield from _short_options(command["program"], command[0])


def _long_option_at(data: bytes, start: int) -> Iterator[Label]:
    option = _OPTION.match(data, start) or _OPTION_IN_LIST.match(data, start)
    if option and as_text(option["value"]).rstrip(".,") not in _SENTENCE_GOES_ON:
        yield from _unless_metavariable(as_text(option["name"]), without_quotes(option["value"]), Standing.SETTING)


def _short_options(program: bytes, command: bytes) -> Iterator[Label]:
    """Yield the secrets in options such as `-p`, whose meaning depends on the program."""
    if program == b"curl":
        yield from _curl_logins(command)
    elif program in _PASSWORD_OPTION_OF_PROGRAM:
        option = _PASSWORD_OPTION_OF_PROGRAM[program].search(command)
        if option:
            yield from _unless_metavariable("password", without_quotes(option["value"]), Standing.CREDENTIAL)


def _curl_logins(command: bytes) -> Iterator[Label]:
    """Yield the password of each `-u user:password`, and the user name too if that is a token."""
    for login in islice(_CURL_LOGIN.finditer(command), _MAX_CURL_LOGINS):
        argument = as_text(login["unquoted_user"]) + without_quotes(login["value"])
        user, _, password = argument.partition(":")
        yield from _unless_metavariable("password", password, Standing.CREDENTIAL)
        if is_token_as_user(user):
            yield Label("token", user, Standing.CREDENTIAL)


def _unless_metavariable(name: str, value: str, standing: Standing) -> Iterator[Label]:
    """Yield the label, unless its value only stands for one, as in the usage text `--password PASSWORD`."""
    if not _METAVARIABLE.fullmatch(value.rstrip(".,")):
        yield Label(name, value, standing)
