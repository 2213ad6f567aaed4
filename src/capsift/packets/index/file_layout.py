"""Records where each frame lies in a capture file and which flow it belongs to, and copies frames into new files."""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from capsift import progress

from .pcap_records import FileBlock

VERSION = 10
"""The cache format's version. Increase it whenever a layout, a table or what is read from the payloads changes."""
ARRAYS = {
    "offsets": "Q",
    "sizes": "I",
    "buckets": "H",
    "flows": "Q",
    "roles": "B",
    "payload_positions": "Q",  # 0 for a frame without a TCP or UDP header
    "payload_sizes": "I",  # as captured
}
"""The files with an item for each frame, and the type of their items."""
ROWS_FILE = "rows-{}.parquet"
BUCKETS = 1 << 16
"""How many buckets there are. A frame's *bucket* is a short hash of its pair of hosts."""
# The hashes of a frame whose headers cannot be read.
UNKNOWN_BUCKET = 0
UNKNOWN_FLOW = 0

_FRAMES_BETWEEN_CHECKPOINTS = 16_384
_MAX_OPEN_FILES = 64


class Opening(NamedTuple):
    """A TCP payload that starts like HTTP, HTTP/2, TLS or SSH, away from that protocol's usual port."""

    frame: int
    protocol: str
    port: int
    """The destination port."""


class FileFacts(msgspec.Struct):
    format: str = ""
    link_types: str = ""
    application: str = ""
    started: float | None = None
    frames: int = 0
    breaks_off: bool = False
    """Whether the file is truncated or damaged, and was read only up to there."""
    irregular: bool = False
    """Whether the file cannot be cut into *shards*, the excerpts that tshark dissects independently.

    That is so if the file is foreign, if some of its frames are not packets, or if it embeds keys that may affect
    several pairs of hosts, such as WireGuard's.
    """
    is_foreign: bool = False
    """Whether tshark reads the file but pcapng cannot hold its packets. Such a file is never cut into shards."""
    header_blocks: list[FileBlock] = []
    """What any excerpt needs: file and section headers, interfaces and embedded secrets."""
    call_buckets: set[int] = set()
    """The buckets with call signalling, such as SIP."""
    media_buckets: set[int] = set()
    """The buckets with UDP traffic that could be the media of a call."""
    openings: list[Opening] = []
    database_ports: dict[int, str] = {}
    """Wireshark's dissector for each TCP port at which a database was seen."""
    ports: set[int] = set()
    """The lower port of each packet with a payload."""
    has_other_links: bool = False
    """Whether any frame has a link type that the bulk reader does not know, such as Wi-Fi."""
    has_long_flow: bool = False
    """Whether any flow is large enough to make tshark's reassembly slow."""
    has_long_http_flow: bool = False


class Layout:
    """Reads the folder that `layout_builder` wrote for one file. Frames count from 1 within the file."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source = source
        self._folder = folder
        self.facts = msgspec.msgpack.decode((folder / "facts").read_bytes(), type=FileFacts)
        self.plain = self._existing("plain") or source
        """The file as uncompressed pcap or pcapng. For a foreign file, this copy has a dummy link type."""
        self.file = folder / "foreign" if self.facts.is_foreign else self.plain
        """What tshark reads."""
        self.embedded_keylog = self._existing("keys.log")
        self.repeats = folder / "repeats"
        """The CSV file in which `RepeatFinder` lists each frame that holds the same packet as a recent frame."""

    def _existing(self, name: str) -> Path | None:
        file = self._folder / name
        return file if file.exists() else None

    def array_file(self, name: str) -> Path:
        """Return the file of one of the `ARRAYS`."""
        return self._folder / name

    def _array(self, name: str) -> "array[int]":
        return array(ARRAYS[name], self.array_file(name).read_bytes())

    def row_files(self) -> list[Path]:
        """Return the Parquet files with the rows that the bulk reader made."""
        return sorted(self._folder.glob(ROWS_FILE.format("*")))

    def roles(self) -> "array[int]":
        """Return the `bulk.frame_roles.Role` of each frame."""
        return self._array("roles")

    def buckets(self) -> "array[int]":
        """Return each frame's bucket: the hash of its pair of hosts."""
        return self._array("buckets")

    def flows(self) -> "array[int]":
        """Return the flow hash of each frame."""
        return self._array("flows")

    def sizes(self) -> "array[int]":
        """Return the size of each frame's record."""
        return self._sizes

    @cached_property
    def _offsets(self) -> "array[int]":
        return self._array("offsets")

    @cached_property
    def _sizes(self) -> "array[int]":
        return self._array("sizes")

    def record_of(self, frame: int) -> FileBlock:
        """Return where the frame's record lies in the `plain` file."""
        return FileBlock(self._offsets[frame - 1], self._sizes[frame - 1])

    def write(self, target: Path, frames: Iterable[int]) -> None:
        """Write these frames, in ascending order, as a capture of their own with all embedded secrets."""
        all_to_first_target = zip(frames, repeat(0))
        self._copy_frames([target], all_to_first_target)

    def distribute(self, targets: Sequence[Path], frames: Sequence[int], target_of_frame: Sequence[int]) -> None:
        """Split these frames, in ascending order, among new captures.

        `frames[n]` goes to `targets[target_of_frame[n]]`. Open files are limited, so the targets are
        written in groups.
        """
        for start in range(0, len(targets), _MAX_OPEN_FILES):
            end = start + _MAX_OPEN_FILES
            numbered = zip(frames, target_of_frame, strict=True)
            assignments = ((frame, target - start) for frame, target in numbered if start <= target < end)
            self._copy_frames(targets[start:end], assignments)

    def _copy_frames(self, targets: Sequence[Path], assignments: Iterable[tuple[int, int]]) -> None:
        """Copy frames to their targets.

        An assignment pairs a frame with a position in `targets`. The file's header blocks go to every target, each
        before the first frame that follows it in the source.
        """
        offsets = self._offsets
        sizes = self._sizes
        with ExitStack() as stack:
            source = stack.enter_context(self.plain.open("rb", buffering=1 << 16))
            writers = [stack.enter_context(target.open("wb", buffering=1 << 18)).write for target in targets]
            headers = _HeaderCopier(self.facts.header_blocks, source, writers)
            last_frame_end = 0
            for frame, target in assignments:
                offset = offsets[frame - 1]
                if offset != last_frame_end:  # most frames follow the last, and seeking costs as much as reading
                    headers.copy_those_before(offset)
                    source.seek(offset)
                size = sizes[frame - 1]
                writers[target](source.read(size))
                last_frame_end = offset + size
                if frame % _FRAMES_BETWEEN_CHECKPOINTS == 0:
                    progress.checkpoint()
            headers.copy_the_rest()


class _HeaderCopier:
    """Copies each of a file's header blocks once to every writer, in order. It moves the source's position."""

    def __init__(self, blocks: list[FileBlock], source: BinaryIO, writers: Sequence[Callable[[bytes], int]]) -> None:
        self._pending = deque(blocks)
        self._source = source
        self._writers = writers

    def copy_those_before(self, offset: int) -> None:
        while self._pending and self._pending[0].offset < offset:
            self._copy_next()

    def copy_the_rest(self) -> None:
        while self._pending:
            self._copy_next()

    def _copy_next(self) -> None:
        block = self._pending.popleft()
        self._source.seek(block.offset)
        data = self._source.read(block.size)
        for write in self._writers:
            write(data)
