"""Gives a decrypted body or message the content type of its plain text."""

from capsift.content.decoder_input import Content
from capsift.content.form_syntax import looks_like_form
from capsift.content.text import to_bytes, to_text

from .plaintext import is_json, is_legacy_json, text_of


def with_own_type(plain: bytes, encrypted: Content) -> Content:
    """Return a whole plain text with its own type, since the Content-Type header may describe the ciphertext.

    The declared type stays where it fits the plain text. JSON in a legacy charset is converted to UTF-8.
    """
    text = text_of(plain)
    if text is None and is_legacy_json(plain):
        text = to_text(plain, encrypted.content_type)
        plain = to_bytes(text)
    if text is None:
        return Content(plain, _type_of_binary(encrypted))
    return Content(plain, _type_of_text(text, encrypted.mime), "utf-8")


def _type_of_binary(encrypted: Content) -> str:
    declares_text = encrypted.mime.startswith("text/") or encrypted.mime.endswith(("json", "urlencoded"))
    return "application/octet-stream" if declares_text else encrypted.content_type


def _type_of_text(text: str, declared_mime: str) -> str:
    if is_json(text):
        return declared_mime if "json" in declared_mime else "application/json"
    if looks_like_form(text):
        return "application/x-www-form-urlencoded"
    if declared_mime.endswith(("xml", "html", "javascript")):
        return declared_mime
    return "text/plain"
