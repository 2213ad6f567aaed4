"""Notes for the user on what could not be analysed: damaged files, cut packets and traffic that stayed encrypted."""

from collections import Counter
from pathlib import Path

from capsift.open_options import Options
from capsift.wording import counted

from .capture_quality import CaptureQuality
from .summary import IndexSummary, SourceFile
from .tls import UNFINISHED


def coverage_notes(summary: IndexSummary, options: Options, growing: list[str]) -> list[str]:
    """Return all the notes. `growing` has the names of the files that are still being written."""
    return [
        *_files_read_in_part(summary.files, growing),
        *_flaws_of_recording(summary.quality),
        *_undecrypted_sessions(summary, options),
        *_undecrypted_wifi(summary, options),
    ]


def _files_read_in_part(files: list[SourceFile], growing: list[str]) -> list[str]:
    notes = []
    for file in files:
        name = Path(file.path).name
        if name in growing:
            notes.append(
                f"{name} is still being written, and was read up to its packet {file.frames}. Call open_capture again "
                "for the later ones."
            )
            continue  # such a file may well end within a packet, which is no damage
        if file.breaks_off:
            notes.append(f"{name} is cut short or damaged, and was read up to its packet {file.frames}.")
    return notes


def _flaws_of_recording(quality: CaptureQuality) -> list[str]:
    notes = []
    if quality.snapped:
        notes.append(counted(quality.snapped, "[packet was|packets were] captured only in part (snapshot length)."))
    if quality.one_way:
        connections = counted(quality.one_way.connections, "[connection|connections]")
        notes.append(f"Only one direction of {connections} was captured.")
    if quality.duplicates:
        frames = counted(quality.duplicates, "duplicate [frame is|frames are]")
        notes.append(f"{frames} left out of statistics and checks.")
    return notes


def _undecrypted_sessions(summary: IndexSummary, options: Options) -> list[str]:
    by_reason: Counter[str | None] = Counter()
    for group in summary.sessions:
        by_reason[group.not_decrypted] += group.sessions
    decrypted = by_reason.pop(None, 0)  # a decrypted session has no reason
    notes = []
    if options.keylog and not decrypted:
        notes.append("The key log decrypts nothing in this capture.")
    for reason, count in by_reason.items():
        if reason != UNFINISHED:  # such a session carried no data
            notes.append(f"{counted(count, 'TLS or QUIC [session was|sessions were]')} not decrypted: {reason}.")
    return notes


def _undecrypted_wifi(summary: IndexSummary, options: Options) -> list[str]:
    if not summary.protected_wifi:
        return []
    frames = counted(summary.protected_wifi, "Wi-Fi data [frame was|frames were]")
    if options.wpa_keys:
        return [f"{frames} not decrypted: no key fits, or their handshake is missing."]
    return [f"{frames} not decrypted: no wpa_keys were given."]
