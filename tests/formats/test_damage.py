"""A cut or damaged file of any tool keeps its readable entries, and says so."""

import gzip
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsift.component_failures import FailureLog
from capsift.errors import LimitExceeded, UnsupportedFormat
from tests.support.files import entry, har_text
from tests.support.tool_files import (
    BROWSER,
    burp_item,
    burp_xml,
    fiddler_session,
    get,
    proxyman_flow,
    read_bytes,
    zipped,
)

NUMBERS = range(8)
SESSIONS = {name: data for number in NUMBERS for name, data in fiddler_session(number, get(f"/{number}")).items()}
FILES = {
    "saz": zipped(SESSIONS),
    "stored saz": zipped(SESSIONS, zipfile.ZIP_STORED),
    "proxyman": zipped({f"request_{number}_1": proxyman_flow(f"https://a.test/{number}") for number in NUMBERS}),
    "burp": burp_xml(*(burp_item(get(f"/{number}")) for number in NUMBERS)),
    "plain burp": burp_xml(*(burp_item(get(f"/{number}"), encoded=False) for number in NUMBERS)),
    "netlog": gzip.decompress((BROWSER / "mishaps-h1.netlog.json.gz").read_bytes()),
    "playwright": (BROWSER / "shop.trace.zip").read_bytes(),
}
every_format = pytest.mark.parametrize("name", FILES)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return {name: read_bytes(tmp_path_factory.mktemp("whole"), data)[0] for name, data in FILES.items()}


def read_or_refused(folder, data):
    """Return the exchanges and notes. A refusal counts as a note, and a crash of the reader fails the test."""
    with FailureLog() as failures:
        try:
            result = read_bytes(folder, data)
        except (UnsupportedFormat, LimitExceeded) as refusal:
            result = [], [str(refusal)]
    assert failures.notes == []
    return result


@every_format
@settings(max_examples=20)
@given(share=st.integers(1, 998))
def test_a_cut_file_says_so_and_shows_no_part_of_a_body_as_whole(tmp_path, whole, name, share):
    data = FILES[name]
    exchanges, notes = read_or_refused(tmp_path, data[: len(data) * share // 1000])
    assert notes
    bodies = {message.body.data for exchange in whole[name] for _, message in exchange.sides()}
    for exchange in exchanges:
        for _, message in exchange.sides():
            assert message.body.state != "whole" or message.body.data in bodies


@every_format
def test_a_file_without_its_last_tenth_keeps_most_entries(tmp_path, whole, name):
    exchanges, _ = read_or_refused(tmp_path, FILES[name][: len(FILES[name]) * 9 // 10])
    assert sum(exchange in whole[name] for exchange in exchanges) >= len(whole[name]) * 3 // 4


@every_format
@settings(max_examples=25)
@given(share=st.integers(0, 9999), junk=st.binary(min_size=1, max_size=8), dropped=st.integers(0, 8))
def test_damage_never_crashes_a_reader_or_drops_entries_silently(tmp_path, whole, name, share, junk, dropped):
    data = FILES[name]
    position = len(data) * share // 10000
    exchanges, notes = read_or_refused(tmp_path, data[:position] + junk + data[position + dropped :])
    assert notes or len(exchanges) >= len(whole[name]) or any(exchange.parse_error for exchange in exchanges)


def test_a_cut_zip_gives_the_start_of_the_har_in_it(tmp_path):
    archive = zipped({"a.har": har_text([entry(f"https://a.test/{number}") for number in NUMBERS])}, zipfile.ZIP_STORED)
    exchanges, notes = read_bytes(tmp_path, archive[: len(archive) // 2])
    assert len(exchanges) == 3
    assert "cut off" in notes[0]


@pytest.mark.parametrize("member", ["raw/1_s.txt", "request_1_1", "trace.network"])
@pytest.mark.parametrize("end", [None, -30], ids=["whole", "cut"])
def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path, member, end):
    archive = zipped({member: bytes(3 << 20)})[:end]
    for limit in ({"max_body_mb": 1}, {"max_capture_mb": 2}):
        with pytest.raises(LimitExceeded):
            read_bytes(tmp_path, archive, **limit)
