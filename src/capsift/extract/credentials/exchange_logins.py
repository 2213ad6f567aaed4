"""Finds the logins in one HTTP exchange, by running every registered `ExchangeExtractor` on it."""

from capsift.model import Exchange

from .extractors import LOGIN_EXTRACTORS, ExchangeExtractor
from .login import Login


def logins(exchange: Exchange) -> list[Login]:
    """Return the exchange's logins. Finding a form login needs the request's body, and its outcome the response's."""
    found: list[Login] = []
    for name, extractor in LOGIN_EXTRACTORS.components().items():
        if not isinstance(extractor, ExchangeExtractor):
            continue
        try:
            found.extend(extractor.find(exchange))
        except Exception as error:
            LOGIN_EXTRACTORS.report_failure(name, error)
    return found
