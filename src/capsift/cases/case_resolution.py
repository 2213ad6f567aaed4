"""Resolves the `case` and `capture` arguments of a tool to a case's file and an open capture."""

import re
from pathlib import PurePath

from msgspec.structs import replace

from capsift.errors import FileNotFound, PermissionDenied
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.source import Source

from .case import Case
from .investigated_capture import SHORT_HASH_LENGTH, is_visible, reopen, short_hash, storable_options, storable_source
from .model import Subject
from .store import CaseFile, StoredCases, stored_cases

_LONGEST_STEM = 24


def visible_cases(settings: Settings) -> StoredCases:
    """Return the stored cases, except those whose capture is outside the allowed folders."""
    stored = stored_cases(settings)
    visible = {name: subject for name, subject in stored.subjects.items() if is_visible(settings, subject)}
    return StoredCases(visible, stored.problems)


def existing_case(settings: Settings, name: str) -> CaseFile:
    """Return the file of the case with this name.

    A case with a default name, such as `office-1a2b3c4d`, is also found as `office` if no other case fits that.

    Raises NotFound, or PermissionDenied if the case's capture is outside the allowed folders.
    """
    file = CaseFile(settings, name)
    if not file.path.exists():
        default_name = re.compile(rf"{re.escape(file.name)}-[0-9a-f]{{{SHORT_HASH_LENGTH}}}")
        candidates = [other for other in stored_cases(settings).subjects if default_name.fullmatch(other)]
        if len(candidates) == 1:
            file = CaseFile(settings, candidates[0])
    if not is_visible(settings, file.subject()):
        raise PermissionDenied(
            f"The capture of case {file.name} is outside the allowed folders. If it has moved into them, call "
            "investigate(capture, case)."
        )
    return file


def case_and_source(settings: Settings, name: str, capture: str = "") -> tuple[CaseFile, Source]:
    """Return the case's file and its open capture. Either `name` or `capture` may be empty.

    Without a name, the most recent case on a capture with the same SHA-256 is used, or else a new one is named. The
    file of a new case does not exist yet.
    """
    if not capture:
        file = existing_case(settings, name)
        return file, _reopen(settings, file.subject())
    source = resolver.open_capture(settings, capture)
    try:
        file = CaseFile(settings, name or _default_name(settings, source))
        needs_reopening = file.path.exists() and _lacks_keys_of_case(source, file.subject())
    except BaseException:
        source.close()
        raise
    if not needs_reopening:
        return file, source
    # Only with the case's decryption keys are all secrets known and masked. So reopen the given path with those keys.
    source.close()
    relocated = replace(file.subject(), source=storable_source(source.entry))
    return file, _reopen(settings, relocated)


def _reopen(settings: Settings, subject: Subject) -> Source:
    try:
        return reopen(settings, subject)
    except FileNotFound as error:
        raise FileNotFound(
            f"{error} The case needs it. If it has moved, call open_capture with its new place and its keys, then "
            "investigate(capture). generate_report works without it."
        ) from None


def _lacks_keys_of_case(source: Source, subject: Subject) -> bool:
    """Return whether this is the case's capture, but opened without something that the case was made with.

    What may be lacking is the case's TLS key log, its secret options such as Wi-Fi keys, or one of the field names that
    the case treats as secret.
    """
    if subject.sha256 != source.content_digest():
        return False
    options = source.entry.options
    lacks_keylog = bool(subject.options.keylog) and not options.keylog
    has_secret_options = storable_options(options) != options  # only secret options are not storable
    lacks_secret_options = subject.needs_keys and not has_secret_options
    lacks_secret_fields = not set(subject.options.secret_fields) <= set(options.secret_fields)
    return lacks_keylog or lacks_secret_options or lacks_secret_fields


def _default_name(settings: Settings, source: Source) -> str:
    """Return the name of the latest case on a capture with this SHA-256, or a new name such as `office-1a2b3c4d`."""
    sha256 = source.content_digest()
    for name, subject in stored_cases(settings).subjects.items():
        if subject.sha256 == sha256:
            return name
    file_name = PurePath(storable_source(source.entry)).name
    stem = file_name.partition(".")[0]
    slug = re.sub(r"[^a-z0-9]+", "-", stem.lower())
    slug = slug[:_LONGEST_STEM].strip("-") or "capture"
    return f"{slug}-{short_hash(sha256)}"


def notes_on_other_cases(settings: Settings, case: Case) -> list[str]:
    """Return warnings for a caller who got a new case but may have meant to resume one.

    They name the cases that cannot be read, and the cases on an earlier version of the same file.
    """
    stored = stored_cases(settings)
    notes = list(stored.problems)
    for name, other in stored.subjects.items():
        if other.source == case.subject.source and other.sha256 != case.subject.sha256:
            notes.append(
                f"Case {name} is about another content of this file. It is kept, and generate_report still reads it."
            )
    return notes
