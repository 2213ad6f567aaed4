"""What the summaries of HTTP and gRPC both need of an exchange."""

from capsift.model import Exchange


def response_seconds(exchange: Exchange) -> float | None:
    """From the end of the request to the end of the response. None if that is not known."""
    if not exchange.timings:
        return None
    return (exchange.timings.wait + exchange.timings.receive) / 1000
