"""Asks the installed tshark what it can do, by running it. Answers are cached for each installation."""

import re
import struct
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from capsift import cache, paths
from capsift.errors import ExecutionError
from capsift.settings import Settings

from . import programs

# The header of a pcap file for Ethernet.
_EMPTY_CAPTURE = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
# Before each frame in a pcap file: seconds, microseconds, the captured length and the original length.
_RECORD_HEADER = struct.Struct("<4I")

_answers: dict[str, str] = {}


def tshark_identity(settings: Settings) -> object:
    """Return a value that changes when Wireshark is upgraded."""
    program = programs.locate(settings, "tshark")
    return str(program), cache.identity([program])


def cached_answer(settings: Settings, question: object, ask: Callable[[], str]) -> str:
    """Return the result of `ask`, which is called once for each question and installation of tshark."""

    def build(draft: Path) -> None:
        (draft / "answer").write_bytes(ask().encode())

    key = cache.fingerprint(tshark_identity(settings), question)
    if key not in _answers:
        folder = cache.IndexFolder(paths.cache_dir(settings) / "wireshark")
        part = folder.part(cache.fingerprint(question), [], build, key)
        _answers[key] = (part / "answer").read_bytes().decode()
    return _answers[key]


def glossary(settings: Settings, name: str) -> str:
    """Return the output of `tshark -G name`."""

    def ask() -> str:
        return programs.run(settings, "tshark", ["-G", name]).checked().stdout.decode(errors="replace")

    return cached_answer(settings, name, ask)


def dry_run(settings: Settings, arguments: programs.Arguments, frame: bytes = b"") -> programs.Finished:
    """Run tshark on a capture that holds this one frame, or none."""
    with tempfile.TemporaryFile() as capture:
        capture.write(_EMPTY_CAPTURE)
        if frame:
            capture.write(_RECORD_HEADER.pack(0, 0, len(frame), len(frame)) + frame)
        capture.seek(0)
        return programs.run(settings, "tshark", ["-r", "-", *arguments], capture)


def accepted(settings: Settings, options: Sequence[str]) -> list[str]:
    """Return the options among these that this tshark accepts. Each must be one argument, such as `-oNAME:VALUE`.

    A preference that is unknown or obsolete aborts a whole run, and so does switching off an unknown protocol.
    """
    if not options:
        return []
    answer = cached_answer(settings, ("options", *options), lambda: "\n".join(_without_refused(settings, options)))
    return answer.splitlines()


def _without_refused(settings: Settings, options: Sequence[str]) -> list[str]:
    """Drop options until tshark runs. tshark names only the first option that it refuses, so each costs a run."""
    remaining = list(options)
    while True:
        finished = dry_run(settings, remaining)
        if not finished.status:
            return remaining
        refused = _refused_option(finished.stderr)
        if refused not in remaining:
            raise ExecutionError(
                f"tshark fails even on an empty capture: {finished.stderr[:1000] or 'no message'}. "
                "Check that Wireshark is installed correctly."
            )
        remaining.remove(refused)


def _refused_option(stderr: str) -> str | None:
    """Return the argument that tshark's error message complains of, or None if it names none."""
    preference = re.search(r'-o flag "([^"]+)"', stderr)
    if preference:
        return f"-o{preference[1]}"
    protocol = re.search(r"No such protocol ([\w.-]+)", stderr)
    if protocol:
        return f"--disable-protocol={protocol[1]}"
    return None
