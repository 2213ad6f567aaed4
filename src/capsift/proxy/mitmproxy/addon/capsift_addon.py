"""capsift's addon for mitmdump 11 and 12. It runs in mitmproxy's Python, so it imports nothing of capsift.

`proxies/mitmdump.py` describes the files through which the two talk.
"""

import asyncio
import copy
import json
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import capsift_rules as rules  # type: ignore[import-not-found]
from mitmproxy import ctx, flow, http, io  # type: ignore[import-not-found]

_TICK_S = 0.1
# A client reads these as they come, and they may never end.
_STREAMS = ("text/event-stream", "application/grpc", "application/x-ndjson", "multipart/x-mixed-replace")
_REWRITING_SHARE = 20


class WatchedFile:
    """capsift replaces the file whole, and the next request sees the change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content: bytes = b""
        self._value: dict[str, Any] = {}

    def read(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            if (content := self._path.read_bytes()) != self._content:
                self._value, self._content = json.loads(content), content
        return self._value


@dataclass
class Recorded:
    flow: Any
    order: int
    version: int = 0
    file: Path | None = None
    streamed: bytearray = field(default_factory=bytearray)
    changed: bool = False
    not_before: float = 0


class Spool:
    """Each state of a flow is a new file, so that capsift can take one without losing the next."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._order = 0
        self.open: dict[str, Recorded] = {}

    def begin(self, flow: Any) -> None:
        self._order = max(self._order + 1, time.time_ns())
        self.open[flow.id] = Recorded(flow, self._order)

    def write(self, flow: Any, *, done: bool) -> None:
        if not (recorded := self.open.pop(flow.id, None) if done else self.open.get(flow.id)):
            return
        began = time.monotonic()
        saved = copy.copy(flow)
        saved.metadata = {}  # it holds the proxy's password
        if recorded.streamed:
            saved.response = flow.response.copy()
            saved.response.raw_content = bytes(recorded.streamed)
        recorded.version += 1
        file = self._folder / f"{recorded.order:020}.{flow.id}.{recorded.version:09}.{'done' if done else 'open'}"
        with (draft := file.with_suffix(".part")).open("wb") as stream:
            io.FlowWriter(stream).add(saved)
        draft.replace(file)
        if recorded.file:
            with suppress(OSError):
                recorded.file.unlink()
        # A long stream is written whole each time, so it waits in proportion.
        now = time.monotonic()
        recorded.file, recorded.changed, recorded.not_before = file, False, now + (now - began) * _REWRITING_SHARE

    def write_changed(self, *, all_now: bool = False) -> None:
        for recorded in list(self.open.values()):
            if recorded.changed and (all_now or time.monotonic() >= recorded.not_before):
                self.write(recorded.flow, done=False)


