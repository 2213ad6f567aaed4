"""Indexes one shard, which is a part of a capture file, into Parquet tables. This may run on another machine."""

import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from capsift import progress
from capsift.packets.tshark import capabilities, field_catalogue, field_output, programs
from capsift.settings import MB, Settings

from . import shard_tables
from .database import Database
from .file_concatenation import concatenate
from .frame_byte_ranges import ByteRanges
from .shard_tables import PrintedRows
from .tshark_arguments import SPEED_OPTIONS
from .tshark_fields import DETAIL_FIELDS, PACKET_FIELDS

WARM_UP_FRAME = 0
"""The frame number given to frames of the previous file, which are read only so that tshark knows their flows."""
_LONGEST_LINE = MB
_LONGEST_CELL = 4096


class Shard(NamedTuple):
    settings: Settings
    source: Path | tuple[ByteRanges, ...]
    """A capture file, or the pieces from which whoever indexes the shard makes one."""
    arguments: tuple[str, ...]
    unlikely_layers: frozenset[str]
    """The protocols that the shard is not expected to hold. tshark is not asked for their fields."""
    frames: int
    """How many frames the shard should have."""
    frame_numbers: Path | None
    """A file with each frame's number in the original capture file. None if the shard is that whole file."""
    parent: Path
    """The folder in which a new result folder is created, so that running the task twice does no harm."""


class ShardResult(NamedTuple):
    folder: Path
    """It holds packets, details and udp_flows as Parquet. Stream numbers are the shard's own."""
    frames: int
    breaks_off: bool
    """Whether the shard is cut short or damaged part-way. The frames before that were read."""


class _TsharkPass(NamedTuple):
    packets: PrintedRows
    details: PrintedRows
    stacks: list[str]
    """Each distinct protocol stack."""
    frames: int
    breaks_off: bool


class _UnexpectedProtocol(Exception):
    """The shard holds one of its `unlikely_layers`."""


def index_shard(shard: Shard) -> ShardResult:
    folder = Path(tempfile.mkdtemp(dir=shard.parent, prefix="shard-"))
    with tempfile.TemporaryDirectory(dir=folder) as scratch_name, _as_file(shard) as file:
        scratch = Path(scratch_name)
        try:
            printed = _run_tshark(shard, file, scratch)
        except _UnexpectedProtocol:  # run it again, with the fields of all protocols
            printed = _run_tshark(shard._replace(unlikely_layers=frozenset()), file, scratch)
        with closing(Database(scratch / "spill", threads=1)) as db:
            shard_tables.save(db, printed.packets, printed.details, printed.stacks, folder)
    return ShardResult(folder, printed.frames, printed.breaks_off)


@contextmanager
def _as_file(shard: Shard) -> Iterator[Path]:
    """Yield the shard's capture file. One that is made from byte ranges lies on this machine's own disk."""
    if isinstance(shard.source, Path):
        yield shard.source
        return
    with tempfile.TemporaryDirectory(prefix="capsift-") as folder:
        pieces = [Path(folder, str(number)) for number in range(len(shard.source))]
        for ranges, piece in zip(shard.source, pieces, strict=True):
            ranges.copy_to(piece)
        if len(pieces) == 1:
            yield pieces[0]
        else:
            concatenate(shard.settings, pieces, Path(folder, "joined"))
            yield Path(folder, "joined")


def probe_tshark(settings: Settings) -> None:
    """Fill the cache with what `_run_tshark` needs to know about the installed tshark. Each probe starts tshark."""
    field_catalogue.supported(settings, DETAIL_FIELDS + PACKET_FIELDS)
    capabilities.accepted(settings, SPEED_OPTIONS)


def _run_tshark(shard: Shard, file: Path, scratch: Path) -> _TsharkPass:
    """Run tshark on the shard, and write its output to two TSV files in `scratch`.

    The details go to a file of their own, since few frames have any.
    Raises _UnexpectedProtocol if a frame holds one of the shard's unlikely layers.
    """
    supported = set(field_catalogue.supported(shard.settings, DETAIL_FIELDS + PACKET_FIELDS))
    details = PrintedRows(scratch / "details.tsv", _fields_to_print(shard, DETAIL_FIELDS, supported))
    packets = PrintedRows(scratch / "packets.tsv", _fields_to_print(shard, PACKET_FIELDS, supported))
    arguments = _tshark_arguments(shard, file, details.fields + packets.fields)
    unescape = field_output.unescaper(shard.settings)
    with (
        programs.started(shard.settings, "tshark", arguments) as tshark,
        packets.file.open("wb", buffering=MB) as packet_file,
        details.file.open("wb", buffering=MB) as detail_file,
    ):
        splitter = _LineSplitter(shard, len(details.fields), detail_file, packet_file)
        frames = _split_output(tshark.stdout, unescape, splitter, shard.frames)
        breaks_off = tshark.finish().checked().breaks_off
    return _TsharkPass(packets, details, [stack.decode() for stack in splitter.stacks], frames, breaks_off)


