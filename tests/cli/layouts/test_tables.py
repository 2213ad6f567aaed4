import re

import pytest
from rich.cells import cell_len

from tests.support.screen import laid_out

COLUMNS = ["index", "method", "url", "status", "mime", "bytes", "ms", "resource_class", "priority", "error"]


def request(index, url, error=None):
    return [index, "OPTIONS", url, 200, "application/x-www-form-urlencoded", 123456789, 60000, "document", 40, error]


def table(columns, rows, width=80, tool="query_sql"):
    text = laid_out(tool, {"columns": columns, "rows": rows}, width)
    assert max(map(cell_len, text.splitlines())) <= width
    return text


@pytest.mark.parametrize("width", [80, 100])
def test_the_url_gets_the_room_and_numbers_stay_whole(width):
    rows = [request(1234567, "https://a.test/v1/orders/4711"), request(2, "https://b.test/", "connection reset")]
    text = table(COLUMNS, rows, width)
    assert re.search(r"1234567 +OPTIONS +https://a.test/v1/orders/4711 +200 .*123456789 +60000", text)
    assert "error: connection reset" in text
    assert "No room for priority, resource_class" in text


def test_a_wide_terminal_gets_every_column():
    assert table(COLUMNS, [request(1, "https://a.test/")], 200).split()[: len(COLUMNS)] == COLUMNS


def test_a_shared_origin_is_said_once_and_a_look_alike_is_not():
    rows = [request(1, "https://shop.test/a"), request(2, "https://shop.test/b")]
    assert table(COLUMNS, rows).count("https://shop.test") == 1
    rows[1][2] = "https://shop.test.evil/b"
    assert "All on" not in table(COLUMNS, rows)


def test_an_endless_url_is_cut_and_the_table_says_so():
    text = table(COLUMNS, [request(1, "https://a.test/?q=" + "北京x" * 300)])
    assert len(text.splitlines()) < 8
    assert "the ends of long URLs" in " ".join(text.split())


@pytest.mark.parametrize("width", [60, 80, 100])
def test_a_query_loses_no_value_however_many_columns_it_has(width):
    columns = [f"column_number_{number}" for number in range(30)] + ["peer"]
    rows = [[10**9 + row * 100 + number for number in range(30)] + [f"2001:db8:85a3::8a2e:370:{row}"] for row in (1, 2)]
    words = table(columns, rows, width).split()
    assert all(str(cell) in words for row in rows for cell in row)


def test_a_folded_url_keeps_its_numbers_and_placeholders_whole():
    placeholder = "<REDACTED len=32 id=0123456789ab>"
    for padding in range(40):
        url = f"https://a.test/{'x' * padding}9876543210?key={placeholder}"
        text = table(["index", "url", "note"], [[1, url, "n" * 22]])
        assert "9876543210" in text
        assert placeholder in text


def test_a_word_before_an_overlong_one_stays_whole():
    cell = "content-security-policy-report-only: default-src 'self' " + "QmFzZTY0" * 14
    assert "default-src" in table(["note"], [[cell]])


def test_the_note_of_a_clipped_reply_is_shown():
    assert table(["a", "b"], [[1, 0.000026], "… 5 more"]).split() == ["a", "b", "1", "0.000026", "…", "5", "more"]
