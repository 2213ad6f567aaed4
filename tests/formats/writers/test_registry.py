import tracemalloc

import pytest

from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.formats.writers import WRITERS, Writer
from capsift.model import Body, BodyState, Exchange, Message
from capsift.settings import Settings
from tests.support.files import SESSION_HAR, entry, write_har


def essentials(path):
    exchanges = capture_files.read(path, ReadContext(Settings()))
    return [(each.method, each.url, each.status, each.request.body.data, each.response.body.data) for each in exchanges]


@pytest.mark.parametrize("name", ["har", "chlsj"])
def test_what_is_written_reads_back(tmp_path, name):
    WRITERS[name].write_file(capture_files.read(SESSION_HAR, ReadContext(Settings())), tmp_path / "written")
    assert essentials(tmp_path / "written") == essentials(SESSION_HAR)


@pytest.mark.parametrize("name", ["har", "chlsj"])
def test_trailers_read_back(tmp_path, name):
    response = Message(trailers=[("grpc-status", "5")])
    WRITERS[name].write_file([Exchange("POST", "https://a.test/", response=response, status=200)], tmp_path / "written")
    (exchange,) = capture_files.read(tmp_path / "written", ReadContext(Settings()))
    assert exchange.response.trailers == response.trailers


@pytest.mark.parametrize("name", ["har", "chlsj"])
def test_a_large_body_is_written_without_a_copy(tmp_path, monkeypatch, name):
    monkeypatch.setattr("capsift.formats.json_writer_helpers._CHUNK_BYTES", 3000, raising=False)
    text = Body('a "白"\n'.encode() * 50_000, BodyState.WHOLE, "utf-8")  # some chunks end within a character
    binary = Body(bytes(range(256)) * 2000, BodyState.WHOLE)
    exchange = Exchange(
        "POST", "https://a.test/", request=Message(body=text), response=Message(body=binary), status=200
    )
    writer = WRITERS[name]
    tracemalloc.start()
    writer.write_file([exchange], tmp_path / "written")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(text.data)
    assert essentials(tmp_path / "written") == [("POST", "https://a.test/", 200, text.data, binary.data)]


def test_a_new_writer_is_offered_by_export_session(capsift, tmp_path):
    def write_urls(exchanges, file):
        file.writelines(f"{exchange.url}\n" for exchange in exchanges)

    WRITERS.add("urls", Writer(write_urls))
    try:
        capsift.export_session(write_har(tmp_path, entry("https://a.test/")), tmp_path / "out.urls")
    finally:
        WRITERS.remove("urls")
    assert (tmp_path / "out.urls").read_text() == "https://a.test/\n"


@pytest.mark.parametrize("name", ["har", "chlsj"])
def test_a_cut_body_is_still_cut_in_an_export(tmp_path, name):
    response = Message(body=Body(b"start", BodyState.CUT))
    exchange = Exchange(method="GET", url="https://app.test/", status=200, response=response, comment="slow")
    WRITERS[name].write_file([exchange], tmp_path / "written")
    (read,) = capture_files.read(tmp_path / "written", ReadContext(Settings()))
    assert (read.response.body.state, read.request.body.state, read.comment) == ("cut", "empty", "slow")
