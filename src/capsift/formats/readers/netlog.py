"""Reads Chrome's NetLog, as chrome://net-export and `--log-net-log` write it, finished or not.

An *attempt* is one try at fetching a URL, and gives at most one exchange. A request that is redirected makes several.
"""

import re
from collections import deque
from collections.abc import Iterator
from io import BufferedReader

from capsift.formats.json_stream import JsonStream
from capsift.formats.malformed_entries import WRONG_SHAPE
from capsift.formats.netlog.connections import Connections
from capsift.formats.netlog.events import DAMAGED_NOTE, EventLog
from capsift.formats.netlog.finished_exchange import finished_exchange
from capsift.formats.netlog.request_attempt import Attempt
from capsift.formats.netlog.requests import Requests
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange

from . import READERS, FileHead, FormatMatch, Reader

# Chrome writes `constants` first. The other starts are those of a log whose keys a tool has reordered.
_START = re.compile(
    r'\{\s*(?:"constants"\s*:\s*\{|"polledData"|"events"\s*:\s*\[(?=.*"phase")(?=.*"source"))', re.DOTALL
)
_SCHEMES = ("http", "https", "ws", "wss")
_MAX_WAITING = 1000
"""How many attempts may wait for an earlier one to end. Past that, the earlier one is put off to the log's end."""


def detect(head: FileHead) -> FormatMatch:
    if _START.match(head.text):
        return FormatMatch.LIKELY
    return FormatMatch.NO


def read(stream: BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    log = EventLog(JsonStream(stream, context), context)
    connections = Connections()
    requests = Requests(log, connections, context)
    for attempt in _attempts(log, requests, connections, context):
        # Chrome starts a "job" when it goes on to fetch the URL, from the network or from its cache.
        was_fetched_or_failed = attempt.has_job or attempt.exchange.error
        if was_fetched_or_failed and attempt.exchange.target.scheme in _SCHEMES:
            yield finished_exchange(attempt, log.has_raw_bytes or requests.has_raw_bytes, context)


def _attempts(log: EventLog, requests: Requests, connections: Connections, context: ReadContext) -> Iterator[Attempt]:
    """Yield the attempts in the order of their start, each when it is over or the log ends.

    One that holds up too many others, such as a long-lived WebSocket, comes last instead.
    """
    handlers = connections.handlers | requests.handlers
    waiting: deque[Attempt] = deque()
    long_lived: list[Attempt] = []
    for event in log.events(handlers):
        try:
            handlers[event.name](event)
        except WRONG_SHAPE:
            context.note(DAMAGED_NOTE)
        waiting += requests.new_attempts
        requests.new_attempts.clear()
        if len(waiting) > _MAX_WAITING:
            long_lived.append(waiting.popleft())
        while waiting and waiting[0].is_over:
            yield waiting.popleft()
    yield from waiting
    yield from long_lived


READERS.add("netlog", Reader("Chrome's NetLog", detect, read), order=43)
