"""Finds the long polls in a capture that may have many clients."""

from collections.abc import Container

from capsift.store.long_polls import long_poll_indexes
from capsift.store.request_summaries import RequestSummary

from .request_timeline import Timeline


def long_polls_at(timeline: Timeline, paths: Container[str]) -> set[int]:
    """Return the indexes of the long polls among the requests to these paths.

    One sign of long polling is that a new request follows at once on each answer. A busy endpoint shows that sign by
    chance, so each client's requests are judged apart from the others'. If any client long-polls an endpoint, every
    client's requests to that endpoint count as long polls.
    """
    rows = [row for row in timeline.rows if row.path in paths]
    polled_endpoints = set()
    for own_rows in timeline.by_client(rows):
        for index in long_poll_indexes(timeline.heads(own_rows)):
            polled_endpoints.add(_without_query(timeline.by_index[index]))
    return {row.idx for row in rows if _without_query(row) in polled_endpoints}


def _without_query(row: RequestSummary) -> tuple[str, str]:
    """Return the method, and the URL without its query."""
    return row.method, row.url.partition("?")[0]
