"""Joins capture files end to end, with mergecap."""

from collections.abc import Sequence
from pathlib import Path

from capsift.packets.tshark import programs
from capsift.settings import Settings

_MAX_FILES_PER_COMMAND = 100  # open files and the length of a command line are limited


def concatenate(settings: Settings, files: Sequence[Path], target: Path) -> None:
    """Write one capture of the files' frames, in the files' order. Intermediate files are left beside the target."""
    if len(files) > _MAX_FILES_PER_COMMAND:
        parts = []
        for start in range(0, len(files), _MAX_FILES_PER_COMMAND):
            part = target.with_name(f"{target.name}.{start}")
            concatenate(settings, files[start : start + _MAX_FILES_PER_COMMAND], part)
            parts.append(part)
        files = parts
    programs.run(settings, "mergecap", ["-a", "-F", "pcapng", "-w", target, *files]).raise_if_failed()
