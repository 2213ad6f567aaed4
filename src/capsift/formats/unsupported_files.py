"""Files that users may mistake for captures and that capsift does not read, each with what to do instead."""

import re
from zipfile import ZipFile

from .readers import FileHead, proxyman

_WARC = (
    "a WARC web archive, which capsift does not read. Convert it to HAR, or replay it in a browser and export that "
    "traffic as HAR."
)
# A collection's `"_postman_id":`, or its `"schema": "https://schema.getpostman.com`, whose slashes may be escaped.
# Neither matches in a HAR that has captured a collection, since their quotes are escaped there.
_POSTMAN_KEY = r'"_postman_id"\s*:|"schema"\s*:\s*"https?:\\?/\\?/schema\.(?:get)?postman\.com'
_BY_START = {
    re.compile(r"WARC/\d"): _WARC,
    re.compile(rf"\{{.*?(?:{_POSTMAN_KEY})", re.DOTALL): (
        "a Postman collection, which holds requests to send and no recorded traffic. Run it through a proxy, as with "
        "`capsift record -- newman run FILE`, and open that recording."
    ),
    # `<issues>` counts only before any `<items>`, inside which it would be part of a captured body.
    re.compile(r"<(?:(?!<items).)*?<issues burpVersion", re.DOTALL): (
        "a report of Burp Scanner. Select the requests in Burp's HTTP history, choose 'Save items', and open that file."
    ),
}


def of_stream(head: FileHead) -> str:
    """Return what the file is and what to do, as the rest of a message that starts with "NAME is".

    Returns an empty string if the file has none of these formats.
    """
    for start, refusal in _BY_START.items():
        if start.match(head.text):
            return refusal
    return ""


def of_archive(archive: ZipFile, file_name: str) -> str:
    """Like `of_stream`, for a zip archive that no reader takes."""
    if any(name.endswith((".warc", ".warc.gz")) for name in archive.namelist()):
        return _WARC
    if file_name.lower().endswith(".proxymansessionv2"):
        return "a Proxyman session. In Proxyman, select the requests and export them as a Proxyman Log or as HAR."
    return ""


def of_folder(name: str, file_names: list[str]) -> str:
    """Like `of_stream`, for a folder that holds no packet capture."""
    if name.lower().endswith(".proxymanlog") or any(map(proxyman.MEMBER.fullmatch, file_names)):
        return (
            "a Proxyman log in its older form, a folder. Zip it, as with `python -m zipfile -c log.proxymanlogv2 "
            "FOLDER`, and open that file."
        )
    return ""
