"""Databases, directories and the other protocols that are summarised from the `transactions` table."""

from .framework.protocol import PROTOCOLS, Protocol, SummaryInput

# Each protocol's name in capsift, and that of its layer in tshark.
_LAYERS = {
    "postgresql": "pgsql",
    "mysql": "mysql",
    "redis": "resp",
    "mongodb": "mongo",
    "tds": "tds",
    "kafka": "kafka",
    "nfs": "nfs",
    "ldap": "ldap",
    "radius": "radius",
}

# These queries read `chosen`, the transactions of one protocol. Each protocol's setup, below, creates it.
_STATEMENTS = """
SELECT server,
    if(statement = '', operation, statement) AS statement,
    count(*) AS requests,
    count(error) AS errors,
    count(*) - count(latency) AS unanswered,
    p50(latency) AS p50_ms,
    ms(max(latency)) AS max_ms,
    ms(sum(latency)) AS total_ms,
    min(request_frame) AS frame
FROM chosen GROUP BY ALL ORDER BY total_ms DESC NULLS LAST, frame
"""

_ERRORS = """
SELECT server, error,
    count(*) AS count,
    min(response_frame) AS frame
FROM chosen WHERE error NOT NULL
GROUP BY server, error ORDER BY count DESC, frame
"""

_CLIENTS = """
SELECT client, server, server_port AS port,
    count(DISTINCT stream) AS connections,
    count(*) AS requests,
    count(error) AS errors,
    min(request_frame) AS frame
FROM chosen GROUP BY client, server, server_port ORDER BY requests DESC, frame
"""

_VIEWS = {"statements": _STATEMENTS, "errors": _ERRORS, "clients": _CLIENTS}


def _load(capture: SummaryInput) -> None:
    from capsift.packets.transactions.table import attach_transactions, transactions_file

    attach_transactions(capture.index, transactions_file(capture.index, store=None))


for _name, _layer in _LAYERS.items():
    _setup = f"CREATE VIEW chosen AS FROM transactions WHERE protocol = '{_name}'"
    PROTOCOLS.add(_name, Protocol(layers=(_layer,), load=_load, setup=_setup, views=_VIEWS), order=155)
