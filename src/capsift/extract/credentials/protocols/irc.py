"""IRC logins: the server's password, OPER, SASL PLAIN, and the passwords sent to services such as NickServ."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.text import to_text
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import Dialogue, outcome_of_reply
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.framing.half_stream import Range

# A line of either side may begin with tags. A command's last argument may follow a colon.
_LINE_START = rb"(?im)^(?:@\S+ )?"
_NICK = re.compile(_LINE_START + rb"NICK :?(?P<nick>\S+)")
_PASS = re.compile(_LINE_START + rb"PASS :?(?P<password>[^\r\n]+)")
_OPER = re.compile(_LINE_START + rb"OPER (?P<user>\S+) +:?(?P<password>[^\r\n]+)")
# One AUTHENTICATE names the mechanism, and the next has the response. Up to eight other lines may come between.
_SASL_PLAIN = re.compile(rb"(?m)^AUTHENTICATE PLAIN\r?\n(?:.*\n){0,8}?AUTHENTICATE (?P<response>[A-Za-z0-9+/=]{4,})")

# A message to a service, which has a name such as NickServ or Q@services.test, or the server's shorthand for one.
_SERVICE = rb"(?:(?:PRIVMSG|SQUERY) (?:\w+Serv|\w+@\S+|[QX])|NS|CS|\w+SERV) +:?"
_TO_SERVICE = _LINE_START + _SERVICE
_USER_AND_PASSWORD = rb" +(?P<user>\S+) +(?P<password>\S+)"
# Some servers take IDENTIFY as a command of their own. The account may be left out.
_IDENTIFY_COMMAND = rb"(?:IDENTIFY|" + _SERVICE + rb"(?:IDENTIFY|ID|LOGIN|AUTH))"
_IDENTIFY = re.compile(_LINE_START + _IDENTIFY_COMMAND + rb" +(?:(?P<user>\S+) +)?:?(?P<password>\S+)")
_TAKE_NICK = re.compile(_TO_SERVICE + rb"(?:GHOST|RECOVER|REGAIN|RELEASE|GROUP|DROP)" + _USER_AND_PASSWORD)
# Registering a channel, whose name begins with #, takes no password.
_NEW_PASSWORD = re.compile(_TO_SERVICE + rb"(?:REGISTER|SET +PASS(?:WORD)?) +(?P<password>[^\s#]\S*)")

# A reply's number or command follows its sender's name.
_AFTER_SENDER = _LINE_START + rb":\S+ "
# 001 welcomes the client, 381 makes it an operator and 903 ends SASL. The other numbers refuse it.
_PASS_REPLY = re.compile(_AFTER_SENDER + rb"(?:(?P<success>001)|464) ")
_OPER_REPLY = re.compile(_AFTER_SENDER + rb"(?:(?P<success>381)|464|491) ")
_SASL_REPLY = re.compile(_AFTER_SENDER + rb"(?:(?P<success>903)|904) ")
# A service answers in words. Some servers add 900, which says that the client is logged in.
_ACCEPTING_NOTICE = rb"NOTICE .*(?:you are now (?:identified|logged in)|password accepted|authentication successful)"
_REFUSING_NOTICE = rb"NOTICE .*(?:invalid password|password incorrect|authentication failed|n[o']t (?:a )?registered)"
_SERVICE_REPLY = re.compile(_AFTER_SENDER + rb"(?:(?P<success>900 |%b)|%b)" % (_ACCEPTING_NOTICE, _REFUSING_NOTICE))
# A server may send a long banner before the line that decides.
_LONGEST_REPLY = 1 << 16


@stream_extractor("irc", order=50)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "irc":
        return
    yield from _judged(dialogue, _command_attempts(dialogue, _PASS), _PASS_REPLY)
    yield from _judged(dialogue, _sasl_attempts(dialogue), _SASL_REPLY)
    yield from _judged(dialogue, _command_attempts(dialogue, _OPER), _OPER_REPLY)
    yield from _judged(dialogue, _command_attempts(dialogue, _IDENTIFY), _SERVICE_REPLY)
    yield from _command_attempts(dialogue, _TAKE_NICK)
    yield from _command_attempts(dialogue, _NEW_PASSWORD, kind="new_password")


def _command_attempts(dialogue: Dialogue, pattern: re.Pattern[bytes], kind: str = "password") -> list[Attempt]:
    """Return an attempt without an outcome for each match. A command that names no user is for the client's nick."""
    commands = list(pattern.finditer(dialogue.client.data))
    nick_commands = list(_NICK.finditer(dialogue.client.data)) if commands else []
    found = []
    for command in commands:
        user = command.groupdict().get("user") or _nick_at(dialogue, nick_commands, command.start())
        attempt = Attempt("irc", kind, command.span(), to_text(user), to_text(command["password"]))
        attempt.secret_ranges = [command.span("password")]
        found.append(attempt)
    return found


def _nick_at(dialogue: Dialogue, nick_commands: list[re.Match[bytes]], position: int) -> bytes:
    """Return the nick that the client last asked for before `position`.

    PASS comes before any NICK, so it gets the first nick that follows, if the connection's start was captured.
    """
    earlier_count = bisect_right(nick_commands, position, key=lambda command: command.start())
    if earlier_count:
        return nick_commands[earlier_count - 1]["nick"]
    if nick_commands and dialogue.client.has_first_bytes:
        return nick_commands[0]["nick"]
    return b""


def _sasl_attempts(dialogue: Dialogue) -> list[Attempt]:
    found = []
    for commands in _SASL_PLAIN.finditer(dialogue.client.data):
        login = sasl.read_plain(from_base64(commands["response"]) or b"")
        attempt = Attempt("irc", login.kind, commands.span(), login.user, login.secret)
        attempt.secret_ranges = [commands.span("response")]
        found.append(attempt)
    return found


def _judged(dialogue: Dialogue, sent: list[Attempt], reply_pattern: re.Pattern[bytes]) -> list[Attempt]:
    """Return the attempts with their outcomes. Each reply decides one attempt, and the server answers them in order."""
    previous_reply_end = 0
    for attempt, (start, end) in zip(sent, _reply_ranges(dialogue, sent), strict=True):
        # Attempts that were sent together share a range, and take the replies there in turn.
        reply = reply_pattern.search(dialogue.server.data, max(start, previous_reply_end), end)
        attempt.outcome = outcome_of_reply(reply)
        if reply:
            previous_reply_end = reply.end()
    return sent


def _reply_ranges(dialogue: Dialogue, sent: list[Attempt]) -> Iterator[Range]:
    """For each attempt, yield the range of what the server sent after it, until the client tried again."""
    starts = [dialogue.reply_start(attempt.extent[1]) for attempt in sent]
    for start in starts:
        next_different = bisect_right(starts, start)
        if next_different < len(starts):
            yield start, starts[next_different]
        else:
            yield start, start + _LONGEST_REPLY
