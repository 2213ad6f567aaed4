"""Reads Fiddler's session archive (.saz).

For each session N, the folder `raw` has the request in `N_c.txt`, the response in `N_s.txt`, timers and flags in
`N_m.xml`, and any WebSocket frames in `N_w.txt`.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntFlag
from zipfile import ZipFile

from capsift.content.text import to_text
from capsift.formats.http_rules import as_websocket_url, is_websocket_upgrade
from capsift.formats.malformed_entries import read_entries
from capsift.formats.raw_messages import raw_exchange
from capsift.formats.read_context import ReadContext
from capsift.formats.saz_websocket import add_websocket_messages
from capsift.formats.tolerant_values import ms_between, number, timestamp
from capsift.model import Body, BodyState, Exchange, Message, Timings
from capsift.wording import whole_words

from . import READERS, ArchiveReader, FormatMatch

# Such as `raw/07_c.txt`. The letter `m` goes with `.xml`, and the others with `.txt`.
_MEMBER = re.compile(
    r"(?i)(?P<folder>(?:.*[/\\])?raw)[/\\](?P<number>\d{1,12})_(?P<part>[cswg](?=\.txt)|m(?=\.xml))\.\w{3}"
)
# In the archive's comment: "Fiddler (v5.0.20202.18177) Session Archive. See ..."
_PRODUCER = re.compile(rb"Fiddler[ -~]{0,60}?(?= Session Archive)")
_FAILED_HANDSHAKE = re.compile(rb"HTTPS handshake to [^\r\n]{1,300} failed[^\r\n]*")
# A whole style or script element, or any tag.
_MARKUP = re.compile(r"(?is)<(style|script)\b.{0,50000}?</\1>|<[^<>]*>")
_LONGEST_ERROR_PAGE = 100_000
_LONGEST_ERROR = 300
# The letters in the names of a session's members.
_REQUEST, _RESPONSE, _METADATA, _WEBSOCKET, _GRPC = "c", "s", "m", "w", "g"


class _Bits(IntFlag):
    """Those of a session's `BitFlags` that matter here."""

    HTTPS = 0x1
    RESPONSE_MADE_BY_FIDDLER = 0x100
    DECRYPTING_TUNNEL = 0x2000
    RESPONSE_BODY_DROPPED = 0x20000
    REQUEST_BODY_DROPPED = 0x100000


@dataclass
class _Metadata:
    bits: int = 0
    timers: dict[str, str] = field(default_factory=dict)
    flags: dict[str, str] = field(default_factory=dict)
    """By their names in lower case."""

    def time(self, timer: str) -> float | None:
        """Return the time, or None for the year 1, which stands for a step that never happened."""
        return timestamp(self.timers.get(timer))

    def ms(self, timer: str) -> float:
        return number(self.timers.get(timer)) or 0


def detect(archive: ZipFile) -> FormatMatch:
    if _sessions(archive) or _PRODUCER.match(archive.comment):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(archive: ZipFile, context: ReadContext) -> Iterator[Exchange]:
    producer = _PRODUCER.match(archive.comment)
    context.producer = producer[0].decode() if producer else "Fiddler"
    return read_entries(_exchange, _sessions(archive), context)


def _sessions(archive: ZipFile) -> list[dict[str, str]]:
    """Return each session's members by their letter, in the order of the sessions' numbers."""
    sessions: dict[tuple[str, int], dict[str, str]] = {}
    for name in archive.namelist():
        member = _MEMBER.fullmatch(name)
        if member:
            parts = sessions.setdefault((member["folder"], int(member["number"])), {})
            parts[member["part"].lower()] = name
    return [sessions[key] for key in sorted(sessions)]


def _exchange(members: dict[str, str], context: ReadContext) -> Exchange:
    def content(part: str) -> bytes:
        if part not in members:
            return b""
        return context.attachment(members[part]) or b""

    metadata = _metadata(content(_METADATA), context)
    response = content(_RESPONSE)
    scheme = "https" if metadata.bits & _Bits.HTTPS else "http"
    exchange = raw_exchange(content(_REQUEST), response, scheme, context)
    _add_times(exchange, metadata)
    _add_flags(exchange, metadata)
    if exchange.method == "CONNECT" and exchange.status == 200:
        _add_tunnel_outcome(exchange, metadata, response)
    elif is_websocket_upgrade(exchange):
        exchange.url = as_websocket_url(exchange.url)
    _add_outcome(exchange, metadata, has_response_file=bool(response))
    add_websocket_messages(exchange, content(_WEBSOCKET), context)
    if _GRPC in members:
        context.note("Fiddler's own files of gRPC messages (_g.txt) were not read.")
    return exchange


