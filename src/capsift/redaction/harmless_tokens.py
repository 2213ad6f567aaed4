"""Tells what only looks random, such as an ETag or the hash in a script's name, by its name or its place.

This never applies to a known secret, nor to a key of a known format.
"""

import re

from .lazy_regexes import regex
from .preceding_label import MAX_LABEL_DISTANCE, label_before
from .secret_names import suspicion_of, words_of
from .value_shapes import is_opaque

# Headers whose whole value describes the server, the route or the content.
_PUBLIC_HEADERS = frozenset(
    "etag if-match if-none-match if-range content-type content-digest repr-digest via server-timing traceparent "
    "tracestate b3 report-to reporting-endpoints content-security-policy content-security-policy-report-only "
    "sec-websocket-key sec-websocket-accept next-action x-amz-cf-id x-amz-id-2 x-amzn-trace-id x-azure-ref "
    "x-msedge-ref x-cloud-trace-context x-fb-debug x-guploader-uploadid x-goog-hash x-served-by x-vercel-id".split()
)
# The end of a name, with its words joined by spaces. `hash` and `id` alone also name keys, so they need a word more.
_HARMLESS_NAME = regex(
    r"""(?:^|[ ])(?:
        e[ ]?tag | sha | md | checksum | integrity | commit | oid | rev | revision | boundary | kid
      | class | class[ ]?name | traceparent | sentry[ ]trace | (?<!request[ ])digest
      | (?:content|file|commit|git|tree|blob|build|chunk|asset|image|sha|md|query|block|tx|transaction)[ ]?hash
      | (?:request|req|trace|span|correlation|activity|event|build|commit|version|deployment|node|app|application
          |client|action)[ ]?(?:id|uuid)
    )s?$""",
    re.VERBOSE,
)
_VERSION_NAMES = frozenset({"v", "ver", "version"})
_HEX = regex(r"[0-9a-f]+")
# MongoDB's object ids and ULIDs, which both start with the time.
_RECORD_ID = regex(r"[4-7][0-9a-f]{23}|01[0-9A-HJKMNP-TV-Z]{24}")
# Subresource integrity, as in `sha384-…`, and the id of a React server action in a form.
_SELF_DESCRIBING = regex(r"sha(?:256|384|512)-[\w+/-]{43,86}=*|ACTION_ID_[0-9a-f]+")
# A multipart boundary, such as `----WebKitFormBoundary7MA4`, and the header that may follow one.
_BOUNDARY = regex(r"-{2,}\w*Boundary[\w-]+|-{6,}[A-Za-z0-9]+(?:--)?")
_PART_HEADER = regex(r"(?i)\r?\ncontent-")

# What follows the hash in a file's name, such as `.chunk.js`.
_CODE_OR_FONT = regex(r"(?:\.[\w-]{1,20}){0,3}\.(?:[cm]?js|css|map|wasm|woff2?|ttf|otf|eot)(?![\w-])")
_BEFORE_CACHE_BUSTER = regex(r"\.(?:[cm]?js|css|woff2?|ttf)\?$")  # as in `site.css?HASH`
_IMAGE = regex(r"\.(?:png|jpe?g|gif|svg|webp|avif|ico)(?![\w-])")
_ASSET_FOLDER = regex(r"(?:^|/)(?:static|assets|dist|build|img|icons)/[\w./-]*$")
# These three match the part of a path before the token.
_BEFORE_HASH_IN_PATH = regex(r"(?:/(?:commits?|blobs?|tree|compare|avatars?)/|\.js\.)$")  # or `app.js.`
_BEFORE_ID_IN_PATH = regex(r"/(?:apps?|applications?|_next/static|_next/data)/$")
_COLLECTION_IN_PATH = regex(r"/([a-z_-]+s)/$")  # a plural such as `/orders/`
# In `/invitations/ID` and the like, knowing the id gives access.
_COLLECTIONS_OF_SECRETS = regex(r"invit|share|link|hook|reset|confirm|verif|download")

_COOKIE_HEADERS = ("cookie", "set-cookie")
# What precedes a token in a cookie's name: the header's start or a `;`, and perhaps the name's start, as in `; _ga_`.
_BEFORE_COOKIE_NAME = regex(r"(?:^|; ?|\n|(?i:cookie): ?)[\w.]*$")
_REST_OF_COOKIE_NAME = regex(r"[\w.%@-]*=(?!=)")  # up to its single `=`
# A `class="…` attribute that is not closed yet.
_OPEN_CLASS_ATTRIBUTE = regex(r"""\bclass(?:Name)?=\\?["'][\w :-]*$""")


