"""Which parts of a request are its inputs: the fields, and the tokens and numbers in them, that need a source."""

import re
from collections.abc import Iterator

from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.content.walk import roots
from capsift.model import Exchange
from capsift.redaction.value_shapes import reads_as_words

from .coincidence import is_distinctive

CACHE_VALIDATORS = ("if-none-match", "if-modified-since")
FIELD_NAME = "name"
"""The `Step.kind` of an input that lies in the name of a form's field, such as the 7 of `select_7`."""

# Whole header names, such as `accept-language`, `sec-fetch-mode` and `content-length`.
_AUTOMATIC_HEADER = re.compile(
    r"accept(-charset|-encoding|-language)?|user-agent|sec-.*|host|connection|keep-alive|"
    r"content-(length|type|encoding)|transfer-encoding|te|origin|referer|cache-control|pragma|priority|dnt|"
    r"upgrade(-insecure-requests)?|expect|proxy-.*|x-client-data"
)
# Eight characters or more of an id or of base64, which start and end with a letter or a digit.
_EMBEDDED_TOKEN = re.compile(r"[A-Za-z0-9][\w+/.-]{6,}[A-Za-z0-9]={0,2}", re.ASCII)
# A token counts as embedded only if the value has this many characters besides it.
_MIN_OTHER_CHARACTERS = 3
_NUMBER = re.compile(r"[0-9]+")


def is_automatic(header: str) -> bool:
    """Return whether a browser or an HTTP library adds this header by itself."""
    return bool(_AUTOMATIC_HEADER.fullmatch(header.lower()))


def input_roots(exchange: Exchange) -> Iterator[Field]:
    """Yield the request's outermost fields, without its host, automatic headers and WebSocket messages."""
    for field in roots(exchange, "request"):
        is_host = field.kind == "url" and field.name == "host"
        is_automatic_header = field.kind == "header" and is_automatic(field.name)
        if not is_host and not is_automatic_header and field.kind != "ws":
            yield field


def embedded_tokens(field: Field) -> list[str]:
    """Return the distinctive tokens inside a longer text, such as the ids in a GraphQL query."""
    if Jwt.parse(field.value):
        return []
    max_length = len(field.value) - _MIN_OTHER_CHARACTERS
    tokens = dict.fromkeys(_EMBEDDED_TOKEN.findall(field.value))
    return [token for token in tokens if len(token) <= max_length and is_distinctive(token) and not _is_name(token)]


def _is_name(token: str) -> bool:
    """Return whether the token is a word of a program, such as `ObjectId`."""
    return token.isalpha() and reads_as_words(token)


def numbers_in(field: Field) -> list[str]:
    """Return a list of the one number in a value such as `7.json` or `task_7`. It is empty for any other value."""
    numbers = _NUMBER.findall(field.value)
    is_one_number_within_word = len(numbers) == 1 and numbers[0] != field.value and " " not in field.value
    return numbers if is_one_number_within_word else []