def _metadata(document: bytes, context: ReadContext) -> _Metadata:
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        session = fromstring(document)
        metadata = _Metadata(int(session.get("BitFlags") or "0", 16))
    except (ParseError, LookupError, ValueError):  # the last two for an unknown encoding, and for entities
        context.note("The times and flags of some sessions are missing or damaged.")
        return _Metadata()
    for timers in session.iter("SessionTimers"):
        metadata.timers.update(timers.attrib)
    for flag in session.iter("SessionFlag"):
        metadata.flags[flag.get("N", "").lower()] = flag.get("V", "")
    return metadata


def _add_times(exchange: Exchange, metadata: _Metadata) -> None:
    started = metadata.time("ClientBeginRequest") or metadata.time("ClientDoneRequest")
    ended = metadata.time("ClientDoneResponse") or metadata.time("ServerDoneResponse")
    exchange.started = started
    if not started or not ended:
        return
    exchange.duration_ms = ms_between(started, ended)
    sent = metadata.time("ServerGotRequest")
    if not sent:
        return
    sending = metadata.time("FiddlerBeginRequest") or sent
    first_byte = metadata.time("ServerBeginResponse")
    timings = Timings(
        dns=metadata.ms("DNSTime"),
        connect=metadata.ms("TCPConnectTime"),
        tls=metadata.ms("HTTPSHandshakeTime"),
        send=ms_between(sending, sent),
        wait=ms_between(sent, first_byte),
        receive=ms_between(first_byte, metadata.time("ServerDoneResponse")),
    )
    timings.blocked = max(ms_between(started, sending) - timings.dns - timings.connect - timings.tls, 0)
    exchange.timings = timings


def _add_flags(exchange: Exchange, metadata: _Metadata) -> None:
    flags = metadata.flags
    exchange.comment = flags.get("ui-comments", "")
    exchange.server_address = flags.get("x-hostip", "")
    client = flags.get("x-clientip", "").removeprefix("::ffff:")
    if client and "x-clientport" in flags:
        exchange.client_address = f"{client}:{flags['x-clientport']}"
    dropped = {_Bits.REQUEST_BODY_DROPPED: exchange.request, _Bits.RESPONSE_BODY_DROPPED: exchange.response}
    for bit, message in dropped.items():
        if metadata.bits & bit and not message.body.data:
            message.body = Body(state=BodyState.NOT_CAPTURED, note="Fiddler dropped it")


def _add_tunnel_outcome(exchange: Exchange, metadata: _Metadata, response: bytes) -> None:
    """Record whether the tunnel worked. Fiddler answers 200 before it tries TLS, and puts a failure in the body."""
    failure = _FAILED_HANDSHAKE.search(response)
    if failure:
        _fail(exchange, to_text(failure[0]))
    else:
        exchange.tunnel = not metadata.bits & _Bits.DECRYPTING_TUNNEL


def _add_outcome(exchange: Exchange, metadata: _Metadata, *, has_response_file: bool) -> None:
    """Record any way in which the session fell short of a whole response from the server, unless an error is known.

    It may have failed, been aborted, been saved without a response or before one came, or been answered by Fiddler.
    """
    if exchange.error:
        return
    if _is_error_page_of_fiddler(exchange, metadata):
        page = to_text(exchange.response.body.data[:_LONGEST_ERROR_PAGE])
        page_text = html.unescape(_MARKUP.sub(" ", page))
        _fail(exchange, f"{exchange.reason}: {page_text}")
        return
    aborted_when = metadata.flags.get("x-aborted-when", "Done")
    if aborted_when != "Done":
        exchange.error = f"the session was aborted in the state {aborted_when}"
        return
    if exchange.status is None and not has_response_file:
        exchange.response.body = Body(state=BodyState.NOT_CAPTURED, note="the response is not in the archive")
        return
    was_saved_before_response = exchange.status is None and not exchange.parse_error  # Fiddler writes the status 0
    if was_saved_before_response:
        exchange.in_flight = True
        exchange.reason = ""
        return
    if metadata.bits & _Bits.RESPONSE_MADE_BY_FIDDLER and exchange.method != "CONNECT":
        exchange.comment = f"{exchange.comment} (answered by Fiddler, not by the server)".lstrip()


def _is_error_page_of_fiddler(exchange: Exchange, metadata: _Metadata) -> bool:
    """Return whether the response is a page that Fiddler made up to report a failure."""
    if exchange.status is None or exchange.status < 400:
        return False
    if exchange.reason.startswith("Fiddler - "):
        return True
    return bool(metadata.bits & _Bits.RESPONSE_MADE_BY_FIDDLER) and "x-failsession-when" in metadata.flags


def _fail(exchange: Exchange, error: str) -> None:
    exchange.error = whole_words(" ".join(error.split()), _LONGEST_ERROR)
    exchange.status = None
    exchange.reason = ""
    exchange.response = Message()


READERS.add("saz", ArchiveReader("Fiddler archives", detect, read, suffixes=(".saz",)), order=40)
