"""DICOM objects, from tshark's exporter."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from capsift.extract.files.extractors import FILE_EXTRACTORS, CaptureExtractor, FileSearch
from capsift.extract.files.transfer import TransferredFile
from capsift.extract.files.tshark_exporter import ExportedFile, ExporterRun, exported_files

# The exporter starts each name with the frame's number and a counter.
_NAME_PREFIX = re.compile(r"(?P<frame>\d{6,})-\d+-")


def files(search: FileSearch) -> Iterator[TransferredFile]:
    return exported_files(search, "dicom", ["dicom"], _read_export)


def _read_export(export: ExporterRun) -> Iterator[ExportedFile]:
    list(export.run(["-q"]))  # the files are written once all output has been read
    for path in export.paths():
        prefix = _NAME_PREFIX.match(path.name)
        frame = int(prefix["frame"]) if prefix else None
        yield ExportedFile(path, _NAME_PREFIX.sub("", unquote(path.name)), frame)


FILE_EXTRACTORS.add("dicom", CaptureExtractor(files), order=50)
