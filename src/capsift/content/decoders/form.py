"""URL-encoded forms."""

from collections.abc import Iterator
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.form_syntax import form_pairs, looks_like_form, pair_fields
from capsift.content.pairs_as_mapping import as_mapping

from . import Decoder, decoder


@decoder(order=70)
class Form(Decoder):
    kind = "form"
    is_literal = True

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        if content.mime.endswith("urlencoded"):
            is_form = "=" in content.text and not content.text.startswith("<")
        else:
            is_form = content.mime in ("", "text/plain") and looks_like_form(content.text)
        return cls(content) if is_form else None

    @property
    def text(self) -> str:
        return self.content.text.rstrip("\r\n")

    def read_fields(self) -> Iterator[Field]:
        return pair_fields("form", self.text, self.content.content_type)

    def render(self) -> dict[str, Any]:
        return as_mapping(form_pairs(self.text, self.content.content_type))
