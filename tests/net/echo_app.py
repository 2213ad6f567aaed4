"""An ASGI app that echoes a request as JSON. A few paths redirect or misbehave instead."""

import asyncio
import gzip

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from tests.support.files import SESSION_HAR, entry, write_har

SEEN = []


async def app(scope, receive, send):
    request = Request(scope, receive)
    SEEN.append(request.url.path)

    async def endless(pause):
        while True:
            yield bytes(1 if pause else 1 << 20)
            await asyncio.sleep(pause)

    echo = {
        "method": request.method,
        "query": request.url.query,
        "version": scope["http_version"],
        "body": (await request.body()).decode(),
    }
    routes = {
        "/redirect": lambda: RedirectResponse(request.query_params["to"], 302, {"set-cookie": "hop=1"}),
        "/logout": lambda: RedirectResponse("/next", 302, {"set-cookie": "sid=deleted; Max-Age=0"}),
        "/endless": lambda: StreamingResponse(endless(0)),
        "/drip": lambda: StreamingResponse(endless(0.05)),
        "/login": lambda: Response(gzip.compress(b'{"token": "fresh-secret-1"}'), headers={"content-encoding": "gzip"}),
        "/session.har": lambda: Response(SESSION_HAR.read_bytes()),
    }
    await routes.get(request.url.path, lambda: JSONResponse({**echo, "headers": dict(request.headers)}))()(
        scope, receive, send
    )


def echoed(reply):
    return reply["response"]["body"]["content"]


def captured(tmp_path, url, version="HTTP/1.1", **details):
    made = entry(url, **details)
    made["response"]["httpVersion"] = version
    return write_har(tmp_path, made)
