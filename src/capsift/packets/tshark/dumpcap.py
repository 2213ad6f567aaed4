"""Records packets with dumpcap, always within a bound."""

import re
from pathlib import Path
from typing import NamedTuple

from capsift import paths
from capsift.errors import CapsiftError, ExecutionError, InvalidParameter, PermissionDenied, suggestion
from capsift.outputs import drafting, publish
from capsift.settings import Settings

from . import programs

LONGEST_S = 3600
_INTERFACE = re.compile(r"^(\d+)\. (\S+)(?: \((.*)\))?$", re.MULTILINE)
_NO_RIGHTS = re.compile(r"(?i)permission|not permitted|access is denied|Npcap|wpcap")
_RIGHTS = (
    "This user may not capture packets. On Linux, run `sudo dpkg-reconfigure wireshark-common` and join the group "
    "wireshark; on macOS, install ChmodBPF from Wireshark's disk image; on Windows, install Npcap."
)
_RING = re.compile(r"(filesize|duration|packets|files):([1-9]\d{0,8})")


class Interface(NamedTuple):
    number: int
    name: str
    description: str


class Bounds(NamedTuple):
    seconds: float
    packets: int = 0
    ring: str = ""
    """As dumpcap has it: `filesize:KB,files:N`."""


class Recording(NamedTuple):
    files: list[Path]
    packets: int
    dropped: int


def interfaces(settings: Settings) -> list[Interface]:
    finished = _dumpcap(settings, ["-D"])
    listed = _INTERFACE.findall(finished.stdout.decode(errors="replace").replace("\r", ""))
    return [Interface(int(number), name, description) for number, name, description in listed]


def record(
    settings: Settings, interface: str, output: str, bounds: Bounds, capture_filter: str, overwrite: bool
) -> Recording:
    if not 0 < bounds.seconds <= LONGEST_S or bounds.packets < 0:
        raise InvalidParameter(f"seconds must be above 0 and at most {LONGEST_S}, and packets must not be negative.")
    target = paths.writable(settings, output, overwrite or bool(bounds.ring))
    arguments = ["-q", "-i", _listed(settings, interface), "-a", f"duration:{bounds.seconds}", *_ring(bounds.ring)]
    arguments += ["-c", str(bounds.packets)] if bounds.packets else []
    arguments += ["-f", capture_filter] if capture_filter else []
    arguments += ["-P"] if target.suffix.lower() == ".pcap" else []
    with drafting(settings, target) as draft:
        said = _dumpcap(settings, [*arguments, "-w", draft]).stderr
        files = publish(settings, draft, target, overwrite, irreplaceable=True)
    captured, dropped = (re.findall(pattern, said) for pattern in (r"Packets captured: (\d+)", r"': \d+/(\d+)"))
    return Recording(files, int(captured[-1]) if captured else 0, sum(map(int, dropped)))


def _listed(settings: Settings, wanted: str) -> str:
    """dumpcap would also take a pipe, a file or a remote host for an interface."""
    known = interfaces(settings)
    for interface in known:
        if wanted in (interface.name, str(interface.number), interface.description):
            return interface.name
    names = [interface.name for interface in known]
    raise InvalidParameter(
        f"There is no interface {wanted[:100]}.{suggestion(wanted, names)} There are: {', '.join(names)}."
    )


def _ring(ring: str) -> list[str]:
    conditions = [_RING.fullmatch(part.strip()) for part in ring.split(",")] if ring else []
    if ring and (not all(conditions) or {found[1] for found in conditions if found} <= {"files"}):
        raise InvalidParameter(
            "ring_buffer says when to start a new file (filesize:KB, duration:SECONDS or packets:N) and how many to "
            "keep, such as filesize:10000,files:5."
        )
    return [argument for found in conditions if found for argument in ("-b", found[0])]


def _dumpcap(settings: Settings, arguments: programs.Arguments) -> programs.Finished:
    try:
        finished = programs.run(settings, "dumpcap", arguments)
    except PermissionError:
        raise PermissionDenied(_RIGHTS) from None
    if finished.status or "Invalid capture filter" in finished.stderr:
        raise _failure(finished.stderr)
    return finished


def _failure(said: str) -> CapsiftError:
    if "Invalid capture filter" in said:
        reason = re.search(r"valid capture filter \((.*)\)", said)
        return InvalidParameter(
            f"The capture filter is not valid{f' ({reason[1]})' if reason else ''}. "
            "It is written as for tcpdump, such as `tcp port 443`, and is no display filter."
        )
    if _NO_RIGHTS.search(said) and "could not be opened:" not in said:
        return PermissionDenied(_RIGHTS)
    return ExecutionError(f"dumpcap failed: {said[-1000:] or 'no message'}")
