"""A shop and its identity provider, as one ASGI app that logs what it gives and takes.

`give` notes a value as it goes into a response. `take` reads a named place in the
request, fails unless the value is there, and notes it. The truth is this log.
"""

import asyncio
import base64
import gzip
import json
import re
import zlib
from pathlib import Path
from urllib.parse import quote, unquote

import brotli
from starlette.requests import Request

from capsift.codecs.compression import zstd
from lab.values import DIGESTS

HOSTS = SHOP, IDP, API, PUSH = "shop.test", "id.test", "api.shop.test", "push.shop.test"
COMPRESS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
CLIENT = Path(__file__).with_name("client.js").read_bytes()
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
HEAD = '<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">'
ROUTES = []


class Exchange:
    def __init__(self, values, scope):
        self.values, self.scope = values, scope
        self.headers = {k.decode(): v.decode() for k, v in scope["headers"]}
        self.method, self.host = scope.get("method", "GET"), self.headers["host"]
        self.path, self.query = scope["raw_path"].decode(), scope["query_string"].decode()
        self.scheme = "https" if scope["scheme"] in ("https", "wss") else "http"
        self.sent, self.body, self.wire_body = b"", b"", b""  # request body; response body, decoded and as sent
        self.status, self.out, self.encoding, self.delay = 200, [], None, 0
        self.notes, self.messages, self.done = [], [], False

    def note(self, name, side, where, transform="none", wire=None, incidental=False):
        value = self.values[name].value
        self.notes.append(
            {
                "name": name,
                "side": side,
                "where": where,
                "transform": transform,
                "wire": wire or value,
                "incidental": incidental,
            }
        )
        if value.startswith("eyJ"):  # the user id rides inside every JWT
            first = where == "json:access_token" and name == "access_token"
            self.note("user_id", side, where + "|jwt:sub", "jwt-claim", value, not first)
        if name == "pkce_challenge":  # stands for the verifier, which is only sent later
            self.note("pkce_verifier", side, where, "sha256-base64url", value, incidental)
        return wire or value

    def give(self, name, where, transform="none", wire=None):
        return self.note(name, "response", where, transform, wire)

    def take(self, where, name, transform="none"):
        kind, key = where.split(":")
        if kind == "json":
            got = json.loads(self.sent)
            for part in key.split("."):
                got = got[part]
        elif kind == "path":
            got = self.path.split("/")[int(key)]
        else:
            got = {
                "header": self.headers,
                "query": self.request.query_params,
                "form": self.form,
                "multipart": self.form,
            }[kind][key]
        value = self.values[name].value
        wire = DIGESTS.get(transform, str)(value)
        assert str(got).removeprefix("Bearer ").strip('"') == wire, (self.path, where, got)
        if kind in ("query", "form") and quote(wire, safe="") != wire:
            transform, wire = "url", quote(wire, safe="")
        self.note(name, "request", where, transform, wire, incidental=self.method == "OPTIONS")

    def take_ambient(self):
        """What the browser attaches by itself: cookies and the referring URL."""
        for key, raw in re.findall(r"([^=; ]+)=([^;]*)", self.headers.get("cookie", "")):
            name = next(n for n, v in self.values.items() if v.value == unquote(raw))
            self.note(name, "request", f"cookie:{key}", "none" if raw == unquote(raw) else "url", raw)
        for name, v in self.values.items():
            if v.value in self.headers.get("referer", ""):
                self.note(name, "request", "header:referer", incidental=True)

    def cookie(self, key, name, attributes="; HttpOnly"):
        if name is None:
            self.out.append(("set-cookie", f"{key}=; Path=/; Max-Age=0"))
            return
        raw = quote(self.values[name].value, safe="")
        self.give(name, f"set-cookie:{key}", "url" if "%" in raw else "none", raw)
        self.out.append(("set-cookie", f"{key}={raw}; Path=/; SameSite=Lax{attributes}"))

    def redirect(self, url, **params):
        query = "&".join(f"{k}={self.give(n, f'header:location|query:{k}')}" for k, n in params.items())
        self.status = 302
        self.out.append(("location", f"{self.scheme}://{url}?{query}"))

    def fill(self, node, path=""):
        """Replace each "$name" (text) or "#name" (number) in a JSON reply, noting where."""
        if isinstance(node, dict):
            return {k: self.fill(v, f"{path}.{k}".lstrip(".")) for k, v in node.items()}
        if isinstance(node, list):
            return [self.fill(v, f"{path}[{i}]") for i, v in enumerate(node)]
        if isinstance(node, str) and node[0] in "$#":
            return (int if node[0] == "#" else str)(self.give(node[1:], f"json:{path}"))
        return node

    def reply(self, body, content_type="application/json"):
        if isinstance(body, dict):
            body = json.dumps(self.fill(body), ensure_ascii=False)
        self.body = body.encode() if isinstance(body, str) else body
        self.out.append(("content-type", content_type))

    def html(self, body):
        self.reply(HEAD + body, "text/html; charset=utf-8")


