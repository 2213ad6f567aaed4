"""Files for the user appear whole, replace nothing unasked, and leave nothing behind."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from capsift import output_files
from capsift.errors import FileExists
from capsift.formats.writers import WRITERS, Writer
from capsift.formats.writers.har import write_har
from tests.support.files import SESSION_HAR

# An export that stops half-way and says so.
STALLED_EXPORT = """
import os, signal, time
from capsift import cli
from capsift.formats.writers import WRITERS, Writer

def stall(exchanges, file):
    file.write("a raw secret")
    file.flush()
    os.write(1, b"writing\\n")  # on Windows NUL counts as a terminal, and the progress bar takes over print
    time.sleep(120)

if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # a test run under nohup inherits that it is ignored
WRITERS.components()["har"] = Writer(stall)
cli.main()
"""


def drafts(capsift):
    return [file for file in Path(capsift.settings.db_path, "cache", "drafts").rglob("*") if file.is_file()]


def test_a_file_that_appears_during_an_export_is_kept(capsift, tmp_path, monkeypatch):
    target = tmp_path / "out.har"

    def write_and_be_overtaken(exchanges, file):
        write_har(exchanges, file)
        target.write_text("mine")

    monkeypatch.setitem(WRITERS.components(), "har", Writer(write_and_be_overtaken))
    assert capsift.error("export_session", SESSION_HAR, target).startswith("FileExists")
    assert (target.read_text(), list(tmp_path.iterdir()), drafts(capsift)) == ("mine", [target], [])
    assert capsift.export_session(SESSION_HAR, target, overwrite=True)["requests"] == 52


def test_a_recording_whose_name_was_taken_is_saved_under_another(capsift, tmp_path):
    target = tmp_path / "run.flows"
    with (
        pytest.raises(FileExists, match=r"run-2\.flows"),
        output_files.writing(capsift.settings, target, overwrite=False, irreplaceable=True) as draft,
    ):
        draft.write_text("recorded")
        target.write_text("mine")
    assert (target.read_text(), (tmp_path / "run-2.flows").read_text()) == ("mine", "recorded")


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM", "kill"])
def test_an_export_that_is_ended_leaves_nothing_in_the_folder(capsift, tmp_path, name):
    if name != "kill" and sys.platform == "win32":
        pytest.skip("Windows cannot send this signal")
    arguments = [sys.executable, "-c", STALLED_EXPORT, "export-session", SESSION_HAR, tmp_path / "out.har"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline().strip() == b"writing"
        capsift.list_requests(SESSION_HAR)
        assert any(file.name == "out.har" for file in drafts(capsift)), "a draft in use was removed"
        if name == "kill":
            process.kill()
        else:
            process.send_signal(getattr(signal, name))
    assert list(tmp_path.iterdir()) == []
    deadline = time.monotonic() + 60
    while capsift.list_requests(SESSION_HAR) and any(file.name == "out.har" for file in drafts(capsift)):
        assert time.monotonic() < deadline  # Windows frees a dead process's locks a little later


def test_a_target_on_another_file_system(capsift, tmp_path, monkeypatch):
    rename = os.replace

    def rename_within_a_device(source, target):
        if Path(source).is_relative_to(tmp_path) != Path(target).is_relative_to(tmp_path):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    monkeypatch.setattr(os, "replace", rename_within_a_device)
    capsift.export_session(SESSION_HAR, target := tmp_path / "out.har")
    assert list(tmp_path.iterdir()) == [target]
    assert capsift.list_requests(target)["total"] == 52
