"""Parses cookie headers as RFC 6265 says. `http.cookies` is not used, since it drops cookies that browsers accept."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.model import Message, Url
from capsift.wording import quoted

from .host_names import is_loopback, site_of
from .http_dates import LAST_DATE, http_date

_MAX_COOKIE_BYTES = 4096
# Stands for an unknown present: later than the dates that delete a cookie, and earlier than real expiries.
_SEPTEMBER_2001 = 1e9
_MAX_AGE = re.compile(r"-?[0-9]{1,18}")


def sent_cookies(header: str) -> Iterator[tuple[str, str]]:
    """Yield each name and value of a Cookie header."""
    for pair in header.split(";"):
        if pair.strip():
            yield _name_and_value(pair)


def _name_and_value(pair: str) -> tuple[str, str]:
    """Split a cookie pair into its name and value. A pair without `=` is a value with an empty name."""
    name, has_name, value = pair.partition("=")
    if not has_name:
        return "", pair.strip()
    return name.strip(), value.strip()


class Scope(NamedTuple):
    """Where a browser sends a cookie."""

    domain: str
    path: str
    host_only: bool = False
    secure: bool = False

    def includes(self, url: Url) -> bool:
        """Return whether the URL's host and path match, whatever its scheme."""
        if self.host_only and url.host != self.domain:
            return False
        return domain_matches(url.host, self.domain) and path_matches(url.path, self.path)

    def allows_sending_to(self, url: Url) -> bool:
        """Return whether a browser would send the cookie to this URL.

        Browsers send a Secure cookie over plain HTTP to loopback only.
        """
        if self.secure and not url.secure and not is_loopback(url.host):
            return False
        return self.includes(url)


class SetCookie(NamedTuple):
    name: str
    value: str
    attributes: dict[str, str]
    """The attributes by lower-case name. A flag's value is empty."""

    @classmethod
    def parse(cls, header: str) -> "SetCookie":
        pair, *attribute_texts = header.split(";")
        name, value = _name_and_value(pair)
        attributes = {}
        for text in attribute_texts:
            if text.strip():
                key, _, attribute_value = text.partition("=")
                attributes[key.strip().lower()] = attribute_value.strip()
        return cls(name, value, attributes)

    @property
    def host_only(self) -> bool:
        return not self.attributes.get("domain")

    def domain(self, url: Url) -> str:
        return self.attributes.get("domain", "").lstrip(".").lower() or url.host

    def path(self, url: Url) -> str:
        """Return its Path or, without a valid one, the folder of the URL that set it."""
        path = self.attributes.get("path", "")
        if path.startswith("/"):
            return path
        folder, _, _ = url.path.rpartition("/")
        return folder or "/"

    def scope(self, url: Url) -> Scope:
        """Return the cookie's scope. `url` is that of the request whose response set the cookie."""
        return Scope(self.domain(url), self.path(url), self.host_only, "secure" in self.attributes)

    def may_be_set_by(self, url: Url) -> bool:
        """Return False if a browser ignores the cookie because of its size, its Domain or its name's prefix."""
        return not why_invalid(self, url)

    def expiry(self, now: float) -> float | None:
        """Return when the cookie ends, or None if it lasts for the session."""
        max_age = self.attributes.get("max-age", "")
        if _MAX_AGE.fullmatch(max_age):
            return min(now + max(int(max_age), 0), LAST_DATE)
        return http_date(self.attributes.get("expires", ""))


def why_invalid(cookie: SetCookie, url: Url) -> str:
    """Return why a browser ignores the cookie that this URL set, or an empty string if there is no such reason.

    Only the cookie's size, its Domain and its name's prefix are judged.
    """
    domain = cookie.domain(url)
    size = len(f"{cookie.name}{cookie.value}".encode(errors="replace"))
    if size > _MAX_COOKIE_BYTES:
        return f"its name and value have {size} bytes, over the limit of {_MAX_COOKIE_BYTES}"
    if not domain_matches(url.host, domain):
        return "its Domain is not the host that set it"
    if domain != url.host and _is_public_suffix(domain):
        return f"its Domain {quoted(domain)} is a public suffix"
    return _broken_prefix_rule(cookie)


def _is_public_suffix(domain: str) -> bool:
    """Return whether each name under the domain is a site of its own, as under `co.uk`."""
    return site_of(f"any.{domain}") != site_of(domain)


def _broken_prefix_rule(cookie: SetCookie) -> str:
    """Return the rule of `__Secure-` or `__Host-` names that the cookie breaks, or an empty string."""
    name = cookie.name.lower()
    is_secure = "secure" in cookie.attributes
    if name.startswith("__secure-") and not is_secure:
        return "the prefix __Secure- requires Secure"
    if not name.startswith("__host-"):
        return ""
    if not cookie.host_only:
        return "the prefix __Host- forbids Domain"
    if not is_secure or cookie.attributes.get("path") != "/":
        return "the prefix __Host- requires Secure and Path=/"
    return ""


def request_cookies(request: Message) -> list[tuple[str, str]]:
    """Return the names and values in all of its Cookie headers. HTTP/2 may send a header for each cookie."""
    return list(sent_cookies(";".join(request.all_headers("cookie"))))


def response_cookies(response: Message) -> list[SetCookie]:
    return [SetCookie.parse(header) for header in response.all_headers("set-cookie")]


def servers_time(response: Message) -> float:
    """Return the response's Date, by which its cookies are judged in a capture without times."""
    return http_date(response.header("date")) or _SEPTEMBER_2001


def domain_matches(host: str, domain: str) -> bool:
    return host == domain or host.endswith("." + domain)


def path_matches(path: str, cookie_path: str) -> bool:
    return path == cookie_path or path.startswith(cookie_path.rstrip("/") + "/")
