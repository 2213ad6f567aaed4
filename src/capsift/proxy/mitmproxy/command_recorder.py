"""Records one command through a proxy of its own, separate from the live session."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from capsift import output_files
from capsift.proxy.interface import OwnServer, Route, address_of
from capsift.settings import Settings

from . import mitmdump, rule_book, shared_files, spool


@dataclass
class CommandRecording:
    route: Route
    count: int = 0
    """How many requests were recorded. Set when the recording ends."""


@contextmanager
def recording_to(
    target: Path, settings: Settings, overwrite: bool, trusted: Sequence[OwnServer]
) -> Iterator[CommandRecording]:
    """Run a proxy during the block. Any traffic is saved to `target` as a flow file, even if the block raises."""
    ca_certificate = shared_files.ca_certificate(settings)
    rule_book.prepare_for_addon(settings)
    with tempfile.TemporaryDirectory(prefix="record-", dir=shared_files.home(settings)) as folder:
        process = mitmdump.Mitmdump(settings, Path(folder))
        running = process.start("127.0.0.1", port=0, credentials="")
        recording = CommandRecording(Route(f"http://{address_of(running.host, running.port)}", ca_certificate))
        try:
            process.trust(trusted)
            yield recording
        finally:
            process.stop()
            flow_files = _newest_of_each_exchange(process.spooled_files())
            recording.count = len(flow_files)
            if flow_files:
                with output_files.writing(settings, target, overwrite, irreplaceable=True) as draft:
                    _concatenate(flow_files, draft)


def _newest_of_each_exchange(oldest_first: list[Path]) -> list[Path]:
    """Return the file with the last state of each exchange. The spool may have a file for each of its states."""
    newest_by_id = {spool.exchange_id(file): file for file in oldest_first}
    return list(newest_by_id.values())


def _concatenate(files: Iterable[Path], target: Path) -> None:
    with target.open("wb") as output:
        for file in files:
            with file.open("rb") as stream:
                shutil.copyfileobj(stream, output)
