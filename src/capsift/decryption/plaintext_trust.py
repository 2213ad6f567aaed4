"""Decides whether a plain text can be trusted: by itself, or because its recipe works for other values.

A recipe is one way to read the key, the IV and the ciphertext. Evidence is counted in bits: a wrong key gives a plain
text with n bits about once in 2**n tries.
"""

import hashlib
import math

from msgspec import Struct

_BITS_TO_TRUST_A_VALUE = 20
_BITS_TO_TRUST_A_RECIPE = 32


class Evidence(Struct, omit_defaults=True):
    """What a capture's values have shown so far. A recipe's name starts with the number of its rule."""

    confirmed: set[str] = set()
    """The recipes that are known to be right."""
    streaks: dict[str, dict[bytes, float]] = {}
    """For each unconfirmed recipe, the bits of each plain text, by its hash, since the recipe last gave noise."""
    misses: dict[str, int] = {}
    """How often each recipe gave noise."""
    awaited: set[str] = set()
    """The recipes for which a short plain text was turned down, since they were not confirmed yet."""

    def trusts(self, recipe: str, plaintext: bytes, bits: float) -> bool:
        """Count the plain text in favour of its recipe, and return whether it may be shown."""
        # Every try is a chance for noise to pass, so a recipe that has often given noise needs more bits.
        extra_bits = 2 * math.log2(1 + self.misses.get(recipe, 0))
        if recipe not in self.confirmed:
            self._extend_streak(recipe, plaintext, bits, bits_to_confirm=_BITS_TO_TRUST_A_RECIPE + extra_bits)
        if recipe in self.confirmed or bits >= _BITS_TO_TRUST_A_VALUE + extra_bits:
            return True
        self.awaited.add(recipe)
        return False

    def _extend_streak(self, recipe: str, plaintext: bytes, bits: float, bits_to_confirm: float) -> None:
        """Add the plain text to the recipe's streak, and confirm the recipe once the streak has enough bits."""
        streak = self.streaks.setdefault(recipe, {})
        streak[hashlib.sha256(plaintext).digest()] = bits
        if sum(streak.values()) >= bits_to_confirm:
            self.confirmed.add(recipe)
            del self.streaks[recipe]

    def note_noise(self, recipe: str) -> None:
        self.streaks.pop(recipe, None)
        self.misses[recipe] = self.misses.get(recipe, 0) + 1

    def take_late_confirmations(self) -> bool:
        """Return whether values were turned down that would now be trusted. The caller must then decrypt them again."""
        late = self.awaited & self.confirmed
        self.awaited -= late
        return bool(late)
