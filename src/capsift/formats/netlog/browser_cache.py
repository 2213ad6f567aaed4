"""Stands in for the browser's cache, since a NetLog has neither the status nor the headers of what that served."""

from dataclasses import dataclass

from capsift.model import Exchange, Headers, Message

from .request_attempt import ABORTED, Attempt


@dataclass
class _CachedResponse:
    status: int
    reason: str
    headers: Headers


class BrowserCache:
    """The head of the latest response to a GET of each URL."""

    def __init__(self) -> None:
        self._by_url: dict[str, _CachedResponse] = {}

    def remember_if_cacheable(self, exchange: Exchange) -> None:
        """Keep a response's head, for a later request that the browser answers from its cache."""
        if exchange.method == "GET" and exchange.status and exchange.status != 304:
            headers = [(name, value) for name, value in exchange.response.headers if name.lower() != "set-cookie"]
            self._by_url[exchange.url] = _CachedResponse(exchange.status, exchange.reason, headers)

    def complete(self, attempt: Attempt) -> None:
        """Fill in what the log lacks of a response from the browser's cache, from the earlier response to its URL.

        A 304 gets only the content type. A request that was not sent, and did not fail, gets the status and headers.
        """
        exchange = attempt.exchange
        stored = self._by_url.get(exchange.url)
        if exchange.status == 304 and stored:
            exchange.response.content_type = Message(stored.headers).header("content-type")
        was_sent = attempt.sending is not None
        has_failed = exchange.error not in ("", ABORTED)
        if was_sent or has_failed:
            return
        if not stored:
            exchange.comment = "served from the browser's cache; the log has neither its status nor its headers"
            return
        exchange.comment = "served from the browser's cache; status and headers are those of the earlier response"
        exchange.status = stored.status
        exchange.reason = stored.reason
        exchange.response = Message(list(stored.headers))
        exchange.response.content_type = exchange.response.header("content-type")