def is_harmless(text: str, start: int, end: int, field_name: str = "") -> bool:
    """Return whether the random-looking `text[start:end]` may stay. `field_name` names the field that holds it."""
    if field_name.lower() in _PUBLIC_HEADERS:
        return True
    token = text[start:end]
    before = text[max(start - MAX_LABEL_DISTANCE, 0) : start]
    after = text[end : end + MAX_LABEL_DISTANCE]
    if _is_cookie_name(before, token, after, field_name):
        return True
    # The field's name describes the token only if nothing but quotes, or the W/ of a weak ETag, comes before it.
    starts_value = not before.strip("\"' W/")
    label = label_before(text, start, field_name if starts_value else "")
    if suspicion_of(label):
        return False
    return (
        _has_harmless_label(token, label)
        or _is_asset_name(before, token, after)
        or _is_id_in_path(before, token)
        or _is_boundary(token, after)
        or bool(_SELF_DESCRIBING.fullmatch(token) or _OPEN_CLASS_ATTRIBUTE.search(before))
    )


def _has_harmless_label(token: str, label: str) -> bool:
    if label.lower() in _PUBLIC_HEADERS:
        return True
    words = words_of(label)
    if not words or any(map(suspicion_of, words)):  # the hash of a token may be as good as the token
        return False
    if label.lower() in _VERSION_NAMES:
        return bool(_HEX.fullmatch(token))
    if words[-1] in ("id", "ids") and _RECORD_ID.fullmatch(token):
        return True
    return bool(_HARMLESS_NAME.search(" ".join(words)))


def _is_asset_name(before: str, token: str, after: str) -> bool:
    """True for the hash in the name or the query of a script, a style sheet, a font or one of the site's own pictures.

    A picture's random name may be all that keeps it private, so it counts only in a folder such as `static`.
    """
    folders = token.split("/")[:-1]
    # A token may span slashes. With a `+` or a random-looking folder, it is more than the hash in a file's name.
    if "+" in token or any(map(is_opaque, folders)):
        return False
    is_cache_buster = _BEFORE_CACHE_BUSTER.search(before) and _HEX.fullmatch(token)
    if _CODE_OR_FONT.match(after) or is_cache_buster:
        return True
    return bool(_IMAGE.match(after) and _ASSET_FOLDER.search(before + token))


def _is_id_in_path(before: str, token: str) -> bool:
    """True for the id of an app, a commit or a record in a path, as in `/apps/ID`, `/commit/ID` or `/orders/ID`."""
    if "/" in token:
        return False
    if _BEFORE_ID_IN_PATH.search(before):
        return True
    if _BEFORE_HASH_IN_PATH.search(before):
        return bool(_HEX.fullmatch(token))
    match = _COLLECTION_IN_PATH.search(before)
    if not match:
        return False
    collection = match[1]
    if suspicion_of(collection) or _COLLECTIONS_OF_SECRETS.search(collection):
        return False
    return bool(_RECORD_ID.fullmatch(token))


def _is_boundary(token: str, after: str) -> bool:
    if not token.startswith("--"):
        return False
    return bool(_BOUNDARY.fullmatch(token) or _PART_HEADER.match(after)) or token.endswith("--")


def _is_cookie_name(before: str, token: str, after: str, field_name: str) -> bool:
    """True if the token is in the name of a cookie, and not in its value."""
    if before.endswith("cookie:"):  # a place such as `cookie:NAME`, as replies write it
        return True
    is_in_cookie_header = field_name.lower() in _COOKIE_HEADERS or "cookie:" in before.lower()
    if not is_in_cookie_header or not _BEFORE_COOKIE_NAME.search(before):
        return False
    # Known secrets are blanked out before this check, so `NAME=secret` arrives as `NAME=      `. The token is then
    # `NAME=`, since the equals sign passes for base64 padding.
    if token.endswith("="):
        is_double = token.endswith("==") or after.startswith("=")  # two of them are real padding
        return not is_double
    return bool(_REST_OF_COOKIE_NAME.match(after))