def _tshark_arguments(shard: Shard, file: Path, fields: list[str]) -> list[str]:
    reading = ["-r", str(file), *capabilities.accepted(shard.settings, SPEED_OPTIONS), *shard.arguments]
    return [*reading, *field_output.AS_FIELDS, *field_output.selected(fields)]


def _split_output(
    output: IO[bytes], unescape: Callable[[bytes], bytes], splitter: "_LineSplitter", expected_frames: int
) -> int:
    """Give all of tshark's lines to the splitter, and return how many there were. Each line is a frame."""
    frames = 0
    while lines := output.readlines(MB // 4):
        splitter.write(_fit_for_duckdb(list(map(unescape, lines))))
        frames += len(lines)
        progress.report("indexing", frames / max(expected_frames, 1))
    return frames


class _LineSplitter:
    """Splits tshark's lines, which have the detail fields and then the packet fields, between two files."""

    def __init__(self, shard: Shard, detail_count: int, detail_file: BinaryIO, packet_file: BinaryIO) -> None:
        self.stacks: set[bytes] = set()
        """The distinct protocol stacks so far."""
        self._frame_numbers = _frame_numbers(shard)
        self._unlikely_layers = shard.unlikely_layers
        self._detail_count = detail_count
        self._detail_file = detail_file
        self._packet_file = packet_file

    def write(self, lines: Iterable[bytes]) -> None:
        """Write both parts of each line, each after the frame's number. Empty details are left out."""
        detail_count = self._detail_count
        empty_details = b"\t" * detail_count
        write_packet = self._packet_file.write
        stacks = self.stacks
        for line, frame in zip(lines, self._frame_numbers, strict=False):
            if line.startswith(empty_details):
                packet_cells = line[detail_count:]
            else:
                packet_cells = line.split(b"\t", detail_count)[detail_count]
                detail_cells = line[: -len(packet_cells) - 1]  # without the tab between the parts
                self._detail_file.write(b"%d\t%b\n" % (frame, detail_cells))
            write_packet(b"%d\t%b" % (frame, packet_cells))
            stack = packet_cells[: packet_cells.index(b"\t")]  # frame.protocols is the first packet field
            if stack not in stacks:
                self._add_stack(stack)

    def _add_stack(self, stack: bytes) -> None:
        if self._unlikely_layers.intersection(stack.decode().split(":")):
            raise _UnexpectedProtocol
        self.stacks.add(stack)


def _fields_to_print(shard: Shard, names: tuple[str, ...], supported: set[str]) -> list[str]:
    wanted = []
    for name in names:
        protocol = name.partition(".")[0]
        if name in supported and protocol not in shard.unlikely_layers:
            wanted.append(name)
    return wanted


def _frame_numbers(shard: Shard) -> Iterator[int]:
    if shard.frame_numbers is None:
        return count(1)
    return iter(array("I", shard.frame_numbers.read_bytes()))


def _fit_for_duckdb(batch: list[bytes]) -> Iterable[bytes]:
    """Return the lines in a form that DuckDB accepts: it refuses very long lines, and bytes that are not UTF-8.

    `readlines` stops once it has passed its size hint, so only the last line of a batch can be too long.
    """
    if all(map(bytes.isascii, batch)) and len(batch[-1]) <= _LONGEST_LINE:
        return batch
    return map(_short_and_utf8, batch)


def _short_and_utf8(line: bytes) -> bytes:
    if len(line) > _LONGEST_LINE:
        text = line.rstrip(b"\r\n")
        line_end = line[len(text) :]
        cells = [cell[:_LONGEST_CELL] for cell in text.split(b"\t")]
        line = b"\t".join(cells) + line_end
    return line.decode(errors="replace").encode()
