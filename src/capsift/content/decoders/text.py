"""Text that no other decoder understands, such as a script."""

from collections.abc import Iterator
from typing import Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field, located
from capsift.content.script_assignments import assignments

from . import Decoder, decoder

_LONGEST_WORD = 8191


@decoder(order=1900)
class Text(Decoder):
    kind = "text"
    is_literal = True

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        return cls(content)

    def read_fields(self) -> Iterator[Field]:
        """Yield the whole text if it is one word, such as a bare token, and then each value that it assigns."""
        text = self.content.text
        is_one_word = len(text) <= _LONGEST_WORD and len(text.split(maxsplit=1)) == 1
        if is_one_word:
            yield located("line", 0, text.strip())
        yield from assignments(text)
