"""The functions with which a generated script takes values from replies and builds the values of its requests.

A Python script gets a copy of those that it uses, so nothing of capsift may be imported. A comment inside a definition
is copied with it, and one above it is not. capsift also runs this code on the recording, to check a script's plan.
"""

import base64
import hashlib
import html
import json
import re
import secrets
import time
import uuid
import zlib
from datetime import UTC, datetime
from email.utils import formatdate
from typing import Any
from urllib.parse import quote, quote_plus, unquote, urlencode, urljoin, urlsplit  # noqa: F401

from selectolax.lexbor import LexborHTMLParser


def form_fields(page: str, selector: str) -> dict[str, str]:
    """Return what the page has put into the fields of a form. Of two with one name, the first counts."""
    fields = LexborHTMLParser(page).css(f"{selector} input[name], {selector} textarea[name]")
    return {str(field.attrs["name"]): field.attrs.get("value") or field.text() for field in reversed(fields)}


def hidden_name(page: str, selector: str, position: int) -> str:
    """Return the name of one of a form's hidden fields."""
    return str(LexborHTMLParser(page).css(f"{selector} input[type=hidden][name]")[position].attrs["name"])


def select(page: str, selector: str, attribute: str = "") -> str:
    """Return an attribute, or else the text, of the first element that the selector matches."""
    element = LexborHTMLParser(page).css_first(selector)
    if element is None:
        raise LookupError(f"The page has no {selector}")
    if attribute:
        return element.attrs[attribute] or ""
    return element.text().strip()


def rows_with(page: str, selector: str, label: str) -> str:
    """Return the HTML of the elements that the selector matches and whose text holds the label."""
    return "\n".join(str(row.html) for row in LexborHTMLParser(page).css(selector) if label in row.text())


def search(text: str, pattern: str, position: int = 0) -> str:
    """Return what the pattern's group holds in one of its matches."""
    matches: list[str] = re.findall(pattern, text)
    if not matches:
        raise LookupError(f"The reply has nothing like {pattern}")
    return matches[position]


def highest(text: str, pattern: str) -> str:
    """Return the highest number that the pattern's group holds, which is the newest id."""
    return str(max(re.findall(pattern, text), key=int))


# A `?` may start a parameter or lie within a value, as in `next=/a?b=1`. The look-ahead finds both readings.
def parameter(text: str, name: str) -> str:
    """Return a parameter of a URL's query or fragment, or of a form."""
    pairs = re.findall("(?:^|[?#&])(?=([^?#&=]*)=([^#&]+))", text.replace("+", " "))
    return {unquote(key): unquote(value) for key, value in pairs}[name]


def segment(url: str, position: int) -> str:
    """Return a segment of the URL's path."""
    return unquote(urlsplit(url).path.split("/")[position])


class Number(str):
    """A JSON number as it is written. A float would round it."""


def parse_json(text: str) -> Any:
    return json.loads(text)


def exact_json(text: str) -> Any:
    """Parse JSON, also after a prefix such as `)]}'` or `callback(`. Numbers keep their text."""
    anti_hijacking_prefix = r"(?:\)\]\}.)?"
    up_to_first_bracket_or_quote = r'[^\[{"]*(?=[\[{"])'
    without_prefix = re.sub(f"^{anti_hijacking_prefix}{up_to_first_bracket_or_quote}", "", text)
    decoder = json.JSONDecoder(parse_float=Number, parse_int=Number, strict=False)
    value, _ = decoder.raw_decode(without_prefix)
    return value


def json_text(value: Any) -> str:
    """Return compact JSON, in which each Number has its own text."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json_text(key)}:{json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(json_text, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value, ensure_ascii=False)


def json_escaped(text: str) -> str:
    """Return the text as it stands between the quotes of a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def having(items: list[Any], key: str, value: str) -> list[Any]:
    """Return the objects that have this value under this key."""
    matching = [item for item in items if isinstance(item, dict) and str(item.get(key)) == value]
    if not matching:
        raise LookupError(f"The reply lists nothing whose {key} is {value}")
    return matching


def only_or_having(items: list[Any], key: str, value: str) -> Any:
    """Return the only object, or else the first that has this value under this key."""
    return items[0] if len(items) == 1 else having(items, key, value)[0]


def newest(items: list[Any], key: str) -> Any:
    """Return the object with the highest id."""
    return max(items, key=lambda item: int(item[key]))


def replaced(items: list[Any], old: Any, new: Any) -> list[Any]:
    return [new if item == old else item for item in items]


def without(items: list[Any], unwanted: Any) -> list[Any]:
    return [item for item in items if item != unwanted]


