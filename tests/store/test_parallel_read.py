"""A HAR that is read in parts must give the very store that one reader gives."""

import gzip
import json
import sqlite3
from contextlib import closing
from functools import partial

import msgspec
import pytest

from capsift import progress
from capsift.content.decoders import DECODERS, Decoder
from capsift.errors import CapsiftError
from capsift.formats import capture_files, har_file_parts
from capsift.settings import Settings
from capsift.store import parallel_read
from capsift.store.builder import build_store
from capsift.store.reader import ExchangeStore
from capsift.store.writer import StoreWriter
from capsift.workers import pool
from lab.placements import all_placements
from tests.support.files import EXAMPLES, entry, har_text

TABLES = ("exchanges", "bodies", "contents", "secrets", "logins")
LOGIN_PAGE = "<form method=post><input name=u><input type=password name=zz></form>"
ENTRIES = [
    entry("https://app.test/a", send="u=ada&zz=plum-tart", send_type="application/x-www-form-urlencoded"),
    entry("https://app.test/a", reply=LOGIN_PAGE, reply_type="text/html"),
    entry("https://app.test/b", reply=LOGIN_PAGE, reply_type="text/html"),
    entry(reply={"entries": [{"startedDateTime": "é"}, {"startedDateTime": 2}]}),
    entry(reply_headers={"X-Token": "some words here"}),
    entry(headers={"X-Token": "some words here"}),
    *[entry(f"https://app.test/{number}", reply={"token": f"k7Qp2xVw{number}"}) for number in range(6)],
]
WHOLE = har_text(ENTRIES).encode()
LOG = json.loads(WHOLE)["log"]


def har_of(log, **options):
    return json.dumps({"log": log}, **options).encode("utf-8", "surrogatepass")


def with_entry(item, **options):
    return har_of({**LOG, "entries": [*LOG["entries"][:5], item, *LOG["entries"][5:]]}, **options)


def contents_of(capture, store_file, settings, *, in_parts):
    """Return all that the store holds, or the message of the refusal."""
    try:
        build_store(store_file, partial(capture_files.read, capture), settings, None, (), capture if in_parts else None)
    except CapsiftError as error:
        return str(error)
    with closing(sqlite3.connect(store_file)) as db, closing(ExchangeStore(store_file)) as store:
        contents = {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES}
        return contents | {"whole": list(store.exchanges()), "facts": store.facts, "forms": set(store.forms())}


def read_by_turns(job, result_type, _most_workers):
    """Stand in for the processes: two readers take turns, and their results are sent as a worker's are."""
    readers = [job.make_reader(), job.make_reader()]
    for number in range(job.part_count):
        result = readers[number % 2](number)
        yield msgspec.msgpack.decode(msgspec.msgpack.encode(result), type=result_type)


@pytest.fixture
def parts_put(monkeypatch):
    """Make each entry a part. Returns a list that gains the first index of each part that is written."""
    monkeypatch.setattr(har_file_parts, "PART_BYTES", 1)
    monkeypatch.setattr(parallel_read, "BYTES_PER_WORKER", 1)
    first_indexes = []
    put_rows = StoreWriter.put_rows

    def noting(writer, first_index, *others):
        first_indexes.append(first_index)
        put_rows(writer, first_index, *others)

    monkeypatch.setattr(StoreWriter, "put_rows", noting)
    return first_indexes


@pytest.fixture
def without_processes(monkeypatch):
    monkeypatch.setattr(pool, "results_in_order", read_by_turns)


def assert_read_alike(tmp_path, data, settings=None):
    capture = tmp_path / "capture.har"
    capture.write_bytes(data)
    in_parts = contents_of(capture, tmp_path / "parts.db", settings or Settings(), in_parts=True)
    assert in_parts == contents_of(capture, tmp_path / "serial.db", settings or Settings(), in_parts=False)
    return in_parts


