"""Makes new captures from others. Inputs are only read, and an output appears whole or not at all."""

import gzip
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from capsift import paths
from capsift.content.text import to_text
from capsift.errors import InvalidParameter, NotFound, UnsupportedFormat
from capsift.formats.values import timestamp
from capsift.outputs import drafting, publish
from capsift.settings import Settings

from .index.packet_index import PacketIndex
from .index.records import Records
from .tshark import programs

_RANGE = re.compile(r"(\d{1,15})(?:-(\d{1,15})?)?")
_MOST_FILES = 10_000
_DUPLICATE_WINDOW = 5
_LINK_TYPES = {"ethernet": 1, "ip": 101, "wifi": 105, "sll": 113}
_CARRIER = re.compile(r"(tcp|udp):(\d{1,5}),(\d{1,5})")
_COMPRESSED = (".gz", ".lz4", ".zst")

Write = Callable[[Path], object]


class Written(NamedTuple):
    file: Path
    packets: int


class CaptureEditor:
    def __init__(self, settings: Settings, output: str, overwrite: bool, inputs: Sequence[Path]) -> None:
        self._settings, self._overwrite, self._inputs = settings, overwrite, inputs
        self._output = output
        self._compresses = Path(output).suffix.lower() == ".gz"
        self._plain_name = Path(output).stem if self._compresses else Path(output).name
        if self._plain_name.lower().endswith(_COMPRESSED):
            raise InvalidParameter("gzip is the only compression offered. End the output in .pcapng.gz or .pcap.gz.")

    def _write(self, write: Write, *, as_named: bool = True) -> list[Written]:
        target = paths.writable(self._settings, self._output, self._overwrite or not as_named)
        with drafting(self._settings, target) as draft:
            # Some versions of Wireshark compress by the name's ending and some do not, so none is shown that ending.
            write(draft.with_name(draft.stem) if self._compresses else draft)
            counts = {}
            for made in list(draft.parent.iterdir()):
                packets = _count(made)
                name = _compress(made, draft.suffix).name if self._compresses else made.name
                counts[name] = packets
            for file in (target.parent / made.name for made in draft.parent.iterdir()):
                if file.exists() and any(map(file.samefile, self._inputs)):
                    raise InvalidParameter(f"{file} is an input, and inputs are never changed. Choose another output.")
            published = publish(self._settings, draft, target, self._overwrite)
            return [Written(file, counts[name]) for file, name in zip(published, sorted(counts), strict=True)]

    def _format(self, nanoseconds: bool = False) -> list[str]:
        is_pcap = Path(self._plain_name).suffix.lower() in (".pcap", ".cap")
        return ["-F", "pcapng" if not is_pcap else "nsecpcap" if nanoseconds else "pcap"]

    def _run(self, program: programs.Program, arguments: programs.Arguments) -> None:
        finished = programs.run(self._settings, program, arguments)
        if finished.status and re.search("can't be (?:written|saved)|doesn't support|network type", finished.stderr):
            raise InvalidParameter("A pcap file cannot hold these packets. Give the output the ending .pcapng.")
        finished.checked()

    def _editcap(
        self, index: PacketIndex, file: Path, options: Sequence[str], *, as_named: bool = True
    ) -> list[Written]:
        _check_editable(index)
        options = [*self._format(_has_nanoseconds(index)), *options]
        return self._write(lambda draft: self._run("editcap", [*options, file, draft]), as_named=as_named)

    def _kept(self, index: PacketIndex, frames: Sequence[int], nothing: str) -> list[Written]:
        if not frames:
            raise NotFound(f"{nothing} Nothing was written.")
        with index.excerpt(frames) as excerpt:
            return self._editcap(index, excerpt.file, ())

    def filter(self, index: PacketIndex, display_filter: str) -> list[Written]:
        return self._kept(index, index.matching(display_filter), "No packet matches the filter.")

    def frames(self, index: PacketIndex, ranges: str) -> list[Written]:
        wanted: set[int] = set()
        for part in re.split(r"[,\s]+", re.sub(r"\s*-\s*", "-", ranges.strip(", "))):
            if not (found := _RANGE.fullmatch(part)):
                raise InvalidParameter("frames are numbers and ranges, such as 1-10,15,200-.")
            first = int(found[1])
            last = int(found[2]) if found[2] else index.summary.packets if "-" in part else first
            index.check_frame(first)
            if last < first:
                raise InvalidParameter(f"The range {part} ends before it begins.")
            wanted.update(range(first, min(last, index.summary.packets) + 1))
        return self._kept(index, sorted(wanted), "No frame was named.")

    def trim(self, index: PacketIndex, start: str, end: str) -> list[Written]:
        edges = [_moment(index, text) if text else default for text, default in ((start, -1e18), (end, 1e18))]
        found = index.rows("SELECT frame FROM packets WHERE round(time - ?, 6) >= 0 AND round(time - ?, 6) < 0", edges)
        return self._kept(index, [frame for (frame,) in found], "No packet lies in that time.")

    def merge(self, indexes: Sequence[PacketIndex]) -> list[Written]:
        for index in indexes:
            _check_editable(index)
        options = self._format(any(map(_has_nanoseconds, indexes)))
        return self._write(lambda draft: self._run("mergecap", [*options, "-w", draft, *(i.whole() for i in indexes)]))

    def split(self, index: PacketIndex, packets: int, seconds: float) -> list[Written]:
        if bool(packets) == bool(seconds) or packets < 0 or (seconds and seconds < 1e-6):
            raise InvalidParameter("split needs either packets or seconds, above 0: how much goes in each file.")
        summary = index.summary
        count = summary.packets / packets if packets else ((summary.ended or 0) - (summary.started or 0)) / seconds
        if count > _MOST_FILES:
            raise InvalidParameter(f"That would make {count:.0f} files; the limit is {_MOST_FILES}. Put more in each.")
        each = ["-c", str(packets)] if packets else ["-i", f"{seconds:f}"]
        return self._editcap(index, index.whole(), each, as_named=False)

    def shift(self, index: PacketIndex, seconds: float) -> list[Written]:
        if (index.summary.started or 0) + seconds < 0 or not (index.summary.ended or 0) + seconds < 1 << 32:
            raise InvalidParameter("That shift leads outside the years 1970 to 2106, which a capture can hold.")
        return self._editcap(index, index.whole(), ["-t", f"{seconds:.9f}"])

    def deduplicate(self, index: PacketIndex, packets: int, seconds: float) -> list[Written]:
        if not 0 <= packets <= 1_000_000 or seconds < 0 or (packets and seconds):
            raise InvalidParameter("The window is either packets (up to 1000000) or seconds, and is not negative.")
        window = ["-w", f"{seconds:.9f}"] if seconds else ["-D", str(packets or _DUPLICATE_WINDOW)]
        return self._editcap(index, index.whole(), window)

    def import_dump(self, dump: Path, encapsulation: str, time_format: str) -> list[Written]:
        options = [*_encapsulation(encapsulation), *(["-t", time_format] if time_format else [])]

        def write(draft: Path) -> None:
            # Before Wireshark 4.0, text2pcap cannot be told a format. editcap converts whichever it writes.
            imported = draft.with_name(f"{draft.name}.imported")
            with tempfile.TemporaryFile() as text:
                text.write(_with_offsets(to_text(dump.read_bytes())).encode())
                text.seek(0)
                finished = programs.run(self._settings, "text2pcap", ["-q", "-a", *options, "-", imported], text)
            if finished.status or not _count(imported):
                raise UnsupportedFormat(
                    f"{dump.name} holds no hex dump. Give lines such as `0000  45 00 00 3c`, where offset 0 begins a "
                    "packet, or each packet as one line of hex digits."
                )
            self._run("editcap", [*self._format(), imported, draft])
            imported.unlink()

        return self._write(write)


