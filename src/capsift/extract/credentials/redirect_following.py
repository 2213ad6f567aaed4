"""Finds the request with which a client followed a redirect, among those of all the clients in a capture."""

from collections.abc import Iterator
from urllib.parse import urljoin

from capsift.content.cookies import request_cookies, response_cookies
from capsift.model import Exchange
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

_MAX_REDIRECTS = 5
# A redirect's target is looked for in the next few requests. On a busy network those pass in an instant, so it is
# also looked for in many more, as long as they come promptly.
_NEAR_REQUESTS = 50
_FAR_REQUESTS = 1000
_PROMPT_S = 2


def landing_of(store: ExchangeStore, exchange: Exchange) -> Exchange:
    """Return the exchange at the end of this one's redirects, with its content, or else the exchange itself."""
    for _ in range(_MAX_REDIRECTS):
        follower = _follower(store, exchange)
        if follower is None:
            break
        exchange = store.with_content(follower)
    return exchange


def _follower(store: ExchangeStore, redirect: Exchange) -> Exchange | None:
    """Return the request that followed the redirect, or None.

    Clients behind one NAT or proxy share an address. So of the requests that come at about the same time, the one
    is taken whose headers are most like those that the redirected client would send.
    """
    rivals: list[Exchange] = []
    for request in _requests_for_target(store, redirect):
        if rivals and not _is_prompt(request, rivals[0].started):
            break
        if not _may_follow(request, redirect):
            continue
        if not _differences(request, redirect):
            return request
        rivals.append(request)
    return min(rivals, key=lambda rival: _differences(rival, redirect), default=None)


def _requests_for_target(store: ExchangeStore, redirect: Exchange) -> Iterator[Exchange]:
    """Yield the requests within reach that ask for the redirect's target, whoever sent them."""
    target = _target_of(redirect)
    if not target:
        return
    answered = None
    if redirect.started is not None:
        answered = redirect.started + (redirect.duration_ms or 0) / 1000
    end = redirect.index + _FAR_REQUESTS
    index = lookups.next_request_to(store, target, redirect.index, within=_FAR_REQUESTS)
    while index is not None:
        request = store.head(index)
        is_near = index < redirect.index + _NEAR_REQUESTS
        if not is_near and not _is_prompt(request, answered):
            return
        yield request
        index = lookups.next_request_to(store, target, index, within=end - index)


def _target_of(exchange: Exchange) -> str:
    """Return the URL that the response redirects to, or an empty string."""
    if not 300 <= (exchange.status or 0) < 400:
        return ""
    try:
        return urljoin(exchange.url, exchange.response.header("location")).partition("#")[0]
    except ValueError:  # the Location is no URL
        return ""


def _is_prompt(request: Exchange, since: float | None) -> bool:
    if request.started is None or since is None:
        return False
    return request.started - since <= _PROMPT_S


def _may_follow(request: Exchange, redirect: Exchange) -> bool:
    """Return False if the request is from another address, has the wrong method, or was sent before the redirect."""
    keeps_method = redirect.status in (307, 308)
    if request.method != (redirect.method if keeps_method else "GET"):
        return False
    if request.request_frames and redirect.response_frames and request.request_frames[0] < redirect.response_frames[0]:
        return False
    if not request.client_host or not redirect.client_host:
        return True
    # One client may reach one host over IPv4 and another over IPv6.
    changes_ip_version = (":" in request.client_host) != (":" in redirect.client_host)
    if changes_ip_version and request.target.host != redirect.target.host:
        return True
    return request.client_host == redirect.client_host


def _differences(request: Exchange, redirect: Exchange) -> int:
    """Count the ways in which the request's User-Agent and cookies depart from those of the redirected client."""
    count = int(request.request.header("user-agent") != redirect.request.header("user-agent"))
    if request.target.host == redirect.target.host:
        held = dict(request_cookies(redirect.request))
        held.update((cookie.name, cookie.value) for cookie in response_cookies(redirect.response))
        count += len(set(held.items()).symmetric_difference(request_cookies(request.request)))
    return count
