"""One quick pass over a file notes where each frame lies and whose it is. Shards and excerpts come from that."""

import gzip
import re
import shutil
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import compress, repeat
from pathlib import Path

import msgspec

from capsift import progress
from capsift.cache import IndexFolder, fingerprint
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.formats.readers import supported_formats
from capsift.packets.tshark import keylogs, programs
from capsift.settings import MB, Settings

from .flow_hash import Router
from .records import Records, copy_with_tls_secrets, is_plain

# Wireshark also opens pictures, documents, media and logs, each as a "capture" of its own kind.
_NOT_TRAFFIC = re.compile(r"mime|json|mp2t|mp4|mpeg|rfc7468|ruby_marshal|logcat.*|tnef|ber|systemd_journal")
_NOT_WRITABLE = re.compile(r"can't be|doesn't support|differs from the network type")
VERSION = 4
"""Raise it whenever a layout, a table or what is read from the payloads changes."""
_MAX_RATIO = 200
_LONG_FLOW_FRAMES, _USUAL_FRAME = 5000, 1600
_OPEN_AT_ONCE = 64
_APPEND_AT_ONCE = 100


class FileFacts(msgspec.Struct):
    format: str = ""
    link_types: str = ""
    application: str = ""
    started: float | None = None
    frames: int = 0
    breaks_off: bool = False
    irregular: bool = False
    is_foreign: bool = False
    """pcapng cannot hold its packets, so it is neither converted nor cut."""
    context: list[tuple[int, int]] = []
    calls: set[int] = set()
    media: set[int] = set()
    openings: list[tuple[int, str, int]] = []
    ports: set[int] = set()
    has_other_links: bool = False
    has_long_flow: bool = False
    has_long_http_flow: bool = False


class Layout:
    """Frames count from 1 within the file."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source, self._folder = source, folder
        self.facts = msgspec.msgpack.decode((folder / "facts").read_bytes(), type=FileFacts)
        self.plain = copy if (copy := folder / "plain").exists() else source
        """As plain pcap or pcapng. That of a foreign file has the frames' bytes, but not their link types."""
        self.file = folder / "foreign" if self.facts.is_foreign else self.plain
        """What tshark reads."""
        self.embedded_keylog = keys if (keys := folder / "keys.log").exists() else None

    def _numbers(self, name: str, code: str) -> "array[int]":
        return array(code, (self._folder / name).read_bytes())

    def buckets(self) -> "array[int]":
        return self._numbers("buckets", "H")

    def flows(self) -> "array[int]":
        return self._numbers("flows", "I")

    @cached_property
    def _spans(self) -> "array[int]":
        return self._numbers("spans", "Q")

    def write(self, target: Path, frames: Iterable[int]) -> None:
        """Write these frames, in ascending order, as a capture of their own with all embedded secrets."""
        self._deal([target], zip(frames, repeat(0)))

    def deal(self, targets: Sequence[Path], target_of: Sequence[int]) -> None:
        """Write several such captures in one reading. `target_of` gives each frame's place in `targets`, or -1."""
        for first in range(0, len(targets), _OPEN_AT_ONCE):
            last = first + _OPEN_AT_ONCE
            dealt = ((frame, place - first) for frame, place in enumerate(target_of, 1) if first <= place < last)
            self._deal(targets[first:last], dealt)

    def _deal(self, targets: Sequence[Path], dealt: Iterable[tuple[int, int]]) -> None:
        spans, context = self._spans, self.facts.context[::-1]
        with ExitStack() as stack:
            source = stack.enter_context(self.plain.open("rb", buffering=1 << 16))
            writers = [stack.enter_context(target.open("wb", buffering=1 << 18)).write for target in targets]

            def write_context() -> None:
                offset, size = context.pop()
                source.seek(offset)
                block = source.read(size)
                for write in writers:
                    write(block)

            for frame, place in dealt:
                offset = spans[2 * frame - 2]
                while context and context[-1][0] < offset:
                    write_context()
                source.seek(offset)
                writers[place](source.read(spans[2 * frame - 1]))
                if not frame & 0x3FFF:
                    progress.checkpoint()
            while context:
                write_context()


def layout_part(source: Path) -> str:
    return f"layout-{fingerprint(str(source))}"


def layout_of(settings: Settings, source: Path, folder: IndexFolder) -> Layout:
    return Layout(source, folder.part(layout_part(source), [source], partial(_survey, settings, source), VERSION))


def append(settings: Settings, files: Sequence[Path], target: Path) -> None:
    """One capture of the files' frames, in the files' order."""
    if len(files) > _APPEND_AT_ONCE:  # command lines and open files are limited
        starts = range(0, len(files), _APPEND_AT_ONCE)
        parts = [target.with_name(f"{target.name}.{start}") for start in starts]
        for start, part in zip(starts, parts, strict=True):
            append(settings, files[start : start + _APPEND_AT_ONCE], part)
        files = parts
    programs.run(settings, "mergecap", ["-a", "-F", "pcapng", "-w", target, *files]).checked()