def _check_editable(index: PacketIndex) -> None:
    if index.is_foreign:
        raise UnsupportedFormat(
            f"Wireshark cannot write the packets of {index.sources[0].name} as pcap or pcapng, so the capture can be "
            "read but not edited."
        )


def _compress(file: Path, suffix: str) -> Path:
    """Replace the file by a gzip file, whose name has this suffix added."""
    packed = file.with_name(file.name + suffix)
    with file.open("rb") as plain, gzip.open(packed, "wb", compresslevel=6) as stream:
        shutil.copyfileobj(plain, stream)
    file.unlink()
    return packed


def _count(file: Path) -> int:
    with file.open("rb") as stream:
        return sum(1 for _ in Records(stream))


def _has_nanoseconds(index: PacketIndex) -> bool:
    return any(file.format not in ("pcap", "modpcap") for file in index.summary.files)


def _moment(index: PacketIndex, text: str) -> float:
    """A small number counts from the first packet, as the time column does."""
    if re.fullmatch(r"\d{1,8}(\.\d*)?", text):
        return (index.summary.started or 0) + float(text)
    if (moment := timestamp(text)) is None:
        raise InvalidParameter(
            f"{text[:100]!r} is no time. Give seconds from the first packet, or 2026-01-05T09:00:00Z."
        )
    return moment


def _encapsulation(name: str) -> list[str]:
    if carrier := _CARRIER.fullmatch(name):
        return ["-T" if carrier[1] == "tcp" else "-u", f"{carrier[2]},{carrier[3]}"]
    if name and name not in _LINK_TYPES and not re.fullmatch(r"\d{1,3}", name):
        raise InvalidParameter(
            f"encapsulation is {', '.join(_LINK_TYPES)}, a link type's number, or tcp:SOURCE,DESTINATION or "
            "udp:SOURCE,DESTINATION for bare payloads between these ports."
        )
    return ["-l", str(_LINK_TYPES.get(name or "ethernet", name))]


def _with_offsets(text: str) -> str:
    """text2pcap reads only spaced bytes after an offset. Wireshark's "Copy as Hex Stream" has neither."""
    lines = text.splitlines()
    is_only_digits = all(re.fullmatch(r"(?:[0-9A-Fa-f]{2}[: ]?)*", line.strip()) for line in lines)
    if is_only_digits and not re.match(r"\s*0000+ ", text):
        return "".join(f"0000 {bytes.fromhex(line.replace(':', '')).hex(' ')}\n" for line in lines if line.strip())
    return "\n".join(lines) + "\n"
