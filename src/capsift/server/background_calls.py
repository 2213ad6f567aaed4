"""Runs each tool call in a thread, so that a slow one does not make the MCP client time out.

A call that is not done after `working_after_s` is answered with `{"state": "working"}` and parked: it goes on running,
and the client collects the result by repeating the call. If the files that a parked call read have changed by then, a
read-only call is run again, and any other is returned with a warning.

A *tail* is the record of which requests of the live session one client has been shown.
"""

import asyncio
import json
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any

from capsift.cache import KEEPS_CHANGING
from capsift.errors import ExecutionError
from capsift.input_tracking import InputLog
from capsift.progress import Cancelled, Job
from capsift.settings import Settings
from capsift.sources.live.read_positions import Tail, TailRead, reading
from capsift.tools.framework.definition import Tool
from capsift.tools.framework.runner import Outcome, failure, run, success

from .client_identity import ClientTails

_REPORT_EVERY_S = 0.5
_PARKED_FOR_S = 900
_GRACE_S = 3
_MAX_RESTARTS = 3


class _Work:
    """One tool call, which starts running in its own thread at once."""

    def __init__(
        self, tool: Tool, arguments: Mapping[str, Any], settings: Settings, tail: Tail, restarts: int = 0
    ) -> None:
        self.job = Job()
        self.result: Future[Outcome] = Future()
        self.inputs = InputLog()
        self.tail_read = TailRead(tail)
        self.parked_at = 0.0
        """When the call was last parked, by `time.monotonic`, or 0 if it never was."""
        self.restarts = restarts
        """How often this call was started again because an input had changed."""
        self.thread = threading.Thread(target=self._run, args=(tool, arguments, settings), daemon=True)
        self.thread.start()

    def _run(self, tool: Tool, arguments: Mapping[str, Any], settings: Settings) -> None:
        try:
            with self.job.active(), self.inputs.active(), reading(self.tail_read):
                self.result.set_result(run(tool, arguments, settings))
        except Cancelled:
            self.result.set_result(failure("Cancelled", "The call was cancelled."))
        except BaseException as error:  # a waiter must never be left hanging
            self.result.set_exception(error)

    async def is_stale(self) -> bool:
        """Return whether the call was parked, and a file that it read has changed since."""
        was_parked = self.parked_at > 0
        return was_parked and await asyncio.to_thread(self.inputs.changed)

    def mark_delivered(self) -> None:
        """Count the live requests that the finished call lists as seen, since the client now gets them."""
        if self.result.result().succeeded:
            self.tail_read.confirm()


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._parked: dict[str, _Work] = {}
        self._running: set[_Work] = set()
        self._tails = ClientTails()

    async def call(
        self, tool: Tool, arguments: Mapping[str, Any], report: Callable[[Job], Awaitable[None]], client: str = ""
    ) -> Outcome:
        """Run the tool, or resume a parked identical call. Returns its outcome, or a reply that it is still working.

        `report` is called regularly meanwhile, to send the client the job's progress. `client` tells callers apart:
        each has its own record of which live requests it has seen.
        """
        key = _parking_key(tool, arguments, client)
        tail = self._tails.of(client)
        self._forget_old()
        work = self._parked.pop(key, None) or _Work(tool, arguments, self._settings, tail)
        deadline = time.monotonic() + self._settings.working_after_s
        while True:
            has_finished = await self._finishes_in_time(work, deadline, report)
            if not has_finished:
                return self._park(key, work)
            outcome = work.result.result()
            is_stale = await work.is_stale()
            if not is_stale:
                work.mark_delivered()
                return outcome
            if not tool.read_only:
                return _marked_stale(outcome)
            if work.restarts >= _MAX_RESTARTS:
                return failure(ExecutionError.__name__, KEEPS_CHANGING)
            work = _Work(tool, arguments, self._settings, tail, work.restarts + 1)

    def _park(self, key: str, work: _Work) -> Outcome:
        """Keep the unfinished work for a repeat of its call, and return the reply that it is still working."""
        work.parked_at = time.monotonic()
        self._parked[key] = work
        advice = "Repeat the same call to get the result."
        return success(
            {"state": "working", "progress": round(work.job.fraction, 2), "stage": work.job.stage, "next": advice}
        )

    async def _finishes_in_time(self, work: _Work, deadline: float, report: Callable[[Job], Awaitable[None]]) -> bool:
        """Wait for the work until the deadline, and return whether it ended. Cancelling the wait cancels the work."""
        self._running.add(work)
        finished = asyncio.wrap_future(work.result)
        try:
            while not work.result.done() and time.monotonic() < deadline:
                await asyncio.wait([finished], timeout=min(deadline - time.monotonic(), _REPORT_EVERY_S))
                if not work.result.done():
                    await report(work.job)
        except BaseException:
            work.job.cancel()
            raise
        return work.result.done()

    def _forget_old(self) -> None:
        """Drop the finished calls, except the parked ones whose client may still come back for the result."""
        self._running = {work for work in self._running if not work.result.done()}
        oldest = time.monotonic() - _PARKED_FOR_S
        for key, work in list(self._parked.items()):
            if work.result.done() and work.parked_at <= oldest:
                del self._parked[key]

    def stop(self) -> None:
        """Cancel every running call, which also ends its child processes, and wait briefly for the threads."""
        running = list(self._running)
        for work in running:
            work.job.cancel()
        for work in running:
            work.thread.join(_GRACE_S)


def _parking_key(tool: Tool, arguments: Mapping[str, Any], client: str) -> str:
    """Return the key by which a repeated call finds its parked work.

    A call that asks for new live requests belongs to its client, since what is new differs for each. Any other call
    can be collected by any client, so that a write does not run twice after a reconnection.
    """
    asks_for_new_requests = arguments.get("only_new") or arguments.get("wait_s")
    owner = client if asks_for_new_requests else ""
    return json.dumps([tool.name, arguments, owner], sort_keys=True)


def _marked_stale(outcome: Outcome) -> Outcome:
    """Return the reply with a note that it is about the capture's earlier content.

    This is for a call that wrote or sent something, and so cannot be repeated.
    """
    note = "An input changed after this call had read it, so this is about its earlier content. Call again if need be."
    if not outcome.succeeded:
        error = outcome.envelope["error"]
        return failure(error["error_type"], f"{error['message']} {note}")
    data = outcome.envelope["data"]
    return success({**data, "coverage": [note, *data.get("coverage", [])]}, outcome.images)
