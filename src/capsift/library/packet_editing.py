"""Writes a new packet capture from the packets of others, or from a hex dump."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from capsift import paths
from capsift.errors import InvalidParameter
from capsift.packets import hex_import
from capsift.packets.capture_output import CaptureOutput, WrittenFile
from capsift.packets.editor import CaptureEditor
from capsift.packets.index.packet_index import PacketIndex
from capsift.sources import resolver
from capsift.wording import echoed

from .capture_base import CaptureBase
from .system_errors import explained
from .workspace import Workspace

Operation = Literal["filter", "frames", "merge", "trim", "split", "shift", "deduplicate", "import"]

_ARGUMENTS_OF: dict[Operation, list[str]] = {
    "filter": ["filter"],
    "frames": ["frames"],
    "merge": ["others"],
    "trim": ["start", "end"],
    "split": ["packets", "seconds"],
    "shift": ["seconds"],
    "deduplicate": ["packets", "seconds"],
    "import": ["encapsulation", "time_format"],
}
_NEED_NO_ARGUMENT = ("deduplicate", "import")


@dataclass(frozen=True)
class EditResult:
    operation: Operation
    files: list[WrittenFile]
    """Each file's `path` and number of `packets`. Only `split` writes more than one."""

    @property
    def packets(self) -> int:
        """How many packets were written in all."""
        return sum(file.packets for file in self.files)


class EditMethods(CaptureBase):
    def edit_capture(
        self,
        operation: Operation,
        output: str | os.PathLike[str],
        filter: str = "",
        frames: str = "",
        others: Sequence[str | os.PathLike[str]] | None = None,
        start: str = "",
        end: str = "",
        packets: int = 0,
        seconds: float = 0,
        encapsulation: str = "",
        time_format: str = "",
        overwrite: bool = False,
    ) -> EditResult:
        """Write a new pcap or pcapng file from this capture's packets, and return what was written.

        The operations, with the arguments that they take, are `filter` (`filter`), `frames` (`frames`), `merge`
        (`others`), `trim` (`start`, `end`), `split` and `deduplicate` (`packets` or `seconds`), and `shift`
        (`seconds`). A hex dump cannot be opened as a capture, so for `import` call the function `import_hex_dump`.

        Raises InvalidParameter for an argument that the operation does not take, NotFound if no packet would be
        written, FileExists if the output exists and `overwrite` is false, and UnsupportedFormat without packets.
        """
        check_edit_arguments(
            operation,
            filter=filter,
            frames=frames,
            others=others,
            start=start,
            end=end,
            packets=packets,
            seconds=seconds,
            encapsulation=encapsulation,
            time_format=time_format,
        )
        index = self.source.require_packets().index
        other_indexes = [self._open_packets(other) for other in others or ()]
        inputs = list(index.inputs)
        for other_index in other_indexes:
            inputs += other_index.inputs
        editor = CaptureEditor(index, CaptureOutput(self.settings, os.fspath(output), overwrite, inputs))
        match operation:
            case "filter":
                files = editor.filter(filter)
            case "frames":
                files = editor.frames(frames)
            case "merge":
                files = editor.merge(other_indexes)
            case "trim":
                files = editor.trim(start, end)
            case "split":
                files = editor.split(packets, seconds)
            case "shift":
                files = editor.shift(seconds)
            case "deduplicate":
                files = editor.deduplicate(packets, seconds)
            case "import":
                raise InvalidParameter("import reads a hex dump, not a capture. Call import_hex_dump.")
        return EditResult(operation, files)

    def _open_packets(self, reference: str | os.PathLike[str]) -> PacketIndex:
        source = self.workspace.add(resolver.open_capture(self.settings, os.fspath(reference)))
        return source.require_packets().index


def check_edit_arguments(operation: Operation, **arguments: object) -> None:
    """Raise InvalidParameter if an argument is missing or does not belong to the operation. Empty means not given."""
    if operation not in _ARGUMENTS_OF:
        raise InvalidParameter(f"There is no operation {echoed(operation)}. Choose from {', '.join(_ARGUMENTS_OF)}.")
    accepted = _ARGUMENTS_OF[operation]
    given = {name for name, value in arguments.items() if value}
    unused = sorted(given.difference(accepted))
    if unused:
        raise InvalidParameter(f"{operation} does not take {' or '.join(unused)}. It takes {' and '.join(accepted)}.")
    if not given and operation not in _NEED_NO_ARGUMENT:
        raise InvalidParameter(f"{operation} needs {' or '.join(accepted)}.")


def import_hex_dump(
    workspace: Workspace,
    dump: str | os.PathLike[str],
    output: str | os.PathLike[str],
    encapsulation: str = "",
    time_format: str = "",
    overwrite: bool = False,
) -> EditResult:
    """Write the packets of a hex dump as a pcap or pcapng file, and return what was written.

    `encapsulation` is `ethernet` (the default), `ip`, `wifi`, `sll`, a link type's number, or `tcp:SRC,DST` or
    `udp:SRC,DST` for bare payloads. Raises UnsupportedFormat if the file holds no hex dump.
    """
    settings = workspace.settings
    with explained(settings):
        dump_file = paths.readable(settings, os.fspath(dump))
        capture_output = CaptureOutput(settings, os.fspath(output), overwrite, [dump_file])
        return EditResult("import", hex_import.import_hex_dump(dump_file, capture_output, encapsulation, time_format))
