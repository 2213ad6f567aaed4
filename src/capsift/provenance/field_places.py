"""Tells in which part of its message a field lies: the URL or the body."""

from capsift.content.field import Field

_URL_PARTS = ("path", "query", "fragment", "url")
_OUTSIDE_THE_BODY = (*_URL_PARTS, "header", "cookie", "trailer")


def is_in_body(field: Field) -> bool:
    """Return whether the field lies in a body or a WebSocket message.

    `field.steps` lead from the message to the field, outermost first. A whole body has no steps.
    """
    return not field.steps or field.steps[0].kind not in _OUTSIDE_THE_BODY


def is_in_url(field: Field) -> bool:
    """Return whether the field lies in the request's own URL."""
    return bool(field.steps) and field.steps[0].kind in _URL_PARTS
