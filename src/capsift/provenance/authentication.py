"""Recognises the Authorization headers that a client computes: Basic after a challenge, Digest and AWS's signature."""

import re
from typing import Literal, NamedTuple

from capsift.model import Exchange

from .history import History

_DIGEST_USER = re.compile(r'(?i)Digest\s.*?\busername="([^"]*)"')
_AWS_CREDENTIAL = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([\w-]+)/([\w-]+)/aws4_request")
_CHALLENGE = re.compile(r"(?i)\b(basic|digest)\b")


class ComputedAuthentication(NamedTuple):
    scheme: Literal["basic", "digest", "aws"]
    user: str = ""
    """The user's name or the access key's id, if the capture shows it."""
    region: str = ""
    service: str = ""


def computed_authentication(history: History, request: Exchange) -> ComputedAuthentication | None:
    """Return how the request was authenticated, if a script must compute that from a password.

    A Basic header that was captured is not meant: its user and password are ordinary fields of the request.
    """
    header = request.request.header("authorization")
    digest = _DIGEST_USER.match(header)
    if digest:
        return ComputedAuthentication("digest", digest[1])
    aws = _AWS_CREDENTIAL.match(header)
    if aws:
        return ComputedAuthentication("aws", *aws.groups())
    if header or request.status == 401:
        return None
    return _omitted_authentication(history, request)


def _omitted_authentication(history: History, request: Exchange) -> ComputedAuthentication | None:
    """Some recorders leave out the header. It was sent if a challenged request succeeded when it was repeated."""
    earlier = history.before(request)
    if not any(each.status == 401 for each in earlier):
        return None
    earlier = [each for each in earlier if each.target.address == request.target.address]
    schemes_by_url = {}
    for exchange in [*earlier, request]:
        if exchange.status == 401:
            schemes_by_url[exchange.url] = _CHALLENGE.findall(
                " ".join(exchange.response.all_headers("www-authenticate"))
            )
            continue
        schemes = [scheme.lower() for scheme in schemes_by_url.get(exchange.url, [])]
        if schemes and not exchange.request.header("authorization") and not _has_new_cookie(earlier, exchange):
            return ComputedAuthentication("digest" if "digest" in schemes else "basic")
    return None


def _has_new_cookie(earlier: list[Exchange], repeated: Exchange) -> bool:
    """Return whether a login by form may be why the repeated request succeeded."""
    challenged = [each for each in earlier if each.url == repeated.url and each.status == 401][-1]
    if challenged.response.header("set-cookie"):
        return False
    return challenged.request.header("cookie") != repeated.request.header("cookie")
