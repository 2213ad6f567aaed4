"""Chains of redirects that loop or do not end."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import REDIRECTS
from capsift.store.request_summaries import RequestSummary

from .context import HttpContext, request_finding

Chain = list[RequestSummary]

# Two visits to one URL are normal: a site sets a cookie, then redirects to check that it was accepted.
_LOOP_VISITS = 3
_LONG_CHAIN = 10


@check(HTTP_CHECKS, "redirect_loop", order=90, kinds=["redirect_loop"])
def redirect_loops(traffic: HttpContext) -> Iterator[Finding]:
    for chain in _redirect_chains(traffic):
        visits_by_url = Counter(row.url for row in chain)
        if max(visits_by_url.values()) >= _LOOP_VISITS or len(chain) >= _LONG_CHAIN:
            yield _loop_finding(chain)


def _redirect_chains(traffic: HttpContext) -> list[Chain]:
    """Return the runs of redirects in which each request asks for the Location of the one before."""
    chains: list[Chain] = []
    chains_by_next_url: dict[str, deque[Chain]] = defaultdict(deque)
    for row in traffic.rows:
        # This request continues the oldest chain whose last redirect pointed to its URL.
        waiting = chains_by_next_url.get(_without_fragment(row.url))
        chain = waiting.popleft() if waiting else None
        if row.status not in REDIRECTS:
            continue  # the chain ends here, and waits for no further request
        if chain is None:
            chain = []
            chains.append(chain)
        chain.append(row)
        location = traffic.store.head(row.idx).response.header("location")
        with suppress(ValueError):  # a malformed Location ends the chain
            chains_by_next_url[_without_fragment(urljoin(row.url, location))].append(chain)
    return chains


def _without_fragment(url: str) -> str:
    return url.partition("#")[0]


def _loop_finding(chain: Chain) -> Finding:
    summary = f"{len(chain)} redirects in a row, from {chain[0].endpoint}"
    most_visited, visits = Counter(row.endpoint for row in chain).most_common(1)[0]
    if visits > 1:
        summary += f", reach {most_visited} {visits} times"
    severity: Severity = "low" if chain[0].resource_class == "static_asset" else "high"
    return request_finding("redirect_loop", severity, f"{summary}.", chain, redirects=len(chain))
