"""Redis, RTSP, NNTP, XMPP, AMQP, STOMP and NATS, each known by how its client opens."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.text import to_text
from capsift.packets.reassembly.half_stream import HalfStream

from .commands import SASL_STEPS, answer_start, sasl_credentials
from .login import Attempt, Outcome, judged

_OPENING, _LONGEST_ANSWER = 4096, 256

_REDIS_AUTH = re.compile(
    rb"(?i)(?:\*[23]\r\n|\$5\r\nHELLO\r\n\$1\r\n\d\r\n)\$4\r\nAUTH\r\n"
    rb"(?:\$\d+\r\n(?P<user>[^\r\n]*)\r\n)?\$\d+\r\n(?P<secret>[^\r\n]*)\r\n"
)
_REDIS_INLINE_AUTH = re.compile(rb"(?im)^(?:HELLO \d )?AUTH (?:(?P<user>[^\s\"']+) )?(?P<secret>[^\r\n]+)")
_REDIS_VERDICT = re.compile(rb"\A(?:([+%*])|-)")
_RTSP_OPENING = re.compile(rb"[A-Z_]+ \S+ RTSP/\d")
_RTSP_BASIC = re.compile(rb"(?im)^(?:Proxy-)?Authorization: *Basic +(\S+)")
_RTSP_VERDICT = re.compile(rb"RTSP/\d\.\d (?:([23]\d\d)|40[17])")
_NNTP_LOGIN = re.compile(
    rb"(?im)^(?:AUTHINFO USER (?P<user>[^\r\n]*)\r?\n)?AUTHINFO PASS (?P<secret>[^\r\n]*)",
)
_NNTP_VERDICT = re.compile(rb"(?m)^(?:(281)|48[12]|502)")
_XMPP_PLAIN = re.compile(rb"""<auth\s[^<>]{0,512}?mechanism=["']PLAIN["'][^<>]{0,512}>\s*([A-Za-z0-9+/=]+)""")
_XMPP_VERDICT = re.compile(rb"<(?:(success)|failure)")
_AMQP_PLAIN = re.compile(rb"\x05PLAIN(?:\xa0(.)|\x00\x00(..))", re.DOTALL)  # in 1.0 and in 0-9-1
_STOMP_OPENING = re.compile(rb"(?:CONNECT|STOMP)\r?\n(?:[^\r\n]+\r?\n){1,32}")
_STOMP_VERDICT = re.compile(rb"(CONNECTED)|ERROR")
_NATS_OPENING = re.compile(rb"(?i)CONNECT \{[^\r\n]*")
_NATS_VERDICT = re.compile(rb"(\+OK|PONG)|-ERR")


def _outcome(verdicts: re.Pattern[bytes], client: HalfStream, server: HalfStream, end: int) -> Outcome:
    """The pattern's group is what success looks like."""
    start = answer_start(client, server, end)
    verdict = verdicts.search(server.data[start : start + _LONGEST_ANSWER])
    return judged(bool(verdict[1]) if verdict else None)


def _spelt_out(protocol: str, login: re.Match[bytes], outcome: Outcome) -> Attempt:
    user, secret = to_text(login["user"] or b""), to_text(login["secret"])
    return Attempt(protocol, "password", login.span(), user, secret, outcome, [login.span("secret")])


def redis(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    if client.data[:1] == b"*":
        logins = list(_REDIS_AUTH.finditer(client.data))
    # Typed by hand, it looks like POP3, whose server greets first and whose AUTH names a mechanism.
    elif client.has_start and server.data[:1] in (b"+", b"-", b"%") and not answer_start(client, server, 1):
        typed = _REDIS_INLINE_AUTH.finditer(client.data, 0, _OPENING)
        logins = [login for login in typed if to_text(login["user"] or login["secret"]).upper() not in SASL_STEPS]
    else:
        return
    for login in logins:
        yield _spelt_out("redis", login, _outcome(_REDIS_VERDICT, client, server, login.end()))


def rtsp(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    for header in _RTSP_BASIC.finditer(client.data) if _RTSP_OPENING.match(client.data, 0, _OPENING) else ():
        user, _, password = to_text(from_base64(header[1]) or b"").partition(":")
        outcome = _outcome(_RTSP_VERDICT, client, server, header.end())
        yield Attempt("rtsp", "basic", header.span(), user, password, outcome, [header.span(1)])


def nntp(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    for login in _NNTP_LOGIN.finditer(client.data, 0, _OPENING) if server.data[:3] in (b"200", b"201") else ():
        yield _spelt_out("nntp", login, _outcome(_NNTP_VERDICT, client, server, login.end()))


def xmpp(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    if client.data[:1] == b"<":
        for auth in _XMPP_PLAIN.finditer(client.data, 0, _OPENING):
            kind, user, password = sasl_credentials("PLAIN", [from_base64(auth[1]) or b""])
            outcome = _outcome(_XMPP_VERDICT, client, server, auth.end())
            yield Attempt("xmpp", kind, auth.span(), user, password, outcome, [auth.span(1)])


def amqp(client: HalfStream, _server: HalfStream) -> Iterator[Attempt]:
    if client.data[:4] == b"AMQP" and (mechanism := _AMQP_PLAIN.search(client.data, 0, _OPENING)):
        end = min(mechanism.end() + int.from_bytes(mechanism[1] or mechanism[2]), len(client))
        response = client.data[mechanism.end() : end]
        kind, user, password = sasl_credentials("PLAIN", [response])
        place = (mechanism.end() + response.rfind(b"\0") + 1, end)
        yield Attempt("amqp", kind, (mechanism.start(), end), user, password, hidden=[place])


def stomp(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    if connect := _STOMP_OPENING.match(client.data, 0, _OPENING):
        user, passcode = (re.search(rb"(?m)^%b:([^\r\n]+)" % name, connect[0]) for name in (b"login", b"passcode"))
        if passcode:
            name, outcome = to_text(user[1]) if user else "", _outcome(_STOMP_VERDICT, client, server, connect.end())
            yield Attempt("stomp", "password", connect.span(), name, to_text(passcode[1]), outcome, [passcode.span(1)])


def nats(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    if connect := _NATS_OPENING.match(client.data, 0, _OPENING):
        user, secret = (
            re.search(rb'"(?:%b)": ?"((?:[^"\\]|\\.)+)"' % names, connect[0]) for names in (b"user", b"pass|auth_token")
        )
        if secret:
            name, outcome = to_text(user[1]) if user else "", _outcome(_NATS_VERDICT, client, server, connect.end())
            yield Attempt("nats", "password", connect.span(), name, to_text(secret[1]), outcome, [secret.span(1)])


FINDERS = (redis, rtsp, nntp, xmpp, amqp, stomp, nats)
