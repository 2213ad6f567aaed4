import gzip

import pytest

from tests.support.client import column
from tests.support.files import entry, har_text, write_har

TWO = [entry("https://app.test/a", reply={"city": "Zürich"}), entry("https://app.test/b")]


def urls(capsift, path):
    return column(capsift.list_requests(path, sort="index"), "url")


def test_a_file_that_is_not_utf8_says_so(capsift, tmp_path):
    (path := tmp_path / "a.har").write_bytes(har_text([entry(reply="MARK")]).replace("MARK", "é").encode("cp1252"))
    assert "not valid UTF-8" in capsift.open_capture(path)["coverage"][0]


def test_a_byte_order_mark_is_skipped_in_a_file_that_is_not_utf8(capsift, tmp_path):
    (path := tmp_path / "a.har").write_bytes(har_text(TWO).encode("utf-8-sig").replace(b"rich", b"r\xedch"))
    assert urls(capsift, path) == ["https://app.test/a", "https://app.test/b"]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)[:-300]], ids=["plain", "gzip"])
def test_a_file_that_breaks_off_keeps_the_earlier_entries(capsift, tmp_path, pack):
    text = har_text([*TWO, entry(reply="x" * 2000)])
    (path := tmp_path / "cut.har").write_bytes(pack(text[:-500].encode()))
    listed = capsift.list_requests(path)
    assert listed["total"] == 2
    assert "2 entries only, then it breaks off" in listed["coverage"][-1]


def test_entries_larger_than_the_read_buffer(capsift, tmp_path):
    path = write_har(tmp_path, *[entry(reply="é\\" * 400_000 + f"end{number}") for number in range(3)])
    assert column(capsift.search_traffic(path, "end2"), "index") == [2]


@pytest.mark.parametrize(
    "odd", ["null", "7", "{}", '{"request": 5, "response": []}', '{"a": tru}', "[" * 5000 + "]" * 5000]
)
def test_one_odd_entry_keeps_its_place_and_sinks_nothing(capsift, tmp_path, odd):
    (path := tmp_path / "odd.har").write_text(har_text([TWO[0], "ODD", TWO[1]]).replace('"ODD"', odd))
    assert urls(capsift, path) == ["https://app.test/a", "", "https://app.test/b"]
    assert capsift.open_capture(path)["coverage"] == ["1 entry is malformed (index 1)"]
