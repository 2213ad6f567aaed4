"""The context that a tool receives as its first argument."""

from capsift.errors import ConfirmationRequired
from capsift.library.capture import Capture, open_reference
from capsift.replies.reply_context import ReplyContext


class Call(ReplyContext):
    def open(self, capture: str) -> Capture:
        """Open a capture for this call.

        The reply is masked against this capture's secrets, and carries its coverage.
        """
        return open_reference(self.workspace, capture)

    def require(self, confirmed: bool, consequence: str) -> None:
        """Raise ConfirmationRequired, which states the consequence, unless the caller has confirmed it."""
        if not confirmed:
            raise ConfirmationRequired(f"{consequence} Call again with confirm=true to go ahead.")
