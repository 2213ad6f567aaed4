"""HTTP, WebSocket and gRPC, in agreement with what list_requests shows."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from capsift.content import rpc
from capsift.content.decoders.grpc import Grpc
from capsift.content.field import Content
from capsift.model import SIDES, Exchange, Message
from capsift.packets.http import exchanges
from capsift.packets.index.database import parquet
from capsift.packets.index.shard_planner import LOOSE_BODIES
from capsift.packets.reassembly import recorder

from .protocol import Protocol, Traffic

# tshark's own view of HTTP/1 is right where nothing was lost or reordered and every request got its response.
_TSHARKS_VIEW = """
CREATE TABLE halves AS
SELECT stream, frame, "http.request.method"[1] AS method, "http.user_agent"[1] AS agent,
    lower(regexp_replace("http.host"[1], ':\\d+$|[\\[\\]]', '', 'g')) AS host, nums("http.response.code")[-1] AS status,
    "http.time"[-1]::DOUBLE AS seconds, greatest(len("http.request.method"), len("http.response.code")) AS messages,
    row_number() OVER (PARTITION BY stream, method IS NULL ORDER BY frame) AS turn
FROM details JOIN packets USING (frame) WHERE transport = 'tcp' AND (method NOT NULL OR status >= 200);
CREATE TABLE sound AS
SELECT stream FROM halves JOIN (FROM connections WHERE transport = 'tcp') USING (stream)
WHERE protocol = 'http' AND saw_syn AND lost_segments + retransmissions = 0 GROUP BY stream
HAVING count(method) = count(status) AND count(host) = count(method) AND max(messages) = 1
"""
_DOUBTFUL = """
SELECT transport, stream FROM connections c LEFT JOIN tls USING (transport, stream)
WHERE transport = 'tcp' AND stream NOT IN (FROM sound) AND client_payload + server_payload > 0
    AND (c.protocol IN ('http', 'http2', 'grpc', 'websocket', 'tcp') OR decrypted OR c.server_port = 80)
