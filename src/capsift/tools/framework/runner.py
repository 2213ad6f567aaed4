"""Runs a tool and turns whatever happens into a reply."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

from capsift import cache, errors
from capsift.component_failures import log_traceback
from capsift.library.system_errors import explain, explained
from capsift.library.workspace import Workspace
from capsift.redaction.redactor import Redactor
from capsift.replies.envelope import finish, to_json
from capsift.settings import Settings

from .call_context import Call
from .definition import Tool

log = logging.getLogger("capsift")

# A call with one of these arguments may exceed the default reply size.
_SIZE_ARGUMENTS = frozenset({"limit", "max_body_bytes"})
_LONGEST_MESSAGE = 4000
_KEY_BYTES = 32

CallFactory = Callable[[Workspace], Call]
"""Makes the `Call` that a tool is given. The viewer's `Call` opens only one capture, and allows larger replies."""


class Outcome(NamedTuple):
    """A finished reply: `success` with `data`, or with `error`."""

    envelope: dict[str, Any]
    images: tuple[bytes, ...] = ()

    @property
    def succeeded(self) -> bool:
        return bool(self.envelope["success"])

    @property
    def text(self) -> str:
        return to_json(self.envelope)


def success(data: dict[str, Any], images: tuple[bytes, ...] = ()) -> Outcome:
    return Outcome({"success": True, "data": data}, images)


def failure(error_type: str, message: str) -> Outcome:
    return Outcome({"success": False, "error": {"error_type": error_type, "message": message[:_LONGEST_MESSAGE]}})


def run(tool: Tool, arguments: Mapping[str, Any], settings: Settings, new_call: CallFactory = Call) -> Outcome:
    """Run the tool and return its outcome. A failure is an outcome too, so this never raises an Exception."""
    try:
        bound = tool.bind(arguments)
        if bound.get("reveal") and settings.no_reveal:
            raise errors.PermissionDenied("capsift was started with --no-reveal. Work with the masked ids instead.")
    except Exception as error:
        with closing(Workspace(settings)) as workspace:
            outcome = _failure_of(error, workspace)
    else:
        outcome = _attempt_with_retry(tool, bound, settings, new_call)
    log.info("%s: %s", tool.name, "done" if outcome.succeeded else outcome.envelope["error"]["error_type"])
    return outcome


def _attempt_with_retry(tool: Tool, bound: dict[str, Any], settings: Settings, new_call: CallFactory) -> Outcome:
    """Run the tool. A damaged index is discarded when it is found, so a second attempt builds a new one."""
    most_attempts = 2 if tool.read_only else 1  # any other tool may already have made its change
    for _ in range(most_attempts):
        try:
            return _attempt(tool, bound, settings, new_call)
        except cache.DamagedIndex as error:
            damage = str(error)
    return failure(errors.ExecutionError.__name__, damage)


def _attempt(tool: Tool, bound: dict[str, Any], settings: Settings, new_call: CallFactory) -> Outcome:
    """Run the tool once, in a new workspace. DamagedIndex is raised, and any other failure is returned."""
    arguments = dict(bound)
    reveal = arguments.pop("reveal", False)
    with closing(Workspace(settings, redact_views=True, reveal=reveal)) as workspace:
        try:
            with explained(settings, workspace.sources):
                return _answer(tool, arguments, new_call(workspace))
        except cache.DamagedIndex:
            raise
        except Exception as error:
            return _failure_of(error, workspace)


def _answer(tool: Tool, arguments: dict[str, Any], call: Call) -> Outcome:
    """Call the tool, add notes on what it could not examine, and mask the reply and cut it to size."""
    workspace = call.workspace
    if arguments.keys() & _SIZE_ARGUMENTS:
        call.room = call.max_chars
    reply = tool.function(call, **arguments)
    coverage = workspace.coverage()
    if coverage or workspace.sources:  # A reply about a capture has the field even when it is empty.
        reply["coverage"] = coverage
    data = finish(reply, workspace.redactor, call.room, call.max_chars)
    # `finish` loads the secrets and computes the page, so more components may have failed during it.
    late_failures = workspace.failures_missing_from(coverage)
    if late_failures:
        data.setdefault("coverage", []).extend(late_failures)
    workspace.remember_handles()  # so that a later call can refer to a masked secret by its id
    return success(data, tuple(call.images))


def _failure_of(error: Exception, workspace: Workspace) -> Outcome:
    known = explain(error, workspace.settings)
    if known is None:
        log_traceback("A tool", error)
        return failure("InternalError", f"capsift failed with {type(error).__name__}. Please report it with the log.")
    return failure(type(known).__name__, _masked_message(str(known), workspace))


def _masked_message(message: str, workspace: Workspace) -> str:
    """Mask the secrets in an error message. Text that merely looks random stays, since it may be a file path."""
    with suppress(Exception):
        return workspace.redactor.text(message, by_entropy=False)
    # The workspace's redactor needs the capture and capsift's own folder, and either may be what cannot be read.
    # Fall back on one that needs neither.
    throwaway_key = os.urandom(_KEY_BYTES)
    return Redactor(throwaway_key, workspace.settings).text(message, by_entropy=False)
