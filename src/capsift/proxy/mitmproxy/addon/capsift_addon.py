"""capsift's addon for mitmdump 11 and 12.

The files of this folder run in mitmproxy's Python, so they import nothing of capsift. mitmdump has the folder on its
import path only while it loads this script, so they import each other at the top, and under names that cannot clash.
`capsift.proxy.mitmproxy.mitmdump` describes the files through which capsift and the addon talk.
"""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from capsift_active_rules_and_hits import HitCounts, RuleBook, WatchedFile  # type: ignore[import-not-found]
from capsift_flow_annotations import add_hit  # type: ignore[import-not-found]
from capsift_flow_handler import DEAD_END, FlowHandler, Shared  # type: ignore[import-not-found]
from capsift_http1_patches import patch_http1  # type: ignore[import-not-found]
from capsift_http2_backpressure import patch_http2  # type: ignore[import-not-found]
from capsift_http2_requests import Http2Requests, detect_cleartext_http2  # type: ignore[import-not-found]
from capsift_local_responses import Recordings  # type: ignore[import-not-found]
from capsift_proxy_lifetime import Lifetime  # type: ignore[import-not-found]
from capsift_spool import Spool  # type: ignore[import-not-found]
from capsift_throttling import ClientConnection, Link  # type: ignore[import-not-found]
from capsift_tls_passthrough import passthrough_rule, tunnel_flow  # type: ignore[import-not-found]
from capsift_trusted_servers import OwnServers  # type: ignore[import-not-found]
from capsift_url_matching import matches  # type: ignore[import-not-found]
from mitmproxy import ctx, http  # type: ignore[import-not-found]
from mitmproxy.flow import Error as FlowError  # type: ignore[import-not-found]

_TICK_S = 0.1
_HANDLER = "capsift"
"""The key of a flow's `FlowHandler` in its metadata."""
_MAX_SILENCE_S = 24 * 3600
"""mitmproxy's own limit, of 10 minutes, would cut off a quiet WebSocket or event stream."""
_MAX_CONNECTIONS_TO_SERVER = 32
"""For one HTTP/2 client of an HTTP/1 server. With mitmproxy's own limit, five streams would block all else."""


