"""Writes flows to the folder from which capsift takes them. `capsift.proxy.mitmproxy.spool` reads that folder."""

import asyncio
import copy
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capsift_disk_buffered_flows import Buffer, Excerpt, write_flow  # type: ignore[import-not-found]

CHANGES = "capsift_changes"
"""The key, in a flow's metadata, of the list of what rules did to it. `capsift.formats.mitmproxy_flows` reads it."""
_CUT_BODIES = "capsift_cut"
"""The key, in a flow's metadata, of the reasons why its bodies or WebSocket messages are incomplete."""

# Each write of a flow repeats its whole body. To bound that cost, the pause after a write is its duration times this.
_PAUSE_FACTOR = 20
_LARGE_BYTES = 8 << 20
"""While a flow is in flight, at most this many bytes of each body are written.

The last state of a flow that is larger than this is written by a thread, so that traffic goes on.
"""
_MAX_ARRIVALS = 256
_KEPT_OF_OVERSIZED = 1 << 16
"""How many bytes are kept of a body that is above the limit."""
_OVER_THE_LIMIT = "larger than the limit (max_body_mb); only its start is kept"


@dataclass
class _OpenFlow:
    flow: Any
    order: int
    """A number that rises with each flow. It starts the names of the flow's files, so they sort by request."""
    version: int = 0
    """How many of the flow's states have been written."""
    file: Path | None = None
    """The file with the last state that was written."""
    streamed: dict[str, Buffer] = field(default_factory=dict)
    """A copy of each side's body so far, and of the `websocket` messages. mitmproxy keeps no streamed data."""
    arrivals: list[tuple[int, float]] = field(default_factory=list)
    """For each of the response's first chunks: the size of the body so far, and when the chunk arrived."""
    oversized: set[str] = field(default_factory=set)
    """The keys of `streamed` that have passed the limit."""
    changed: bool = False
    next_write_at: float = 0

    @property
    def size(self) -> int:
        return sum(buffer.size for buffer in self.streamed.values())


class Spool:
    """Writes flows to files for capsift to read.

    Each state of a flow is a new file, so that capsift can take one without losing the next.

    Every method ignores a flow that was not given to `begin`.
    """

    def __init__(self, folder: Path, longest_body: int) -> None:
        self._folder = folder
        self._longest_body = longest_body
        self._last_order = 0
        self._open_flows: dict[str, _OpenFlow] = {}

    def begin(self, flow: Any) -> None:
        # The clock orders flows across restarts. Adding 1 keeps the numbers rising if it stands still.
        self._last_order = max(self._last_order + 1, time.time_ns())
        self._open_flows[flow.id] = _OpenFlow(flow, self._last_order, changed=True)

    def write(self, flow: Any) -> None:
        """Write the present state of a flow that is still in flight."""
        open_flow = self._open_flows.get(flow.id)
        if open_flow:
            self._write_in_flight(open_flow)

    def finish(self, flow: Any) -> None:
        """Write the flow's last state."""
        open_flow = self._open_flows.pop(flow.id, None)
        if not open_flow:
            return
        state = _state_of(open_flow, is_last=True)
        if open_flow.size > _LARGE_BYTES:
            asyncio.get_running_loop().run_in_executor(None, self._write_last, open_flow, state)
        else:
            self._write_last(open_flow, state)

    def mark_changed(self, flow: Any) -> None:
        open_flow = self._open_flows.get(flow.id)
        if open_flow:
            open_flow.changed = True

    def add_chunk(self, flow: Any, side: str, chunk: bytes) -> None:
        """Keep a piece of the streamed body of the `request` or the `response`."""
        open_flow = self._open_flows.get(flow.id)
        if not open_flow or side in open_flow.oversized:
            return
        body = self._buffer(open_flow, side)
        if body.size < _LARGE_BYTES:  # beyond that, a new state in flight would show nothing more
            open_flow.changed = True
        body.append(chunk)
        if side == "response" and chunk and len(open_flow.arrivals) < _MAX_ARRIVALS:
            open_flow.arrivals.append((body.size, time.time()))
        if body.size > self._longest_body:
            body.truncate(_KEPT_OF_OVERSIZED)
            open_flow.oversized.add(side)

    def add_message(self, flow: Any, message: Any) -> None:
        """Keep a WebSocket message, unless those before it have reached the limit."""
        open_flow = self._open_flows.get(flow.id)
        if not open_flow or "websocket" in open_flow.oversized:
            return
        messages = self._buffer(open_flow, "websocket")
        if messages.size + len(message.content) > self._longest_body:
            open_flow.oversized.add("websocket")
        else:
            messages.append_item(message.get_state())
        open_flow.changed = True

    def _buffer(self, open_flow: _OpenFlow, key: str) -> Buffer:
        if key not in open_flow.streamed:
            open_flow.streamed[key] = Buffer(self._folder.parent)
        return open_flow.streamed[key]

    def write_changed(self, *, immediately: bool = False) -> None:
        """Write each flow that has changed, once its pause is over."""
        for open_flow in self._open_flows.values():
            is_due = immediately or time.monotonic() >= open_flow.next_write_at
            if open_flow.changed and is_due:
                self._write_in_flight(open_flow)

    def _write_in_flight(self, open_flow: _OpenFlow) -> None:
        began = time.monotonic()
        self._write_file(open_flow, _state_of(open_flow, is_last=False), "open")
        ended = time.monotonic()
        open_flow.changed = False
        open_flow.next_write_at = ended + (ended - began) * _PAUSE_FACTOR

    def _write_last(self, open_flow: _OpenFlow, state: dict[str, Any]) -> None:
        try:
            self._write_file(open_flow, state, "done")
        finally:
            for buffer in open_flow.streamed.values():
                buffer.close()

    def _write_file(self, open_flow: _OpenFlow, state: dict[str, Any], suffix: str) -> None:
        """Write the state as the flow's next file, and remove the file of its previous state."""
        open_flow.version += 1
        file = self._folder / f"{open_flow.order:020}.{open_flow.flow.id}.{open_flow.version:09}.{suffix}"
        draft = file.with_suffix(".part")
        with draft.open("wb") as stream:
            write_flow(state, stream)
        draft.replace(file)
        if open_flow.file:
            with suppress(OSError):
                open_flow.file.unlink()
        open_flow.file = file


