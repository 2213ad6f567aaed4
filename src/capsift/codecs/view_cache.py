"""Lets several searches of one text share its views, since making them takes longer than searching them.

A *view* is what the text reads as after some decoding, such as undoing its escapes or decoding the base64 in it.
"""

from collections.abc import Iterable
from itertools import chain, islice

from .decoded_text_search import fully_unescaped, views
from .decoded_views import View

# The views of a text are several times its size, and each run of hex digits has its own.
_MAX_BYTES = 8 << 20
_MAX_VIEWS = 20_000


class RecentViews:
    """Remembers the views of the text that was last asked for, unless they would take much memory."""

    def __init__(self) -> None:
        self._data: bytes | None = None
        self._views: list[View] = []
        # `unescaped` has a memory of its own, for a text whose other views were never asked for.
        self._escaped_data = b""
        self._unescaped_view = View(b"")

    def all_of(self, data: bytes) -> Iterable[View]:
        """Return what `views` yields."""
        if data == self._data:
            return self._views
        if len(data) > _MAX_BYTES:
            return views(data)
        remaining = views(data)
        first_views = list(islice(remaining, _MAX_VIEWS))
        if len(first_views) == _MAX_VIEWS:  # too many to remember
            return chain(first_views, remaining)
        self._data = data
        self._views = first_views
        return first_views

    def unescaped(self, data: bytes) -> View:
        """Return the view in which the text has no escapes left."""
        if data == self._data:
            # The list starts with the text itself and a view for each round of unescaping. Every later view is
            # `recoded`: base64, hex or the like was decoded to get it.
            return next(view for view in reversed(self._views) if not view.recoded)
        if data != self._escaped_data:
            self._unescaped_view = fully_unescaped(data)
            self._escaped_data = data
        return self._unescaped_view
