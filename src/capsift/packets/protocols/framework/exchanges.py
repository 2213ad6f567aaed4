"""What the summaries of HTTP and gRPC both need of an exchange."""

from capsift.model import Exchange


def response_seconds(exchange: Exchange) -> float | None:
    """Return the seconds from the end of the request to the end of the response, or None if they are unknown."""
    if not exchange.timings:
        return None
    return (exchange.timings.wait + exchange.timings.receive) / 1000
