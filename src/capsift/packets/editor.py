"""Makes new packet captures from others, with editcap and mergecap. Inputs are only read."""

import re
from collections.abc import Sequence
from pathlib import Path

from capsift.errors import InvalidParameter, NotFound, UnsupportedFormat
from capsift.formats.tolerant_values import timestamp

from .capture_output import CaptureOutput, WrittenFile
from .index.packet_index import PacketIndex

# 15, 1-10 or 200-
_FRAME_RANGE = re.compile(r"(?P<first>\d{1,15})(?P<dash>-(?P<last>\d{1,15})?)?")
# Seconds from the first packet. A number with more than 8 digits before its point is a time since the epoch.
_RELATIVE_SECONDS = re.compile(r"\d{1,8}(\.\d*)?")
_FAR_FUTURE = 1e18
_END_OF_PCAP_TIME = 1 << 32  # pcap counts seconds in 32 bits
_MICROSECOND = 1e-6
_MAX_FILES = 10_000
_DEFAULT_DUPLICATE_WINDOW = 5
_LARGEST_DUPLICATE_WINDOW = 1_000_000


class CaptureEditor:
    """Each method writes the output once, and returns the files that it made."""

    def __init__(self, index: PacketIndex, output: CaptureOutput) -> None:
        self._index = index
        self._output = output

    def filter(self, display_filter: str) -> list[WrittenFile]:
        return self._keep(self._index.matching(display_filter), empty_message="No packet matches the filter.")

    def frames(self, ranges: str) -> list[WrittenFile]:
        """Write the frames in these ranges, such as `1-10,15,200-`."""
        compact = re.sub(r"\s*-\s*", "-", ranges.strip(", "))  # so that `1 - 10` is not split at its spaces
        wanted: set[int] = set()
        for part in re.split(r"[,\s]+", compact):
            wanted.update(self._frame_range(part))
        return self._keep(sorted(wanted), empty_message="No frame was named.")

    def _frame_range(self, text: str) -> range:
        match = _FRAME_RANGE.fullmatch(text)
        if not match:
            raise InvalidParameter("frames are numbers and ranges, such as 1-10,15,200-.")
        frame_count = self._index.summary.packets
        first = int(match["first"])
        self._index.check_frame(first)
        if match["last"]:
            last = int(match["last"])
        elif match["dash"]:
            last = frame_count
        else:
            last = first
        if last < first:
            raise InvalidParameter(f"The range {text} ends before it begins.")
        return range(first, min(last, frame_count) + 1)

    def trim(self, start: str, end: str) -> list[WrittenFile]:
        """Keep the packets from `start` up to, but not including, `end`. Either may be empty."""
        earliest = self._parse_time(start) if start else -_FAR_FUTURE
        latest = self._parse_time(end) if end else _FAR_FUTURE
        # earliest <= time < latest, compared to the microsecond because times are floats.
        query = "SELECT frame FROM packets WHERE round(time - ?, 6) >= 0 AND round(time - ?, 6) < 0"
        return self._keep(self._index.values(query, [earliest, latest]), empty_message="No packet lies in that time.")

    def _parse_time(self, text: str) -> float:
        """Return the time in seconds since the epoch.

        A small number counts from the first packet, as the time column does.
        """
        if _RELATIVE_SECONDS.fullmatch(text):
            return (self._index.summary.started or 0) + float(text)
        moment = timestamp(text)
        if moment is None:
            raise InvalidParameter(
                f"{text[:100]!r} is no time. Give seconds from the first packet, or 2026-01-05T09:00:00Z."
            )
        return moment

    def merge(self, others: Sequence[PacketIndex]) -> list[WrittenFile]:
        indexes = [self._index, *others]
        for index in indexes:
            _check_editable(index)
        options = self._output.format_options(nanoseconds=any(map(_may_have_nanoseconds, indexes)))

        def write_draft(draft: Path) -> None:
            files = [index.for_merging() for index in indexes]
            self._output.run("mergecap", [*options, "-w", draft, *files])

        return self._output.write(write_draft)

    def split(self, packets: int, seconds: float) -> list[WrittenFile]:
        """Split the capture into files that each hold `packets` packets or span `seconds`. Give one of the two."""
        if packets > 0 and not seconds:
            file_count = self._index.summary.packets / packets
            options = ["-c", str(packets)]
        elif seconds >= _MICROSECOND and not packets:
            file_count = self._index.summary.span_s / seconds
            options = ["-i", f"{seconds:f}"]
        else:
            raise InvalidParameter("split needs either packets or seconds, above 0: how much goes in each file.")
        if file_count > _MAX_FILES:
            raise InvalidParameter(
                f"That would make {file_count:.0f} files; the limit is {_MAX_FILES}. Put more in each."
            )
        return self._editcap(self._index.whole(), options, is_series=True)

    def shift(self, seconds: float) -> list[WrittenFile]:
        new_start = (self._index.summary.started or 0) + seconds
        new_end = (self._index.summary.ended or 0) + seconds
        if not 0 <= new_start <= new_end < _END_OF_PCAP_TIME:
            raise InvalidParameter("That shift leads outside the years 1970 to 2106, which a capture can hold.")
        return self._editcap(self._index.whole(), ["-t", f"{seconds:.9f}"])

    def deduplicate(self, packets: int, seconds: float) -> list[WrittenFile]:
        """Drop each packet that is identical to one of the last `packets` packets, or to one from the last `seconds`.

        If both are 0, drop the duplicates that the index found, which may differ in their link header and TTL. If the
        index found none, compare each packet with the last five.
        """
        if not 0 <= packets <= _LARGEST_DUPLICATE_WINDOW or seconds < 0 or (packets and seconds):
            raise InvalidParameter(
                f"The window is either packets (up to {_LARGEST_DUPLICATE_WINDOW}) or seconds, and is not negative."
            )
        if packets:
            return self._editcap(self._index.whole(), ["-D", str(packets)])
        if seconds:
            return self._editcap(self._index.whole(), ["-w", f"{seconds:.9f}"])
        if self._index.summary.quality.duplicates:
            originals = self._index.values("SELECT frame FROM packets WHERE duplicate_of IS NULL")
            return self._keep(originals, empty_message="Every packet is a duplicate.")
        return self._editcap(self._index.whole(), ["-D", str(_DEFAULT_DUPLICATE_WINDOW)])

    def _keep(self, frames: Sequence[int], empty_message: str) -> list[WrittenFile]:
        if not frames:
            raise NotFound(f"{empty_message} Nothing was written.")
        with self._index.excerpt(frames) as excerpt:
            return self._editcap(excerpt.file, [])

    def _editcap(self, file: Path, options: list[str], *, is_series: bool = False) -> list[WrittenFile]:
        _check_editable(self._index)
        format_options = self._output.format_options(nanoseconds=_may_have_nanoseconds(self._index))

        def write_draft(draft: Path) -> None:
            self._output.run("editcap", [*format_options, *options, file, draft])

        return self._output.write(write_draft, is_series=is_series)


def _check_editable(index: PacketIndex) -> None:
    if index.is_foreign:
        raise UnsupportedFormat(
            f"Wireshark cannot write the packets of {index.sources[0].name} as pcap or pcapng, so the capture can be "
            "read but not edited."
        )


def _may_have_nanoseconds(index: PacketIndex) -> bool:
    """Return whether any of the capture's files has a format that can hold times finer than microseconds."""
    return any(file.format not in ("pcap", "modpcap") for file in index.summary.files)
