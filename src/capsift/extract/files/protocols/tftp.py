"""TFTP transfers, from tshark's exporter."""

import re
from collections.abc import Iterator

from capsift.extract.files.extractors import FILE_EXTRACTORS, CaptureExtractor, FileSearch
from capsift.extract.files.transfer import TransferredFile
from capsift.extract.files.tshark_exporter import (
    COPY_NUMBER,
    ExportedFile,
    ExporterRun,
    exported_files,
    name_in_traffic,
)
from capsift.packets.tshark import field_catalogue, field_output

_NAME_FIELDS = ("tftp.source_file", "tftp.destination_file")


def files(search: FileSearch) -> Iterator[TransferredFile]:
    return exported_files(search, "tftp", ["tftp"], _read_export)


def _read_export(export: ExporterRun) -> Iterator[ExportedFile]:
    first_frames = _run_for_first_frames(export)
    for path in export.paths():
        name = name_in_traffic(path)
        base_name = _base_name(name)
        # The exporter saves a second file called `a.cfg` as `a(1).cfg`, a name that no frame has.
        name_without_copy_number = COPY_NUMBER.sub("", base_name)
        frame = first_frames.get(base_name) or first_frames.get(name_without_copy_number)
        yield ExportedFile(path, name, frame)


def _run_for_first_frames(export: ExporterRun) -> dict[str, int]:
    """Run the export, and return the first frame that names each file."""
    settings = export.index.settings
    columns = field_output.selected(["frame.number", *field_catalogue.supported(settings, _NAME_FIELDS)])
    unescape = field_output.unescaper(settings)
    first_frames: dict[str, int] = {}
    for line in export.run([*field_output.AS_FIELDS, *columns]):
        frame, *names = unescape(line).decode(errors="replace").split("\t")
        for name in names:
            if name:
                first_frames.setdefault(_base_name(name), int(frame))
    return first_frames


def _base_name(name: str) -> str:
    return re.split(r"[/\\]", name.strip(" \0"))[-1]


FILE_EXTRACTORS.add("tftp", CaptureExtractor(files), order=40)
