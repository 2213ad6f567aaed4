"""Makes one step's call: the `Capture` method of the tool's name, and then the presenter of that name."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from capsift import replies
from capsift.cache import DamagedIndex
from capsift.checks.findings import Finding
from capsift.checks.results import CheckResults
from capsift.errors import ExecutionError, PermissionDenied
from capsift.library.capture import Capture
from capsift.library.failures import explain, explained
from capsift.library.workspace import Workspace
from capsift.redaction.marks import Record
from capsift.registry import log_traceback
from capsift.replies.context import MAX_REPLY_CHARS, ReplyContext
from capsift.replies.envelope import finish
from capsift.replies.paging import Page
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
    """What the tools' definitions and the settings allow a step to call."""

    bind: BindArguments
    offered: Collection[str]
    """The names of the tools that the settings leave."""


@dataclass(frozen=True)
class CallResult:
    """The masked result of a step's call."""

    reply: Record
    """The tool's reply, without its findings and coverage."""
    item_count: str
    """The length of the reply in words, such as "3 cookies". Empty if the reply is not a list."""
    ran_checks: bool
    findings: list[Finding]
    not_checked: dict[str, str]
    coverage: list[str]


class CallFailed(Exception):
    """A step's call failed. The message is masked, and starts with the type of the error."""


def call_tool(source: Source, rules: StepRules, tool: str, arguments: Mapping[str, Any]) -> CallResult:
    """Call the tool for a playbook's step.

    Raises CallFailed if it fails. If an index turns out to be damaged, the call is repeated on a new index.
    """
    try:
        return _attempt(source, rules, tool, arguments)
    except DamagedIndex:
        pass
    try:
        return _attempt(source, rules, tool, arguments)
    except DamagedIndex as error:
        raise CallFailed(f"{ExecutionError.__name__}: {error}") from None


def _attempt(source: Source, rules: StepRules, tool: str, arguments: Mapping[str, Any]) -> CallResult:
    with _step_capture(source) as capture:
        try:
            if tool not in rules.offered:
                raise PermissionDenied(f"{tool} is left out by --toolsets or --read-only.")
            with explained(capture.settings, [source]):
                return _call(capture, tool, rules.bind(tool, arguments))
        except DamagedIndex:
            raise
        except Exception as error:
            raise CallFailed(_describe(error, capture.workspace)) from None


@contextmanager
def _step_capture(source: Source) -> Iterator[Capture]:
    """Yield the case's source in a workspace for one step: read-only, masked, and with its own notes."""
    # A packet capture reports the gaps in its exchanges only while they are in use. That is for this step to decide.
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
    result = method(**arguments_for(method, arguments))
    context = ReplyContext(workspace)
    presenter = presenter_of(tool)
    reply = presenter(context, result, **arguments_for(presenter, arguments))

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


def arguments_for(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that the function's signature names."""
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


def _describe(error: Exception, workspace: Workspace) -> str:
    known = explain(error, workspace.settings)
    if known is None:
        log_traceback("A playbook's step", error)
        return f"InternalError: capsift failed with {type(error).__name__}. Please report it with the log."
    # Masking by entropy would hide the paths that a message is about.
    message = workspace.redactor.text(str(known), by_entropy=False)
    return f"{type(known).__name__}: {message[:_LONGEST_MESSAGE]}"
