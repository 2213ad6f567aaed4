"""Picks the request with which a client followed a redirect, when several clients ask for the redirect's target."""

from collections.abc import Iterable

from capsift.content.cookies import request_cookies, response_cookies
from capsift.model import Exchange

from .clients import Clients

# Requests that start within this many seconds count as coming at about the same time.
_PROMPT_S = 2


def may_follow(request: Exchange, redirect: Exchange, clients: Clients) -> bool:
    """Return False if the request is another client's, or was sent before the redirect arrived."""
    if request.request_frames and redirect.response_frames and request.request_frames[0] < redirect.response_frames[0]:
        return False
    if not request.client_address or not redirect.client_address:
        return True
    sender = clients.of(request.index)
    redirected = clients.of(redirect.index)
    if sender.proxies != redirected.proxies:
        return False
    # A client may reach one host over IPv4 and another over IPv6, and then has two addresses. Only IPv6 has colons.
    changes_ip_version = (":" in sender.address) != (":" in redirected.address)
    return sender == redirected or (changes_ip_version and request.target.host != redirect.target.host)


def likeliest_follower(redirect: Exchange, candidates: Iterable[Exchange]) -> Exchange | None:
    """Return the candidate that followed the redirect, or None if there are no candidates.

    The candidates must be in time order.

    Clients behind one NAT or proxy share an address. So of the requests that come at about the same time, the one
    is taken whose headers are most like those that the redirected client would send.
    """
    rivals: list[Exchange] = []  # the first candidate, and those that came promptly after it
    for request in candidates:
        if rivals and not is_prompt(request, rivals[0].started):
            break
        if not _differences(request, redirect):
            return request
        rivals.append(request)
    return min(rivals, key=lambda rival: _differences(rival, redirect), default=None)


def is_prompt(request: Exchange, since: float | None) -> bool:
    """Return whether the request started at most `_PROMPT_S` after `since`. False if either time is unknown."""
    if request.started is None or since is None:
        return False
    return request.started - since <= _PROMPT_S


def _differences(request: Exchange, redirect: Exchange) -> int:
    """Count the ways in which the request's User-Agent and cookies depart from those of the redirected client."""
    count = int(request.request.header("user-agent") != redirect.request.header("user-agent"))
    if request.target.host == redirect.target.host:
        expected_cookies = dict(request_cookies(redirect.request))
        expected_cookies.update((cookie.name, cookie.value) for cookie in response_cookies(redirect.response))
        count += len(set(expected_cookies.items()).symmetric_difference(request_cookies(request.request)))
    return count