class CapsiftAddon:
    """The addon. Its public methods are mitmproxy's event hooks."""

    def __init__(self) -> None:
        self._settings = json.loads(os.environ["CAPSIFT_LAUNCH"])
        rules_file = Path(self._settings["rules"])
        self._rules_file = WatchedFile(rules_file)
        self._recordings = Recordings(rules_file.with_name("recordings"))
        self._http2_requests = Http2Requests()
        self._connections: dict[str, ClientConnection] = {}
        """By the id of their client."""
        self._opening_tunnels: dict[str, Any] = {}
        """The flows of passthrough connections whose server has not answered yet, by the id of their client."""
        self._is_running = asyncio.Event()

    def load(self, loader: Any) -> None:
        loader.add_option("capsift_folder", str, "", "The folder shared with capsift")
        patch_http1()
        patch_http2()
        if self._settings["credentials"]:
            ctx.options.update(proxyauth=self._settings["credentials"], block_global=False)

    def running(self) -> None:
        folder = Path(ctx.options.capsift_folder)
        self._control = WatchedFile(folder / "control.json")
        self._spool = Spool(folder / "spool", self._settings["longest_body"])
        self._hits = HitCounts(folder / "hits.json", self._rule_book())
        self._link = Link(self._control.read)  # the simulated network, for throttling
        self._shared = Shared(self._spool, self._hits, self._recordings, self._link, self._http2_requests)
        self._is_running.set()
        self._ticker = asyncio.create_task(self._tick())

    async def _tick(self) -> None:
        """Keep the shared folder's files and our state in step. The proxy stops if that becomes impossible."""
        with suppress(OSError):  # the folder is gone, or the disk is full
            while True:
                self._spool.write_changed()
                self._hits.save()
                self._link.refresh()
                await asyncio.sleep(_TICK_S)
        ctx.master.shutdown()

    def done(self) -> None:
        with suppress(OSError, AttributeError):  # the folder is gone, or we never ran
            self._spool.write_changed(immediately=True)

    def _begin_recording(self, flow: Any, book: RuleBook) -> None:
        """Start recording the flow, unless recording is off or an `ignore_hosts` rule matches it."""
        if not self._control.read().get("recording"):
            return
        for rule in book.group("ignore_hosts"):
            if matches(rule.fields, flow.request):
                self._hits.add(rule)
                return
        self._spool.begin(flow)

    def _rule_book(self) -> RuleBook:
        return RuleBook(self._rules_file.read())

    async def client_connected(self, client: Any) -> None:
        await self._is_running.wait()  # mitmproxy listens a moment before it calls `running`
        # mitmproxy has no options for these two limits, so they are set on its handler of the connection.
        handler = ctx.master.addons.get("proxyserver").connections[client.id]
        handler.timeout_watchdog.timeout = _MAX_SILENCE_S
        handler.max_conns.default_factory = lambda: asyncio.Semaphore(_MAX_CONNECTIONS_TO_SERVER)
        self._connections[client.id] = ClientConnection(handler, self._link)

    def client_disconnected(self, client: Any) -> None:
        self._connections.pop(client.id).close()
        self._http2_requests.forget(client)

    def next_layer(self, next_layer: Any) -> None:
        detect_cleartext_http2(next_layer)
        connection = self._connections.get(next_layer.context.client.id)
        if connection:
            connection.set_context(next_layer.context)

    def server_connect(self, data: Any) -> None:
        # A request that a rule may answer is held back, with `DEAD_END` as its upstream proxy. mitmproxy tries to
        # connect there only if the request's body has outgrown the buffer in which it is held.
        if data.server.address == DEAD_END:
            data.server.error = "a rule answers this request, and takes no body above max_body_mb"
        self._http2_requests.before_connecting(data.client, data.server)

    def server_connected(self, data: Any) -> None:
        connection = self._connections.get(data.client.id)
        if connection:
            connection.add_server(data.server)
        if not data.server.tls:  # with TLS, the protocol is known only after the handshake
            self._http2_requests.on_protocol_known(data.client, data.server)
        tunnel = self._opening_tunnels.pop(data.client.id, None)
        if tunnel:  # a passthrough connection is recorded as a CONNECT that succeeded
            tunnel.response = http.Response.make(200)
            self._record_tunnel(tunnel)

    def server_connect_error(self, data: Any) -> None:
        tunnel = self._opening_tunnels.pop(data.client.id, None)
        if tunnel:
            tunnel.error = FlowError(data.server.error)
            self._record_tunnel(tunnel)

    def tls_established_server(self, data: Any) -> None:
        self._http2_requests.on_protocol_known(data.context.client, data.conn)

    def tls_clienthello(self, hello: Any) -> None:
        rule = passthrough_rule(self._rule_book(), hello)
        if rule:
            hello.ignore_connection = True
            tunnel = tunnel_flow(hello.context)
            add_hit(tunnel, rule, self._hits)
            self._opening_tunnels[hello.context.client.id] = tunnel

    def tls_failed_client(self, data: Any) -> None:
        """Record a failed handshake.

        No request follows, so the user would otherwise see nothing of a client that distrusts us.
        """
        if data.context.server.address:
            tunnel = tunnel_flow(data.context)
            tunnel.error = FlowError(f"TLS with the client failed. {data.conn.error or ''}".strip())
            self._record_tunnel(tunnel)

    def _record_tunnel(self, tunnel: Any) -> None:
        self._begin_recording(tunnel, self._rule_book())
        self._spool.finish(tunnel)

    def requestheaders(self, flow: Any) -> None:
        if flow.response:  # mitmproxy has refused it, since it lacks the proxy's password
            flow.request.stream = False
            return
        connection = self._connections.get(flow.client_conn.id)
        if not connection:  # the client has gone already
            flow.kill()
            return
        book = self._rule_book()
        self._begin_recording(flow, book)
        flow.metadata[_HANDLER] = FlowHandler(flow, book, self._shared, connection)
        flow.metadata[_HANDLER].on_request_head()

    async def request(self, flow: Any) -> None:
        if _HANDLER in flow.metadata:
            await flow.metadata[_HANDLER].on_request_end()

    def responseheaders(self, flow: Any) -> None:
        if _HANDLER in flow.metadata:
            flow.metadata[_HANDLER].on_response_head()

    def response(self, flow: Any) -> None:
        if _HANDLER in flow.metadata:
            flow.metadata[_HANDLER].on_response_end()

    def error(self, flow: Any) -> None:
        if _HANDLER in flow.metadata:
            flow.metadata[_HANDLER].on_error()

    def websocket_message(self, flow: Any) -> None:
        # Popping the message keeps mitmproxy from holding them all in memory. It forwards the message all the same.
        self._spool.add_message(flow, flow.websocket.messages.pop())

    def websocket_end(self, flow: Any) -> None:
        if _HANDLER in flow.metadata:
            flow.metadata[_HANDLER].finish()


addons = [OwnServers(), CapsiftAddon(), Lifetime()]
