"""Masks the ciphertexts of a capture like secrets, in files that are meant to be shared.

Anyone who has the app has its key, so a ciphertext gives away whatever its plain text holds.
"""

from typing import NamedTuple

from capsift.redaction.redactor import Redactor
from capsift.redaction.secret import Secret
from capsift.sources.source import Source
from capsift.store import decryption_records

# A longer ciphertext need not be searched for: no link or header repeats it, and it is masked for looking random.
_LONGEST_CIPHERTEXT = 1 << 16


class EncryptedTexts(NamedTuple):
    ciphertexts: frozenset[str] = frozenset()
    ivs_and_tags: frozenset[str] = frozenset()
    """The IVs, authentication tags and associated data that were sent with them. These are not secret."""


def hide_ciphertexts(source: Source, redactor: Redactor) -> EncryptedTexts:
    """Make the redactor treat each ciphertext that the decryption rules found as a secret, and return them all.

    A ciphertext is then masked wherever it recurs, such as in a Referer header that no rule covers.
    """
    decryptor = source.decryptor()
    if decryptor is None:
        return EncryptedTexts()
    ciphertexts = set()
    ivs_and_tags = set()
    indexes = decryption_records.encrypted_indexes(source.store)
    for captured in decryption_records.captured_exchanges(source.store, indexes):
        decrypted = decryptor.decrypt(captured)
        ivs_and_tags |= decrypted.companions
        for text in decrypted.ciphertexts:
            if len(text) <= _LONGEST_CIPHERTEXT:
                ciphertexts.add(text)
    redactor.add_secrets(Secret(text, is_declared=True) for text in ciphertexts)
    return EncryptedTexts(frozenset(ciphertexts), frozenset(ivs_and_tags))
