"""Chains of redirects that loop or do not end."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from urllib.parse import unquote

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import REDIRECTS, Url
from capsift.provenance.url_comparison import resolved
from capsift.store.request_summaries import RequestSummary

from .context import HttpContext
from .request_findings import request_finding

Chain = list[RequestSummary]

# Two visits to one URL are normal: a site sets a cookie, then redirects to check that it was accepted.
_LOOP_VISITS = 3
_LONG_CHAIN = 10


@check(HTTP_CHECKS, "redirect_loop", order=90, kinds=["redirect_loop"])
def redirect_loops(traffic: HttpContext) -> Iterator[Finding]:
    chains = [chain for rows in traffic.timeline.by_client(traffic.rows) for chain in _redirect_chains(traffic, rows)]
    for chain in chains:
        visits_by_url = Counter(row.url for row in chain)
        if max(visits_by_url.values()) >= _LOOP_VISITS or len(chain) >= _LONG_CHAIN:
            yield _loop_finding(chain)


def _redirect_chains(traffic: HttpContext, rows: list[RequestSummary]) -> list[Chain]:
    """Return one client's runs of redirects, in which each request asks for the Location of the one before."""
    chains: list[Chain] = []
    chains_by_next_url: dict[str, deque[Chain]] = defaultdict(deque)
    for row in rows:
        # This request continues the oldest chain whose last redirect pointed to its URL.
        waiting = chains_by_next_url.get(_normalised(row.url))
        chain = waiting.popleft() if waiting else None
        if row.status not in REDIRECTS:
            continue  # the chain ends here, and waits for no further request
        if chain is None:
            chain = []
            chains.append(chain)
        chain.append(row)
        location = traffic.store.head(row.idx).response.header("location")
        if location:
            chains_by_next_url[_normalised(resolved(row.url, location))].append(chain)
    return chains


def _normalised(url: str) -> str:
    """Return the URL in one spelling. A client that is sent to `https://a.test:443` requests `https://a.test/`."""
    parsed = Url.parse(url)
    return f"{parsed.scheme}://{parsed.host}:{parsed.port}{unquote(parsed.target)}"


def _loop_finding(chain: Chain) -> Finding:
    summary = f"{len(chain)} redirects in a row, from {chain[0].endpoint}"
    most_visited, visits = Counter(row.endpoint for row in chain).most_common(1)[0]
    if visits > 1:
        summary += f", reach {most_visited} {visits} times"
    severity: Severity = "low" if chain[0].resource_class == "static_asset" else "high"
    return request_finding("redirect_loop", severity, f"{summary}.", chain, redirects=len(chain))
