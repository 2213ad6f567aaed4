"""Cookie headers as RFC 6265 reads them. `http.cookies` drops cookies that browsers accept."""

import email.utils
import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.model import Message, Url

from .domains import is_loopback

_LAST_DATE = 253402300799.0


def sent_cookies(header: str) -> Iterator[tuple[str, str]]:
    for pair in header.split(";"):
        name, has_name, value = pair.partition("=")
        if pair.strip():
            yield (name.strip(), value.strip()) if has_name else ("", name.strip())


class Scope(NamedTuple):
    """Where a browser sends a cookie."""

    domain: str
    path: str
    host_only: bool = False
    secure: bool = False

    def includes(self, url: Url) -> bool:
        """Whether the URL's host and path match, whatever its scheme."""
        if self.host_only and url.host != self.domain:
            return False
        return domain_matches(url.host, self.domain) and path_matches(url.path, self.path)

    def allows_sending_to(self, url: Url) -> bool:
        """Browsers send a Secure cookie over plain HTTP to loopback only."""
        if self.secure and not url.secure and not is_loopback(url.host):
            return False
        return self.includes(url)


class SetCookie(NamedTuple):
    name: str
    value: str
    attributes: dict[str, str]
    """By lower-case name; a flag's value is empty."""

    @classmethod
    def parse(cls, header: str) -> "SetCookie":
        pair, *rest = header.split(";")
        name, value = next(sent_cookies(pair), ("", ""))
        parts = (attribute.partition("=") for attribute in rest if attribute.strip())
        return cls(name, value, {key.strip().lower(): text.strip() for key, _, text in parts})

    @property
    def host_only(self) -> bool:
        return not self.attributes.get("domain")

    def domain(self, url: Url) -> str:
        return self.attributes.get("domain", "").lstrip(".").lower() or url.host

    def path(self, url: Url) -> str:
        path = self.attributes.get("path", "")
        return path if path.startswith("/") else url.path.rpartition("/")[0] or "/"

    def scope(self, url: Url) -> Scope:
        """`url` is that of the request whose response set the cookie."""
        return Scope(self.domain(url), self.path(url), self.host_only, "secure" in self.attributes)

    def may_be_set_by(self, url: Url) -> bool:
        """False if its Domain does not cover the host that sent it, in which case a browser ignores it."""
        return domain_matches(url.host, self.domain(url))

    def expiry(self, now: float) -> float | None:
        """When the cookie ends; None if it lasts for the session."""
        max_age = self.attributes.get("max-age", "")
        if re.fullmatch(r"-?[0-9]{1,18}", max_age):
            return min(now + max(int(max_age), 0), _LAST_DATE)
        return http_date(self.attributes.get("expires", ""))


def request_cookies(request: Message) -> list[tuple[str, str]]:
    """From all its Cookie headers: HTTP/2 may send one for each."""
    return [pair for header in request.all_headers("cookie") for pair in sent_cookies(header)]


def response_cookies(response: Message) -> list[SetCookie]:
    return [SetCookie.parse(header) for header in response.all_headers("set-cookie")]


def http_date(text: str) -> float | None:
    try:
        parts = email.utils.parsedate_tz(text)
        # A date without a zone is GMT here, never local time.
        return min(max(email.utils.mktime_tz((*parts[:9], parts[9] or 0)), 0), _LAST_DATE) if parts else None
    except (ValueError, OverflowError):
        return None


def domain_matches(host: str, domain: str) -> bool:
    return host == domain or host.endswith("." + domain)


def path_matches(path: str, cookie_path: str) -> bool:
    return path == cookie_path or path.startswith(cookie_path.rstrip("/") + "/")
