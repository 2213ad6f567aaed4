"""Scans a capture file once for its `Layout`: the place and flow of each frame.

A file that is compressed, or is neither pcap nor pcapng, is first unpacked or converted.
"""

import gzip
import re
import shutil
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from capsift import progress
from capsift.cache import IndexFolder, fingerprint
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.formats.readers import supported_formats
from capsift.packets.tshark import keylog_cleaning, programs
from capsift.settings import MB, Settings

from .file_layout import ROWS_FILE, VERSION, FileFacts, Layout
from .pcap_records import Records, is_pcap_or_pcapng
from .pcapng_header_blocks import copy_with_tls_secrets

# Wireshark also opens pictures, documents, media and logs, each as a "capture" of its own kind.
_NOT_TRAFFIC = re.compile(r"mime|json|mp2t|mp4|mpeg|rfc7468|ruby_marshal|logcat.*|tnef|ber|systemd_journal")
# How editcap's errors say that pcapng cannot hold a file's packets.
_NOT_WRITABLE = re.compile(r"can't be|doesn't support|differs from the network type")
_PCAP_LOOK_ALIKES = ("nokiapcap", "rh6_1pcap", "suse6_3pcap", "aixpcap")
"""These have pcap's magic number, and other record headers."""
_WORKING_COPY = "plain"
"""The file that `Layout` reads in the source's place. Unpacking, converting and adding keys each replace it."""
_CAPINFOS_SAMPLE_BYTES = 4 * MB
_GZIP_MAGIC = b"\x1f\x8b"
_HIGHEST_COMPRESSION_RATIO = 200


def layout_part(source: Path) -> str:
    """Return the name under which the cache holds the layout of one file."""
    return f"layout-{fingerprint(str(source))}"


def layout_of(settings: Settings, source: Path, cache: IndexFolder) -> Layout:
    """Return the file's layout. Raises UnsupportedFormat if it is not a packet capture."""
    folder = cache.part(layout_part(source), [source], partial(_scan, settings, source), VERSION)
    return Layout(source, folder)


def _scan(settings: Settings, source: Path, draft: Path, *, breaks_off: bool = False) -> None:
    """Write the files that `Layout` reads into the folder `draft`.

    `breaks_off` says that `source` is a copy of a file that is already known to be truncated.
    """
    programs.locate(settings, "tshark")  # fails early if tshark is missing
    facts = FileFacts(breaks_off=breaks_off)
    file = _as_pcap_or_pcapng(settings, source, facts, draft)
    tls_secrets = _scan_records(file, facts, draft)
    if not facts.header_blocks:
        raise UnsupportedFormat(f"{source.name} breaks off within its header. Save or copy the capture again.")
    if tls_secrets:
        embedded = keylog_cleaning.embedded_keys(tls_secrets)
        (draft / "keys.log").write_bytes(embedded.lines)
        if not embedded.readable_by_tshark:
            _scan_copy_with_keys(settings, file, embedded.lines, facts, draft)
            return
    (draft / "facts").write_bytes(msgspec.msgpack.encode(facts))


def _scan_copy_with_keys(settings: Settings, file: Path, keys: bytes, facts: FileFacts, draft: Path) -> None:
    """Add keys that tshark can read to a copy of the file. That moves the frames, so the copy is scanned afresh.

    The second scan finds the keys readable, so the recursion ends there.
    """
    copy_with_tls_secrets(file, keys, draft / "with-keys")
    copy = (draft / "with-keys").replace(draft / _WORKING_COPY)
    for rows_file in list(draft.glob(ROWS_FILE.format("*"))):
        rows_file.unlink()
    _scan(settings, copy, draft, breaks_off=facts.breaks_off)


def _as_pcap_or_pcapng(settings: Settings, source: Path, facts: FileFacts, draft: Path) -> Path:
    """Return the source, or the working copy if it had to be unpacked or converted. Note its format in `facts`."""
    unpacked = source
    if _head(source).startswith(_GZIP_MAGIC):
        unpacked = draft / _WORKING_COPY
        facts.breaks_off = _unpack(settings, source, unpacked)

    scratch = draft / "start"
    _add_capinfos_facts(settings, _sample_for_capinfos(unpacked, scratch), facts)
    scratch.unlink(missing_ok=True)

    if is_pcap_or_pcapng(_head(unpacked)) and not facts.format.endswith(_PCAP_LOOK_ALIKES):
        return unpacked
    converted = draft / "converted"
    _convert(settings, source, unpacked, facts, converted)
    return converted.replace(draft / _WORKING_COPY)


