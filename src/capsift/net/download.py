"""Fetches a capture by URL."""

import time
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from capsift import progress
from capsift.errors import InvalidParameter, LimitExceeded, NetworkError, PermissionDenied
from capsift.model import Url
from capsift.settings import MB, Settings

from .sender import MAX_REDIRECTS, Sender

if TYPE_CHECKING:
    import httpx2

_DOWNLOAD_TIMEOUT_S = 1800


def download(link: str, target: Path, settings: Settings) -> None:
    """Save the file behind a link, following redirects.

    Raises PermissionDenied if a hop is not at a public address, LimitExceeded above `max_download_mb`, and
    NetworkError if the server does not give the file.
    """
    if settings.read_only:
        raise PermissionDenied("capsift was started with --read-only and fetches nothing. Open a local file.")
    sender = Sender(settings, public_only=True)
    for _ in range(MAX_REDIRECTS + 1):
        url = _checked_url(link)
        with sender.get(url) as response:
            if not response.has_redirect_location:
                _save_body(sender, response, url, target)
                return
            link = urljoin(link, response.headers["location"])
    raise NetworkError(f"The link redirects more than {MAX_REDIRECTS} times. Download the file yourself.")


def _checked_url(link: str) -> Url:
    url = Url.parse(link)
    if url.scheme not in ("http", "https") or not url.host or "@" in url.authority:
        raise InvalidParameter("A capture is fetched from an http or https URL without a user name.")
    return url


def _save_body(sender: Sender, response: "httpx2.Response", url: Url, target: Path) -> None:
    if response.status_code != HTTPStatus.OK:
        raise NetworkError(
            f"{url.address} answered {response.status_code}. Check the link, or download the file yourself."
        )
    limit_mb = sender.settings.max_download_mb
    limit = limit_mb * MB
    too_large = LimitExceeded(f"The download is larger than {limit_mb} MB (max_download_mb).")

    content_length = response.headers.get("content-length", "")
    announced_size = int(content_length) if content_length.isdecimal() else 0
    if announced_size > limit:
        raise too_large

    expected_size = announced_size or limit
    deadline = time.monotonic() + _DOWNLOAD_TIMEOUT_S
    with target.open("wb") as file:
        for chunk in sender.chunks(response, url, deadline):
            if file.tell() + len(chunk) > limit:
                raise too_large
            file.write(chunk)
            progress.report("downloading", file.tell() / expected_size)
