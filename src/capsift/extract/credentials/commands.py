"""FTP, POP3, IMAP, SMTP and IRC, which log in with lines of text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.text import to_text
from capsift.packets.reassembly.half_stream import HalfStream, Range

from . import ntlm
from .login import Attempt, Outcome, judged

_OPENING = 4096
_LONGEST_ANSWER = 1 << 16
_CLIENTS = (
    ("smtp", re.compile(rb"(?im)^(?:EHLO|HELO|LHLO) ")),
    ("imap", re.compile(rb"(?im)^[\w.*-]{1,32} (?:CAPABILITY\r?$|LOGIN \S+.*[ }]|AUTHENTICATE \w)")),
    ("irc", re.compile(rb"(?m)^NICK \S")),
    ("", re.compile(rb"(?im)^(?:USER|PASS|APOP|AUTH) \S")),
)
_FIRST_LINE = re.compile(rb"(?!\S+ \S+ (?:HTTP|RTSP|SIP)/)[\w.*-]{1,32}(?: [^\x00\r\n]*)?\r?\n")
_COMMAND = re.compile(rb"(?im)^(USER|PASS|APOP|AUTH) ([^\r\n]*)")
_IMAP_COMMAND = re.compile(rb"(?im)^(\S{1,32}) (LOGIN|AUTHENTICATE) ([^\r\n]*)")
_IMAP_STRING = re.compile(rb' ?(?:"((?:[^"\\\r\n]|\\.)*)"|\{(\d{1,5})\+?\}\r?\n|([^\s]+))')
_SASL_LINE = re.compile(rb"\r?\n([A-Za-z0-9+/]+={0,2})(?=\r?\n|\Z)")
_VERDICTS = {
    "ftp": re.compile(rb"(?m)^(?:(230|202)|[45]\d\d)[ -]"),
    "smtp": re.compile(rb"(?m)^(?:(235)|[45]\d\d)[ -]"),
    "pop3": re.compile(rb"(?m)^(?:(\+OK)|-ERR)"),
    "irc": re.compile(rb"(?m)^:\S+ (?:(001)|464) "),
}
SASL_STEPS = {"PLAIN": 1, "LOGIN": 2, "XOAUTH2": 1, "OAUTHBEARER": 1, "CRAM-MD5": 1, "NTLM": 2}


def protocol_of(client: HalfStream, server: HalfStream) -> str:
    opening = client.data[:_OPENING]
    if not _FIRST_LINE.match(opening):
        return ""
    protocol = next((name for name, pattern in _CLIENTS if pattern.search(opening)), None)
    if protocol == "":
        return (
            "pop3" if server.data[:3] in (b"+OK", b"-ER") else "ftp" if server.data[:3].isdigit() or not server else ""
        )
    return protocol or ""


def attempts(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    protocol = protocol_of(client, server)
    if protocol == "imap":
        yield from _imap(client, server)
    elif protocol:
        for attempt in _by_commands(protocol, client):
            # Replies come in order, so those to commands that were sent ahead are passed over.
            ahead = _sent_ahead(client, server, attempt.extent[1]) if protocol == "pop3" else 0
            attempt.outcome = _outcome(_VERDICTS[protocol], client, server, attempt, ahead)
            yield attempt


def _by_commands(protocol: str, client: HalfStream) -> Iterator[Attempt]:
    user = None
    for line in _COMMAND.finditer(client.data):
        command, argument = line[1].upper(), to_text(line[2])
        if command == b"AUTH":
            yield from _sasl(protocol, client, line.start(), line.span(2))
        elif protocol == "smtp":
            continue  # a line of a mail
        elif command == b"USER":
            user = line
        elif command == b"PASS":
            name, start = (to_text(user[2]), user.start()) if user else ("", line.start())
            if protocol == "ftp" and name.lower() in ("anonymous", "ftp"):
                yield Attempt(protocol, "anonymous", (start, line.end()), name)
            else:
                yield Attempt(protocol, "password", (start, line.end()), name, argument, hidden=[line.span(2)])
        else:
            account = line[2].partition(b" ")[0]
            digest = (min(line.start(2) + len(account) + 1, line.end()), line.end())
            yield Attempt(protocol, "apop", line.span(), to_text(account), hidden=[digest])


def _imap(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    for line in _IMAP_COMMAND.finditer(client.data):
        if line[2].upper() == b"AUTHENTICATE":
            found = list(_sasl("imap", client, line.start(), line.span(3)))
        else:
            user, _, after = _imap_string(client, line.start(3))
            password, place, end = _imap_string(client, after)
            found = [Attempt("imap", "password", (line.start(), end), user, password, hidden=[place])]
        for attempt in found:
            verdict = re.compile(rb"(?im)^" + re.escape(line[1]) + rb" (?:(OK)|NO|BAD)\b")
            attempt.outcome = _outcome(verdict, client, server, attempt)
            yield attempt


def _imap_string(client: HalfStream, at: int) -> tuple[str, Range, int]:
    """An atom, a quoted string or a literal: its text, the place of that, and its end."""
    if not (found := _IMAP_STRING.match(client.data, at)):
        return "", (at, at), at
    if found[2]:
        end = min(found.end() + int(found[2]), len(client))
        return to_text(client.data[found.end() : end]), (found.end(), end), end
    if found[3]:
        return to_text(found[3]), found.span(3), found.end()
    return to_text(re.sub(rb"\\(.)", rb"\1", found[1])), found.span(1), found.end()


def _sasl(protocol: str, client: HalfStream, start: int, arguments: Range) -> Iterator[Attempt]:
    name, _, initial = client.data[arguments[0] : arguments[1]].partition(b" ")
    mechanism, end = name.decode("latin-1").upper(), arguments[1]
    places = [(end - len(initial), end)] if initial.strip(b"= ") else []
    while len(places) < SASL_STEPS.get(mechanism, 0) and (line := _SASL_LINE.match(client.data, end)):
        places.append(line.span(1))
        end = line.end()
    if places and mechanism in SASL_STEPS:
        steps = [from_base64(client.data[first:last]) or b"" for first, last in places]
        kind, user, secret = sasl_credentials(mechanism, steps)
        hidden = places[1:] if SASL_STEPS[mechanism] == 2 else places
        yield Attempt(protocol, kind, (start, end), user, secret, hidden=hidden)


def sasl_credentials(mechanism: str, steps: list[bytes]) -> tuple[str, str, str]:
    """Kind, user and secret, from what the client sent."""
    if mechanism == "PLAIN":
        *_, user, password = (b"", *steps[0].split(b"\0", 2))
        return "password", to_text(user), to_text(password)
    if mechanism == "LOGIN":
        return "password", to_text(steps[0]), to_text(b"".join(steps[1:]))
    if mechanism == "NTLM":
        return "ntlm", account.name if (account := ntlm.account(steps[-1])) else "", ""
    if mechanism == "CRAM-MD5":
        return "cram-md5", to_text(steps[0].rpartition(b" ")[0]), ""
    name, token = (re.search(pattern, steps[0]) for pattern in (rb"(?:user|a)=([^\x01,]*)", rb"Bearer ([^\x01]*)"))
    return "bearer", to_text(name[1]) if name else "", to_text(token[1]) if token else ""


def answer_start(client: HalfStream, server: HalfStream, end: int) -> int:
    """Where the server's bytes begin that followed the client's up to `end`."""
    following = bisect_right(server.pieces, client.piece_at(end - 1).frame, key=lambda piece: piece.frame)
    return server.pieces[following - 1].end if following else 0


def _sent_ahead(client: HalfStream, server: HalfStream, end: int) -> int:
    answered = answer_start(client, server, end)
    return client.data[answer_start(server, client, answered) if answered else 0 : end].count(b"\n")


def _outcome(
    verdicts: re.Pattern[bytes], client: HalfStream, server: HalfStream, attempt: Attempt, skipped: int = 0
) -> Outcome:
    start = answer_start(client, server, attempt.extent[1])
    verdict = next(islice(verdicts.finditer(server.data, start, start + _LONGEST_ANSWER), skipped, None), None)
    return judged(bool(verdict[1]) if verdict else None)
