"""From what a caller names to a case and its capture."""

import re
from pathlib import PurePath

from msgspec.structs import replace

from capsift.errors import FileNotFound, InvalidParameter, PermissionDenied
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.source import Source

from .model import Case, Subject
from .store import CaseFile, stored_cases
from .subject import is_visible, reopen, sha256_of, source_of, storable


def visible_cases(settings: Settings) -> tuple[dict[str, Subject], list[str]]:
    subjects, problems = stored_cases(settings)
    return {name: subject for name, subject in subjects.items() if is_visible(settings, subject)}, problems


def existing_case(settings: Settings, name: str) -> CaseFile:
    """A case that we named is also found by the name of its capture, if only one fits."""
    file = CaseFile(settings, name)
    if not file.path.exists():
        fitting = [
            other
            for other in stored_cases(settings)[0]
            if re.fullmatch(rf"{re.escape(file.name)}-[0-9a-f]{{8}}", other)
        ]
        file = CaseFile(settings, fitting[0]) if len(fitting) == 1 else file
    if not is_visible(settings, file.subject()):
        raise PermissionDenied(
            f"The capture of case {file.name} is outside the allowed folders. If it has moved into them, call "
            "investigate(capture, case)."
        )
    return file


def case_and_capture(settings: Settings, name: str, reference: str = "") -> tuple[CaseFile, Source]:
    """Without a name, the case is the latest on this content. It may be yet to be created."""
    if not reference:
        file = existing_case(settings, name)
        return file, _reopened(settings, file.subject())
    capture = resolver.open_capture(settings, reference)
    try:
        file = CaseFile(settings, name or _name_for(settings, capture))
        subject = file.subject() if file.path.exists() else None
        if not subject or subject.sha256 != sha256_of(capture) or not _lacks_keys(capture, subject):
            return file, capture
    except BaseException:
        capture.close()
        raise
    capture.close()
    return file, _reopened(settings, replace(subject, source=source_of(capture.entry)))


def _reopened(settings: Settings, subject: Subject) -> Source:
    try:
        return reopen(settings, subject)
    except FileNotFound as error:
        raise FileNotFound(
            f"{error} The case needs it. If it has moved, call open_capture with its new place and its keys, then "
            "investigate(capture). generate_report works without it."
        ) from None


def _lacks_keys(capture: Source, subject: Subject) -> bool:
    options = capture.entry.options
    return bool(subject.options.keylog and not options.keylog) or (subject.needs_keys and storable(options) == options)


def _name_for(settings: Settings, capture: Source) -> str:
    sha256 = sha256_of(capture)
    subjects, _ = stored_cases(settings)
    stem = re.sub(r"[^a-z0-9]+", "-", PurePath(source_of(capture.entry)).name.partition(".")[0].lower())
    fresh = f"{stem[:24].strip('-') or 'capture'}-{sha256[:8]}"
    return next((name for name, subject in subjects.items() if subject.sha256 == sha256), fresh)


def changed(name: str) -> InvalidParameter:
    return InvalidParameter(
        f"The capture is not the one that case {name} is about: its SHA-256 differs. Give the original, or call "
        "investigate(capture) without a case to open a new one."
    )


def notes_on_others(settings: Settings, case: Case) -> list[str]:
    """Why a new case may not be the one that the caller expected to resume."""
    subjects, problems = stored_cases(settings)
    return problems + [
        f"Case {name} is about another content of this file. It is kept, and generate_report still reads it."
        for name, other in subjects.items()
        if other.source == case.subject.source and other.sha256 != case.subject.sha256
    ]
