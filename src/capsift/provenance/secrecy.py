"""Tells which values of a capture are secret, and which are particular enough to be traced."""

from capsift.content.field import Field, name_in
from capsift.redaction.value_shapes import KNOWN_FORMAT, random_spans
from capsift.sources.source import Source

from .coincidence import is_distinctive


class Secrecy:
    def __init__(self, source: Source) -> None:
        self._settings = source.settings
        self._secrets = set(source.secrets())
        self._known_secrets = source.known_secrets()

    def is_secret(self, value: str) -> bool:
        return value in self._secrets or bool(KNOWN_FORMAT.fullmatch(value.encode()))

    def is_traceable(self, field: Field) -> bool:
        """Return whether the value is secret or distinctive, so that finding it in a response is no coincidence."""
        with_lost_plus = field.value.replace(" ", "+")  # a client may have failed to escape a token
        return self.is_secret(field.value) or self.is_secret(with_lost_plus) or is_distinctive(field.value)

    def is_secret_here(self, field: Field) -> bool:
        """Return whether the field holds a secret, and not other data that happens to equal one."""
        return self.is_secret(field.value) and not self.is_namesake(field)

    def looks_secret(self, field: Field) -> bool:
        """Return whether it is a secret or looks random. A script must not hold such a value, so it needs a source."""
        spans = random_spans(field.value, self._settings.entropy_min_len, self._settings.entropy_bits_min)
        return self.is_secret_here(field) or any(spans)

    def is_namesake(self, field: Field) -> bool:
        """Return whether the field only happens to equal a word-like secret, as the path `/admin/` may a password."""
        if field.value not in self._secrets:
            return False
        name = name_in(field.where) if field.kind == "path" else field.name
        return not any(known.has(field.value, name) for known in self._known_secrets)
