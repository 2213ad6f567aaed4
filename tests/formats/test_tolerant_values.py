import pytest

from tests.support.files import entry, write_har


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2024-03-01T10:00:00.5", "2024-03-01T10:00:00.500Z"),
        ("2024-03-01T10:00:00.1234567+02:00", "2024-03-01T08:00:00.123Z"),
        ("Feb 16, 2018 4:41:28 PM", "2018-02-16T16:41:28.000Z"),
        ("Fri Mar 01 2024 10:00:00 GMT+0200 (EET)", "2024-03-01T08:00:00.000Z"),
        ("Fri Mar 01 10:00:00 UTC-03:30 2024", "2024-03-01T13:30:00.000Z"),
        ("Mon Jan 15 02:00:00 PST 2024", "2024-01-15T10:00:00.000Z"),
        ("Mon, 15 Jan 2024 02:00:00 GMT", "2024-01-15T02:00:00.000Z"),
        ("Mon Jan 15 02:00:00 CST 2024", None),
        ("01/02/2024 10:00", None),
        ("soon", None),
    ],
)
def test_times(capsift, tmp_path, written, read):
    assert capsift.get_request(write_har(tmp_path, entry(startedDateTime=written)), 0).get("started") == read
