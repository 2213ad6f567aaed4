"""Real servers on loopback, each in a thread."""

import asyncio
import socket
import threading
from contextlib import contextmanager


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(app, certificate=None):
    """Serve an ASGI app over HTTP/1.1 and HTTP/2, and give its port. `certificate` is a PEM file with the key."""
    from hypercorn.asyncio import serve
    from hypercorn.config import Config

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel = "CRITICAL"
    config.graceful_timeout = 0.1
    if certificate:
        config.certfile = str(certificate)
        config.keyfile = str(certificate)
    stop = threading.Event()

    async def without_lifespan(scope, receive, send):
        if scope["type"] != "lifespan":
            await app(scope, receive, send)

    def run():
        asyncio.run(serve(without_lifespan, config, shutdown_trigger=lambda: asyncio.to_thread(stop.wait)))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield port
    finally:
        stop.set()
        thread.join(5)