def _scan_records(file: Path, facts: FileFacts, draft: Path) -> list[bytes]:
    """Write what is known of each frame, and complete the facts. Returns the embedded TLS secrets."""
    from capsift.packets.bulk.reader import read_file

    records = read_file(file, facts, draft)
    facts.header_blocks = records.header_blocks
    facts.irregular = records.irregular or facts.is_foreign
    facts.breaks_off = facts.breaks_off or records.end < file.stat().st_size
    return records.tls_secrets


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(12)


def _unpack(settings: Settings, source: Path, target: Path) -> bool:
    """Unpack the file, and return whether it is truncated. What came before the break is kept."""
    with source.open("rb") as packed, gzip.GzipFile(fileobj=packed) as stream, target.open("wb") as plain:
        try:
            while chunk := stream.read1(MB):
                plain.write(chunk)
                progress.report("unpacking", packed.tell() / source.stat().st_size)
                size_limit = max(2 * settings.max_body_bytes, packed.tell() * _HIGHEST_COMPRESSION_RATIO)
                if plain.tell() > size_limit:
                    raise LimitExceeded(
                        f"{source.name} unpacks at a rate that no real traffic has. If you trust it, unpack it first."
                    )
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return True
    return False


def _sample_for_capinfos(file: Path, scratch: Path) -> Path:
    """Return the file, or copy its start to `scratch` if that is enough. capinfos reads all that it is given."""
    if file.stat().st_size <= _CAPINFOS_SAMPLE_BYTES or not is_pcap_or_pcapng(_head(file)):
        return file
    with file.open("rb") as stream:
        records = Records(stream)
        first_batch = next(records.batches(_CAPINFOS_SAMPLE_BYTES), None)
        if first_batch is None:
            return file
        stream.seek(0)
        scratch.write_bytes(stream.read(records.end))  # up to the end of that batch's last whole record
    return scratch


def _add_capinfos_facts(settings: Settings, file: Path, facts: FileFacts) -> None:
    """Add what capinfos reports to the facts."""
    # The options ask for the file type, the link types, the first time as epoch seconds, and the application.
    output = programs.run(settings, "capinfos", ["-M", "-t", "-E", "-a", "-S", "-F", file]).stdout
    report = {}
    for line in output.decode(errors="replace").splitlines():
        name, _, value = line.partition(":")
        report[name] = value.strip()
    facts.format = report.get("File type", "")
    facts.link_types = report.get("File encapsulation", "")
    facts.application = report.get("Capture application", "")
    started = report.get("First packet time") or report.get("Earliest packet time", "")
    with suppress(ValueError):
        # On Windows the decimal sign is the user's, whatever the environment says.
        facts.started = float(started.replace(",", "."))


def _convert(settings: Settings, source: Path, file: Path, facts: FileFacts, target: Path) -> None:
    """Convert `file`, the unpacked `source`, to pcapng.

    Note in `facts` if the file breaks off, or if it is *foreign*: tshark reads it, but pcapng cannot hold it.
    """
    refusal = UnsupportedFormat(f"{source.name} is not a capture. {supported_formats()}")
    # Some of Wireshark's readers accept almost any bytes, so a file must also have a packet with a time.
    if not facts.format or facts.started is None or _NOT_TRAFFIC.fullmatch(facts.format):
        raise refusal
    finished = programs.run(settings, "editcap", ["-F", "pcapng", file, target])
    if _could_not_write(finished):
        # pcapng has no number for the file's link type, or the file does not declare its link types in advance.
        # tshark will read the original, and a copy with a dummy link type supplies the frames' bytes.
        facts.is_foreign = True
        shutil.copyfile(file, target.with_name("foreign"))
        finished = programs.run(settings, "editcap", ["-F", "pcapng", "-T", "user0", file, target])
        if _could_not_write(finished):
            raise refusal
    if finished.checked().breaks_off:
        facts.breaks_off = True


def _could_not_write(editcap: programs.Finished) -> bool:
    return editcap.status != 0 and bool(_NOT_WRITABLE.search(editcap.stderr))
