"""Runs dumpcap: to list the interfaces, and to record packets, always within a limit of time."""

import re
from pathlib import Path
from typing import NamedTuple

from capsift import paths
from capsift.errors import CapsiftError, ExecutionError, InvalidParameter, PermissionDenied, suggestion
from capsift.output_files import drafting, publish
from capsift.settings import Settings

from . import programs

LONGEST_S = 3600
# A line of `dumpcap -D`, such as "2. lo (Loopback)".
_INTERFACE_LINE = re.compile(r"^(\d+)\. (\S+)(?: \((.*)\))?$", re.MULTILINE)
_CAPTURED_COUNT = re.compile(r"Packets captured: (\d+)")
# The last number in "Packets received/dropped on interface 'lo': 10/2".
_DROPPED_COUNT = re.compile(r"': \d+/(\d+)")
_NO_RIGHTS = re.compile(r"(?i)permission|not permitted|access is denied|Npcap|wpcap")
_HOW_TO_GET_RIGHTS = (
    "This user may not capture packets. On Linux, run `sudo dpkg-reconfigure wireshark-common` and join the group "
    "wireshark; on macOS, install ChmodBPF from Wireshark's disk image; on Windows, install Npcap."
)
# One part of a ring buffer's description, such as `filesize:10000`.
_RING_CONDITION = re.compile(r"(?:filesize|duration|packets|files):[1-9]\d{0,8}")


class Interface(NamedTuple):
    number: int
    name: str
    description: str


class RecordingLimits(NamedTuple):
    seconds: float
    packets: int = 0
    """0 for no limit."""
    ring_buffer: str = ""
    """In dumpcap's form: `filesize:KB,files:N`."""


class Recording(NamedTuple):
    files: list[Path]
    """One file, or those that a ring buffer kept, the oldest first."""
    packets: int
    dropped: int
    """How many packets the system could not deliver in time."""


def interfaces(settings: Settings) -> list[Interface]:
    listing = _run_dumpcap(settings, ["-D"]).stdout.decode(errors="replace").replace("\r", "")
    return [Interface(int(number), name, description) for number, name, description in _INTERFACE_LINE.findall(listing)]


def record(
    settings: Settings, interface: str, output: str, limits: RecordingLimits, capture_filter: str, overwrite: bool
) -> Recording:
    """Capture packets from an interface.

    Raises PermissionDenied if the user may not capture, and InvalidParameter for an unknown interface.
    """
    if not 0 < limits.seconds <= LONGEST_S or limits.packets < 0:
        raise InvalidParameter(f"seconds must be above 0 and at most {LONGEST_S}, and packets must not be negative.")
    # A ring buffer writes numbered files, so it does not matter whether a file with the output's own name exists.
    target = paths.writable(settings, output, overwrite or bool(limits.ring_buffer))
    arguments = ["-q", "-i", _interface_name(settings, interface), *_limit_options(limits)]
    if capture_filter:
        arguments += ["-f", capture_filter]
    if target.suffix.lower() == ".pcap":
        arguments.append("-P")  # pcap instead of pcapng
    with drafting(settings, target) as draft:
        stderr = _run_dumpcap(settings, [*arguments, "-w", draft]).stderr
        files = publish(settings, draft, target, overwrite, irreplaceable=True)
    return _recording_of(files, stderr)


def _recording_of(files: list[Path], stderr: str) -> Recording:
    """Return the files with the counts that dumpcap reported."""
    captured_counts = _CAPTURED_COUNT.findall(stderr)
    packets = int(captured_counts[-1]) if captured_counts else 0
    return Recording(files, packets, dropped=sum(map(int, _DROPPED_COUNT.findall(stderr))))


def _interface_name(settings: Settings, wanted: str) -> str:
    """Return the name of the interface with this name, number or description.

    Only listed interfaces are accepted, since dumpcap itself would also take a pipe, a file or a remote host.
    """
    known = interfaces(settings)
    for interface in known:
        if wanted in (interface.name, str(interface.number), interface.description):
            return interface.name
    names = [interface.name for interface in known]
    raise InvalidParameter(
        f"There is no interface {wanted[:100]}.{suggestion(wanted, names)} There are: {', '.join(names)}."
    )


def _limit_options(limits: RecordingLimits) -> list[str]:
    options = ["-a", f"duration:{limits.seconds}"]
    if limits.ring_buffer:
        options += _ring_buffer_options(limits.ring_buffer)
    if limits.packets:
        options += ["-c", str(limits.packets)]
    return options


def _ring_buffer_options(ring_buffer: str) -> list[str]:
    conditions = [part.strip() for part in ring_buffer.split(",")]
    are_well_formed = all(map(_RING_CONDITION.fullmatch, conditions))
    never_starts_new_file = all(condition.startswith("files:") for condition in conditions)
    if not are_well_formed or never_starts_new_file:
        raise InvalidParameter(
            "ring_buffer says when to start a new file (filesize:KB, duration:SECONDS or packets:N) and how many to "
            "keep, such as filesize:10000,files:5."
        )
    options = []
    for condition in conditions:
        options += ["-b", condition]
    return options


def _run_dumpcap(settings: Settings, arguments: programs.Arguments) -> programs.Finished:
    try:
        finished = programs.run(settings, "dumpcap", arguments)
    except PermissionError:
        raise PermissionDenied(_HOW_TO_GET_RIGHTS) from None
    if finished.status or "Invalid capture filter" in finished.stderr:
        raise _error_for(finished.stderr)
    return finished


def _error_for(stderr: str) -> CapsiftError:
    if "Invalid capture filter" in stderr:
        match = re.search(r"valid capture filter \((.*)\)", stderr)
        reason = f" ({match[1]})" if match else ""
        return InvalidParameter(
            f"The capture filter is not valid{reason}. "
            "It is written as for tcpdump, such as `tcp port 443`, and is no display filter."
        )
    is_about_the_output = "could not be opened:" in stderr
    if _NO_RIGHTS.search(stderr) and not is_about_the_output:
        return PermissionDenied(_HOW_TO_GET_RIGHTS)
    return ExecutionError(f"dumpcap failed: {stderr[-1000:] or 'no message'}")