def events(stream: str) -> list[str]:
    """Return the data of each server-sent event."""
    event_data = []
    for block in stream.replace("\r", "").split("\n\n"):
        has_field = re.search(r"^\w", block, re.MULTILINE)  # and not only comments, which start with a colon
        if has_field:
            data_lines = re.findall(r"^data: ?(.*)", block, re.MULTILINE)
            event_data.append("\n".join(data_lines))
    return event_data


def lines(text: str) -> list[str]:
    return text.strip().splitlines()


def grpc_messages(body: bytes) -> list[bytes]:
    """Return the messages of a gRPC body. Each follows a byte for compression and four for its length."""
    messages = []
    while body:
        is_compressed = body[0] & 1
        end = 5 + int.from_bytes(body[1:5], "big")
        message = body[5:end]
        if is_compressed:
            message = zlib.decompress(message, zlib.MAX_WBITS | 32)  # gzip or zlib
        messages.append(message)
        body = body[end:]
    return messages


# A message is a run of keys and values. A key is a varint: the field's number, and in its low three bits the wire type.
# A varint has seven bits in each byte, the lowest first, and the top bit says that another byte follows.
def protobuf(message: bytes, number: int) -> list[Any]:
    """Return each value of a message's field, as bytes or a number."""
    data = iter(message)

    def take(size: int) -> bytes:
        return bytes(next(data) for _ in range(size))

    def varint() -> int:
        byte = next(data, 0)
        higher_bits = varint() if byte & 0x80 else 0
        return (higher_bits << 7) | (byte & 0x7F)

    values = []
    while key := varint():
        field, wire_type = key >> 3, key & 7
        if wire_type == 2:  # a length, then so many bytes
            value: Any = take(varint())
        elif wire_type == 1:  # 64 bits
            value = int.from_bytes(take(8), "little")
        elif wire_type == 5:  # 32 bits
            value = int.from_bytes(take(4), "little")
        else:
            value = varint()
        if field == number:
            values.append(value)
    return values


def as_text(data: bytes) -> str:
    return data.decode()


def as_bytes(*parts: str | bytes) -> bytes:
    return b"".join(part.encode() if isinstance(part, str) else part for part in parts)


def with_crlf(text: str) -> str:
    """Return the text with line breaks as a browser submits them."""
    return re.sub(r"\r?\n", "\r\n", text)


def multipart(boundary: str, fields: list[tuple[str, Any]]) -> bytes:
    """Return a multipart body. A field's value is text, or a file as (file name, content, content type)."""
    body = b""
    for name, value in fields:
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"'
        if isinstance(value, str):
            content = value
        else:
            file_name, content, content_type = value
            head += f'; filename="{file_name}"\r\nContent-Type: {content_type}'
        body += as_bytes(head, "\r\n\r\n", content, "\r\n")
    return body + f"--{boundary}--\r\n".encode()


def from_base64(text: str) -> bytes:
    """Decode base64 in either alphabet, with or without padding."""
    return base64.urlsafe_b64decode(text.replace("+", "-").replace("/", "_") + "==")


def escaped(text: str) -> str:
    return quote(text, safe="")


def to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def unescape_html(text: str) -> str:
    return html.unescape(text)


def digest(value: str | bytes, algorithm: str, encoding: str) -> str:
    if algorithm == "crc32":
        raw = zlib.crc32(as_bytes(value)).to_bytes(4, "big")
    else:
        raw = hashlib.new(algorithm, as_bytes(value)).digest()
    by_encoding = {
        "hex": raw.hex(),
        "HEX": raw.hex().upper(),
        "base64": base64.b64encode(raw).decode(),
        "base64_unpadded": base64.b64encode(raw).decode().rstrip("="),
        "base64url": base64.urlsafe_b64encode(raw).decode().rstrip("="),
        "base64url_padded": base64.urlsafe_b64encode(raw).decode(),
    }
    return by_encoding[encoding]


def new_uuid() -> str:
    return str(uuid.uuid4())


def random_text(length: int, letters: str) -> str:
    """Return random characters of a class such as `0-9a-f`."""
    all_ascii = bytes(range(128)).decode()
    alphabet = re.findall(f"[{letters}]", all_ascii)
    return "".join(secrets.choice(alphabet) for _ in range(length))


def epoch(digits: int) -> str:
    """Return the time since 1970 in so many digits: 10 for seconds, 13 for milliseconds."""
    return str(time.time_ns()).ljust(digits, "0")[:digits]


def utc_time(layout: str) -> str:
    """Return the time in a layout of %Y, %m, %d, %H, %M, %S and, for milliseconds, %L."""
    now = datetime.now(UTC)
    return now.strftime(layout.replace("%L", f"{now.microsecond // 1000:03}"))


def http_date() -> str:
    return formatdate(usegmt=True)
