"""Writes a new packet capture, in the format that its file name asks for, and never leaves it half written."""

import gzip
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from capsift import paths
from capsift.errors import InvalidParameter
from capsift.output_files import drafting, publish
from capsift.settings import Settings

from .index.pcap_records import Records
from .tshark import programs

_COMPRESSED_ENDINGS = (".gz", ".lz4", ".zst")
# From the errors of editcap and mergecap when the format cannot hold the packets' link types.
_PCAP_CANNOT_HOLD = re.compile("can't be (?:written|saved)|doesn't support|network type")


class WrittenFile(NamedTuple):
    path: Path
    packets: int


class CaptureOutput:
    def __init__(self, settings: Settings, name: str, overwrite: bool, inputs: Sequence[Path]) -> None:
        """The name's ending chooses pcap or pcapng, and gzip. None of the `inputs` is ever replaced."""
        self.settings = settings
        self._name = name
        self._overwrite = overwrite
        self._inputs = inputs
        self._is_gzip = Path(name).suffix.lower() == ".gz"
        uncompressed = self._without_gzip_ending(Path(name))
        if uncompressed.name.lower().endswith(_COMPRESSED_ENDINGS):
            raise InvalidParameter("gzip is the only compression offered. End the output in .pcapng.gz or .pcap.gz.")
        self._is_pcap = uncompressed.suffix.lower() in (".pcap", ".cap")

    def format_options(self, *, nanoseconds: bool = False) -> list[str]:
        """Return the options that make editcap or mergecap write this output's format."""
        if not self._is_pcap:
            return ["-F", "pcapng"]
        if nanoseconds:
            return ["-F", "nsecpcap"]
        return ["-F", "pcap"]

    def run(self, program: programs.Program, arguments: programs.Arguments) -> None:
        """Run a program that writes the output. Raises InvalidParameter if the format cannot hold the packets."""
        finished = programs.run(self.settings, program, arguments)
        if finished.status and _PCAP_CANNOT_HOLD.search(finished.stderr):
            raise InvalidParameter("A pcap file cannot hold these packets. Give the output the ending .pcapng.")
        finished.checked()  # raises for any other failure

    def write(self, write_draft: Callable[[Path], None], *, is_series: bool = False) -> list[WrittenFile]:
        """Call `write_draft` with a path in an empty folder, then move the files that it wrote to the output's folder.

        `is_series` means that it writes several numbered files. Since none of them has the output's own name, it does
        not matter whether a file with that name exists.
        """
        target = paths.writable(self.settings, self._name, self._overwrite or is_series)
        with drafting(self.settings, target) as draft:
            # Only some versions of Wireshark compress a file named .gz, so they write it plain and we compress it.
            write_draft(self._without_gzip_ending(draft))
            packet_counts = {}
            for file in list(draft.parent.iterdir()):
                packets = count_packets(file)
                if self._is_gzip:
                    file = _compress(file, draft.suffix)
                self._refuse_to_replace_input(target.parent / file.name)
                packet_counts[file.name] = packets
            published = publish(self.settings, draft, target, self._overwrite)
        names = sorted(packet_counts)  # the order in which `publish` returns the files
        return [WrittenFile(file, packet_counts[name]) for file, name in zip(published, names, strict=True)]

    def _without_gzip_ending(self, path: Path) -> Path:
        return path.with_name(path.stem) if self._is_gzip else path

    def _refuse_to_replace_input(self, file: Path) -> None:
        if file.exists() and any(map(file.samefile, self._inputs)):
            raise InvalidParameter(f"{file} is an input, and inputs are never changed. Choose another output.")


def count_packets(file: Path) -> int:
    with file.open("rb") as stream:
        return sum(1 for _ in Records(stream))


def _compress(file: Path, suffix: str) -> Path:
    """Replace the file by a gzip file, whose name has this suffix added."""
    packed = file.with_name(file.name + suffix)
    with file.open("rb") as plain, gzip.open(packed, "wb", compresslevel=6) as stream:
        shutil.copyfileobj(plain, stream)
    file.unlink()
    return packed
