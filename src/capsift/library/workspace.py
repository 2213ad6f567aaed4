"""What the captures of one caller share: the settings, the redactor and the notes on coverage."""

import re
from collections.abc import Sequence
from functools import cached_property

from capsift.component_failures import FailureLog
from capsift.decryption.key_forms import key_forms
from capsift.errors import NotFound
from capsift.open_options import DecryptRule
from capsift.redaction.masking_key import masking_key
from capsift.redaction.placeholder_store import Handles
from capsift.redaction.redactor import HANDLE, Redactor
from capsift.redaction.secret import Secret
from capsift.settings import Settings
from capsift.sources.source import Source


class Workspace:
    """The sources that one tool call, or one capture from `capsift.open`, is using.

    It belongs to one thread. Close it after use.
    """

    def __init__(self, settings: Settings, *, redact_views: bool = False, reveal: bool = False) -> None:
        """By default `redactor` masks and `view_redactor` does not.

        With `redact_views` both mask. With `reveal` neither does.
        """
        self.settings = settings
        self.sources: list[Source] = []
        self.notes: list[str] = []
        """Notes for `coverage` on what an answer could not examine. The sources have their own notes too."""
        self._redact_views = redact_views
        self._reveal = reveal
        self._failures = FailureLog()
        self._failures.start()

    @cached_property
    def redactor(self) -> Redactor:
        """The redactor for the secrets of every source in this workspace."""
        return Redactor(masking_key(self.settings), self.settings, reveal=self._reveal)

    @cached_property
    def view_redactor(self) -> Redactor:
        """The redactor for results that cannot be masked afterwards: views of packet bytes, and tables for SQL."""
        if self._redact_views:
            return self.redactor
        return Redactor(masking_key(self.settings), self.settings, reveal=True)

    def add(self, source: Source) -> Source:
        """Mask the source's secrets from now on, report its coverage, and close it with the workspace."""
        self.sources.append(source)
        self.redactor.add_secrets_lazily(source.known_secrets)
        return source

    def hide_keys(self, rules: Sequence[DecryptRule]) -> None:
        """Mask the keys of these rules from now on."""
        if rules:
            self.redactor.add_secrets(Secret(form, is_declared=True) for form in key_forms(rules))

    def resolve(self, text: str) -> str:
        """Return the text with each placeholder or `@id` replaced by its secret. Raises NotFound for an unknown id."""
        return HANDLE.sub(self._secret_behind, text)

    def resolve_in_regex(self, pattern: str) -> str:
        """Like `resolve`, but each secret is quoted, so that in RE2's syntax it matches only itself."""

        def quoted_secret(handle: re.Match[str]) -> str:
            # Between \Q and \E, only \E has a meaning.
            secret = self._secret_behind(handle).replace(r"\E", r"\E\\E\Q")
            return rf"(?:\Q{secret}\E)"

        return HANDLE.sub(quoted_secret, pattern)

    def own_secret(self, handle: str) -> str:
        """Return the secret behind an id of this workspace's captures. Raises NotFound for any other id.

        A handle is the id in a placeholder: `e16b3438ffd9` in `<REDACTED len=11 id=e16b3438ffd9>`.
        """
        handles = Handles(self.settings)
        for source in self.sources:
            value = handles.value(handle, source.entry.key)
            if value:
                return value
        return self._find_in_sources(handle)

    def _secret_behind(self, match: re.Match[str]) -> str:
        """Return the secret behind a matched id. The redactor learns it too, so that a reply cannot echo it."""
        handle = match[1] or match[2]  # from a whole placeholder, or from @id
        value = self.redactor.handed_out.get(handle)  # masked earlier in this workspace
        if not value:
            value = Handles(self.settings).value(handle)  # masked by an earlier call or process
        if not value:
            value = self._find_in_sources(handle)
        self.redactor.add_secrets([value])
        return value

    def _find_in_sources(self, handle: str) -> str:
        for source in self.sources:
            for secret in source.secrets():
                if self.redactor.id_of(secret) == handle:
                    return secret
        raise NotFound(f"No masked value has the id {handle}. Repeat the call that showed it, then use it again.")

    def coverage(self) -> list[str]:
        """Return notes on what the answers so far could not examine.

        With several captures, a note starts with its capture's name.
        """
        has_several = len({source.entry.key for source in self.sources}) > 1
        notes = []
        for source in self.sources:
            prefix = f"{source.entry.name}: " if has_several else ""
            notes += [prefix + note for note in source.coverage()]
        notes += self.notes
        notes += self.failures_missing_from(notes)
        return list(dict.fromkeys(notes))

    def failures_missing_from(self, notes: list[str]) -> list[str]:
        """Return a note on each decoder, extractor or check that crashed, unless `notes` already has it."""
        missing = []
        for failure in self._failures.notes:
            if not any(note.endswith(failure) for note in notes):  # a note may start with its capture's name
                missing.append(failure)
        return missing

    def remember_handles(self) -> None:
        """Store what each placeholder stands for, so that a later call or process can be given its id."""
        if not self.redactor.handed_out:
            return
        # The secrets are filed under the first capture, or under none. `own_secret` looks them up by that key.
        owner = self.sources[0].entry.key if self.sources else ""
        Handles(self.settings).remember(self.redactor.handed_out, owner)

    def close(self) -> None:
        self._failures.stop()
        while self.sources:
            self.sources.pop().close()
