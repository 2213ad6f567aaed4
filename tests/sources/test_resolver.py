import shutil

import pytest

from capsift.settings import Settings
from capsift.sources import resolver
from tests.support.files import ROOT, entry, write_har


def test_a_file_wins_over_an_automatic_name_but_not_over_a_given_one(capsift, tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    monkeypatch.chdir(tmp_path)
    assert capsift.open_capture(write_har(tmp_path / "a", entry(), name="dump.har"))["name"] == "dump"
    write_har(tmp_path, entry(), entry(), name="dump")
    assert capsift.list_requests("dump")["total"] == 2
    assert capsift.list_requests(capsift.open_capture("a/dump.har")["name"])["total"] == 1
    capsift.open_capture("a/dump.har", name="dump")
    assert capsift.list_requests("dump")["total"] == 1


def test_a_folder_without_captures_does_not_hide_a_name(capsift, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capsift.open_capture(write_har(tmp_path, entry(), name="src.har"))
    (tmp_path / "src").mkdir()
    assert capsift.list_requests("src")["total"] == 1


@pytest.mark.parametrize("reference", ["~/ring", "~/ring/*.pcapng"])
def test_a_set_of_files_may_be_named_from_the_home_folder(private_home, reference):
    (private_home / "ring").mkdir()
    shutil.copy(ROOT / "examples" / "grpc.pcapng", private_home / "ring")
    resolver.check_exists(Settings(), reference)
