"""What generated programs are made of. Each gets a copy of the parts that it uses, so only the standard library may
be imported here, and a comment must stand inside what it is about."""

import base64
import hashlib
import html
import http.client
import http.cookiejar
import json
import os
import re
import secrets  # noqa: F401
import socket
import ssl
import sys
import time  # noqa: F401
import uuid  # noqa: F401
import zlib
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit  # noqa: F401
from urllib.request import Request

HOSTS = dict(pair.split("=", 1) for pair in os.environ.get("HOSTS", "").split(",") if pair)
HEADERS = {"accept-encoding": "gzip, deflate"}
JAR = http.cookiejar.CookieJar()


class Reply(NamedTuple):
    headers: http.client.HTTPMessage
    body: bytes
    text: str


def send(method: str, url: str, expect: int, headers: Any = None, body: str | bytes | None = None) -> Reply:
    """One request, with the jar's cookies. Redirects are steps of their own."""
    request, named = Request(url, method=method), urlsplit(url)
    JAR.add_cookie_header(request)
    target = urlsplit(HOSTS.get(named.netloc) or HOSTS.get(named.hostname or "") or HOSTS.get("*") or url)
    connection = http.client.HTTPConnection(named.netloc)
    connection.sock = socket.create_connection(
        (target.hostname, target.port or (443 if target.scheme == "https" else 80)), 30
    )
    if target.scheme == "https":
        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default rejects many private authorities
        connection.sock = context.wrap_socket(connection.sock, server_hostname=named.hostname)
    headers = {"host": named.netloc, **HEADERS, **(headers or {})}
    if cookies := "; ".join(filter(None, (request.get_header("Cookie"), headers.get("cookie")))):
        headers["cookie"] = cookies
    payload = body.encode() if isinstance(body, str) else body
    connection.request(
        method, request.selector, payload, {name: str(value).encode() for name, value in headers.items()}
    )
    with connection.getresponse() as response:
        JAR.extract_cookies(response, request)
        data = response.read()
    if data and response.headers["Content-Encoding"] in ("gzip", "deflate"):
        data = zlib.decompress(data, zlib.MAX_WBITS | 32)
    print(response.status, method, named.netloc + named.path, file=sys.stderr)
    if expect and response.status != expect:
        sys.exit(f"The capture had status {expect} here. The response starts: {data[:300]!r}")
    return Reply(response.headers, data, data.decode(response.headers.get_content_charset("utf-8"), "replace"))


def print_utf8(text: str) -> None:
    """Unlike print, this depends on no code page and leaves line ends as they are."""
    sys.stdout.buffer.write(text.encode("utf-8", "replace") + b"\n")


def given(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"Set {name} in the environment.")


def escaped(value: Any) -> str:
    return quote(str(value), safe="")


def cookie(reply: Reply, name: str) -> str:
    pairs = (line.split(";")[0].partition("=") for line in reply.headers.get_all("Set-Cookie", []))
    return {key.strip(): unquote(value.strip()) for key, _, value in pairs}[name]


def parameter(text: str, name: str) -> str:
    """From a URL's query or fragment, or from a form."""
    return dict(parse_qsl(re.sub("[?#]", "&", text)))[name]


class Number(str):
    """A JSON number as it is written. A float would round it."""


def json_in(text: str) -> Any:
    """Past any guard or callback before it."""
    decoder = json.JSONDecoder(parse_float=Number, parse_int=Number)
    return decoder.raw_decode(re.sub(r'^(?:\)\]\}.)?[^\[{"]*(?=[\[{"])', "", text))[0]


def json_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return str(value) if isinstance(value, Number) else json.dumps(value)


def from_base64(text: str) -> bytes:
    return base64.urlsafe_b64decode(text.replace("+", "-").replace("/", "_") + "==")


def to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def digest(value: Any, algorithm: str, encoding: str) -> str:
    raw = hashlib.new(algorithm, str(value).encode()).digest()
    spellings = {
        "hex": raw.hex(),
        "HEX": raw.hex().upper(),
        "base64": base64.b64encode(raw).decode(),
        "base64url": base64.urlsafe_b64encode(raw).decode().rstrip("="),
    }
    return spellings[encoding]


def in_html(page: str, tag: str, attribute: str, where: Any = None) -> list[str]:
    """That attribute, or without one the text, of each such element that has the attributes in `where`."""
    found: list[str] = []

    class Parser(HTMLParser):
        wants_text = False

        def handle_starttag(self, name: str, attrs: list[tuple[str, str | None]]) -> None:
            fits = name == tag and (where or {}).items() <= dict(attrs).items()
            self.wants_text = fits and not attribute
            found.extend(value for key, value in attrs if fits and key == attribute and value)

        def handle_data(self, data: str) -> None:
            if self.wants_text and data.strip():
                found.append(data.strip())
            self.wants_text = False

    Parser().feed(page + "<end>")
    return found


def assigned(script: str, name: str) -> list[str]:
    values = re.findall(rf"""(?<![\w$-]){re.escape(name)}["']?\]?\s*[:=]\s*["'`]?([^"'`\s]+)""", script)
    return [json.loads(f'"{value}"') for value in values]


def between(text: str, before: str, after: str) -> str:
    rest = text[text.index(before) + len(before) :]
    return rest[: rest.index(after)] if after else rest


def unescape_html(text: str) -> str:
    return html.unescape(text)


def events(stream: str) -> list[str]:
    blocks = (block for block in stream.replace("\r", "").split("\n\n") if re.search(r"^\w", block, re.MULTILINE))
    return ["\n".join(re.findall(r"^data: ?(.*)", block, re.MULTILINE)) for block in blocks]


def grpc_messages(body: bytes) -> list[bytes]:
    messages = []
    while body:
        end = 5 + int.from_bytes(body[1:5], "big")
        messages.append(zlib.decompress(body[5:end], zlib.MAX_WBITS | 32) if body[0] & 1 else body[5:end])
        body = body[end:]
    return messages


def protobuf(message: bytes, number: int) -> list[Any]:
    """Each value of that field: bytes or a number."""
    data, values = iter(message), []

    def varint() -> int:
        byte = next(data, 0)
        return byte & 0x7F | (varint() << 7 if byte & 0x80 else 0)

    while key := varint():
        field, wire_type = key >> 3, key & 7
        if wire_type == 2:
            value: Any = bytes(next(data) for _ in range(varint()))
        elif size := {1: 8, 5: 4}.get(wire_type):
            value = int.from_bytes(bytes(next(data) for _ in range(size)), "little")
        else:
            value = varint()
        if field == number:
            values.append(value)
    return values