def route(line, takes=None, reply=None, **settings):
    """`line` is "METHOD host/path"; {name} or {name|digest} in the path is a planted value."""
    method, host, path = re.match(r"(\S+) ([^/]+)(.*)", line).groups()
    entry = {
        "method": method,
        "host": host,
        "path": path,
        "takes": takes or {},
        "reply": reply,
        "settings": settings,
        "handler": None,
    }
    ROUTES.append(entry)
    return lambda handler: entry.update(handler=handler)


def proto(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def grpc_frame(data, flags=0):
    return bytes([flags]) + len(data).to_bytes(4, "big") + data


OK = {"ok": True}
XSRF = {"header:x-xsrf-token": "xsrf"}
BEARER = {"header:authorization": "access_token"}


@route("GET shop.test/")
def _(x):
    x.cookie("sid", "session_guest")
    x.cookie("XSRF-TOKEN", "xsrf", "")
    x.html(
        f'<meta name="csrf-token" content="{x.give("csrf_meta", "html:meta[name=csrf-token]")}"><title>小店</title>'
        '<link rel="stylesheet" href="/static/site.css"><img src="/static/logo.png"><h1>欢迎光临</h1>'
        f"<script>window.CONFIG = {{locale: \"zh-CN\", apiKey: '{x.give('script_key', 'html:script')}'}};</script>"
        '<script src="/static/home.js"></script>'
    )


route("GET shop.test/static/site.css")(lambda x: x.reply("h1 { color: teal }", "text/css"))
route("GET shop.test/static/logo.png")(lambda x: x.reply(PNG, "image/png"))
route("GET shop.test/static/home.js")(lambda x: x.reply(CLIENT, "text/javascript"))
route("GET shop.test/static/app.js", encoding="gzip")(lambda x: x.reply(CLIENT, "text/javascript"))
route("POST shop.test/api/consent", {"header:x-csrf-token": "csrf_meta"}, OK)
route("GET shop.test/api/notices", {"query:key": "script_key"}, {"parcel": "$parcel_no"})

# Login: authorization code with PKCE.
route("GET shop.test/auth/start", {"query:code_challenge": "pkce_challenge"})(
    lambda x: x.redirect("id.test/authorize", state="oauth_state", code_challenge="pkce_challenge")
)


@route("GET id.test/authorize", {"query:state": "oauth_state", "query:code_challenge": "pkce_challenge"})
def _(x):
    x.cookie("login_tx", "login_cookie")
    token = x.give(
        "csrf_form", "html:input[name=_csrf]", "html-entity", x.values["csrf_form"].value.replace("+", "&#x2B;")
    )
    x.html(
        f'<form method="post" action="/login"><input type="hidden" name="_csrf" value="{token}">'
        '<input name="username"><input name="password" type="password"><button>登录</button></form>'
    )


@route("POST id.test/login", {"form:_csrf": "csrf_form", "form:username": "username", "form:password": "password"})
def _(x):
    x.cookie("login_tx", None)
    x.redirect("shop.test/callback", code="oauth_code", state="oauth_state")


route("GET shop.test/callback", {"query:code": "oauth_code", "query:state": "oauth_state"})(
    lambda x: x.html('<script src="/static/app.js"></script>')
)
route(
    "POST id.test/token",
    {"form:code": "oauth_code", "form:code_verifier": "pkce_verifier"},
    {"access_token": "$access_token", "token_type": "Bearer", "refresh_token": "$refresh_token"},
)
route("POST shop.test/auth/session", {"json:state": "oauth_state", **BEARER, **XSRF}, OK)(
    lambda x: x.cookie("sid", "session_user")
)


@route("GET api.shop.test/v1/users/{user_id}/profile", BEARER)
def _(x):
    prefs = {"wishlist": {"id": x.give("wishlist_id", "json:prefs|json:wishlist.id")}}
    x.reply({"email": "$email", "prefs": json.dumps(prefs)})


route("GET api.shop.test/v1/wishlists/{wishlist_id}", BEARER, {"items": []})
route("GET shop.test/avatars/{email|sha256-hex}")(lambda x: x.reply(PNG, "image/png"))
route(
    "GET shop.test/api/catalog",
    encoding="gzip",
    reply={"items": [{"id": "#product_id", "name": "$product_name", "price": 25}], "next": "$cursor"},
)
route("GET shop.test/api/catalog/more", {"query:cursor": "cursor"}, {"items": [], "coupon": "$coupon"}, encoding="br")
route("GET shop.test/api/products/{product_id}", reply={"variants": [{"sku": "$sku"}]}, encoding="zstd")
route("GET shop.test/api/search", {"query:q": "product_name"}, {"hits": 1})
route("GET shop.test/api/parcels/{parcel_no}", reply={"state": "运输中"})
route("GET shop.test/api/cart", reply={"lines": []})(
    lambda x: x.out.append(("etag", f'"{x.give("etag", "header:etag")}"'))
)
route("HEAD shop.test/api/cart", {"header:if-none-match": "etag"}, status=304)
route("PUT shop.test/api/cart", {"header:if-match": "etag", "json:sku": "sku", "json:coupon": "coupon", **XSRF}, OK)


@route("GET shop.test/api/downloads")
def _(x):
    def escaped(name):
        wire = json.dumps(x.values[name].value)[1:-1].replace("/", "\\/").replace("=", "\\u003d")
        return x.give(name, f"json:{name}", "json-escape", wire)

    x.reply(f'{{"file_key":"{escaped("file_key")}","city":"{escaped("city")}"}}')


route("POST shop.test/api/downloads/sign", {"json:key": "file_key"}, OK)
route("GET shop.test/legacy/branches", {"query:city": "city"})(
    lambda x: x.reply(f"<li>{x.give('branch_name', 'html:li', 'gbk')}</li>".encode("gbk"), "text/html; charset=gbk")
)
route("POST shop.test/api/pickup", {"json:branch": "branch_name"}, OK)


@route("GET shop.test/legacy/invoices", reply={"invoices": []})
def _(x):
    wire = x.headers["authorization"].removeprefix("Basic ")
    for name, got in zip(("username", "password"), base64.b64decode(wire).decode().split(":"), strict=False):
        assert got == x.values[name].value
        x.note(name, "request", "header:authorization", "basic", wire)


route("GET shop.test/api/challenge", {"header:x-device-key": "device_key"}, {"nonce": "$nonce"})
route("POST shop.test/api/challenge/answer", reply=OK)(lambda x: x.take("header:x-sign", "nonce", "md5-hex"))
route("POST shop.test/api/uploads", reply={"upload_id": "$upload_id"}, status=201)
route("POST shop.test/api/uploads/meta", {"multipart:upload_id": "upload_id"}, OK)
route("POST shop.test/api/uploads/file", {"multipart:upload_id": "upload_id"}, OK)
route("POST shop.test/api/checkout", XSRF, {"checkout": {"id": "$checkout_id"}})
route(
    "POST shop.test/graphql",
    {"json:variables.input.checkoutId": "checkout_id"},
    {"data": {"pay": {"secret": "$payment_secret"}}},
)
route("GET shop.test/api/stock")(
    lambda x: x.reply(
        b"\x08\x96\x01" + proto(2, proto(1, x.give("stock_token", "protobuf:2.1").encode())), "application/x-protobuf"
    )
)
route("POST shop.test/shop.Shipping/Quote", {"header:x-stock-token": "stock_token"})(
    lambda x: x.reply(
        grpc_frame(proto(1, x.give("quote_id", "grpc-web:1").encode()) + b"\x10\xe8\x07")
        + grpc_frame(b"grpc-status:0\r\n", 0x80),
        "application/grpc-web+proto",
    )
)
route(
    "POST shop.test/api/orders",
    {
        "header:idempotency-key": "order_key",
        "header:x-quote-id": "quote_id",
        "json:payment": "payment_secret",
        "json:product": "product_id",
    },
    {"key": "$order_key", "state": "new"},
    status=201,
)
route("GET shop.test/api/orders/{order_key}", reply={"state": "paid"})
route("GET shop.test/api/events")(
    lambda x: x.reply(
        f': hello\n\nevent: ping\ndata: 1\n\nevent: job\ndata: {{"job":"{x.give("job_id", "sse:1|json:job")}"}}\n\n',
        "text/event-stream",
    )
)
route("GET shop.test/api/jobs/{job_id}", reply={"done": True})
route("POST shop.test/api/chat/ticket", reply={"ticket": "$ws_ticket"})
route("GET shop.test/api/rooms/{room_id}", reply={"members": 2})
route("GET shop.test/api/recommendations", reply={"error": "ranking backend unavailable"}, status=500)
route("GET shop.test/api/report", reply={"rows": 0}, delay=1.5)
route("GET api.shop.test/v1/points", BEARER, {"error": "token_expired"}, status=401)
route("POST id.test/token/refresh", {"form:refresh_token": "refresh_token"}, {"access_token": "$access_token_2"})
route("GET api.shop.test/v1/points/balance", {"header:authorization": "access_token_2"}, {"points": 12})
route("POST shop.test/auth/logout", XSRF, status=204)(lambda x: x.cookie("sid", None))
route("GET shop.test/api/whoami", reply={"error": "no_session"}, status=401)


def dispatch(x):
    for r in ROUTES:
        slots = {i: (s[1:-1] + "|none").split("|")[:2] for i, s in enumerate(r["path"].split("/")) if s.startswith("{")}
        pattern = re.sub(r"{.*?}", "[^/]+", r["path"])
        if x.host == r["host"] and x.method in (r["method"], "OPTIONS") and re.fullmatch(pattern, x.path):
            break
    else:
        raise LookupError(f"no route for {x.method} {x.host}{x.path}")
    for i, (name, transform) in slots.items():
        x.take(f"path:{i}", name, transform)
    if x.host != SHOP and "origin" in x.headers:
        x.out += [
            ("access-control-allow-origin", x.headers["origin"]),
            ("access-control-allow-headers", "authorization"),
        ]
    if x.method == "OPTIONS":
        x.status = 204
        return
    for where, name in r["takes"].items():
        x.take(where, name)
    vars(x).update(r["settings"])
    if r["reply"]:
        x.reply(r["reply"])
    if r["handler"]:
        r["handler"](x)


async def serve_http(x, receive, send):
    x.request = Request(x.scope, receive)
    x.sent = await x.request.body()
    x.form = await x.request.form()
    dispatch(x)
    if x.encoding and x.encoding not in x.headers["accept-encoding"]:  # no br or zstd without TLS
        x.encoding = "deflate" if x.encoding == "zstd" else "gzip"
    x.wire_body = COMPRESS.get(x.encoding, bytes)(x.body)
    events = ("content-type", "text/event-stream") in x.out
    if x.encoding:
        x.out.append(("content-encoding", x.encoding))
    elif not events and x.status not in (204, 304):  # the rest go chunked on HTTP/1.1
        x.out.append(("content-length", str(len(x.body))))
    await asyncio.sleep(x.delay)
    await send(
        {"type": "http.response.start", "status": x.status, "headers": [(k.encode(), v.encode()) for k, v in x.out]}
    )
    *chunks, last = re.findall(rb"(?s).+?\n\n", x.wire_body) if events else [x.wire_body]
    for chunk in chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await asyncio.sleep(0.05)
    await send({"type": "http.response.body", "body": last})


async def serve_websocket(x, receive, send):
    await receive()
    await send({"type": "websocket.accept"})
    x.status = 101
    hello = (await receive())["text"]
    assert json.loads(hello)["ticket"] == x.note("ws_ticket", "request", "ws:0|json:ticket")
    welcome = json.dumps({"type": "welcome", "room": x.give("room_id", "ws:1|json:room")})
    await send({"type": "websocket.send", "text": welcome})
    x.messages = [{"side": "request", "text": hello}, {"side": "response", "text": welcome}]
    await receive()


def make_app(values, log):
    async def app(scope, receive, send):
        if scope["type"] != "lifespan":
            log.append(x := Exchange(values, scope))
            x.take_ambient()
            await (serve_http if scope["type"] == "http" else serve_websocket)(x, receive, send)
            x.done = True

    return app
