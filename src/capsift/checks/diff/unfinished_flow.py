"""Finds that the second capture stops before the end of the flow that the first has."""

from collections.abc import Iterable, Iterator

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.store import lookups
from capsift.store.request_summaries import RequestSummary
from capsift.store.resource_classes import SAFE_METHODS
from capsift.store.schema import Missing

from .alignment import Alignment

_MIN_GONE_ENDPOINTS = 2


@check(DIFF_CHECKS, "ending", order=35, kinds=["gone"])
def unfinished_flow(alignment: Alignment) -> Iterator[Finding]:
    """Report a second capture that stops early.

    The second capture lacks at least half of the first capture's pages and API calls, among them a write, and has few
    new ones in their place. In the alignment, `old` is the first capture, and `new` or `after` is the second.
    """
    shared_endpoints = _endpoints_of(pair.old for pair in alignment.pairs)
    gone = [row for row in alignment.only_old if _is_gone(row, shared_endpoints)]
    gone_writes = [row for row in gone if row.method not in SAFE_METHODS]
    gone_count = len(_endpoints_of(gone))
    old_count = gone_count + len(shared_endpoints)
    new_count = len(_endpoints_of(alignment.only_new) - shared_endpoints) + _count_unidentified(alignment)

    lacks_half = gone_count >= max(old_count / 2, _MIN_GONE_ENDPOINTS)
    has_few_new = new_count < gone_count / 2
    if gone_writes and lacks_half and has_few_new:
        summary = (
            f"The second capture stops early: it lacks {gone_count} of the {old_count} "
            f"pages and calls of the first, such as {gone_writes[-1].endpoint}."
        )
        evidence = requests_as_evidence([row.idx for row in gone], capture=OwnText("first"))
        yield Finding("gone", "medium", "likely", summary, evidence)


def _endpoints_of(rows: Iterable[RequestSummary]) -> set[str]:
    """Return the endpoints of the pages and API calls among the rows."""
    return {row.endpoint for row in rows if row.is_page_or_api_call}


def _is_gone(old: RequestSummary, shared_endpoints: set[str]) -> bool:
    """Return whether the request is a successful page or API call whose endpoint the second capture does not reach."""
    return old.is_page_or_api_call and not old.failed and old.endpoint not in shared_endpoints


def _count_unidentified(alignment: Alignment) -> int:
    """Return how many unpaired requests of the second capture lost their path, and so may be any of the first's.

    HTTP/2 sends a repeated path as a reference, which cannot be read if the connection began before the capture.
    """
    malformed = lookups.lacking(alignment.after, Missing.MALFORMED)
    return sum(row.idx in malformed and row.path in ("", "/") for row in alignment.only_new)
