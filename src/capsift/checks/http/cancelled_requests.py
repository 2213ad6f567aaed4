"""Tells the requests that the client gave up from those that failed."""

import re

from capsift.model import Exchange

_CANCELLED = re.compile(r"(?i)abort|cancel|blocked_by_client")
# An aborted connection, as in ERR_CONNECTION_ABORTED, is the network's doing. ERR_ABORTED alone is the client's.
_CONNECTION_ABORTED = re.compile(r"(?i)connection[_ ]?(?:was )?abort|econnaborted")


def was_cancelled(exchange: Exchange) -> bool:
    """Return whether the client gave the request up, as a browser does when it leaves a page.

    A request that got an error status has failed, even if it was then given up.
    """
    return (exchange.status or 0) < 400 and says_cancelled(exchange.error)


def says_cancelled(error: str) -> bool:
    """Return whether a recorder's error means that the client gave up."""
    return bool(_CANCELLED.search(error)) and not _CONNECTION_ABORTED.search(error)
