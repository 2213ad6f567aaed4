"""Fetches a capture by URL."""

import time
from pathlib import Path
from urllib.parse import urljoin

from capsift import progress
from capsift.errors import InvalidParameter, LimitExceeded, NetworkError, PermissionDenied
from capsift.model import Url
from capsift.settings import MB, Settings

from .sender import Sender

MAX_REDIRECTS = 10
_LONGEST_DOWNLOAD_S = 1800


def download(address: str, target: Path, settings: Settings) -> None:
    """Every hop must be a public address."""
    if settings.read_only:
        raise PermissionDenied("capsift was started with --read-only and fetches nothing. Open a local file.")
    sender, limit = Sender(settings, public_only=True), settings.max_download_mb * MB
    too_large = LimitExceeded(f"The download is larger than {settings.max_download_mb} MB (max_download_mb).")
    for _ in range(MAX_REDIRECTS + 1):
        url = Url.parse(address)
        if url.scheme not in ("http", "https") or not url.host or "@" in url.authority:
            raise InvalidParameter("A capture is fetched from an http or https URL without a user name.")
        with sender.get(url) as response:
            if response.has_redirect_location:
                address = urljoin(address, response.headers["location"])
                continue
            if response.status_code != 200:
                raise NetworkError(
                    f"{url.address} answered {response.status_code}. Check the link, or download the file yourself."
                )
            length = response.headers.get("content-length", "")
            if (size := int(length) if length.isdecimal() else 0) > limit:
                raise too_large
            with target.open("wb") as file:
                for chunk in sender.chunks(response, url, time.monotonic() + _LONGEST_DOWNLOAD_S):
                    if file.tell() + len(chunk) > limit:
                        raise too_large
                    file.write(chunk)
                    progress.report("downloading", file.tell() / (size or limit))
            return
    raise NetworkError(f"The link redirects more than {MAX_REDIRECTS} times. Download the file yourself.")
