"""The pattern that the target of a live redirect must match: the recorded one, without what may differ in a new run."""

import re

from capsift.content.form_syntax import form_pairs
from capsift.model import Exchange, Url
from capsift.provenance.url_comparison import resolved

from .variables import Variables

# `issues` or `index.php`. A digit or a capital suggests an id or a token.
_ROUTE_WORD = re.compile(r"[a-z_.-]*")


def location_pattern(exchange: Exchange, variables: Variables) -> str:
    """Return the redirect's target with a `*` for whatever may differ in another run, as in `/issues/*?*tab=new*`."""
    location = exchange.response.header("location")
    if not location:
        return ""
    target = resolved(exchange.url, location)
    return _path_pattern(target, variables) + _query_pattern(Url.parse(target).query, variables)


def _path_pattern(target: str, variables: Variables) -> str:
    path = Url.parse(target).path
    pattern = "/".join(segment if _is_fixed(segment, variables) else "*" for segment in path.split("/"))
    return _root_pattern(target, variables) if pattern == "/" else pattern


def _query_pattern(query: str, variables: Variables) -> str:
    """Return a pattern that asks for the query's first fixed pair, or else for any query. Empty without a query."""
    if not query:
        return ""
    for name, value in form_pairs(query):
        pair = f"{name}={value}"
        if value and _is_fixed(name, variables) and _is_fixed(value, variables) and pair in query:
            return f"?*{pair}*"
    return "?*"


def _is_fixed(text: str, variables: Variables) -> bool:
    """Return whether this part of a URL is a plain word that should be the same in every run, and is no secret."""
    if not _ROUTE_WORD.fullmatch(text):
        return False
    return not variables.resembles_a_value(text) and not variables.redactor.would_hide(text)


def _root_pattern(target: str, variables: Variables) -> str:
    """Return a pattern for a redirect to a site's root: the site's address and the root's path, such as `a.test/`.

    Patterns match the end of a URL, so without the address, `/` would also match `/login/`.
    """
    url = Url.parse(target)
    address = url.address if _can_be_in_pattern(url.address, variables) else ""
    path = "/" if f"//{url.authority}/" in target else ""  # `https://a.test?code=1` has no path
    return address + path


def _can_be_in_pattern(address: str, variables: Variables) -> bool:
    client_may_respell_it = address != address.lower() or address.endswith((":80", ":443"))
    is_ipv6 = "[" in address  # a pattern would take the brackets for a class of characters
    return not client_may_respell_it and not is_ipv6 and variables.is_safe(address)