class Capsift:
    def __init__(self) -> None:
        self._launch = json.loads(os.environ["CAPSIFT_LAUNCH"])
        self._book = WatchedFile(Path(self._launch["rules"]))
        self._last_request = time.time()
        self._link_free_at = [0.0, 0.0]

    def load(self, loader: Any) -> None:
        loader.add_option("capsift_folder", str, "", "The folder shared with capsift")
        if self._launch["credentials"]:
            ctx.options.update(proxyauth=self._launch["credentials"], block_global=False)

    def running(self) -> None:
        folder = Path(ctx.options.capsift_folder)
        self._control, self._spool = WatchedFile(folder / "control.json"), Spool(folder / "spool")
        self._running_file = folder / "running.json"
        host, port = ctx.master.addons.get("proxyserver").listen_addrs()[0][:2]
        running = {"pid": os.getpid(), "host": host, "port": port, "detached": bool(self._launch["idle_s"])}
        (draft := folder / "running.part").write_text(json.dumps(running), encoding="utf-8")
        draft.replace(self._running_file)
        self._watcher = asyncio.create_task(self._watch())
        if not running["detached"]:
            threading.Thread(target=self._stop_with_parent, daemon=True).start()

    def _stop_with_parent(self) -> None:
        os.read(0, 1)  # returns when the parent ends, however it ends
        ctx.master.shutdown()

    async def _watch(self) -> None:
        idle_s = self._launch["idle_s"] or float("inf")
        with suppress(OSError):
            while time.time() - max(self._running_file.stat().st_mtime, self._last_request) < idle_s:
                self._spool.write_changed()
                await asyncio.sleep(_TICK_S)
        ctx.master.shutdown()

    def done(self) -> None:
        with suppress(OSError, AttributeError):  # the folder is gone, or we never ran
            self._spool.write_changed(all_now=True)

    def _records(self, request: Any) -> bool:
        return bool(self._control.read().get("recording")) and not rules.is_ignored(self._book.read(), request)

    def requestheaders(self, flow: Any) -> None:
        if flow.response:  # refused for want of the proxy's password
            flow.request.stream = False
            return
        self._last_request = time.time()
        flow.metadata["capsift"] = rules.Interception(self._book.read(), flow)
        if self._records(flow.request):
            self._spool.begin(flow)
        if flow.request.stream and flow.metadata["capsift"].is_blocked():
            flow.kill()  # an upload this large is passed on as it comes, before any other rule

    async def request(self, flow: Any) -> None:
        if interception := flow.metadata.get("capsift"):
            if not flow.request.stream:
                interception.on_request()
            self._spool.write(flow, done=False)
            await self._cross_link(flow.request, upward=True)

    def responseheaders(self, flow: Any) -> None:
        if not (interception := flow.metadata.get("capsift")):
            return
        interception.on_response_headers()
        is_stream = flow.response.headers.get("content-type", "").lower().startswith(_STREAMS)
        if is_stream and flow.response.raw_content is None and not interception.rewrites_response_body():
            flow.response.stream = lambda chunk: self._pass_on(flow, chunk)

    def _pass_on(self, flow: Any, chunk: bytes) -> bytes:
        if (recorded := self._spool.open.get(flow.id)) and len(recorded.streamed) <= self._launch["longest_body"]:
            recorded.streamed += chunk
            recorded.changed = True
        return chunk

    async def response(self, flow: Any) -> None:
        if not (interception := flow.metadata.get("capsift")):
            return
        if not flow.response.stream:
            interception.on_response_body()
            if await self._cross_link(flow.response, upward=False):
                flow.response.timestamp_end = time.time()
        self._spool.write(flow, done=flow.websocket is None)

    def error(self, flow: Any) -> None:
        self._spool.write(flow, done=True)

    def websocket_message(self, flow: Any) -> None:
        self._last_request = time.time()
        if recorded := self._spool.open.get(flow.id):
            recorded.changed = True

    def websocket_end(self, flow: Any) -> None:
        self._spool.write(flow, done=True)

    def tls_failed_client(self, data: Any) -> None:
        """No request follows, and without a row the user would see nothing of a client that distrusts us."""
        if not data.context.server.address:
            return
        host, port = data.context.server.address[:2]
        failed = http.HTTPFlow(data.context.client, data.context.server)
        now = time.time()
        failed.request = http.Request(
            host, port, b"CONNECT", b"https", b"", b"", b"HTTP/1.1", http.Headers(), b"", None, now, now
        )
        failed.error = flow.Error(f"TLS with the client failed. {data.conn.error or ''}".strip())
        if self._records(failed.request):
            self._spool.begin(failed)
            self._spool.write(failed, done=True)

    async def _cross_link(self, message: Any, *, upward: bool) -> bool:
        """Hold a message for as long as a throttled link would. Messages in one direction share its bandwidth."""
        if not (link := self._control.read().get("link")):
            return False
        kilobits = (len(message.raw_content or b"") + len(bytes(message.headers))) * 8 / 1000
        now = time.monotonic()
        self._link_free_at[upward] = max(self._link_free_at[upward], now) + kilobits / link[upward]
        await asyncio.sleep(self._link_free_at[upward] - now + link[2] / 2000)
        return True


addons = [Capsift()]
