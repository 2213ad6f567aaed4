"""Pairs each request of one capture with its counterpart in another capture of the same flow."""

import re
from collections import deque
from collections.abc import Callable, Hashable
from itertools import chain
from typing import NamedTuple

from capsift.checks.grouping import grouped
from capsift.checks.http.failure_classifier import Failure
from capsift.checks.http.request_outcomes import Outcomes
from capsift.store.operations import Operations, operations_of_each
from capsift.store.reader import ExchangeStore
from capsift.store.request_summaries import RequestSummary

# A path segment that is probably an id, but looks too much like a word for `path_template` to replace it.
_WORD_LIKE_ID = re.compile(
    r"""
    (?<=/)
    (?: [a-z]+_\w*[A-Z\d]\w*     # a prefix, and then a capital or a digit, as in cus_Nffr9
      | (?=[^/]*\d) [^/]{8,}     # eight characters or more, one of them a digit
    )
    (?=/|$)
    """,
    re.VERBOSE,
)

_Target = Callable[[RequestSummary], Hashable]
"""Gives what two requests must have in common to be counterparts."""


class Pair(NamedTuple):
    old: RequestSummary
    new: RequestSummary


class Alignment:
    """The requests of two captures: `pairs` are in both, and `only_old` and `only_new` have no counterpart.

    "Old" means the first capture, `before`, and "new" the second, `after`.
    """

    def __init__(self, before: ExchangeStore, after: ExchangeStore) -> None:
        self.before = before
        self.after = after
        self.old_outcomes = Outcomes(before)
        self.new_outcomes = Outcomes(after)
        old_rows = self.old_outcomes.timeline.rows
        new_rows = self.new_outcomes.timeline.rows
        share_a_host = bool(_api_hosts(old_rows) & _api_hosts(new_rows))
        old_operations, new_operations = operations_of_each([before, after], ignore_host=not share_a_host)
        # Every request starts as unpaired, and moves to `pairs` when its counterpart is found.
        self.only_old = _with_operations(old_rows, old_operations)
        self.only_new = _with_operations(new_rows, new_operations)
        self.pairs: list[Pair] = []
        # The requests of several clients interleave differently in each run. So a request's counterpart is first
        # sought among the requests of the same client, and only then among those of any client.
        for within_client in (True, False):
            for target in _targets(share_a_host):
                self._pair_by(target, within_client)

    def _pair_by(self, target: _Target, within_client: bool) -> None:
        """Move requests from `only_old` and `only_new` to `pairs`.

        Among those with the same method, operation and target, the nth old one is paired with the nth new one.
        With `within_client`, they must have the same client too.
        """

        def key(row: RequestSummary, outcomes: Outcomes) -> Hashable:
            client = outcomes.timeline.client_of(row) if within_client else None
            return client, row.method, row.operation, target(row)

        old_by_key = grouped(self.only_old, lambda row: key(row, self.old_outcomes))
        queues = {row_key: deque(rows) for row_key, rows in old_by_key.items()}
        unpaired_new = []
        for new in self.only_new:
            queue = queues.get(key(new, self.new_outcomes))
            if queue:
                self.pairs.append(Pair(old=queue.popleft(), new=new))
            else:
                unpaired_new.append(new)
        unpaired_old = chain.from_iterable(queues.values())
        self.only_old = sorted(unpaired_old, key=lambda row: row.idx)
        self.only_new = unpaired_new

    def failures_of(self, pair: Pair) -> tuple[Failure | None, Failure | None]:
        """Return how the old request failed and how the new one did, with None for a success."""
        return self.old_outcomes.failures.get(pair.old.idx), self.new_outcomes.failures.get(pair.new.idx)

    def pairs_by_endpoint(self) -> dict[str, list[Pair]]:
        return grouped(self.pairs, lambda pair: pair.new.endpoint)


def _targets(share_a_host: bool) -> list[_Target]:
    """Return the ways to match requests, from the strictest to the loosest. Each pairs what the earlier ones left."""
    targets: list[_Target] = [
        lambda row: (row.host, row.url),
        lambda row: (row.host, row.path),
        lambda row: (row.host, row.template),
        lambda row: (row.host, _WORD_LIKE_ID.sub("{id}", row.template)),
    ]
    if not share_a_host:  # such as staging and production
        targets += [
            lambda row: (row.path, row.url.partition("?")[2]),
            lambda row: row.path,
            lambda row: row.template,
        ]
    return targets


def _with_operations(rows: list[RequestSummary], operations: Operations) -> list[RequestSummary]:
    """Return the rows with `operation` set for calls that share a URL and differ by name, as in GraphQL or JSON-RPC."""
    named = []
    for row in rows:
        if row.idx in operations:
            named.append(row._replace(operation=operations[row.idx].name))
        else:
            named.append(row)
    return named


def _api_hosts(rows: list[RequestSummary]) -> set[str]:
    return {row.host for row in rows if row.is_api}
