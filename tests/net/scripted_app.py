"""An ASGI app whose response is spelt out in the query."""

from urllib.parse import parse_qs, urlencode

RECEIVED = []
GRPC_MESSAGE = b"\x00\x00\x00\x00\x02\x08\x01"


async def scripted_app(scope, receive, send):
    """The query says what to answer: `to` redirects, `set` sets cookies, and `grpc` is the status in the trailers."""
    while (await receive()).get("more_body"):
        pass
    RECEIVED.append({"path": scope["raw_path"].decode(), "cookie": dict(scope["headers"]).get(b"cookie", b"").decode()})
    query = parse_qs(scope["query_string"])
    headers = [(b"set-cookie", value) for value in query.get(b"set", [])]
    headers += [(b"location", value) for value in query.get(b"to", [])]
    status = 302 if b"to" in query else 200
    is_grpc = b"grpc" in query
    if is_grpc:
        headers.append((b"content-type", b"application/grpc"))
    await send({"type": "http.response.start", "status": status, "headers": headers, "trailers": is_grpc})
    await send({"type": "http.response.body", "body": GRPC_MESSAGE if is_grpc else b"ok"})
    if is_grpc:
        trailers = [(b"grpc-status", query[b"grpc"][0]), (b"grpc-message", b"no%20order")]
        await send({"type": "http.response.trailers", "headers": trailers})


def redirect(path, to, *cookies):
    return f"{path}?{urlencode({'to': to, 'set': cookies}, doseq=True)}"
