"""Which page made a request, by its Origin or Referer, and whether that page is of another site."""

from capsift.content.host_names import site_of
from capsift.model import Exchange, Url


def is_third_party(exchange: Exchange) -> bool:
    """Return whether a page of another site made the request."""
    host = page_host(exchange)
    return bool(host) and site_of(host) != site_of(exchange.target.host)


def page_host(exchange: Exchange) -> str:
    """Return the host of the page that made the request, or an empty string."""
    return Url.parse(exchange.request.header("origin") or exchange.request.header("referer")).host
