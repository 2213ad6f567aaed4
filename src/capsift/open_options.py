"""The options with which a user opens a capture: keys, dissector settings, schemas and declared secrets."""

from msgspec import Struct
from msgspec.structs import astuple


class DecryptRule(Struct, frozen=True, omit_defaults=True):
    """Which values an app encrypts with AES, and how. docs/encrypted-bodies.md describes the settings."""

    host: str = ""
    path: str = ""
    side: str = ""
    field: str = ""
    mode: str = ""
    key: str = ""
    passphrase: str = ""
    iv: str = ""
    tag: str = ""
    aad: str = ""
    salt: str = ""
    iterations: int = 0

    def __repr__(self) -> str:
        """Leave out the key, which must reach no log."""
        return f"<DecryptRule {self.mode}>"


class Options(Struct, frozen=True, omit_defaults=True):
    """The options that a capture was opened with, which apply to every later call on it. Paths are absolute."""

    keylog: str = ""
    wpa_keys: tuple[str, ...] = ()
    decode_as: tuple[str, ...] = ()
    preferences: tuple[str, ...] = ()
    proto_file: str = ""
    proto_root: str = ""
    secrets: tuple[str, ...] = ()
    """Values that the user wants hidden."""
    secret_fields: tuple[str, ...] = ()
    """Names of fields whose values the user wants hidden."""
    decrypt: tuple[DecryptRule, ...] = ()

    @property
    def decrypt_identity(self) -> list[tuple[object, ...]]:
        """The rules with their keys, for the fingerprint of an index."""
        return [astuple(rule) for rule in self.decrypt]

    def __repr__(self) -> str:
        """Leave out `secrets`, `secret_fields` and `decrypt`.

        Index folders are named after this text, so it must not change.
        """
        shown = ("keylog", "wpa_keys", "decode_as", "preferences", "proto_file", "proto_root")
        arguments = ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)
        return f"Options({arguments})"
