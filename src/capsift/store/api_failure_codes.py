"""Marks the successful responses that report a failure by their API's own code, such as `"ret": 0`.

That code's value for success is learned from the host's other responses. An *envelope* is the JSON object around a
response's data. A *notice* is an envelope with a message and no data, which may or may not be a failure.
"""

import sqlite3
from collections.abc import Iterator

from capsift import progress
from capsift.content import error_envelopes

from .schema import BODY

_MAX_SAMPLES = 60
_LONGEST_SAMPLE = 200_000
_RESPONSE_BODY = f"""
    SELECT coalesce(readable, data) FROM contents JOIN bodies ON id = body
    WHERE idx = ? AND side = 'response' AND number = {BODY}
"""
# One reply of each endpoint: the longest, which is the likeliest to carry data. With `max`, SQLite takes `idx`
# from the row that has the maximum.
_SAMPLES = f"""
    SELECT host, template || ' ' || operation, idx, max(response_bytes) FROM exchanges
    WHERE status BETWEEN 200 AND 299 AND NOT failed AND resource_class = 'api_candidate'
    AND response_bytes BETWEEN 1 AND {_LONGEST_SAMPLE} GROUP BY host, template, operation
"""


def mark_failures(db: sqlite3.Connection, notices_by_host: dict[str, list[int]]) -> None:
    """Mark the notices that are failures. `notices_by_host` has the indexes of the requests that got a notice."""
    if not notices_by_host:
        return
    samples_by_host: dict[str, list[tuple[str, int]]] = {host: [] for host in notices_by_host}
    for host, endpoint, index, _size in db.execute(_SAMPLES):
        if host in samples_by_host:
            samples_by_host[host].append((endpoint, index))
    for host, notices in notices_by_host.items():
        samples = samples_by_host[host][:_MAX_SAMPLES]
        success_codes = error_envelopes.ApiSuccessCodes(_replies(db, samples))
        if not success_codes.is_known:
            continue
        for index in notices:
            error = success_codes.error_in(_envelope_of(db, index))
            if error:
                db.execute("UPDATE exchanges SET failed = 1, error = ? WHERE idx = ?", (error, index))


def _replies(db: sqlite3.Connection, samples: list[tuple[str, int]]) -> Iterator[tuple[str, error_envelopes.Envelope]]:
    for endpoint, index in samples:
        yield endpoint, _envelope_of(db, index)


def _envelope_of(db: sqlite3.Connection, index: int) -> error_envelopes.Envelope:
    progress.checkpoint()
    row = db.execute(_RESPONSE_BODY, (index,)).fetchone()
    return error_envelopes.parse(row[0]) if row else {}
