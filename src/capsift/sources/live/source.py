"""The proxy's session as a source."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from capsift import cache, paths, progress
from capsift.errors import CapsiftError, InvalidParameter
from capsift.input_tracking import watch
from capsift.open_options import Options
from capsift.proxy.backends import proxy_for
from capsift.proxy.interface import Freshness
from capsift.settings import Settings
from capsift.sources.catalog import Catalog
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.source import Source

from . import read_positions
from . import session as live_session
from .proxy_choice import with_chosen_proxy
from .store_updates import updated_store

LIVE = "live"
# How often `wait_for_traffic` looks for new traffic. It sleeps this long before its first look, so that other calls
# can use the session however busy the proxy is.
_POLL_S = 0.05


class LiveSource(Source):
    """The live session as a source. It locks the session until it is closed, so that one call sees one state.

    The proxy is read at the first use of the store, and again at each `refresh`.
    """

    has_native_export = True

    def __init__(self, settings: Settings, options: Options | None) -> None:
        self._read_notes: list[str] = []
        self._seen: list[int] = []
        """The indexes of the requests that this call has shown, until `_save_seen` records them."""
        self._proxy_answered = False
        self._tail_read = read_positions.current_read()
        """Set if the caller follows the session with a `Tail`, which has its own record of the requests seen.

        Otherwise the record in the stored session is used.
        """
        with ExitStack() as stack:
            self._lock_session(settings, stack)
            # Clearing the session changes its id, which makes a result that was kept from this call stale.
            watch("the live session", lambda: live_session.current_id(settings))
            catalog = Catalog(settings)
            paths.private_dir(self.folder.path)  # creates it
            if options is not None:
                catalog.save_live_options(self.folder, options)
            super().__init__(CatalogEntry(LIVE, catalog.live_options(self.folder)), self.folder, settings)
            self._resources = stack.pop_all()  # held until `close`, unless something above raises

    def _lock_session(self, settings: Settings, stack: ExitStack) -> None:
        """Lock and open the session until `stack` is closed, and set `folder` to that of its index."""
        self._lock = stack.enter_context(live_session.exclusive(settings))
        self._session = stack.enter_context(live_session.opened(settings))
        self.folder = index_folder(settings)

    def wait_for_traffic(self, deadline: float) -> bool:
        """Pause until there may be new traffic, then read the proxy.

        Returns False at once if `deadline` has passed, or if the proxy did not answer the last read.
        """
        if not self._proxy_answered or time.monotonic() >= deadline:
            return False
        proxy = proxy_for(self.settings)
        next_read = min(deadline, time.monotonic() + proxy.seconds_between_reads())
        self._save_seen()
        self.close_store()
        marker_before = _change_marker(self.settings)
        with self._session_unlocked():
            while time.monotonic() < next_read:
                time.sleep(_POLL_S)
                progress.checkpoint()
                # Another call may have taken the proxy's new rows, and stored them.
                if proxy.has_unread_rows() or _change_marker(self.settings) != marker_before:
                    break
        self._read_proxy("now")
        return True

    @contextmanager
    def _session_unlocked(self) -> Iterator[None]:
        """Let other calls use the session during the block."""
        self._resources.close()
        try:
            yield
        finally:
            self._lock_session(self.settings, self._resources)

    def refresh(self, *, force: bool = False) -> None:
        self._save_seen()  # before the read, which makes a row that has changed unseen again
        self.close_store()
        self._read_proxy("forced" if force else "now")

    def _read_proxy(self, freshness: Freshness) -> None:
        """Add the proxy's rows to the stored session. A failure is noted, and raised too if the session is empty."""
        self._lock.has_read_proxy = True
        try:
            self._read_notes = proxy_for(self.settings).read(self._session.keep, freshness)
            self._proxy_answered = True
        except CapsiftError as error:
            self._proxy_answered = False
            self._read_notes = [f"This reply may be stale: it is from the stored session. {error}"]
            if not self._session.count:
                raise

    def _store_file(self) -> Path:
        # The sources that one thread has open at once share the lock, and so share this first read of the proxy.
        if not self._lock.has_read_proxy:
            self._read_proxy("recent")
        return updated_store(self._session, self.folder.path / "store", self.settings, self.schema, self.entry.options)

    def coverage(self) -> list[str]:
        if not self._lock.has_read_proxy:
            return []
        return self._read_notes + super().coverage()

    def content_files(self) -> list[Path]:
        raise InvalidParameter(
            "The live session keeps changing, so no case can be tied to it. Save it with export_session, and "
            "investigate that file."
        )

    def export_native(self, format: str, target: Path) -> list[str]:
        return proxy_for(self.settings).export(format, target)

    def unseen(self) -> set[int]:
        if self._tail_read:
            return self._tail_read.tail.unseen(self._session).difference(self._seen)
        return self._session.unseen().difference(self._seen)

    def mark_seen(self, index: int) -> None:
        self._seen.append(index)

    def _save_seen(self) -> None:
        if not self._seen:
            return
        if self._tail_read:
            self._tail_read.mark_seen(self._session, self._seen)
        else:
            self._session.mark_seen(self._seen)
        self._seen.clear()

    def close(self) -> None:
        with self._resources:
            super().close()
            self._save_seen()


def open_live(settings: Settings, options: Options | None = None) -> LiveSource:
    """Open the live session. Options that are given stay for later calls."""
    return LiveSource(with_chosen_proxy(settings), options)


def _change_marker(settings: Settings) -> object:
    """Return a value that changes when the stored session does. It needs no lock."""
    with suppress(OSError):
        return cache.identity([live_session.session_file(settings)])
    return None


def index_folder(settings: Settings) -> cache.IndexFolder:
    """Return the folder of the session's index, and record that it was used now."""
    catalog = Catalog(settings)
    entry = CatalogEntry(f"{LIVE}:{settings.proxy}")
    catalog.touch(entry)
    return catalog.folder(entry)
