"""Decrypts a value that stands alone, for decode_value."""

from msgspec.structs import replace

from capsift.model import Body, BodyState, Exchange, Message
from capsift.open_options import DecryptRule

from .decryptor import Decrypted, Decryptor
from .outcomes import NotDecrypted, Outcome
from .rules import place_in


def decrypt_value(rule: DecryptRule, value: bytes, max_bytes: int) -> bytes:
    """Return the plain text of a ciphertext or, for a rule with `field`, the document with that field decrypted.

    Raises ValueError with the cause if nothing was decrypted.
    """
    _check_needs_no_exchange(rule)
    decrypted = _decrypt_as_body(rule, value, max_bytes)
    outcomes = [outcome for _, outcome in decrypted.outcomes]
    if Outcome.DECRYPTED in outcomes:
        return decrypted.exchange.request.body.data
    if outcomes == [Outcome.NO_VALUE]:
        raise ValueError("it has no text in the rule's field" if rule.field else "it is empty")
    raise NotDecrypted(outcomes[0])


def _check_needs_no_exchange(rule: DecryptRule) -> None:
    """Raise ValueError if the rule takes its IV or the like from a header or a query. A lone value has only fields."""
    for setting in (rule.iv, rule.tag, rule.aad, rule.salt):
        place = place_in(setting)
        if place and place.kind != "field":
            raise ValueError(f"a value has no {place.kind}, so give what that holds in the rule itself")


def _decrypt_as_body(rule: DecryptRule, value: bytes, max_bytes: int) -> Decrypted:
    """Decrypt the value as the body of a made-up request, since a decryptor works on exchanges."""
    unscoped_rule = replace(rule, host="", path="", side="")
    carrier = Exchange("POST", "/", Message(body=Body(value, BodyState.WHOLE)))
    decryptor = Decryptor([unscoped_rule], max_bytes)
    decrypted = decryptor.decrypt(carrier)
    # A short field may be turned down because it cannot show by itself that the key is right. If a later field has
    # proved the key, a second pass decrypts the short one too.
    if decryptor.evidence.take_late_confirmations():
        return decryptor.decrypt(carrier)
    return decrypted