def _state_of(open_flow: _OpenFlow, is_last: bool) -> dict[str, Any]:
    """Return the flow as mitmproxy would save it, with the bodies and messages that were streamed."""
    flow = copy.copy(open_flow.flow)
    # The rest of the metadata is left out: it holds the proxy's password.
    flow.metadata = {CHANGES: flow.metadata.get(CHANGES, []), "capsift_arrivals": open_flow.arrivals}
    state: dict[str, Any] = flow.get_state()

    for side in ("request", "response"):
        body = open_flow.streamed.get(side)
        if state[side] and body is not None:
            state[side]["content"] = Excerpt(body, _shown_size(body, is_last))
    messages = open_flow.streamed.get("websocket")
    if messages is not None:
        state["websocket"]["messages"] = Excerpt(messages, messages.size, is_list=True)

    state["metadata"][_CUT_BODIES] = _cut_reasons(open_flow, state, is_last)
    return state


def _shown_size(body: Buffer, is_last: bool) -> int:
    return body.size if is_last else min(body.size, _LARGE_BYTES)


def _cut_reasons(open_flow: _OpenFlow, state: dict[str, Any], is_last: bool) -> dict[str, str]:
    """Return why the `request`, the `response` or the `websocket` is incomplete in this state, for each that is."""
    reasons = {side: _why_body_is_cut(open_flow, side, state[side], is_last) for side in ("request", "response")}
    if "websocket" in open_flow.oversized:
        reasons["websocket"] = _OVER_THE_LIMIT
    return {part: reason for part, reason in reasons.items() if reason}


def _why_body_is_cut(open_flow: _OpenFlow, side: str, message: dict[str, Any] | None, is_last: bool) -> str:
    """Return why the body of this side's message is incomplete, or an empty string if it is not."""
    if not message:
        return ""
    if side in open_flow.oversized:
        return _OVER_THE_LIMIT
    body = open_flow.streamed.get(side)
    is_shown_in_part = body is not None and _shown_size(body, is_last) < body.size
    if is_shown_in_part or not message["timestamp_end"]:
        return "it broke off" if is_last else "still arriving"
    return ""
