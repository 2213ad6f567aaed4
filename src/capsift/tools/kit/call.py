"""One call of a tool: what it may use, and what its reply must be masked against."""

import os
import re
from contextlib import suppress
from functools import cached_property

from capsift.captures import opening
from capsift.captures.capture import Capture
from capsift.captures.handles import Handles, masking_key
from capsift.errors import ConfirmationRequired, NotFound
from capsift.masking.masker import HANDLE, Masker
from capsift.settings import Settings

MAX_REPLY_CHARS = 32_000


class Call:
    def __init__(self, settings: Settings, reveal: bool = False) -> None:
        self.settings, self.reveal = settings, reveal
        self.captures: list[Capture] = []
        self.coverage: list[str] = []
        """Notes for the reply's `coverage`, beside those of the captures."""
        self.images: list[bytes] = []
        """PNG pictures to send with the reply. Mask their text first."""
        self.room = min(settings.max_reply_chars, MAX_REPLY_CHARS)
        """How many characters the reply should take."""

    def open(self, capture: str) -> Capture:
        return self.use(opening.open_capture(self.settings, capture))

    def use(self, capture: Capture) -> Capture:
        """The reply is masked against this capture's secrets and carries its coverage."""
        self.captures.append(capture)
        return capture

    @cached_property
    def _masker(self) -> Masker:
        return Masker(masking_key(self.settings), self.settings, reveal=self.reveal)

    @property
    def masker(self) -> Masker:
        """Replies are masked on their way out. A tool needs this only to cut text, or to add secrets."""
        for capture in self.captures if not self.reveal else ():
            for secrets in capture.known_secrets():
                self._masker.know(secrets)
        return self._masker

    def value(self, text: str) -> str:
        """The text with each placeholder or `@id` replaced by its secret."""
        return HANDLE.sub(self._secret, text)

    def _secret(self, match: re.Match[str]) -> str:
        handle = match[1] or match[2]
        by_place = (secret for capture in self.captures for secret in capture.secrets())
        value = Handles(self.settings).value(handle) or next(
            (s for s in by_place if self._masker.id_of(s) == handle), None
        )
        if value is None:
            raise NotFound(f"No masked value has the id {handle}. Repeat the call that showed it, then use it again.")
        self._masker.know([value])
        return value

    def require(self, confirmed: bool, consequence: str) -> None:
        if not confirmed:
            raise ConfirmationRequired(f"{consequence} Call again with confirm=true to go ahead.")

    def masked_error(self, message: str) -> str:
        """Not by entropy, which would hide the paths that a message is about."""
        with suppress(Exception):  # the failure may be that the capture, or our own folder, cannot be read
            return self.masker.text(message, by_entropy=False)
        return Masker(os.urandom(32), self.settings).text(message, by_entropy=False)

    def remember_handles(self) -> None:
        if handed_out := self._masker.handed_out:
            Handles(self.settings).remember(handed_out, self.captures[0].entry.key if self.captures else "")

    def drop_indexes(self) -> None:
        """Close the call's captures and drop their indexes, so that the next call builds them again."""
        captures = self.captures
        self.close()
        for capture in captures:
            capture.folder.drop_all(but=opening.DOWNLOAD)

    def close(self) -> None:
        captures, self.captures = self.captures, []
        for capture in captures:
            capture.close()
