"""What a placement is written with.

    Placement("ini file", PASSWORD, get("/app.ini", "[db]\\nuser = «shop»\\npassword = §\\n"))

In any text of an exchange, § stands for the secret, and «...» marks an ordinary value that must stay readable.
Each placement gets a host of its own, which HOST stands for. The secret is a text, or one of the makers below.
"""

import base64
import json
import random
import re
import string
from dataclasses import dataclass, field
from urllib.parse import urlencode

SECRET_MARK = "§"
ORDINARY_MARK = re.compile("«(.*?)»")
HOST = "own-host.test"
HTML, XML, JSON, SCRIPT = "text/html; charset=utf-8", "text/xml", "application/json", "application/javascript"
BASE62 = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
BOUNDARY = "----FormBoundary7"
WORD_LIST = """amber badger candle dolphin ember falcon garden harbor island jungle kettle lantern meadow nectar orchard
pepper quartz raven saddle timber umbrella velvet walnut yellow zebra anchor basket cactus dragon engine forest ginger
hammer ivory jacket kitten lemon marble noodle oyster pencil rabbit silver tunnel valley window""".split()


def characters(rng, alphabet, count):
    return "".join(rng.choices(alphabet, k=count))


def _syllables(rng, count):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(count))


# None of these is long and random enough to be hidden for its looks.
MAKERS = {
    "password": lambda rng: f"{_syllables(rng, 4).title()}{rng.randrange(10, 100)}!",
    "plain password": lambda rng: f"{_syllables(rng, 4).title()}{rng.randrange(100, 1000)}",
    "letters": lambda rng: "".join(rng.sample(WORD_LIST, 3)),
    "name": lambda rng: _syllables(rng, 4).title(),
    "words": lambda rng: " ".join(rng.sample(WORD_LIST, 4)),
    "twelve words": lambda rng: " ".join(rng.sample(WORD_LIST, 12)),
    "code": lambda rng: str(rng.randrange(100_000, 1_000_000)),
    "token": lambda rng: f"{rng.choice('abcdef')}{rng.randrange(10)}{characters(rng, HEX, 8)}",
    "key": lambda rng: f"{_syllables(rng, 1)}{rng.randrange(10)}{characters(rng, BASE62, 13)}",
}
PASSWORD, PLAIN_PASSWORD, LETTERS, NAME, WORDS, TWELVE_WORDS, CODE, TOKEN, KEY = MAKERS.values()


class Form(dict):
    """A body that is sent URL-encoded."""


class Multipart(dict):
    """A body that is sent as multipart/form-data."""


@dataclass
class Base64:
    """A text that is sent in base64, after a prefix."""

    text: str
    prefix: str = ""


@dataclass
class Exchange:
    """A body is a text, a Form, a Multipart, or data for JSON. `messages` are WebSocket texts that the client sends."""

    method: str
    path: str
    send: object = None
    reply: object = None
    reply_type: str = ""
    send_type: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    reply_headers: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)


def get(path, reply="ok", reply_type="", **more):
    return Exchange("GET", path, None, reply, reply_type, **more)


def post(path, send, reply=None, method="POST", **more):
    return Exchange(method, path, send, reply or {"ok": True}, **more)


def page(path, body):
    return get(path, f"<!doctype html><html><head><title>Portal</title></head><body>{body}</body></html>", HTML)


class Placement:
    """`beside` names the field of a secret that is too short to be looked for everywhere.

    `by_format` says that the value alone shows it to be a secret.
    """

    def __init__(self, name, secret, *exchanges, beside="", by_format=False):
        self.name, self.beside, self.by_format = name, beside, by_format
        rng = random.Random(name)
        self.secret = secret(rng) if callable(secret) else secret
        self.host = f"www.{_syllables(rng, 4)}.test"
        self.ordinary = set()
        self.entries = [self._entry(exchange) for exchange in exchanges]

    def _filled(self, value):
        if isinstance(value, Base64):
            return value.prefix + base64.b64encode(self._filled(value.text).encode()).decode()
        if isinstance(value, dict):
            return type(value)({self._filled(name): self._filled(item) for name, item in value.items()})
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, str):
            return value
        self.ordinary.update(ORDINARY_MARK.findall(value))
        return ORDINARY_MARK.sub(r"\1", value).replace(HOST, self.host).replace(SECRET_MARK, self.secret)

    def _content(self, body, media_type):
        body = self._filled(body)
        if isinstance(body, Form):
            return {"mimeType": "application/x-www-form-urlencoded", "text": urlencode(body)}
        if isinstance(body, Multipart):
            part = '--{}\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
            parts = "".join(part.format(BOUNDARY, name, value) for name, value in body.items())
            return {"mimeType": f"multipart/form-data; boundary={BOUNDARY}", "text": f"{parts}--{BOUNDARY}--\r\n"}
        if isinstance(body, str):
            return {"mimeType": media_type or "text/plain; charset=utf-8", "text": body}
        return {"mimeType": media_type or JSON, "text": json.dumps(body, ensure_ascii=False)}

    def _headers(self, headers, content):
        headers = self._filled(headers)
        if content:
            headers["Content-Type"] = content["mimeType"]
        return [{"name": name, "value": value} for name, value in headers.items()]

    def _entry(self, exchange):
        request = {"method": exchange.method, "url": f"https://{self.host}{self._filled(exchange.path)}"}
        if exchange.send is not None:
            request["postData"] = self._content(exchange.send, exchange.send_type)
        request["headers"] = self._headers(exchange.headers, request.get("postData"))
        content = self._content(exchange.reply, exchange.reply_type)
        response = {"status": exchange.status, "httpVersion": "HTTP/1.1", "content": content}
        response["headers"] = self._headers(exchange.reply_headers, content)
        entry = {"time": 10, "request": request, "response": response, "timings": {"send": 0, "wait": 10, "receive": 0}}
        if exchange.messages:
            texts = self._filled(exchange.messages)
            entry["_webSocketMessages"] = [{"type": "send", "time": 1, "opcode": 1, "data": text} for text in texts]
        return entry
