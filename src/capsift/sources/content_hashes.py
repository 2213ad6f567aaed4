"""Hashes the files of a capture."""

import hashlib
from pathlib import Path

from capsift.cache import IndexFolder


def cached_sha256_of(files: list[Path], folder: IndexFolder) -> str:
    """Return `sha256_of` the files, cached in the folder until one of them changes."""

    def build(draft: Path) -> None:
        (draft / "sha256").write_text(sha256_of(files), encoding="ascii")

    return (folder.part("sha256", files, build) / "sha256").read_text(encoding="ascii")


def sha256_of(files: list[Path]) -> str:
    """Return the file's SHA-256. For several files, it is the hash of their hashes, one to a line."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    if len(digests) == 1:
        return digests[0]
    listing = "".join(f"{digest}\n" for digest in digests)
    return hashlib.sha256(listing.encode()).hexdigest()
