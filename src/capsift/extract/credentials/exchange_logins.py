"""Finds the logins in one HTTP exchange, by running every registered `ExchangeExtractor` on it."""

from capsift.model import Exchange

from .extractors import LOGIN_EXTRACTORS, ExchangeExtractor
from .login import Login


def logins(exchange: Exchange) -> list[Login]:
    """Return the exchange's logins.

    A form login is found only if the request's body is loaded. Judging its outcome needs the response's body too.
    """
    found: list[Login] = []
    for name, extractor in LOGIN_EXTRACTORS.components().items():
        if not isinstance(extractor, ExchangeExtractor):
            continue
        try:
            found.extend(extractor.find(exchange))
        except Exception as error:
            LOGIN_EXTRACTORS.report_failure(name, error)
    return found
