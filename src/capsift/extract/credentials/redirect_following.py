"""Finds the request with which a client followed a redirect, among those of all the clients in a capture."""

from collections.abc import Iterator
from urllib.parse import urljoin

from capsift.model import Exchange
from capsift.store import lookups
from capsift.store.clients import Clients
from capsift.store.reader import ExchangeStore
from capsift.store.redirect_followers import is_prompt, likeliest_follower, may_follow

_MAX_REDIRECTS = 5
# A redirect's target is looked for in the next few requests. On a busy network those pass in an instant, so it is
# also looked for in many more, as long as they come promptly.
_NEAR_REQUESTS = 50
_FAR_REQUESTS = 1000


def landing_of(store: ExchangeStore, clients: Clients, exchange: Exchange) -> Exchange:
    """Return the exchange at the end of this one's redirects, with its content, or else the exchange itself."""
    for _ in range(_MAX_REDIRECTS):
        follower = _follower(store, clients, exchange)
        if follower is None:
            break
        exchange = store.with_content(follower)
    return exchange


def _follower(store: ExchangeStore, clients: Clients, redirect: Exchange) -> Exchange | None:
    """Return the request that followed the redirect, or None."""
    method = redirect.method if redirect.status in (307, 308) else "GET"
    requests = (request for request in _requests_for_target(store, redirect) if request.method == method)
    return likeliest_follower(redirect, (request for request in requests if may_follow(request, redirect, clients)))


def _requests_for_target(store: ExchangeStore, redirect: Exchange) -> Iterator[Exchange]:
    """Yield the requests within reach that ask for the redirect's target, whoever sent them."""
    target = _target_of(redirect)
    if not target:
        return
    answered = None
    if redirect.started is not None:
        answered = redirect.started + (redirect.duration_ms or 0) / 1000
    end_index = redirect.index + _FAR_REQUESTS
    index = lookups.next_request_to(store, target, redirect.index, within=_FAR_REQUESTS)
    while index is not None:
        request = store.head(index)
        is_near = index < redirect.index + _NEAR_REQUESTS
        if not is_near and not is_prompt(request, answered):
            return
        yield request
        index = lookups.next_request_to(store, target, index, within=end_index - index)


def _target_of(exchange: Exchange) -> str:
    """Return the URL that the response redirects to, or an empty string."""
    if not 300 <= (exchange.status or 0) < 400:
        return ""
    try:
        return urljoin(exchange.url, exchange.response.header("location")).partition("#")[0]
    except ValueError:  # the Location is no URL
        return ""
