"""The capture that the viewer was started for: its opening, and the calls that run on it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from capsift import tools
from capsift.errors import InvalidParameter, NotFound
from capsift.progress import Job
from capsift.redaction.reply_types import Record
from capsift.replies.captures import open_capture
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.live.source import LIVE
from capsift.tools.framework.call_context import Call
from capsift.tools.framework.runner import Outcome, failure, run
from capsift.wording import echoed

from .calls import PageCall, allowed_calls, as_tool


class Session:
    """Opens the viewer's capture once, and runs the page's calls on it. Any thread may call its methods."""

    def __init__(self, settings: Settings, capture: str, options: Mapping[str, Any]) -> None:
        """`options` are those of open_capture. Raises a CapsiftError if there plainly is no such capture."""
        resolver.check_exists(settings, capture)
        self._settings = settings
        self._capture = capture
        self._options = options
        self._calls = allowed_calls()
        self._entry: CatalogEntry | None = None
        self._successful_opening: Outcome | None = None
        self._opening_lock = threading.Lock()
        self._jobs: list[Job] = []

    def open(self, job: Job) -> Outcome:
        """Open and index the capture, and return its overview. After a success, the same outcome is returned again."""
        with self._running(job), self._opening_lock:
            if self._successful_opening is None:
                outcome = run(as_tool(self._open_capture), {}, self._settings)
                if not outcome.succeeded:
                    return outcome
                self._successful_opening = outcome
            return self._successful_opening

    def _open_capture(self, call: Call) -> Record:
        """Open the capture and remember its entry. Returns its overview, with the facts that the page needs."""
        reply = self._overview(call)
        source = call.workspace.sources[0]
        is_live = self._capture == LIVE
        reply.update(
            requests=source.store.count,
            has_packets=source.packets is not None,
            is_live=is_live,
            may_reveal=not self._settings.no_reveal,
        )
        if is_live and source.settings.proxy == "charles":
            reply["least_interval_ms"] = self._settings.cache_ttl_ms  # a read of Charles is cached this long
        self._entry = source.entry
        return reply

    def _overview(self, call: Call) -> Record:
        """Open the capture, and return the reply of open_capture for it.

        The tool itself runs only if the viewer was given options, or a URL that has yet to be fetched.
        """
        known_entry = None
        if self._capture != LIVE:
            known_entry = resolver.find(self._settings, self._capture)
        needs_download = not known_entry and CatalogEntry(self._capture).is_download
        if self._options or needs_download:
            location = known_entry.source if known_entry else self._capture
            return tools.all_tools()["open_capture"].function(call, location, **self._options)
        # Unlike the tool, this keeps the options, such as a key log, that the capture was last opened with.
        capture = call.open(self._capture)
        return open_capture(call, capture.overview(), capture.source.entry)

    def call(self, name: str, arguments: Mapping[str, Any], job: Job) -> Outcome:
        """Run one of the allowed calls. The first one opens the capture."""
        if name == "open":
            return self.open(job)
        if name not in self._calls:
            return failure(NotFound.__name__, f"The viewer has no call {echoed(name)}.")
        tool, allowed_arguments = self._calls[name]
        refused = arguments.keys() - set(allowed_arguments)
        if refused:
            return failure(InvalidParameter.__name__, f"In the viewer, {name} has no argument {echoed(min(refused))}.")
        opened = self.open(job)
        if not opened.succeeded or self._entry is None:
            return opened
        if "capture" in tool.parameters:
            arguments = {**arguments, "capture": self._entry.name}
        with self._running(job):
            return run(tool, arguments, self._settings, partial(PageCall, self._entry))

    @contextmanager
    def _running(self, job: Job) -> Iterator[None]:
        self._jobs.append(job)
        try:
            with job.active():
                yield
        finally:
            self._jobs.remove(job)

    def progress(self) -> dict[str, Any]:
        """Return the stage of the oldest running job that has reported one, and how far it is."""
        for job in list(self._jobs):
            if job.stage:
                return {"stage": job.stage, "fraction": job.fraction}
        return {"stage": "", "fraction": 0}

    def stop(self) -> None:
        """Cancel all running jobs, which ends their child processes."""
        for job in list(self._jobs):
            job.cancel()
