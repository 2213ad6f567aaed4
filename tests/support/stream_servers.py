"""Servers whose replies cannot end before the client has seen their start. Whatever holds a stream back deadlocks."""

import asyncio
import hashlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from wsproto import ConnectionType, WSConnection, events

BLOCK = bytes(range(256)) * 256


class StreamingApp:
    """An ASGI app. `release` lets a held reply end, and `has_first_chunk` tells that an upload has begun."""

    def __init__(self):
        self.release = threading.Event()
        self.has_first_chunk = threading.Event()
        self.blocks_sent = 0

    async def __call__(self, scope, receive, send):
        if scope["type"] == "websocket":
            await self._echo_messages(receive, send)
        elif scope["path"] == "/upload":
            await self._digest_upload(scope, receive, send)
        elif scope["path"] == "/blocks":
            await self._send_blocks(int(scope["query_string"]), send)
        else:
            await self._send_in_two_parts(scope["query_string"], send)

    async def _send_in_two_parts(self, content_type, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", content_type)]})
        await send({"type": "http.response.body", "body": b'["first",', "more_body": True})
        await asyncio.to_thread(self.release.wait, 60)
        await send({"type": "http.response.body", "body": b'"second"]'})

    async def _send_blocks(self, count, send):
        headers = [(b"content-length", b"%d" % (count * len(BLOCK)))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        for _ in range(count):
            await send({"type": "http.response.body", "body": BLOCK, "more_body": True})
            self.blocks_sent += 1
        await send({"type": "http.response.body"})

    async def _digest_upload(self, scope, receive, send):
        digest = hashlib.sha256()
        has_more = True
        while has_more:
            event = await receive()
            digest.update(event.get("body", b""))
            has_more = event.get("more_body", False)
            self.has_first_chunk.set()
        body = json.dumps({"sha256": digest.hexdigest(), "version": scope["http_version"]}).encode()
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": body})

    async def _echo_messages(self, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        while (event := await receive())["type"] == "websocket.receive":
            await send({"type": "websocket.send", "text": event["text"].upper()})


class WebSocketClient:
    def __init__(self, channel, host, path):
        self._channel = channel
        self._protocol = WSConnection(ConnectionType.CLIENT)
        channel.sendall(self._protocol.send(events.Request(host, path)))
        self.handshake = self.next_event()

    def next_event(self):
        while True:
            for event in self._protocol.events():
                return event
            self._protocol.receive_data(self._channel.recv(65536) or None)

    def send(self, text):
        self._channel.sendall(self._protocol.send(events.TextMessage(text)))

    def receive(self):
        parts = [self.next_event()]
        while not parts[-1].message_finished:
            parts.append(self.next_event())
        return "".join(part.data for part in parts)

    def close(self):
        """Return the code with which the other side answers the close."""
        self._channel.sendall(self._protocol.send(events.CloseConnection(1000)))
        return self.next_event().code


@contextmanager
def websocket(address, path, proxy=""):
    """A WebSocket to HOST:PORT, through a tunnel of the proxy if one is given."""
    host, port = (proxy or address).split(":")
    with socket.create_connection((host, int(port)), 60) as channel:
        if proxy:
            channel.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n".encode())
            assert b" 200 " in channel.recv(4096)
        yield WebSocketClient(channel, address, path)


class GrpcService:
    """A method of each of gRPC's four kinds, on raw bytes, and one that fails while its client still sends."""

    def __init__(self):
        self.release = threading.Event()
        self.has_first_message = threading.Event()

    def unary(self, request, context):
        context.set_trailing_metadata([("cost", "7")])
        return request.upper()

    def server_stream(self, request, context):
        yield b"first"
        self.release.wait(60)
        yield b"second"

    def client_stream(self, requests, context):
        first = next(requests)
        self.has_first_message.set()
        return b"+".join([first, *requests])

    def both_ways(self, requests, context):
        for request in requests:
            yield request.upper()

    def refuse(self, requests, context):
        yield next(requests)
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "no more")

    def handler(self):
        methods = {
            "Unary": grpc.unary_unary_rpc_method_handler(self.unary),
            "ServerStream": grpc.unary_stream_rpc_method_handler(self.server_stream),
            "ClientStream": grpc.stream_unary_rpc_method_handler(self.client_stream),
            "BothWays": grpc.stream_stream_rpc_method_handler(self.both_ways),
            "Refuse": grpc.stream_stream_rpc_method_handler(self.refuse),
        }
        return grpc.method_handlers_generic_handler("test.Streams", methods)


@contextmanager
def grpc_service(authority=None):
    """`authority` is a trustme CA; without one the service speaks cleartext. It has an `address`."""
    service = GrpcService()
    # With probing, the server's window grows with the machine's speed, and so does what it buffers.
    server = grpc.server(ThreadPoolExecutor(4), [service.handler()], options=[("grpc.http2.bdp_probe", 0)])
    if authority:
        issued = authority.issue_cert("127.0.0.1")
        key_pair = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())
        port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([key_pair]))
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    service.address = f"127.0.0.1:{port}"
    server.start()
    try:
        yield service
    finally:
        service.release.set()
        server.stop(0).wait()
