"""Calls a tool for one step of a playbook.

A tool is a method of `Capture`, which does the work, and a presenter of the same name in `replies`, which formats the
result as a reply.
"""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from capsift import replies
from capsift.cache import DamagedIndex
from capsift.checks.findings import Finding
from capsift.checks.runner import CheckResults
from capsift.component_failures import log_traceback
from capsift.errors import ExecutionError, PermissionDenied
from capsift.library.capture import Capture
from capsift.library.system_errors import explain, explained
from capsift.library.workspace import Workspace
from capsift.redaction.reply_types import Record
from capsift.replies.envelope import finish
from capsift.replies.paging import Page
from capsift.replies.reply_context import MAX_REPLY_CHARS, ReplyContext
from capsift.sources.source import Source
from capsift.wording import counted

from .playbook import BindArguments
from .step_findings import findings_in, not_checked_in

_LONGEST_MESSAGE = 4000
# The lists whose length a step's result states, with the word for one item.
_COUNTED_LISTS = {
    "rows": "row",
    "files": "file",
    "credentials": "credential",
    "cookies": "cookie",
    "tokens": "token",
    "inputs": "input",
    "lines": "line",
}


@dataclass(frozen=True)
class StepRules:
    """Which tools a step may call, and how its arguments are validated."""

    bind: BindArguments
    offered: Collection[str]
    """The names of the tools that the settings enable."""


@dataclass(frozen=True)
class CallResult:
    """The masked result of a step's call."""

    reply: Record
    """The tool's reply, without its findings and coverage."""
    item_count: str
    """How many items the reply lists, such as "3 cookies". Empty if it has no list."""
    ran_checks: bool
    findings: list[Finding]
    not_checked: dict[str, str]
    """The reason for each check that could not run, keyed by the check's name."""
    coverage: list[str]
    """Notes on the parts of the capture that could not be read."""


class CallFailed(Exception):
    """A step's call failed. The message is masked, and starts with the type of the error."""


def call_tool(source: Source, rules: StepRules, tool: str, arguments: Mapping[str, Any]) -> CallResult:
    """Call the tool for a playbook's step.

    Raises CallFailed if it fails. If an index turns out to be damaged, the call is repeated on a new index.
    """
    try:
        return _call_or_fail(source, rules, tool, arguments)
    except DamagedIndex:
        pass  # The damaged index has been discarded, and the next call rebuilds it.
    try:
        return _call_or_fail(source, rules, tool, arguments)
    except DamagedIndex as error:
        raise CallFailed(f"{ExecutionError.__name__}: {error}") from None


def _call_or_fail(source: Source, rules: StepRules, tool: str, arguments: Mapping[str, Any]) -> CallResult:
    """Call the tool once, turning every error but DamagedIndex into CallFailed."""
    with _step_capture(source) as capture:
        try:
            if tool not in rules.offered:
                raise PermissionDenied(f"{tool} is left out by --toolsets or --read-only.")
            with explained(capture.settings, [source]):
                return _call(capture, tool, rules.bind(tool, arguments))
        except DamagedIndex:
            raise
        except Exception as error:
            raise CallFailed(_masked_error_message(error, capture.workspace)) from None


@contextmanager
def _step_capture(source: Source) -> Iterator[Capture]:
    """Yield a `Capture` of the source for one step. It is read-only, masks secrets, and collects its own notes."""
    # While its store of HTTP exchanges is open, a source adds notes on the exchanges that it could not read. Closing
    # the store keeps an earlier step's notes out of a step that does not use HTTP.
    source.close_store()
    settings = replace(source.settings, read_only=True, no_reveal=True, max_reply_chars=MAX_REPLY_CHARS)
    workspace = Workspace(settings, redact_views=True)
    try:
        yield Capture(workspace.add(source), workspace)
        workspace.remember_handles()
    finally:
        workspace.sources.remove(source)  # It stays open for the next step.
        workspace.close()


def _call(capture: Capture, tool: str, arguments: dict[str, Any]) -> CallResult:
    workspace = capture.workspace
    method = getattr(capture, tool)
    result = method(**_accepted_arguments(method, arguments))
    context = ReplyContext(workspace)
    presenter = presenter_of(tool)
    reply = presenter(context, result, **_accepted_arguments(presenter, arguments))

    masked_reply = finish(reply, workspace.redactor, context.room)
    if isinstance(result, CheckResults):
        # The case records the findings of every page as entries of their own.
        del masked_reply["findings"]
        masked_reply["next_offset"] = None
    return CallResult(
        reply=masked_reply,
        item_count=_item_count(reply),
        ran_checks=isinstance(result, CheckResults),
        findings=findings_in(result, workspace.redactor),
        not_checked=not_checked_in(result, workspace.redactor),
        coverage=[workspace.redactor.text(note) for note in workspace.coverage()],
    )


def _accepted_arguments(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the arguments for which the function has a parameter."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in arguments.items() if name in parameters}


def presenter_of(tool: str) -> Callable[..., Record]:
    presenter: Callable[..., Record] = getattr(replies, tool)
    return presenter


def _item_count(reply: Record) -> str:
    for plural, singular in _COUNTED_LISTS.items():
        items = reply.get(plural)
        if isinstance(items, Page):
            return counted(items.total, f"[{singular}|{plural}]")
    return ""


def _masked_error_message(error: Exception, workspace: Workspace) -> str:
    known = explain(error, workspace.settings)
    if known is None:
        log_traceback("A playbook's step", error)
        return f"InternalError: capsift failed with {type(error).__name__}. Please report it with the log."
    # Random-looking text is kept, because masking it would hide the file paths in the message.
    message = workspace.redactor.text(str(known), by_entropy=False)
    return f"{type(known).__name__}: {message[:_LONGEST_MESSAGE]}"
