"""Decrypts one value by one rule."""

from capsift.open_options import DecryptRule

from . import aes, plaintext
from .encoded_bytes import BLOCK_SIZE, Reading, ciphertext_readings
from .outcomes import NotDecrypted, Outcome
from .plaintext import Plaintext
from .plaintext_trust import Evidence
from .rules import PREFIX

# ISO 10126 pads with random bytes, so a wrong key's output passes for it far more often than for any other padding.
# This suffix on a recipe's name keeps the evidence of such plain texts apart from the recipe's other evidence.
_RANDOM_PADDING_SUFFIX = " ISO 10126"
# The ways to fail once the cipher has run, most specific first. Of a value's failures, the most specific is reported.
_FAILURES_AFTER_CIPHER = (
    Outcome.TOO_LARGE,
    Outcome.WRONG_IV,
    Outcome.UNKNOWN_FORMAT,
    Outcome.UNCONFIRMED,
    Outcome.WRONG_KEY,
)


class ValueDecryptor:
    def __init__(self, rule: DecryptRule, number: int, evidence: Evidence) -> None:
        """`number` is the rule's position, from 1. `evidence` tallies how each recipe has fared on other values."""
        self.rule = rule
        self.number = number
        self._evidence = evidence

    def decrypt(self, value: bytes, parameters: aes.Parameters, limit: int) -> Plaintext:
        """Return the value's plain text. `limit` caps its size in bytes if it is compressed. Raises NotDecrypted."""
        readings = ciphertext_readings(value, has_leading_iv=self.rule.iv == PREFIX)
        if not readings:
            raise NotDecrypted(Outcome.NOT_ENCRYPTED)
        try:
            return self._first_trusted(readings, parameters, limit)
        except NotDecrypted as failure:
            # A short value of the wrong form is probably plain text: a word such as `success` is valid base64 too.
            is_short = all(len(reading.data) < BLOCK_SIZE for reading in readings)
            has_cipher_run = failure.outcome in _FAILURES_AFTER_CIPHER  # the other causes are faults of form
            if is_short and not has_cipher_run:
                raise NotDecrypted(Outcome.NOT_ENCRYPTED) from None
            raise

    def _first_trusted(self, readings: list[Reading], parameters: aes.Parameters, limit: int) -> Plaintext:
        """Try each recipe, and return the first plain text that the evidence supports. Raises NotDecrypted.

        A recipe is one way to read the ciphertext, the key and the IV. GCM needs no evidence: its tag is proof.
        """
        failures = {Outcome.WRONG_KEY}
        for attempt in aes.attempts(self.rule, readings, parameters):
            if self.rule.mode == "gcm":
                return plaintext.from_authenticated(attempt.output, limit)
            recipe = f"{self.number} {attempt.recipe}"
            try:
                candidate = plaintext.from_unauthenticated(attempt.output, self.rule.mode, limit)
            except NotDecrypted as failure:
                self._evidence.note_noise(recipe)
                self._evidence.note_noise(recipe + _RANDOM_PADDING_SUFFIX)
                failures.add(failure.outcome)
                continue
            if candidate.has_random_padding:
                recipe += _RANDOM_PADDING_SUFFIX
            if self._evidence.trusts(recipe, candidate.data, candidate.bits):
                return candidate
            failures.add(Outcome.UNCONFIRMED)
        raise NotDecrypted(min(failures, key=_FAILURES_AFTER_CIPHER.index))
