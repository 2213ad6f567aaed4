"""Downloads and caches abuse.ch's URLhaus feed of recent malware URLs. Nothing from a capture is sent to it."""

import hashlib
import logging
import os
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from capsift import file_replacement, paths
from capsift.errors import CapsiftError, ConfigurationError, LimitExceeded, NetworkError, PermissionDenied
from capsift.model import Url
from capsift.net.sender import Sender
from capsift.settings import Settings

from . import list_reader
from .list_reader import ThreatList

BASE_URL = "https://urlhaus-api.abuse.ch"
BASE_URL_VARIABLE = "CAPSIFT_URLHAUS_URL"
FRESH_S = 3600
NAME = "URLhaus"
_EXPORTS = "/v2/files/exports/"
_LONGEST_DOWNLOAD_S = 300


class RecentList(NamedTuple):
    threat_list: ThreatList
    stale_note: str = ""
    """Why the download failed, if a stale copy had to be used."""


def recent(settings: Settings) -> RecentList:
    """Return the feed from the cache if that is fresh, or else download it. If that fails, a stale copy is used.

    Raises ConfigurationError without an API key, and a CapsiftError if the download fails and nothing is cached.
    """
    if not settings.urlhaus_key:
        raise ConfigurationError("URLhaus needs a key. Get a free one at auth.abuse.ch and set CAPSIFT_URLHAUS_KEY.")
    cached = paths.cache_dir(settings) / "urlhaus.csv"
    if cached.exists() and not _is_intact(cached):
        cached.unlink(missing_ok=True)  # another process may have removed it
    if cached.exists() and _is_fresh(cached):
        return RecentList(list_reader.read(settings, cached, NAME))
    try:
        return RecentList(_refresh(settings, cached))
    except CapsiftError as error:
        if not cached.exists():
            raise
        return RecentList(list_reader.read(settings, cached, NAME), f"URLhaus was not fetched again: {error}")


def _refresh(settings: Settings, cached: Path) -> ThreatList:
    """Download the feed. The cached copy is replaced only if the download is a list with entries."""
    with file_replacement.replacing(cached) as draft:
        _download(settings, draft)
        fetched = list_reader.read(settings, draft, f"{NAME}'s answer")
        if not fetched.entries:
            raise NetworkError("URLhaus sent an empty list. Try again later.")
        digest = _digest(draft)
    _checksum_file(cached).write_bytes(digest)  # only now, so that a failed replacement leaves the old copy intact
    fetched.name = NAME
    return fetched


def _is_fresh(cached: Path) -> bool:
    age_s = time.time() - cached.stat().st_mtime
    return 0 <= age_s < FRESH_S


def _is_intact(cached: Path) -> bool:
    checksum = _checksum_file(cached)
    return checksum.exists() and checksum.read_bytes() == _digest(cached)


def _checksum_file(cached: Path) -> Path:
    return cached.with_suffix(".sha256")


def _digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def _holds_no_key(record: logging.LogRecord) -> bool:
    """A logging filter that drops each record with the feed's URL, whose path contains the API key."""
    return _EXPORTS not in record.getMessage()


def _export_url(settings: Settings) -> Url:
    base = os.environ.get(BASE_URL_VARIABLE) or BASE_URL
    url = Url.parse(f"{base.rstrip('/')}{_EXPORTS}{quote(settings.urlhaus_key, safe='')}/recent.csv")
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigurationError(f"{BASE_URL_VARIABLE} must be an http or https URL.")
    return url


def _download(settings: Settings, target: Path) -> None:
    if settings.read_only:
        raise PermissionDenied("capsift was started with --read-only and fetches nothing. Pass a saved list instead.")
    url = _export_url(settings)
    # The key is in the path, which the HTTP client logs. A redirect could carry it elsewhere, so none is followed.
    logging.getLogger("httpx2").addFilter(_holds_no_key)
    sender = Sender(settings, public_only=False)
    with sender.get(url) as response, target.open("wb") as file:
        if response.status_code != 200:
            advice = "Check urlhaus_key." if response.status_code in (401, 403, 404) else "Try again later."
            raise NetworkError(f"URLhaus answered {response.status_code}. {advice}")
        for chunk in sender.chunks(response, url, time.monotonic() + _LONGEST_DOWNLOAD_S):
            if file.tell() + len(chunk) > settings.max_body_bytes:
                raise LimitExceeded(f"URLhaus's list is larger than {settings.max_body_mb} MB (max_body_mb).")
            file.write(chunk)
