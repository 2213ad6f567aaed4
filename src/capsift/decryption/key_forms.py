"""The ways in which a capture may write the keys of decrypt rules, so that each of them can be masked."""

import base64
from collections.abc import Iterable

from capsift.codecs.printable import printable
from capsift.open_options import DecryptRule

from .encoded_bytes import key_readings, without_label


def key_forms(rules: Iterable[DecryptRule]) -> list[str]:
    """Return each key and passphrase as it was given, and in the other ways that a capture may write it."""
    forms = []
    for rule in rules:
        if rule.passphrase:
            forms.append(rule.passphrase)
        else:
            as_given, _ = without_label(rule.key)
            forms.append(as_given)
            for reading in key_readings(rule.key):
                forms += _written_forms(reading.data)
    return list(dict.fromkeys(forms))


def _written_forms(key: bytes) -> list[str]:
    """Return the key as text, in hex of either case, and in both kinds of base64 with and without padding."""
    as_text = printable(key) or key.decode("latin-1")
    standard = base64.b64encode(key).decode()
    url_safe = base64.urlsafe_b64encode(key).decode()
    return [as_text, key.hex(), key.hex().upper(), standard, standard.rstrip("="), url_safe, url_safe.rstrip("=")]
