"""Why a browser refuses a cookie, or withholds it from a request, by RFC 6265bis.

Each reason is a clause for a finding's summary, in which "it" is the cookie.
"""

from capsift.content.cookies import SetCookie, domain_matches, path_matches, servers_time, why_invalid
from capsift.content.host_names import is_loopback, site_of
from capsift.model import Exchange, Url
from capsift.wording import quoted

from .requesting_page import page_host


def is_deletion(cookie: SetCookie, setter: Exchange) -> bool:
    """Return whether the cookie had expired when it was set. Its value is then a filler, such as `deleteMe`."""
    now = setter.started or servers_time(setter.response)
    expiry = cookie.expiry(now)
    return expiry is not None and expiry <= now


def why_refused(cookie: SetCookie, url: Url) -> str:
    """Return why a browser does not store a cookie that this URL sets, or an empty string if it does."""
    is_secure = "secure" in cookie.attributes
    if is_secure and not _is_trusted(url):
        return "it is Secure and was set over plain HTTP"
    if not is_secure and _same_site(cookie) == "none":
        return "it has SameSite=None without Secure"
    if not is_secure and "partitioned" in cookie.attributes:
        return "it is Partitioned without Secure"
    return why_invalid(cookie, url)


def _is_trusted(url: Url) -> bool:
    return url.secure or is_loopback(url.host)


def _same_site(cookie: SetCookie) -> str:
    """Return `strict`, `none` or, as browsers do for anything else, `lax`."""
    value = cookie.attributes.get("samesite", "").lower()
    return value if value in ("strict", "none") else "lax"


def why_out_of_scope(cookie: SetCookie, set_by: Url, url: Url) -> str:
    """Return why a stored cookie does not belong to this URL, or an empty string if it does."""
    if cookie.host_only and url.host != set_by.host:
        return "it has no Domain, so it belongs to the host that set it alone"
    if not domain_matches(url.host, cookie.domain(set_by)):
        return "its Domain does not cover this host"
    if not path_matches(url.path, cookie.path(set_by)):
        return f"its Path is {quoted(cookie.path(set_by))}"
    if "secure" in cookie.attributes and not _is_trusted(url):
        return "it is Secure and the request is plain HTTP"
    return ""


def why_kept_from_other_site(cookie: SetCookie, setter: Exchange, exchange: Exchange) -> str:
    """Return why SameSite, partitioning or third-party blocking withheld the cookie, or an empty string.

    `setter` is the exchange that set the cookie, and `exchange` the one that lacks it.
    """
    is_partitioned = "partitioned" in cookie.attributes
    if is_partitioned and _partition(setter) != _partition(exchange):
        return "it is Partitioned, and was set under another top-level site"
    same_site = _same_site(cookie)
    if same_site != "none":
        return _why_same_site_forbids(same_site, setter, exchange)
    blocks_third_parties = exchange.request.header("sec-fetch-storage-access") in ("none", "inactive")
    if blocks_third_parties and not is_partitioned:
        return "the browser blocks third-party cookies"
    return ""


def _why_same_site_forbids(same_site: str, setter: Exchange, exchange: Exchange) -> str:
    """Return why a `lax` or `strict` cookie could not be sent or set across sites, or an empty string."""
    label = f"SameSite={same_site.title()}"
    if _is_cross_site(exchange):
        if exchange.request.header("sec-fetch-dest") in ("iframe", "frame"):
            return f"it is {label}, and the request is for a cross-site frame"
        is_allowed_by_lax = same_site == "lax" and exchange.method == "GET" and _is_top_level(exchange)
        if not is_allowed_by_lax:
            return f"the request is cross-site and the cookie is {label}"
    if _is_cross_site(setter) and not _is_top_level(setter):
        return f"it is {label} and was set by a cross-site request, so the browser refused it"
    return ""


def _is_top_level(exchange: Exchange) -> bool:
    """Return whether the request loads a page into the tab itself. Without Sec-Fetch headers, Accept decides."""
    request = exchange.request
    if not request.header("sec-fetch-mode"):
        return request.header("accept").startswith("text/html")
    return request.header("sec-fetch-mode") == "navigate" and request.header("sec-fetch-dest") in ("document", "")


def _partition(exchange: Exchange) -> str:
    """Return the site in the address bar when the request was made, or an empty string if the request does not say."""
    if _is_top_level(exchange) or not _is_cross_site(exchange):
        return site_of(exchange.target.host)
    return site_of(page_host(exchange))


def _is_cross_site(exchange: Exchange) -> bool:
    request = exchange.request
    # Browsers send this header in a cross-site frame, even with a request to the frame's own site.
    if request.header("sec-fetch-storage-access"):
        return True
    if request.header("sec-fetch-site"):
        return request.header("sec-fetch-site") == "cross-site"
    origin = Url.parse(request.header("origin")).host
    return bool(origin) and site_of(origin) != site_of(exchange.target.host)
