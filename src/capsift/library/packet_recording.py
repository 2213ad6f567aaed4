"""Lists the network interfaces, and records their packets to a file."""

import os

from capsift.errors import InvalidParameter
from capsift.packets.tshark import dumpcap
from capsift.packets.tshark.dumpcap import Interface, Recording
from capsift.wording import counted

from .system_errors import explained
from .workspace import Workspace


def list_interfaces(workspace: Workspace) -> list[Interface]:
    """Return the interfaces that `capture_packets` can record. Raises PermissionDenied if the user may not capture."""
    with explained(workspace.settings):
        return dumpcap.interfaces(workspace.settings)


def capture_packets(
    workspace: Workspace,
    interface: str,
    output: str | os.PathLike[str],
    seconds: float = 10,
    packets: int = 0,
    capture_filter: str = "",
    ring_buffer: str = "",
    overwrite: bool = False,
) -> Recording:
    """Record an interface for `seconds`, or until it has carried `packets`, and return the files and counts.

    Raises PermissionDenied if the user may not capture, and InvalidParameter for an unknown interface or a bad filter.
    """
    if not interface or not output:
        raise InvalidParameter("Recording needs both interface and output.")
    limits = dumpcap.RecordingLimits(seconds, packets, ring_buffer)
    with explained(workspace.settings):
        recording = dumpcap.record(workspace.settings, interface, os.fspath(output), limits, capture_filter, overwrite)
    if recording.dropped:
        note = counted(recording.dropped, "[packet was|packets were] dropped. Narrow the capture filter.")
        workspace.notes.append(note)
    return recording
