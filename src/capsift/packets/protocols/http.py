"""HTTP of every version: requests by host, status, method and user agent. It counts what list_requests shows."""

import msgspec

from capsift.model import Exchange
from capsift.packets.http.exchanges import first_frame

from .framework.protocol import PROTOCOLS, Protocol, SummaryInput
from .framework.response_time import response_seconds

# These queries read the table `http`, whose rows are `_Request`s. They use capsift's SQL macros: `each` lists
# a column's distinct values, and `ms`, `p50` and `p95` take seconds and give milliseconds.
_TOTALS = """
SELECT count(*) AS requests,
    count(*) - count(status) AS unanswered,
    count(*) FILTER (status >= 400) AS errors,
    each(version) AS versions,
    p50(seconds) AS p50_ms,
    p95(seconds) AS p95_ms
FROM http
"""

_HOSTS = """
SELECT host,
    count(*) AS requests,
    count(*) FILTER (status >= 400) AS errors,
    each(version) AS versions,
    p50(seconds) AS p50_ms,
    ms(max(seconds)) AS max_ms,
    min(frame) AS frame
FROM http GROUP BY host ORDER BY requests DESC, frame
"""

_REQUESTS_BY = """
SELECT {column},
    count(*) AS requests,
    min(frame) AS frame
FROM http GROUP BY {column} ORDER BY requests DESC, frame
"""


class _Request(msgspec.Struct):
    frame: int
    method: str | None
    host: str
    agent: str | None
    version: str
    status: int | None
    seconds: float | None


def _request_of(exchange: Exchange) -> _Request:
    return _Request(
        frame=first_frame(exchange),
        method=exchange.method or None,
        host=exchange.target.host,
        agent=exchange.request.header("user-agent") or None,
        version=exchange.http_version.partition(".")[0],
        status=exchange.status,
        seconds=response_seconds(exchange),
    )


def _load(capture: SummaryInput) -> None:
    capture.index.db.put_structs("http", _Request, map(_request_of, capture.store().heads()))


SUMMARY = Protocol(
    layers=("http", "http2", "http3"),
    suggested_by=(),  # open_capture never suggests this summary
    load=_load,
    facts=_TOTALS,
    views={
        "hosts": _HOSTS,
        "statuses": _REQUESTS_BY.format(column="status"),
        "methods": _REQUESTS_BY.format(column="method"),
        "agents": _REQUESTS_BY.format(column="agent"),
    },
)
PROTOCOLS.add("http", SUMMARY, order=100)
