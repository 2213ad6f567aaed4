"""The proxy's session as a capture, and the commands to the proxy that the stored session must survive."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from capsift import cache, paths
from capsift import freshness as freshness_of_inputs
from capsift.errors import CapsiftError, ExecutionError, NetworkError
from capsift.model import Options
from capsift.proxy.backends import BACKENDS, proxy_for
from capsift.proxy.interface import Freshness, Proxy
from capsift.redaction.handles import Handles
from capsift.settings import Settings
from capsift.sources.catalog import Catalog, CatalogEntry
from capsift.sources.source import Source

from . import session as live_session
from .index import updated_store
from .session import LiveSession

LIVE = "live"


class LiveSource(Source):
    """It has the session to itself until it is closed, so that one call sees one state."""

    def __init__(self, settings: Settings, options: Options | None, freshness: Freshness) -> None:
        self._shown: list[int] = []
        with ExitStack() as stack:
            is_open_already = stack.enter_context(live_session.exclusive(settings))
            self._session = stack.enter_context(live_session.opened(settings))
            freshness_of_inputs.watch("the live session", lambda: live_session.current_id(settings))
            folder = _index_folder(settings)
            super().__init__(CatalogEntry(LIVE, _kept_options(folder, options)), folder, settings)
            self._notes = [] if is_open_already else self._refresh(freshness)
            self._held = stack.pop_all()

    def _refresh(self, freshness: Freshness) -> list[str]:
        try:
            return proxy_for(self.settings).read(self._session.keep, freshness)
        except CapsiftError as error:
            if not self._session.count:
                raise
            return [f"This reply may be stale: it is from the stored session. {error}"]

    def _store_file(self) -> Path:
        return updated_store(self._session, self.folder.path / "store", self.settings, self.schema)

    def coverage(self) -> list[str]:
        return [*self._notes, *super().coverage()]

    def unseen(self, indexes: Iterable[int]) -> list[int]:
        """Those that no tail has shown since they last changed."""
        unseen = self._session.unseen()
        return [index for index in indexes if index in unseen]

    def tail(self, indexes: Iterable[int]) -> Iterator[int]:
        """An index counts as shown once the next is asked for, so the one that no longer fits a reply does not."""
        for index in indexes:
            yield index
            self._shown.append(index)

    def close(self) -> None:
        with self._held:
            super().close()
            if self._shown:
                self._session.mark_seen(self._shown)
                self._shown.clear()


def open_live(settings: Settings, options: Options | None = None, freshness: Freshness = "recent") -> LiveSource:
    """Options that are given stay for later calls."""
    return LiveSource(settings, options, freshness)


def _index_folder(settings: Settings) -> cache.IndexFolder:
    catalog, entry = Catalog(settings), CatalogEntry(f"{LIVE}:{settings.proxy}")
    catalog.touch(entry)
    return catalog.folder(entry)


def _kept_options(folder: cache.IndexFolder, given: Options | None) -> Options:
    file = paths.private_dir(folder.path) / "options.json"
    if given is not None:
        file.write_bytes(msgspec.json.encode(given))
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=Options)
    return Options()


def last_change(settings: Settings) -> float | None:
    """When the stored session last changed; None if there is none."""
    file = live_session.session_file(settings)
    if not file.exists():
        return None
    with suppress(CapsiftError), _session(settings) as session:
        if not session.count:
            return None
    return file.stat().st_mtime


def drop_index(settings: Settings, *, keep_options: bool = False) -> None:
    with live_session.exclusive(settings):
        folder = _index_folder(settings)
        options = _kept_options(folder, None)
        Handles(settings).forget(CatalogEntry(LIVE, options).key)
        cache.remove(folder.path)
        if keep_options:
            _kept_options(folder, options)


def drop_sessions(settings: Settings) -> None:
    """What we hold of every proxy. Charles' own session is untouched."""
    for each in (msgspec.structs.replace(settings, proxy=name) for name in BACKENDS):
        with live_session.exclusive(each):
            proxy_for(each).forget()
            live_session.delete(each)
            drop_index(each)


@contextmanager
def _session(settings: Settings) -> Iterator[LiveSession]:
    with live_session.exclusive(settings), live_session.opened(settings) as session:
        yield session


def _snapshot(proxy: Proxy, session: LiveSession) -> None:
    """Before a command after which the proxy gives its session no more."""
    try:
        proxy.read(session.keep, "forced")
    except CapsiftError as error:
        if not proxy.status().reachable:
            raise
        raise ExecutionError(
            f"The proxy was left as it is, because its session could not be saved first. {error} "
            "Try again, or give up the session with clear_session."
        ) from None


def stop_recording(settings: Settings) -> int:
    """Returns how many requests are stored."""
    proxy = proxy_for(settings)
    with _session(settings) as session:
        _snapshot(proxy, session)
        proxy.set_recording(False)
        return session.count


def quit_proxy(settings: Settings) -> int:
    """Returns how many requests are stored."""
    proxy = proxy_for(settings)
    with _session(settings) as session:
        _snapshot(proxy, session)
        proxy.quit()
        with suppress(NetworkError):  # the embedded proxy leaves what arrived meanwhile
            proxy.read(session.keep, "now")
        return session.count


def clear_session(settings: Settings) -> int:
    """Empty the proxy's session and ours. Returns how many requests it holds afterwards."""
    proxy = proxy_for(settings)
    with live_session.exclusive(settings):
        proxy.clear()
        live_session.delete(settings)
        drop_index(settings, keep_options=True)
        with _session(settings) as session:
            with suppress(NetworkError):
                proxy.read(session.keep, "now")
            return session.count
