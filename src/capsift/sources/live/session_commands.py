"""Manages the stored live session: keeps it in step when the proxy is stopped or cleared, and drops it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from capsift import cache
from capsift.errors import CapsiftError, ExecutionError, NetworkError
from capsift.proxy.backends import BACKENDS, proxy_for
from capsift.proxy.interface import Freshness, Proxy
from capsift.redaction.placeholder_store import Handles
from capsift.settings import Settings
from capsift.sources.catalog import Catalog
from capsift.sources.catalog_entry import CatalogEntry

from . import read_positions
from . import session as live_session
from .proxy_choice import with_chosen_proxy, with_proxy
from .session import LiveSession
from .source import LIVE, index_folder


def session_ids(settings: Settings) -> list[str | None]:
    """Return the id of each proxy's stored session. Clearing a session changes its id."""
    return [live_session.current_id(with_proxy(settings, name)) for name in BACKENDS]


def skip_stored(settings: Settings, tail: read_positions.Tail, *, keep_last: int = 0) -> int:
    """Have a new reader skip the requests recorded so far, but for the last `keep_last`. Returns how many it skips.

    `tail` is the reader's record of what it has been shown. If it has read this session before, nothing is skipped.
    """
    settings = with_chosen_proxy(settings)
    with _locked_session(settings) as session:
        if tail.has_begun(session):
            return 0
        with suppress(CapsiftError):  # the tail's next read reports it
            _store_rows(proxy_for(settings), session, "now")
        tail.skip(session, keep_last=keep_last)
        return max(session.count - keep_last, 0)


def last_change(settings: Settings) -> float | None:
    """Return when the stored session last changed, or None if there is none."""
    if not any(live_session.has_requests(with_proxy(settings, name)) for name in BACKENDS):
        return None  # checked first, because choosing the proxy may open a connection
    settings = with_chosen_proxy(settings)
    file = live_session.session_file(settings)
    if not file.exists():
        return None
    # An empty session counts as none. One that cannot be opened still has its file's time.
    with suppress(CapsiftError), _locked_session(settings) as session:
        if not session.count:
            return None
    return file.stat().st_mtime


def drop_index(settings: Settings, *, keep_options: bool = False) -> None:
    """Delete the live session's index, and the secrets that its masked ids stand for. The stored session stays.

    The session's options, which may declare secrets, are deleted too, unless `keep_options` is set.
    """
    settings = with_chosen_proxy(settings)
    with live_session.exclusive(settings):
        folder = index_folder(settings)
        catalog = Catalog(settings)
        options = catalog.live_options(folder)
        Handles(settings).forget(CatalogEntry(LIVE, options).key)
        cache.remove(folder.path)
        if keep_options:
            catalog.save_live_options(folder, options)
        else:
            catalog.forget_live_secrets()


def drop_sessions(settings: Settings) -> None:
    """Delete the stored session of every proxy, with its index. Charles' own session is untouched."""
    for name in BACKENDS:
        proxy_settings = with_proxy(settings, name)
        with live_session.exclusive(proxy_settings):
            proxy_for(proxy_settings).forget()
            live_session.delete(proxy_settings)
            drop_index(proxy_settings)


@contextmanager
def _locked_session(settings: Settings) -> Iterator[LiveSession]:
    with live_session.exclusive(settings), live_session.opened(settings) as session:
        yield session


def _store_rows(proxy: Proxy, session: LiveSession, freshness: Freshness) -> None:
    """Add what the proxy has recorded to the stored session. The read's notes for `coverage` are dropped."""
    proxy.read(session.keep, freshness)


def _save_session(proxy: Proxy, session: LiveSession) -> None:
    """Store the proxy's session, ahead of a command after which it can no longer be read."""
    try:
        _store_rows(proxy, session, "forced")  # even where Charles has recorded so many exports that reads are skipped
    except CapsiftError as error:
        if not proxy.status().reachable:
            raise
        raise ExecutionError(
            f"The proxy was left as it is, because its session could not be saved first. {error} "
            "Try again, or give up the session with clear_session."
        ) from None


def store_and_count(settings: Settings) -> int:
    """Store what the proxy has recorded, if it can be read. Returns how many requests are stored."""
    with _locked_session(settings) as session:
        with suppress(NetworkError):
            _store_rows(proxy_for(settings), session, "now")
        return session.count


def stop_recording(settings: Settings) -> int:
    """Store the session, then stop recording. Returns how many requests are stored."""
    proxy = proxy_for(settings)
    with _locked_session(settings) as session:
        _save_session(proxy, session)
        proxy.set_recording(False)
        return session.count


def quit_proxy(settings: Settings) -> int:
    """Store the session, then stop the proxy. Returns how many requests are stored."""
    proxy = proxy_for(settings)
    with _locked_session(settings) as session:
        _save_session(proxy, session)
        proxy.quit()
        with suppress(NetworkError):  # the embedded proxy can still give what arrived since the save
            _store_rows(proxy, session, "now")
        return session.count


def clear_session(settings: Settings) -> int:
    """Empty the proxy's session and ours. Returns how many requests are stored afterwards."""
    proxy = proxy_for(settings)
    with live_session.exclusive(settings):
        proxy.clear()
        live_session.delete(settings)
        drop_index(settings, keep_options=True)
        with _locked_session(settings) as session:
            with suppress(NetworkError):
                _store_rows(proxy, session, "now")
            return session.count
