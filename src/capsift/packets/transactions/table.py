"""Builds the `transactions` table at first need, and keeps it with the index."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from capsift.component_failures import FailureLog
from capsift.packets.index.database import parquet
from capsift.packets.index.packet_index import PacketIndex
from capsift.store.reader import ExchangeStore

from .from_encrypted_tls import inferred_transactions
from .from_http import http_transactions
from .from_tshark import dissected_transactions
from .protocol_reader import TRANSACTION_PROTOCOLS
from .transaction import Transaction

_VERSION = 8  # a cached table of another version is built again
_TABLE = "transactions.parquet"
_FAILURE_NOTES = "failures.json"
_HTTP_LAYERS = ("http", "http2", "http3", "grpc", "websocket")
# Wireshark may not recognise HTTP on an unusual port, or inside TLS.
_HTTP_OR_DECRYPTED = f"""
SELECT 1 FROM connections WHERE protocol IN {_HTTP_LAYERS} UNION ALL SELECT 1 FROM tls WHERE decrypted LIMIT 1
"""
# Each DNS query as a transaction.
_DNS_LOOKUPS = """
SELECT dns.protocol, transport, stream, dns.client, dns.server, dns.time, dns.response_frame,
    connections.server_port::BIGINT AS server_port,
    dns.type AS operation,
    dns.name AS statement,
    dns.name AS full_statement,
    dns.query_frame AS request_frame,
    dns.rtt AS latency,
    nullif(dns.rcode, 'NOERROR') AS error,
    false AS may_block,
    false AS is_unfinished
FROM dns JOIN connections USING (transport, stream) WHERE dns.protocol = 'dns' AND dns.query_frame NOT NULL
"""
# The table `paired` has the transactions of all other protocols.
_WITH_DNS_LOOKUPS = f"FROM paired UNION ALL BY NAME {_DNS_LOOKUPS} ORDER BY request_frame"


def may_have_http(index: PacketIndex) -> bool:
    """Return whether the capture can hold HTTP exchanges. This is far cheaper than reassembling them."""
    return any(layer in index.summary.protocols for layer in _HTTP_LAYERS) or bool(index.rows(_HTTP_OR_DECRYPTED))


def transactions_file(index: PacketIndex, store: Callable[[], ExchangeStore] | None) -> Path:
    """Return the table's Parquet file. `store` gives the capture's exchanges; without it, HTTP is left out."""

    def build(draft: Path) -> None:
        transactions: list[Transaction] = []
        if store and may_have_http(index):
            transactions += http_transactions(index, store())
        originals = index.without_duplicates()
        with FailureLog() as failures:
            transactions += dissected_transactions(originals)
            transactions += inferred_transactions(originals)
        index.db.put_structs("paired", Transaction, transactions)
        index.attach("dns")
        index.attach("connections")
        index.db.save(_WITH_DNS_LOOKUPS, draft / _TABLE)
        (draft / _FAILURE_NOTES).write_bytes(msgspec.json.encode(failures.notes))

    variant = (_VERSION, list(TRANSACTION_PROTOCOLS))
    folder = index.part("transactions" if store else "transactions-without-http", build, variant)
    # If a protocol's reader failed during the build, every call that uses the cached table must say so.
    FailureLog.repeat(msgspec.json.decode((folder / _FAILURE_NOTES).read_bytes(), type=list[str]))
    return folder / _TABLE


def public_columns(file: Path, with_literals: bool) -> str:
    """Return a query for the table in this file as query_sql shows it, with a single `statement` column.

    In the file, `full_statement` is the statement with its literals, which may be secrets. It may be empty, and then
    `statement` is shown even `with_literals`.
    """
    statement = "coalesce(nullif(full_statement, ''), statement)" if with_literals else "statement"
    return f"SELECT * EXCLUDE (full_statement) REPLACE ({statement} AS statement) FROM {parquet(file)}"


def attach_transactions(index: PacketIndex, file: Path) -> None:
    """Make the table in this file available to the index's queries."""
    index.execute(f"CREATE OR REPLACE VIEW transactions AS FROM {parquet(file)}")
