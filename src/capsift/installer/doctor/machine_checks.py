"""The checks of `capsift doctor` on this machine: Wireshark, the proxy, and the folders that capsift writes to."""

import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from capsift import paths
from capsift.errors import CapsiftError
from capsift.settings import MB, Settings

from . import smoke_tests
from .check_result import CheckResult
from .proxy_checks import check_proxy
from .wireshark_checks import check_wireshark

_MIN_FREE_MB = 1024


def check_machine(settings: Settings) -> Iterator[CheckResult]:
    try:
        with smoke_tests.scratch_settings(settings) as scratch:
            yield from check_wireshark(scratch)
            yield from check_proxy(settings, scratch)
    except OSError as error:
        detail = f"They could not all be tried in a temporary folder: {error}."
        yield CheckResult("programs", "failed", detail, "Correct that, or name a writable folder in TMPDIR.")
    yield _check_store(settings)


def _check_store(settings: Settings) -> CheckResult:
    """Check that the folders for indexes and cases are writable and private, and that the disk has free space."""
    other_folder_advice = "or name another folder with --db-path."
    try:
        indexes = paths.cache_dir(settings)
        data = paths.data_dir(settings)
        for folder in (indexes, data):
            with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
                probe.write(b"probe")
            if _is_open_to_others(folder):
                detail = f"{folder} holds raw secrets, and other users have access to it."
                return CheckResult("store", "failed", detail, f"Set its mode to 700, {other_folder_advice}")
        free_mb = shutil.disk_usage(indexes).free // MB
    except CapsiftError as error:
        return CheckResult.from_error("store", "failed", error)
    except OSError as error:
        return CheckResult("store", "failed", f"It cannot be written: {error}.", f"Correct that, {other_folder_advice}")

    detail = f"indexes in {indexes}, cases in {data}, {free_mb:,} MB free"
    if free_mb < _MIN_FREE_MB:
        fix = f"Free some space (`capsift reset-store --confirm`), {other_folder_advice}"
        return CheckResult("store", "warning", detail, fix)
    return CheckResult("store", "ok", detail)


def _is_open_to_others(folder: Path) -> bool:
    """Return whether other users can access the folder.

    Always False on Windows, whose file modes say nothing about other users.
    """
    return sys.platform != "win32" and bool(folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO))