def _survey(settings: Settings, source: Path, draft: Path, *, breaks_off: bool = False) -> None:
    programs.locate(settings, "tshark")
    facts, file = FileFacts(breaks_off=breaks_off), source
    if _head(source).startswith(b"\x1f\x8b"):
        facts.breaks_off = not _unpack(settings, source, file := draft / "plain")
    _describe(settings, file, facts)
    if not is_plain(_head(file)):
        facts.breaks_off |= _convert(settings, source, file, facts, draft / "converted")
        file = (draft / "converted").replace(draft / "plain")
    size, router = file.stat().st_size, Router()
    spans, buckets, flows = array("Q"), array("H"), array("I")
    with file.open("rb", buffering=1 << 18) as stream:
        records = Records(stream)
        for count, (offset, length, link, data) in enumerate(records):
            bucket, flow = router.route(link, data)
            spans.append(offset)
            spans.append(length)
            buckets.append(bucket)
            flows.append(flow)
            if not count & 0x3FFF:
                progress.report("scanning", offset / size)
    if not records.context:
        raise UnsupportedFormat(f"{source.name} breaks off within its header. Save or copy the capture again.")
    facts.frames, facts.context, facts.irregular = len(buckets), records.context, records.irregular
    facts.irregular |= facts.is_foreign
    facts.calls, facts.media, facts.openings = router.calls, router.media, router.openings
    facts.ports, facts.has_other_links = router.ports, router.has_other_links
    long_flows = _long_flows(flows, spans[1::2])
    facts.has_long_flow, facts.has_long_http_flow = bool(long_flows), bool(long_flows & router.http_flows)
    facts.breaks_off |= records.end < size
    for name, numbers in (("spans", spans), ("buckets", buckets), ("flows", flows)):
        (draft / name).write_bytes(numbers)
    if records.tls_secrets:
        keys, are_readable = keylogs.embedded_keys(records.tls_secrets)
        (draft / "keys.log").write_bytes(keys)
        if not are_readable:
            # Clean keys go into a copy. Its frames lie elsewhere, so it is surveyed in turn.
            copy_with_tls_secrets(file, keys, draft / "with-keys")
            _survey(settings, (draft / "with-keys").replace(draft / "plain"), draft, breaks_off=facts.breaks_off)
            return
    (draft / "facts").write_bytes(msgspec.msgpack.encode(facts))


def _long_flows(flows: Sequence[int], sizes: Sequence[int]) -> set[int]:
    """Those with very many frames, or very many bytes."""
    long = {flow for flow, count in Counter(flows).items() if count > _LONG_FLOW_FRAMES}
    in_large_frames: Counter[int] = Counter()
    for flow, size in compress(zip(flows, sizes, strict=True), map(_USUAL_FRAME.__lt__, sizes)):
        in_large_frames[flow] += size
    return long | {flow for flow, size in in_large_frames.items() if size > _LONG_FLOW_FRAMES * _USUAL_FRAME}


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(12)


def _unpack(settings: Settings, source: Path, target: Path) -> bool:
    """False if the archive breaks off; what came before that is kept."""
    with source.open("rb") as packed, gzip.GzipFile(fileobj=packed) as stream, target.open("wb") as plain:
        try:
            while chunk := stream.read1(MB):
                plain.write(chunk)
                progress.report("unpacking", packed.tell() / source.stat().st_size)
                if plain.tell() > max(2 * settings.max_body_bytes, packed.tell() * _MAX_RATIO):
                    raise LimitExceeded(
                        f"{source.name} unpacks at a rate that no real traffic has. If you trust it, unpack it first."
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return False
    return True


def _describe(settings: Settings, file: Path, facts: FileFacts) -> None:
    report = programs.run(settings, "capinfos", ["-M", "-t", "-E", "-a", "-S", "-F", file]).stdout
    lines = (line.partition(":") for line in report.decode(errors="replace").splitlines())
    said = {name: value.strip() for name, _, value in lines}
    facts.format, facts.link_types = said.get("File type", ""), said.get("File encapsulation", "")
    facts.application = said.get("Capture application", "")
    started = said.get("First packet time") or said.get("Earliest packet time", "")
    with suppress(ValueError):
        # On Windows the decimal sign is the user's, whatever the environment says.
        facts.started = float(started.replace(",", "."))


def _convert(settings: Settings, source: Path, file: Path, facts: FileFacts, target: Path) -> bool:
    """Rewrite one of the rarer formats as pcapng. Returns whether it breaks off."""
    refusal = UnsupportedFormat(f"{source.name} is not a capture. {supported_formats()}")
    # Some of Wireshark's readers go by guesswork, and find a packet or none in any bytes.
    if not facts.format or facts.started is None or _NOT_TRAFFIC.fullmatch(facts.format):
        raise refusal
    finished = programs.run(settings, "editcap", ["-F", "pcapng", file, target])
    if finished.status and _NOT_WRITABLE.search(finished.stderr):
        # pcapng has no number for its link type, or it has several and names them only as they occur.
        facts.is_foreign = True
        shutil.copyfile(file, target.with_name("foreign"))
        finished = programs.run(settings, "editcap", ["-F", "pcapng", "-T", "user0", file, target])
        if finished.status and _NOT_WRITABLE.search(finished.stderr):
            raise refusal
    return finished.checked().breaks_off
