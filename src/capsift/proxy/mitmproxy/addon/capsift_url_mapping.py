"""Maps a request's URL to a local file (Map Local) or to another server (Map Remote)."""

import mimetypes
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from capsift_url_matching import scheme_of  # type: ignore[import-not-found]

Json = dict[str, Any]

_DEFAULT_PORTS = {"http": 80, "https": 443}
_WILDCARD = re.compile(r"[*?]")
_BUILT_IN_TYPES = mimetypes.MimeTypes()


class LocalFile(NamedTuple):
    path: Path
    content: bytes
    media_type: str


def _path_below(pattern: str, path: str) -> str:
    """Return the part of the path below the pattern's last fixed folder.

    The pattern `/a/*` and the path `/a/b/c` give `b/c`.
    """
    before_wildcard = _WILDCARD.split(pattern)[0]
    folder = before_wildcard.rpartition("/")[0]
    return path[len(folder) :].lstrip("/")


def read_local_file(mapping: Json, request_path: str) -> LocalFile | None:
    """Read the file that the path maps to. Returns None if it is unreadable or lies outside the mapped folder."""
    root = Path(mapping["local_path"])
    try:
        file = root
        if root.is_dir():
            below = Path(unquote(_path_below(mapping["from"]["path"], request_path)))
            # An absolute path may be `\\host\share` on Windows, and merely looking there sends the user's login.
            if below.anchor:
                return None
            file = root / below
        if file.is_dir():
            file = file / "index.html"
        file = file.resolve()
        if not file.is_relative_to(root) or not file.is_file():
            return None
        content = file.read_bytes()
    except (OSError, ValueError):
        return None
    return LocalFile(file, content, _media_type(file))


def _media_type(file: Path) -> str:
    """Guess the file's media type.

    Python's own table comes first, because the Windows registry may call a script text/plain.
    """
    built_in, _ = _BUILT_IN_TYPES.guess_type(file.name)
    from_system, _ = mimetypes.guess_type(file.name)
    return built_in or from_system or "text/plain"


def map_remote(mapping: Json, request: Any, original_path: str) -> None:
    """Send the request to the mapping's target. A part that the target leaves blank stays as it is.

    `original_path` is the path that the mapping matched, before any rewrite rule changed the request.
    """
    target = mapping["to"]
    original_host_header = request.host_header  # mitmproxy rewrites the header when the host or port is set
    path, _, query = request.path.partition("?")
    path = _mapped_path(mapping, original_path) or path
    query = target["query"] or query
    scheme = scheme_of(target) or request.scheme
    port = _mapped_port(target, request, scheme)

    request.scheme = scheme
    request.host = target["host"] or request.host
    request.port = port
    request.path = f"{path}?{query}" if query else path
    if mapping["preserve_host_header"]:
        request.host_header = original_host_header
        return
    if ":" in request.host:  # mitmproxy leaves out the brackets of an IPv6 address
        request.host_header = f"[{request.host}]:{port}"


def _mapped_path(mapping: Json, original_path: str) -> str:
    """Return the path that the request is mapped to.

    A folder that is mapped to a folder keeps the path below it: `/a/*` to `/x/` turns `/a/b/c` into `/x/b/c`.
    Otherwise it is the target's path, which is "" if the target has none.
    """
    source: str = mapping["from"]["path"]
    target: str = mapping["to"]["path"]
    source_is_folder = not source or "*" in source
    target_is_folder = target.endswith(("/", "*"))
    if source_is_folder and target_is_folder:
        folder = target.rstrip("*") or "/"
        return folder + _path_below(source, original_path)
    return target


def _mapped_port(target: Json, request: Any, new_scheme: str) -> int:
    """Return the target's port or else the request's.

    A request at its scheme's default port gets the new scheme's default: 443 becomes 80 when https is mapped to http.
    """
    if target["port"]:
        return int(target["port"])
    if request.port == _DEFAULT_PORTS[request.scheme]:
        return _DEFAULT_PORTS[new_scheme]
    return int(request.port)
