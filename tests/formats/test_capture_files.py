import gzip

import pytest

from tests.support.files import entry, har_text, write_har


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"private words\n" * 9, "not a capture"),
        (b'{"private": "words"}', "not a HAR"),
        (b'["private words"]', "not of requests"),
        (b'{"private": words}', "JSON is damaged"),
        (b"PK\x03\x04private words", "damaged or cut off"),
    ],
)
def test_another_file_is_named_as_such_and_never_quoted(capsift, tmp_path, content, cause):
    (path := tmp_path / "x.har").write_bytes(content)
    message = capsift.error("list_requests", path)
    assert message.startswith("UnsupportedFormat")
    assert cause in message
    assert "private" not in message
    assert capsift.list_captures()["total"] == 0


def test_limits_name_their_setting(capsift, tmp_path):
    bomb = entry(reply=gzip.compress(bytes(4 << 20)), reply_headers={"Content-Encoding": "gzip"})
    path = write_har(tmp_path, bomb, entry(reply="fine"))
    small = capsift.with_settings(max_body_mb=1)
    assert "max_body_mb" in small.get_request(path, 0)["response"]["body"]["note"]
    assert small.get_request(path, 1)["response"]["body"]["text"] == "fine"
    assert "max_entries" in capsift.with_settings(max_entries=1).error("open_capture", path)
    assert "max_capture_mb" in capsift.with_settings(max_capture_mb=2).error("open_capture", path)
    (padded := tmp_path / "padded.har.gz").write_bytes(gzip.compress(har_text([])[:-3].encode() + b" " * (20 << 20)))
    assert small.error("open_capture", padded).startswith("LimitExceeded")
