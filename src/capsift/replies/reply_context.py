"""What a presenter needs to know about the reply that it builds."""

from capsift.library.workspace import Workspace
from capsift.redaction.redactor import Redactor
from capsift.settings import Settings

MAX_REPLY_CHARS = 32_000


class ReplyContext:
    max_chars = MAX_REPLY_CHARS
    """The size that the reply never exceeds."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.room = min(workspace.settings.max_reply_chars, MAX_REPLY_CHARS)
        """How many characters the reply should take."""
        self.images: list[bytes] = []
        """PNG pictures to send with the reply."""

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def redactor(self) -> Redactor:
        """The redactor, for a presenter that must mask text before it measures or draws it.

        Other presenters need not mask anything, since `envelope.finish` masks every reply.
        """
        return self.workspace.redactor

    def note(self, note: str) -> None:
        """Add a sentence to the reply's `coverage`."""
        self.workspace.notes.append(note)
