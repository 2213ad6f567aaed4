"""The work behind the tools investigate, update_case and generate_report. `presenters` formats their results."""

from dataclasses import dataclass, replace
from pathlib import Path

from capsift import output_files, paths
from capsift.errors import InvalidParameter
from capsift.library.workspace import Workspace

from . import analyst_updates, case_resolution
from .case import Case
from .investigated_capture import CaptureState, is_evidence, open_with_declared_secrets, state_of
from .investigation import Investigation
from .model import AnyEntry, Format, Subject
from .playbook_catalog import PlaybookCatalog, load_catalog
from .playbook_runner import PlaybookRunner
from .redaction import CaseRedactor
from .reports import formats
from .step_calls import StepRules


@dataclass(frozen=True)
class CaseListing:
    catalog: PlaybookCatalog
    subjects: dict[str, Subject]
    """The capture of each case, keyed by the case's name, with the most recently changed case first."""
    problems: list[str]
    """What is wrong with each playbook or case that cannot be read."""


@dataclass(frozen=True)
class OpenedCase:
    case: Case
    is_new: bool
    capture_state: CaptureState
    catalog: PlaybookCatalog


@dataclass(frozen=True)
class UpdatedCase:
    case: Case
    entry: AnyEntry
    """The entry that was added or revised."""


@dataclass(frozen=True)
class Report:
    case: Case
    format: Format
    capture_state: CaptureState
    text: str
    path: Path | None
    """Where the text was written, if anywhere."""


def list_cases(workspace: Workspace, rules: StepRules) -> CaseListing:
    catalog = load_catalog(rules.bind)
    cases = case_resolution.visible_cases(workspace.settings)
    return CaseListing(catalog, cases.subjects, [*catalog.problems.values(), *cases.problems])


def investigate(workspace: Workspace, rules: StepRules, capture: str, case: str, playbook: str) -> OpenedCase:
    """Open or resume a case, and run the playbook if one is named. Either `capture` or `case` may be empty."""
    settings = workspace.settings
    catalog = load_catalog(rules.bind)
    if not capture and not playbook:  # Showing a case does not need its capture.
        stored, state = _read_case(workspace, case)
        return OpenedCase(stored, is_new=False, capture_state=state, catalog=catalog)

    chosen = catalog.get(playbook) if playbook else None
    # This raises an error if the capture differs from the case's own, so from here on its state is "unchanged".
    investigation = _open_investigation(workspace, case, capture)
    if chosen:
        PlaybookRunner(investigation, rules).run(chosen)
    stored = investigation.file.read()
    if investigation.is_new:
        workspace.notes += case_resolution.notes_on_other_cases(settings, stored)
    return OpenedCase(stored, is_new=investigation.is_new, capture_state="unchanged", catalog=catalog)


def update_case(workspace: Workspace, case: str, update: analyst_updates.Update) -> UpdatedCase:
    investigation = _open_investigation(workspace, case)
    # The filter may refer to a masked secret by its placeholder.
    update = replace(update, filter=workspace.resolve(update.filter))
    entry_id = analyst_updates.apply(investigation, update)
    stored = investigation.file.read()
    return UpdatedCase(stored, stored.get(entry_id))


def generate_report(workspace: Workspace, case: str, format: Format | None, path: str, overwrite: bool) -> Report:
    """Render the case's report, and write it to `path` if one is given.

    Without a format, the path's extension decides. Raises InvalidParameter if the path is the case's own capture.
    """
    settings = workspace.settings
    target = paths.writable(settings, path, overwrite) if path else None
    stored, state = _read_case(workspace, case)
    if target and is_evidence(settings, stored.subject, target):
        raise InvalidParameter("The path is the case's evidence. Write the report to another file.")
    format = format or formats.format_of(target)
    text = formats.render(stored, format, state)
    if target:
        with output_files.writing(settings, target, overwrite) as draft:
            draft.write_bytes(text.encode())
    return Report(stored, format, state, text, target)


def _read_case(workspace: Workspace, name: str) -> tuple[Case, CaptureState]:
    """Return the case and its capture's state. Secrets that were declared since its entries were stored are masked."""
    case = case_resolution.existing_case(workspace.settings, name).read()
    state = state_of(workspace.settings, case.subject)
    sources = open_with_declared_secrets(workspace.settings, case.subject) if state == "unchanged" else []
    if not sources:
        return case, state
    for source in sources:
        workspace.add(source)
    redactor = CaseRedactor(workspace.redactor)
    return Case(case.name, map(redactor.entry, case.entries.values())), state


def _open_investigation(workspace: Workspace, case: str, capture: str = "") -> Investigation:
    file, source = case_resolution.case_and_source(workspace.settings, case, capture)
    return Investigation(file, workspace.add(source), workspace.redactor)
