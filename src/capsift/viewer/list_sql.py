"""The SQL behind the page's lists of connections and transactions. The page cannot send SQL of its own."""

from typing import Literal

Sort = Literal["time", "slowest", "failed"]

# In SQL, false sorts before true, so an order by "failed" starts with a condition that the failed rows do not meet.
# Each order ends in columns that tell all rows apart, so that pages do not overlap.
_CONNECTION_ORDERS: dict[Sort, str] = {
    "time": "first_frame, transport, stream",
    "slowest": "duration - coalesce(idle_s, 0) DESC, first_frame, transport, stream",
    "failed": "state IN ('closed', 'open', 'answered'), retransmissions DESC, first_frame, transport, stream",
}
_TRANSACTION_ORDERS: dict[Sort, str] = {
    "time": "time, request_frame, response_frame, statement",
    "slowest": "latency DESC NULLS LAST, request_frame, response_frame, statement",
    "failed": "error IS NULL, response_frame IS NOT NULL, request_frame, response_frame, statement",
}
_CONNECTION_TEXT = "client || ':' || client_port, server || ':' || server_port, server_name, transport, protocol, state"
_TRANSACTION_TEXT = "client, server || ':' || server_port, protocol, operation, statement, error"


def connections(text: str, transport: str | None, stream: int | None, sort: Sort) -> str:
    condition = _condition(_CONNECTION_TEXT, text, transport, stream)
    return f"FROM connections WHERE {condition} ORDER BY {_CONNECTION_ORDERS[sort]}"


def transactions(text: str, transport: str | None, stream: int | None, frame: int | None, sort: Sort) -> str:
    condition = _condition(_TRANSACTION_TEXT, text, transport, stream)
    if frame is not None:
        condition += f" AND coalesce(request_frame, response_frame) = {frame:d}"
    return f"FROM transactions WHERE {condition} ORDER BY {_TRANSACTION_ORDERS[sort]}"


def _condition(text_columns: str, text: str, transport: str | None, stream: int | None) -> str:
    """Return a condition for the rows that have every word of the text, and the transport and stream if given."""
    conditions = ["true"]
    for word in text.split():
        conditions.append(f"contains(lower(concat_ws(' ', {text_columns})), lower({_quoted(word)}))")
    if transport:
        conditions.append(f"transport = {_quoted(transport)}")
    if stream is not None:
        conditions.append(f"stream = {stream:d}")
    return " AND ".join(conditions)


def _quoted(text: str) -> str:
    escaped = text.replace("\0", "").replace("'", "''")
    return f"'{escaped}'"
