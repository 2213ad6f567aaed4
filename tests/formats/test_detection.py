from tests.support.client import column
from tests.support.files import entry, write_har


def test_listing_a_folder_goes_by_content(capsift, tmp_path):
    write_har(tmp_path, entry(), name="saved.txt")
    (tmp_path / "notes.har").write_text("notes")
    assert column(capsift.list_captures(directory=tmp_path), "path") == [str(tmp_path / "saved.txt")]
