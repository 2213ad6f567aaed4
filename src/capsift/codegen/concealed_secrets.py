"""Finds out whether a body has a secret that cannot be replaced in its bytes, such as a compressed one."""

from capsift.content.decoder_input import Content
from capsift.content.searchable_text import concealed_text
from capsift.redaction.redactor import Redactor


def conceals_a_secret(body: Content, redactor: Redactor) -> bool:
    """Return whether only the body's decoder reveals one of its secrets. A script must not copy such a body."""
    revealed = {span.value for span in redactor.spans(concealed_text(body), by_entropy=False)}
    if not revealed:
        return False
    found_in_raw_bytes = {span.value for span in redactor.spans(body.data, by_entropy=False)}
    return any(secret.encode() not in body.data for secret in revealed - found_in_raw_bytes)
