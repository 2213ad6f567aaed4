"""A writer that puts a secret back stands for any fault between the cleaning and the file."""

import pytest

import capsift
from capsift.errors import ExecutionError
from capsift.exports.sanitizer import DroppedPart
from capsift.formats.writers import Writer
from capsift.settings import Settings
from tests.support.files import entry, write_har

PASSWORD = "Tr0ub4dor&3"


@pytest.fixture
def capture(tmp_path):
    path = write_har(tmp_path, entry(send={"password": PASSWORD}), entry(reply="fine", reply_type="text/plain"))
    with capsift.open(path, settings=Settings(db_path=str(tmp_path / "store"))) as opened:
        yield opened


def write_with_fault(monkeypatch, old, new):
    write_file = Writer.write_file

    def faulty(writer, exchanges, path):
        write_file(writer, exchanges, path)
        path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))

    monkeypatch.setattr(Writer, "write_file", faulty)


@pytest.mark.parametrize("format", ["har", "chlsj"])
def test_a_body_in_which_a_secret_is_found_is_dropped(capture, tmp_path, monkeypatch, format):
    write_with_fault(monkeypatch, "fine", PASSWORD.encode().hex())
    export = capture.export_session(tmp_path / "clean", format, sanitize=True)
    assert export.dropped == [DroppedPart(1, "response body")]
    assert PASSWORD.encode().hex() not in export.path.read_text("utf-8")


@pytest.mark.parametrize("format", ["har", "csv"])
def test_nothing_is_written_if_a_secret_stays(capture, tmp_path, monkeypatch, format):
    write_with_fault(monkeypatch, "app.test/", f"app.test/{PASSWORD}")
    with pytest.raises(ExecutionError, match="the URL of request 0") as error:
        capture.export_session(tmp_path / "clean", format, sanitize=True)
    assert PASSWORD not in str(error.value)
    assert not (tmp_path / "clean").exists()
