"""What a script must know of the values that an app encrypts itself."""

from dataclasses import dataclass

from capsift.codecs.decoded_text_search import plain_forms


@dataclass(frozen=True)
class Encryption:
    """What the app encrypts itself, which a script can only send as it was recorded."""

    caveats: tuple[str, ...] = ()
    ciphertexts: frozenset[str] = frozenset()
    harmless: frozenset[str] = frozenset()
    """The IVs and tags, which look random and are no secrets."""

    def is_ciphertext(self, recorded: str) -> bool:
        """Return whether a value is one of the ciphertexts, perhaps with the escapes of a form or of JSON."""
        if not self.ciphertexts:
            return False
        forms = [form.decode(errors="replace").strip() for form in plain_forms(recorded)]
        return not self.ciphertexts.isdisjoint(forms)


NO_ENCRYPTION = Encryption()
CIPHERTEXT_LABEL = "ciphertext"
"""Names the variable for a ciphertext. If the variable were named after its field, such as `password`, the user would
set it to the plain password, and the script would send that unencrypted.
"""
CIPHERTEXT_PURPOSE = "required; the recorded ciphertext, not its plain text"
