"""Recognises the Authorization headers that a client computes: Basic after a challenge, Digest and AWS's signature."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.form_syntax import form_pairs
from capsift.model import Exchange
from capsift.redaction.evidence.login_words import says_login
from capsift.store.clients import Client

from .coincidence import is_distinctive
from .exchange_history import History
from .login_sessions import Sessions
from .request_kinds import is_asset

# Digest realm="shop", username="ada"
_DIGEST_USER = re.compile(r'(?i)Digest\s.*?\busername="([^"]*)"')
# AWS4-HMAC-SHA256 Credential=KEY_ID/20260131/eu-west-1/s3/aws4_request
_AWS_CREDENTIAL = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([\w-]+)/([\w-]+)/aws4_request")
# `Basic` in `Negotiate, Basic realm="Daily digest"`.
_CHALLENGE_SCHEME = re.compile(r"(?im)(?:^|,)\s*(basic|digest)\b")
_QUOTED_TEXT = re.compile(r'"[^"]*"')


class ComputedAuthentication(NamedTuple):
    """An HTTP authentication that a script must compute from the user's credentials."""

    scheme: Literal["basic", "digest", "aws"]
    user: str = ""
    """The user's name or the access key's id, if the capture shows it."""
    region: str = ""
    service: str = ""
    password: str = ""
    """The password, if another request shows it."""
    is_assumed: bool = False
    """Whether the capture shows neither a challenge nor a header."""


class AuthenticationFinder:
    def __init__(self, history: History, sessions: Sessions) -> None:
        self._history = history
        self._sessions = sessions

    def find(self, request: Exchange) -> ComputedAuthentication | None:
        """Return how the request was authenticated, if a script must compute that from a password.

        A captured Basic header gives None, since its user and password are ordinary fields of the request.
        """
        header = request.request.header("authorization")
        digest = _DIGEST_USER.match(header)
        if digest:
            return ComputedAuthentication("digest", digest[1])
        aws = _AWS_CREDENTIAL.match(header)
        if aws:
            key_id, region, service = aws.groups()
            return ComputedAuthentication("aws", key_id, region, service)
        if header or request.status == 401:
            return None
        # Some recorders leave out the header, so it has to be inferred from other requests. There may be no 401 to go
        # by: Chromium merges a challenge and the repeated request into one entry.
        kept = self._kept_by_browser.get(self._client_and_server(request))
        if kept:
            return kept
        if self._logs_in_without_credentials(request):
            return ComputedAuthentication("basic", is_assumed=True)
        return self._after_challenge(request)

    def _client_and_server(self, exchange: Exchange) -> tuple[Client, str]:
        return self._history.clients.of(exchange.index), exchange.target.address

    @cached_property
    def _kept_by_browser(self) -> dict[tuple[Client, str], ComputedAuthentication]:
        """The Basic login that each browser sent by itself with its requests for a server's pages and assets.

        A browser does so only after a challenge, and then remembers the login for its other requests to that server.
        """
        logins = {}
        for exchange in self._history.exchanges:
            scheme, _, encoded = exchange.request.header("authorization").partition(" ")
            if scheme.lower() == "basic" and exchange.status != 401 and _is_fetched_by_browser(exchange):
                credentials = from_base64(encoded) or b""
                user, _, password = credentials.decode(errors="replace").partition(":")
                logins[self._client_and_server(exchange)] = ComputedAuthentication("basic", user, password=password)
        return logins

    def _logs_in_without_credentials(self, request: Exchange) -> bool:
        """Return whether a browser visited a login's address, sent nothing, and was let in with a new cookie.

        It was let in if its redirects end on the same server, away from the login. A capture that shows a login of
        another kind is taken to have none of this kind.
        """
        is_visit = _is_fetched_by_browser(request) and says_login(request.target.path)
        if not is_visit or not request.response.header("set-cookie") or self._sessions.has_logins:
            return False
        if any(is_distinctive(value) for _, value in form_pairs(request.target.query)):
            return False  # it may be a code or a ticket
        landing_page = self._history.redirects.hops_from(request)[-1]
        is_same_server = landing_page.target.address == request.target.address
        return is_same_server and not says_login(landing_page.target.path)

    def _after_challenge(self, request: Exchange) -> ComputedAuthentication | None:
        """Return the scheme of a challenge from this server, if the challenged request was then repeated and let in."""
        newest_first = [request, *self._history.own_before(request)]
        oldest_first = reversed(newest_first)
        to_same_server = [exchange for exchange in oldest_first if exchange.target.address == request.target.address]
        for challenge, repeated in _repeated_after_challenge(to_same_server):
            schemes = _offered_schemes(challenge)
            if schemes and not _has_new_cookie(challenge, repeated):
                return ComputedAuthentication("digest" if "digest" in schemes else "basic")
        return None


def _repeated_after_challenge(exchanges: list[Exchange]) -> Iterator[tuple[Exchange, Exchange]]:
    """Yield a 401 with each later request for its URL that got no 401, although it shows no Authorization header."""
    challenge_by_url: dict[str, Exchange] = {}
    for exchange in exchanges:
        if exchange.status == 401:
            challenge_by_url[exchange.url] = exchange
            continue
        if exchange.url in challenge_by_url and not exchange.request.header("authorization"):
            yield challenge_by_url[exchange.url], exchange


def _offered_schemes(challenge: Exchange) -> list[str]:
    """Return which of `basic` and `digest` the response's WWW-Authenticate headers offer."""
    offered = ",".join(challenge.response.all_headers("www-authenticate"))
    return [scheme.lower() for scheme in _CHALLENGE_SCHEME.findall(_QUOTED_TEXT.sub("", offered))]


def _is_fetched_by_browser(exchange: Exchange) -> bool:
    """Return whether a browser requested a page or an asset. No script can have added a header to such a request."""
    if exchange.method != "GET" or not exchange.request.header("user-agent").startswith("Mozilla/"):
        return False
    return exchange.request.header("accept").startswith("text/html") or is_asset(exchange)


def _has_new_cookie(challenge: Exchange, repeated: Exchange) -> bool:
    """Return whether the cookies changed although the challenge set none.

    Then the repeated request may owe its success to a login by form, and not to HTTP authentication.
    """
    if challenge.response.header("set-cookie"):
        return False
    return challenge.request.header("cookie") != repeated.request.header("cookie")
