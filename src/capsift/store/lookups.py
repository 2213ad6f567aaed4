"""Small queries that tracing, checks and cases run on a store. Most return the indexes of requests."""

from typing import NamedTuple

from capsift.model import Change, Side

from .reader import ExchangeStore
from .schema import BODY, Missing

# `gaps` and the parameter hold flags of `Missing`. The bare `gaps` lets SQLite use the partial index `incomplete`.
_LACKS_ANY = "gaps AND gaps & ?"


class RequestSize(NamedTuple):
    host: str
    request_index: int
    started: float
    sent_bytes: int
    """The size of the URL and the body."""
    received_bytes: int


def _indexes(store: ExchangeStore, query: str, *parameters: object) -> list[int]:
    return [index for (index,) in store._rows(query, parameters)]


def lacking(store: ExchangeStore, missing: Missing) -> set[int]:
    """Return the requests of which the capture lacks any of these parts."""
    return set(_indexes(store, f"SELECT idx FROM exchanges WHERE {_LACKS_ANY}", missing.value))


def unreadable_responses(store: ExchangeStore, started_by: float) -> list[int]:
    """Return the requests up to this time whose response was not captured whole, except redirects and assets.

    A value whose origin cannot be found may have come from one of them.
    """
    lost = Missing.RESPONSE_BODY | Missing.RESPONSE_CUT | Missing.UNDECODABLE | Missing.TUNNEL
    query = f"""
        SELECT idx FROM exchanges
        WHERE {_LACKS_ANY}
            AND coalesce(status, 0) NOT BETWEEN 300 AND 399
            AND resource_class NOT IN ('static_asset', 'font', 'media')
            AND coalesce(started, 0) <= ?
        ORDER BY idx
    """
    return _indexes(store, query, lost.value, started_by)


def nearest_calls_and_pages(store: ExchangeStore, index: int, count: int) -> list[int]:
    """Return the `count` API calls and pages whose indexes are nearest to this one, the nearest first."""
    query = """
        SELECT idx FROM exchanges
        WHERE resource_class IN ('api_candidate', 'document', 'unknown')
        ORDER BY abs(idx - ?) LIMIT ?
    """
    return _indexes(store, query, index, count)


def last_start_before(store: ExchangeStore, index: int) -> float | None:
    """Return the start of the nearest earlier request that has a time."""
    query = "SELECT started FROM exchanges WHERE idx < ? AND started IS NOT NULL ORDER BY idx DESC LIMIT 1"
    started: float | None = store._value(query, (index,))
    return started


def start_times(store: ExchangeStore) -> list[float]:
    return [started for (started,) in store._rows("SELECT started FROM exchanges WHERE started IS NOT NULL")]


def start_of_each(store: ExchangeStore) -> dict[int, float | None]:
    """Return when each request started, by its index."""
    return dict(store._rows("SELECT idx, started FROM exchanges"))


def request_sizes(store: ExchangeStore) -> list[RequestSize]:
    """Return the sizes of the requests that have a host and a time, in time order."""
    query = """
        SELECT host, idx, started,
            length(url) + coalesce(request_bytes, 0) AS sent_bytes,
            coalesce(response_bytes, 0) AS received_bytes
        FROM exchanges
        WHERE started IS NOT NULL AND host != ''
        ORDER BY started, idx
    """
    return [RequestSize(*row) for row in store._rows(query)]


def body_ids(store: ExchangeStore, side: Side) -> dict[int, int]:
    """Return the id of each body of this side, by request index. Equal bodies have the same id."""
    # `contents` also lists WebSocket messages, numbered from 0. The number `BODY` marks an HTTP body.
    return dict(store._rows("SELECT idx, body FROM contents WHERE side = ? AND number = ?", (side, BODY)))


def mentioning_passwords(store: ExchangeStore) -> set[int]:
    """Return the requests whose body or sent WebSocket messages hold `pass` or `pwd`, in any case."""
    # LIKE would stop at the first NUL, as in a picture that a form uploads before its password.
    query = """
        WITH sent AS (
            SELECT contents.idx,
                lower(CAST(bodies.data AS TEXT)) AS lowered
            FROM contents JOIN bodies ON bodies.id = contents.body
            WHERE contents.side = 'request'
        )
        SELECT idx FROM sent WHERE instr(lowered, 'pass') OR instr(lowered, 'pwd')
    """
    return set(_indexes(store, query))


def setting_cookies(store: ExchangeStore) -> set[int]:
    """Return the requests whose response has a Set-Cookie header."""
    return set(_indexes(store, "SELECT idx FROM heads WHERE response LIKE '%set-cookie: %'"))


def with_websocket_messages(store: ExchangeStore, count: int) -> list[int]:
    """Return the first `count` requests that opened a WebSocket whose messages were captured."""
    # `messages` is the number of an exchange's WebSocket messages.
    return _indexes(store, "SELECT idx FROM exchanges WHERE messages LIMIT ?", count)


def has_errors(store: ExchangeStore) -> bool:
    """Return whether any request has a failure that its status does not show, such as a reset or a GraphQL error."""
    return bool(store._value("SELECT 1 FROM exchanges WHERE error != '' LIMIT 1"))


def changed_by_proxy(store: ExchangeStore) -> dict[int, tuple[Change, ...]]:
    """Return what the recording proxy's rules did to each request, for those that they acted on."""
    # A head is an exchange without its content, and `record` holds it as MessagePack. The key `changed_by` is written
    # only if there is a change, so a search of the bytes leaves few heads to decode.
    rows = store._rows("SELECT idx FROM heads WHERE instr(record, ?)", (b"changed_by",))
    heads = store.heads(index for (index,) in rows)
    return {head.index: head.changed_by for head in heads if head.changed_by}
