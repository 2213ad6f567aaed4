"""Names the endpoint that a request belongs to, with `{id}` in place of each identifier in its path."""

import re
from functools import lru_cache

from capsift.redaction.value_shapes import UUID, is_opaque, reads_as_words

# Such as `cus_9s6XKzkNRiz8i3`.
_PREFIXED_ID = re.compile(r"[A-Za-z]{1,10}[_-]([A-Za-z0-9]{6,})")
# What follows the `@` in a file or package name, which must not pass for an email address.
_SCALE_OR_VERSION = (
    r"\d(?:\.\d+)?x\b"  # logo@2x.png
    r"|(?:v?\d+(?:\.\d+){0,2}|latest)$"  # react@18.2.0
    r"|\d+\.\d+\.\d+-"  # vue@3.0.0-rc.1
)
_EMAIL_ADDRESS = rf"[^@]+(?:@|%40)(?!{_SCALE_OR_VERSION})[^@]+"
# A number, a UUID, eight or more hex digits that are not all letters, or an email address.
_PLAIN_ID = re.compile(rf"\d+|{UUID.pattern}|(?=.*\d)[0-9a-fA-F]{{8,}}|{_EMAIL_ADDRESS}")
_LONGEST_EXTENSION = 5
_LONGEST_FILE_NAME = 60
_LONGEST_PATH_WITHOUT_SLASH = 40


def endpoint_name(method: str, host: str, template: str, operation: str) -> str:
    """Return an endpoint's name, such as `GET shop.test/users/{id}`.

    A GraphQL operation or RPC method is added after a space, unless the path already ends with it.
    """
    name = f"{method} {host}{template}"
    if template.endswith(operation):  # also true if there is no operation
        return name
    return f"{name} {operation}"


def path_template(path: str) -> str:
    """Return the path with its ids replaced: `/users/42/avatar.png` gives `/users/{id}/avatar.png`."""
    if not path.startswith("/"):  # such as a `data:` URL, whose content follows a comma
        return path.partition(",")[0][:_LONGEST_PATH_WITHOUT_SLASH]
    return "/".join(map(_segment_template, path.split("/")))


@lru_cache(maxsize=4096)
def _segment_template(segment: str) -> str:
    if segment.isdecimal():
        return "{id}"
    segment = segment.partition(";")[0]  # without a parameter such as `;jsessionid=…`
    if _is_id(segment):
        return "{id}"
    stem, dot, extension = segment.rpartition(".")
    has_extension = dot and extension[:1].isalpha() and len(extension) <= _LONGEST_EXTENSION
    if has_extension and _is_id(stem):
        return "{id}." + extension
    return segment


def _is_id(segment: str) -> bool:
    if _PLAIN_ID.fullmatch(segment):
        return True
    prefixed = _PREFIXED_ID.fullmatch(segment)
    if prefixed:
        after_prefix = prefixed[1]
        return after_prefix.isdecimal() or is_opaque(after_prefix)
    if "." in segment and len(segment) <= _LONGEST_FILE_NAME:
        return False  # a file name, whose stem the caller judges by itself
    return is_opaque(segment) and not reads_as_words(segment)