"""
_SOUND = """
INSERT INTO http SELECT q.frame, q.method, q.host, q.agent, 'HTTP/1', r.status, r.seconds
FROM (FROM halves SEMI JOIN sound USING (stream) WHERE method NOT NULL) q
JOIN (FROM halves WHERE method IS NULL) r USING (stream, turn)
"""
_FEW_CONNECTIONS = 20
_HTTP_COLUMNS = {
    "frame": "BIGINT",
    **dict.fromkeys(("method", "host", "agent", "version"), "VARCHAR"),
    "status": "INTEGER",
    "seconds": "DOUBLE",
}


def _seconds(exchange: Exchange) -> float | None:
    """From the end of the request to the end of the response."""
    return (exchange.timings.wait + exchange.timings.receive) / 1000 if exchange.timings else None


def _http_row(exchange: Exchange) -> tuple[Any, ...]:
    agent, version = exchange.request.header("user-agent") or None, exchange.http_version.partition(".")[0]
    names = exchange.method or None, exchange.target.host, agent, version
    return exchanges.first_frame(exchange), *names, exchange.status, _seconds(exchange)


def _load_http(traffic: Traffic) -> None:
    """The table `http`. The index answers for what it can, so that ordinary HTTP/1 needs no further pass."""
    index = traffic.content.index
    index.rows(_TSHARKS_VIEW)
    if LOOSE_BODIES in index.summary.rules:  # then it knows when a response began, but not when it ended
        index.rows("DELETE FROM sound")
    doubtful = len(index.rows(_DOUBTFUL))
    if doubtful > _FEW_CONNECTIONS or index.summary.has_decrypted_quic or "exported_pdu" in index.summary.protocols:
        index.db.put("http", _HTTP_COLUMNS, map(_http_row, traffic.store().heads()))
        return

    def build(draft: Path) -> None:
        with closing(recorder.record_some(index, _DOUBTFUL)) as connections:
            framed = (exchanges.exchanges(connection, index.settings.max_body_bytes) for connection in connections)
            index.db.put("framed", _HTTP_COLUMNS, map(_http_row, chain.from_iterable(framed)))
        index.db.save("FROM framed", draft / "http.parquet")

    index.db.put("http", _HTTP_COLUMNS, ())
    index.rows(_SOUND)
    if doubtful:
        index.rows(f"INSERT INTO http FROM {parquet(traffic.content.part('http-summary', build) / 'http.parquet')}")


_HTTP = Protocol(
    ("http", "http2", "http3"),
    load=_load_http,
    facts="""
        SELECT count(*) AS requests, count(*) - count(status) AS unanswered, count(*) FILTER (status >= 400) AS errors,
            each(version) AS versions, p50(seconds) AS p50_ms, p95(seconds) AS p95_ms FROM http""",
    views={
        "hosts": """
            SELECT host, count(*) AS requests, count(*) FILTER (status >= 400) AS errors, each(version) AS versions,
                p50(seconds) AS p50_ms, ms(max(seconds)) AS max_ms, min(frame) AS frame
            FROM http GROUP BY host ORDER BY requests DESC, frame""",
        **{
            view: f"SELECT {key}, count(*) AS requests, min(frame) AS frame FROM http GROUP BY 1 ORDER BY 2 DESC, frame"
            for view, key in (("statuses", "status"), ("methods", "method"), ("agents", "agent"))
        },
    },
)


def _socket_rows(traffic: Traffic) -> Iterator[tuple[Any, ...]]:
    store = traffic.store()
    for exchange in store.heads():
        if exchange.messages or exchange.target.scheme in ("ws", "wss"):
            messages = store.with_content(exchange).messages
            sent, received = (
                [len(message.data) for message in messages if message.side == side and message.kind != "close"]
                for side in SIDES
            )
            yield (
                *(exchange.index, exchange.url, len(sent), len(received), sum(sent), sum(received)),
                sorted({message.kind for message in messages} - {"close"}),
                exchange.response.header("sec-websocket-protocol") or None,
                "permessage-deflate" in exchange.response.header("sec-websocket-extensions"),
                next(("client" if m.side == "request" else "server" for m in messages if m.kind == "close"), None),
                exchanges.first_frame(exchange),
            )


_SOCKET_COLUMNS = {
    "index": "BIGINT",
    "url": "VARCHAR",
    **dict.fromkeys(("sent", "received", "sent_bytes", "received_bytes"), "BIGINT"),
    "kinds": "VARCHAR[]",
    "subprotocol": "VARCHAR",
    "compressed": "BOOLEAN",
    "closed_by": "VARCHAR",
    "frame": "BIGINT",
}
_WEBSOCKET = Protocol(
    ("websocket",),
    load=lambda traffic: traffic.content.index.db.put("sockets", _SOCKET_COLUMNS, _socket_rows(traffic)),
    facts="SELECT sum(sent + received) AS messages FROM sockets",
    views={"sockets": "FROM sockets ORDER BY frame"},
)


def _message_count(message: Message) -> int:
    body = Grpc.read(Content.of(message))
    return len(body.messages) if body else 0


def _call_rows(traffic: Traffic) -> Iterator[tuple[Any, ...]]:
    store = traffic.store()
    for exchange in store.heads():
        if any(message.mime.startswith("application/grpc") for _, message in exchange.sides()):
            sides = [message for _, message in store.with_content(exchange).sides()]
            yield (
                *(exchange.index, exchange.target.path.lstrip("/"), exchange.target.host),
                *map(_message_count, sides),
                *(len(message.body.data) for message in sides),
                next(iter(rpc.errors(exchange)), exchange.error or None),
                _seconds(exchange),
                exchanges.first_frame(exchange),
            )


_CALL_COLUMNS = {
    "index": "BIGINT",
    "method": "VARCHAR",
    "host": "VARCHAR",
    **dict.fromkeys(("sent", "received", "sent_bytes", "received_bytes"), "BIGINT"),
    "error": "VARCHAR",
    "seconds": "DOUBLE",
    "frame": "BIGINT",
}
_GRPC = Protocol(
    ("grpc",),
    load=lambda traffic: traffic.content.index.db.put("calls", _CALL_COLUMNS, _call_rows(traffic)),
    facts="SELECT count(*) AS calls, count(error) AS failed FROM calls",
    views={
        "methods": """
            SELECT method, host, count(*) AS calls, count(error) AS failed, sum(sent) AS messages_sent,
                sum(received) AS messages_received, sum(sent_bytes + received_bytes) AS bytes, p50(seconds) AS p50_ms,
                min(index) AS first_index
            FROM calls GROUP BY 1, 2 ORDER BY 3 DESC, first_index""",
        "errors": "SELECT index, method, error, frame FROM calls WHERE error NOT NULL ORDER BY index",
    },
)

PROTOCOLS = {"http": _HTTP, "websocket": _WEBSOCKET, "grpc": _GRPC}