ODD_FILES = {
    "plain": (WHOLE, 11),
    "indented": (har_of(LOG, indent=2).replace(b"\n", b"\r\n"), 11),
    "byte-order mark": (b"\xef\xbb\xbf" + WHOLE, 11),
    "UTF-16": (WHOLE.decode().encode("utf-16"), 0),
    "gzip": (gzip.compress(WHOLE, 0), 0),
    "JSONP": (b"onInputData(" + WHOLE + b")", 0),
    "cut in the last entry": (WHOLE[:-40], 11),
    "cut in the middle": (WHOLE[: WHOLE.index(b"app.test/2")], 8),
    "damaged in the middle": (WHOLE.replace(b'"https://app.test/2"', b'"https://app.test/2'), 8),
    "not UTF-8": (WHOLE.replace(b"app.test/2", b"app.test/\xe9"), 8),
    "not UTF-8 where nothing is read": (WHOLE.replace(b'app.test/2"', b'app.test/2", "_x": "\xe9"'), 8),
    "loose types": (with_entry({"startedDateTime": None, "time": "3", "request": {"url": "http://a.test"}}), 12),
    "a lone surrogate": (with_entry({"startedDateTime": "", **entry(reply="\ud800")}), 12),
    "an item that is no entry": (with_entry(7), 11),
    "a look-alike within an entry": (with_entry({"startedDateTime": "", "_x": [1, {"startedDateTime": 2}]}), 5),
    "pages and creator after the entries": (
        har_of({"entries": LOG["entries"], "pages": [{"startedDateTime": ""}] * 3, "creator": {"name": "late"}}),
        11,
    ),
    "entries in a string": (har_of({"comment": '"entries": [{"a": 1}]', **LOG}), 11),
    "entries of another object": (har_of({"_x": {"entries": LOG["entries"][:3]}, **LOG}), 0),
    "a missing attachment": (with_entry({"startedDateTime": "", "response": {"content": {"_file": "gone"}}}), 12),
}


@pytest.mark.parametrize("name", ODD_FILES)
def test_an_odd_file_reads_alike(tmp_path, parts_put, without_processes, name):
    data, part_count = ODD_FILES[name]
    contents = assert_read_alike(tmp_path, data)
    assert ("plum-tart", "zz") in contents["secrets"]
    assert len(parts_put) == part_count


@pytest.mark.parametrize("limit", [{"max_entries": 5}, {"max_body_mb": 1}, {"max_capture_mb": 1}])
def test_the_limits_hold_alike(tmp_path, parts_put, without_processes, limit):
    huge = {"startedDateTime": "", **entry(reply="word " * 700_000)}
    assert "max_" in str(assert_read_alike(tmp_path, with_entry(huge), Settings(**limit)))


def test_the_secrets_of_every_placement_are_alike(tmp_path, parts_put, without_processes):
    entries = [each for placement in all_placements() for each in placement.entries]
    assert len(assert_read_alike(tmp_path, har_text(entries).encode())["secrets"]) > 250
    assert len(parts_put) == len(entries) - 1


def test_a_worker_gives_what_this_process_would(tmp_path, parts_put, workers, only_workers_read):
    data = min(EXAMPLES.glob("*.har")).read_bytes()
    contents = assert_read_alike(tmp_path, data)
    assert len(parts_put) > len(contents["whole"]) / 2
    assert [worker.poll() is not None for worker in workers] == [True]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["capture.har", "parts.db", "serial.db"]


def test_a_cancelled_call_ends_its_worker(tmp_path, parts_put, workers, monkeypatch):
    job = progress.Job()
    monkeypatch.setattr(StoreWriter, "put_rows", lambda *_: job.cancel())
    with pytest.raises(progress.Cancelled), job.active():
        assert_read_alike(tmp_path, WHOLE)
    assert [worker.poll() is not None for worker in workers] == [True]


def test_a_small_file_starts_no_worker(tmp_path, workers):
    assert_read_alike(tmp_path, WHOLE)
    assert workers == []


def test_no_worker_is_started_that_would_lack_an_added_decoder(tmp_path, parts_put, workers):
    class Own(Decoder):
        kind = "own"

        @classmethod
        def read(cls, content):
            return None

    DECODERS.add("own", Own)
    try:
        assert_read_alike(tmp_path, WHOLE)
    finally:
        DECODERS.remove("own")
    assert workers == []
