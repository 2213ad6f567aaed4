"""Rewrites a key log as plain lines. tshark silently ignores one that is gzipped, in UTF-16 or has odd line ends."""

import gzip
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from w3lib.encoding import read_bom

from capsift.cache import IndexFolder
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.settings import MB

_LARGEST_KEYLOG = 256 * MB
_VERSION = 2
"""The version of the cached copies. Increase it when the same file would be rewritten differently."""


class KeylogKind(NamedTuple):
    name: str
    key_line: re.Pattern[str]
    """Matches the part of a line that tshark needs, once its words are one space apart."""
    description: str
    """Tells the user what such a file looks like."""


TLS = KeylogKind(
    "TLS",
    # A label, the client random or session id in hex, and the secret.
    re.compile(r"(?:[A-Z][A-Z0-9_]+ |RSA Session-ID:)[0-9a-fA-F]{16,} [\w:-]{32,}", re.ASCII),
    "A key log is the file that a client writes where SSLKEYLOGFILE points, with lines such as CLIENT_RANDOM.",
)
OTHER_KINDS = {
    "ssh.keylog_file": KeylogKind(
        "SSH",
        re.compile(r"[0-9a-fA-F]{32} (?:[A-Z_]+ )?[0-9a-fA-F]{16,}"),
        "Each line is a cookie in hex, then SHARED_SECRET or PRIVATE_KEY, then that key in hex.",
    ),
    "wg.keylog_file": KeylogKind(
        "WireGuard",
        re.compile(r"[A-Z_]+ ?= ?[A-Za-z0-9+/]{43}="),
        "Its lines are like LOCAL_STATIC_PRIVATE_KEY = KEY, with the key in base64.",
    ),
}
"""The kinds of key log other than TLS, by the name of the Wireshark preference that gives the file's path."""


def clean_copy(source: Path, kind: KeylogKind, folder: IndexFolder) -> Path:
    """Return a cached file that has only the source's key lines. Raises UnsupportedFormat if there are none."""

    def build(draft: Path) -> None:
        keys = key_lines(_unpacked(source), kind)
        if not keys:
            raise UnsupportedFormat(f"{source.name} holds no {kind.name} secrets. {kind.description}")
        (draft / "keys.log").write_bytes(keys)

    return folder.part(f"keylog-{kind.name.lower()}", [source], build, _VERSION) / "keys.log"


def key_lines(data: bytes, kind: KeylogKind) -> bytes:
    """Return the lines that hold keys, in ASCII and each ended by a line feed."""
    encoding, _ = read_bom(data)
    text = data.decode(encoding or "utf-8", "replace")
    keys = []
    # Files that were joined have a byte-order mark at the start of each.
    for line in text.replace("\ufeff", "\n").splitlines():
        key = kind.key_line.match(" ".join(line.split()))
        if key:
            keys.append(f"{key[0]}\n")
    return "".join(keys).encode("ascii")


class EmbeddedKeys(NamedTuple):
    lines: bytes
    readable_by_tshark: bool
    """Whether tshark can read every key as the capture has it."""


def embedded_keys(blocks: Sequence[bytes]) -> EmbeddedKeys:
    """Return the key lines in a capture's TLS secrets blocks, and whether tshark can read them without cleaning."""
    cleaned = b"".join(key_lines(block, TLS) for block in blocks)
    lines_as_captured: set[bytes] = set()
    for block in blocks:
        lines_as_captured.update(line.rstrip() for line in block.split(b"\n"))
    were_already_clean = all(line in lines_as_captured for line in cleaned.splitlines())
    return EmbeddedKeys(cleaned, readable_by_tshark=were_already_clean)


def _unpacked(source: Path) -> bytes:
    try:
        with source.open("rb") as file:
            is_gzip = file.peek(2).startswith(b"\x1f\x8b")
            stream = gzip.GzipFile(fileobj=file) if is_gzip else file
            data = stream.read(_LARGEST_KEYLOG + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UnsupportedFormat(f"The key log {source.name} is a damaged gzip file. Copy it again.") from None
    if len(data) > _LARGEST_KEYLOG:
        raise LimitExceeded(
            f"The key log {source.name} is over {_LARGEST_KEYLOG // MB} MB. Keep only its recent lines."
        )
    return data
