"""Prepares an exchange that the app had encrypted for a sanitised export, which holds plain text and no ciphertext."""

from capsift.model import Exchange, Message

from .sanitizer import Sanitizer, headers_for_new_body


def without_ciphertext(exchange: Exchange, sanitizer: Sanitizer) -> Exchange:
    """Have the sanitizer drop each body or message that is still encrypted, and fit the headers to the plain text.

    Ciphertext cannot be searched for secrets, and anyone who has the app has its key.
    """
    for place in exchange.encrypted:
        if place.is_in_url:
            continue  # a URL cannot be dropped, and no header describes it
        is_in_body = place.message is None
        is_still_encrypted = bool(place.failure)
        if is_still_encrypted:
            part = f"{place.side} body" if is_in_body else f"WebSocket message {place.message}"
            sanitizer.drop(exchange.index, part)
            continue
        if is_in_body:
            _fit_headers_to_body(exchange.side(place.side))
    return exchange


def _fit_headers_to_body(message: Message) -> None:
    """Make the headers describe the decrypted body: drop its digests, and rewrite its length and its type.

    Decryption has set `message.content_type` to the plain text's type, but has left the headers as they were captured.
    """
    headers = []
    for name, value in headers_for_new_body(message.headers, message.body, old_length=None):
        if name.lower() == "content-type":
            value = message.content_type
        headers.append((name, value))
    message.headers = headers
