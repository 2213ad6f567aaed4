"""Keeps secrets out of cases. Every entry passes `Redactor.entry` on its way to the disk."""

import re
from collections.abc import Collection
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from capsift.content.field import located
from capsift.redaction.places import is_secret
from capsift.redaction.redactor import HANDLE
from capsift.redaction.redactor import Redactor as Masker

T = TypeVar("T")

# Fields that hold our own words. A password that happens to be one of them must not garble the case.
_OWN_FIELDS = frozenset(
    "id about cites run step planned playbook tool origin status severity confidence kind type mitre findings "
    "source sha256 options connection holds".split()
)
_SHA256 = re.compile(r"\b([0-9a-fA-F]{64})\b")
_NAMED_VALUE = re.compile(
    r"""([A-Za-z][\w.-]{0,60}+)["']?[ \t]*(?::|=++)[ \t]*(?:(?:Bearer|Basic) )?"""
    r"""(?=(?:"([^"]+)"|'([^']+)'|([^\s&;,"']+)))"""
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


class CaseRedactor:
    def __init__(self, redactor: Masker) -> None:
        self._redactor = redactor

    def entry(self, value: T) -> T:
        """Without any secret that the capture holds or whose format is known."""
        return self._clean(value)  # type: ignore[no-any-return]

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            # A step's reply is masked already, but only against what that call knew.
            return self._redactor.text(str(value), by_entropy=False)
        if isinstance(value, Struct):
            fields = asdict(value).items()
            return replace(value, **{name: self._clean(item) for name, item in fields if name not in _OWN_FIELDS})
        if isinstance(value, dict):
            return {str(key): self._clean(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._clean, value))
        return value

    def captured(self, text: str) -> str:
        """Text from the traffic, also without what looks random."""
        return self._redactor.text(text)

    def is_clean(self, text: str) -> bool:
        return self._redactor.text(text, by_entropy=False) == text

    def written(self, text: str, hashes: Collection[str]) -> str:
        """The caller's text, also without what looks random or is labelled a secret. `hashes` are the case's own."""
        unmasked = HANDLE.sub("*", text)
        # Judged as a form's field is: a caller who writes `password=` means it.
        named = (located("form", match[1], match[match.lastindex or 0]) for match in _NAMED_VALUE.finditer(unmasked))
        self._redactor.know(
            [*(field.value for field in named if is_secret(field, True)), *_URL_PASSWORD.findall(unmasked)]
        )
        parts = _SHA256.split(self._redactor.text(text, by_entropy=False))
        return "".join(part if part.lower() in hashes else self._redactor.text(part) for part in parts)
