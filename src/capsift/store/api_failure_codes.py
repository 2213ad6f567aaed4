"""Marks the successful responses that report a failure by their API's own code, such as `"ret": 0`.

That code's value for success is learned from the host's other responses. An *envelope* is the JSON object around a
response's data. A *notice* is an envelope with a message and no data, which may or may not be a failure.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from capsift import progress
from capsift.content import error_envelopes
from capsift.content.api_failure_conventions import ApiSuccessCodes, ResultInWords, by_kind_of_data

from .schema import BODY

_MAX_ENDPOINTS = 60
_SAMPLES_OF_MOST_VARIED = 12
_LONGEST_SAMPLE = 200_000
_RESPONSE_BODY = f"""
    SELECT coalesce(bodies.readable, bodies.data)
    FROM contents JOIN bodies ON bodies.id = contents.body
    WHERE contents.idx = ? AND contents.side = 'response' AND contents.number = {BODY}
"""
_IS_SUCCESSFUL_API_CALL = "status BETWEEN 200 AND 299 AND NOT failed AND resource_class = 'api_candidate'"
# A row for each length of response at each endpoint. The longest comes first, as the likeliest to carry data.
_SAMPLES = f"""
    SELECT host,
        template || ' ' || operation AS endpoint,
        min(idx) AS first_index
    FROM exchanges
    WHERE {_IS_SUCCESSFUL_API_CALL} AND response_bytes BETWEEN 1 AND {_LONGEST_SAMPLE}
    GROUP BY host, template, operation, response_bytes
    ORDER BY host, template, operation, response_bytes DESC
"""

_Samples = dict[str, list[int]]
"""One host's request indexes by endpoint: one for each length of response, the longest first."""
_Convention = ApiSuccessCodes | ResultInWords
"""A way in which an API reports failures."""


def mark_failures(db: sqlite3.Connection, notices_by_host: dict[str, list[int]]) -> None:
    """Mark the notices that are failures. `notices_by_host` has the indexes of the requests that got a notice."""
    if not notices_by_host:
        return
    for host, samples in _samples_by_host(db, notices_by_host).items():
        conventions = _conventions_of(db, samples)
        if conventions:
            _mark_by_conventions(db, notices_by_host[host], conventions)


def _samples_by_host(db: sqlite3.Connection, hosts: Iterable[str]) -> dict[str, _Samples]:
    samples_by_host: dict[str, _Samples] = {host: defaultdict(list) for host in hosts}
    for host, endpoint, index in db.execute(_SAMPLES):
        if host in samples_by_host:
            samples_by_host[host][endpoint].append(index)
    return samples_by_host


def _mark_by_conventions(db: sqlite3.Connection, notice_indexes: list[int], conventions: list[_Convention]) -> None:
    for index in notice_indexes:
        error = _error_in(_envelope_of(db, index), conventions)
        if error:
            db.execute("UPDATE exchanges SET failed = 1, error = ? WHERE idx = ?", (error, index))


def _error_in(notice: error_envelopes.Envelope, conventions: list[_Convention]) -> str:
    """Return the error that the first of the conventions finds in the notice, or an empty string."""
    for convention in conventions:
        error = convention.error_in(notice)
        if error:
            return error
    return ""


def _conventions_of(db: sqlite3.Connection, all_samples: _Samples) -> list[_Convention]:
    """Return the ways in which a host is seen to report failures."""
    samples = dict(islice(all_samples.items(), _MAX_ENDPOINTS))
    longest_by_endpoint = {endpoint: _envelope_of(db, longest) for endpoint, (longest, *_) in samples.items()}
    # An API with one path for all its operations shows them only in responses of different lengths. So the endpoint
    # with the most lengths is sampled further.
    most_varied = max(samples.values(), key=len, default=[])
    envelopes_of_most_varied = [_envelope_of(db, index) for index in _spread(most_varied)]
    shorter_of_most_varied = envelopes_of_most_varied[1:]

    codes = ApiSuccessCodes(longest_by_endpoint.items())
    if not codes.is_known:  # try again, with each shape of data at that endpoint in the role of an endpoint
        codes = ApiSuccessCodes(by_kind_of_data(envelopes_of_most_varied))
    results = ResultInWords([*longest_by_endpoint.values(), *shorter_of_most_varied])
    return [convention for convention in (codes, results) if convention.is_known]


def _spread(indexes: list[int]) -> list[int]:
    """Return a few of the indexes at even steps, from the first to the last."""
    if len(indexes) <= _SAMPLES_OF_MOST_VARIED:
        return indexes
    steps = _SAMPLES_OF_MOST_VARIED - 1
    return [indexes[step * (len(indexes) - 1) // steps] for step in range(_SAMPLES_OF_MOST_VARIED)]


def _envelope_of(db: sqlite3.Connection, index: int) -> error_envelopes.Envelope:
    progress.checkpoint()
    row = db.execute(_RESPONSE_BODY, (index,)).fetchone()
    return error_envelopes.parse(row[0]) if row else {}
