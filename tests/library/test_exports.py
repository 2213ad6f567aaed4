import csv
import sys

import pytest
from msgspec.structs import asdict

import capsift as library
from capsift.content.decoder_input import Content
from capsift.errors import InvalidParameter
from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.settings import Settings
from tests.support import lab
from tests.support.charles import stand_in
from tests.support.files import SESSION_HAR, corpus, corpus_sources, entry, truth, write_har


def read(path):
    return list(capture_files.read(path, ReadContext(Settings())))


def essence(exchange):
    """All that a reader of the exchange can tell, with times to the millisecond."""
    messages = [
        (
            m.headers,
            m.trailers,
            m.content_type,
            m.body.data,
            m.body.state,
            m.body.undecodable,
            Content.of(m).is_text and Content.of(m).text,
        )
        for _, m in exchange.sides()
    ]
    times = [exchange.started, *(asdict(exchange.timings).values() if exchange.timings else ())]
    rest = {
        k: v
        for k, v in asdict(exchange).items()
        if k not in ("request", "response", "started", "timings", "client_address")
    }
    return messages, rest, pytest.approx([time or 0 for time in times], abs=0.001, rel=0)


@pytest.mark.parametrize("name", [row["file"] for row in corpus_sources("har/", "charles/v") if row["requests"]])
def test_every_corpus_capture_survives_export(shared, tmp_path, name):
    shared.export_session(corpus(name), tmp_path / "out.har")
    for original, reopened in zip(read(corpus(name)), read(tmp_path / "out.har"), strict=True):
        *same, times = essence(original)
        assert list(essence(reopened)[:2]) == same
        assert essence(reopened)[2].expected == times


@pytest.mark.parametrize("name", ["out.har", "out.chlsj"])
def test_the_lab_still_traces_after_export(shared, tmp_path, name):
    shared.export_session(SESSION_HAR, tmp_path / name)
    assert lab.trace_errors(shared, tmp_path / name, truth(), from_har=True) == ([], 134)


def test_csv_takes_filters_and_holds_no_formula(capsift, tmp_path):
    path = write_har(tmp_path, entry("=1+1", status=500, _error="@SUM(A1)"), entry())
    capsift.export_session(path, tmp_path / "out.csv", status="5xx")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["url"], row["error"], row["status"]) == ("'=1+1", "'@SUM(A1)", "500")


def test_files_are_private_and_never_replaced_unasked_or_left_half_written(capsift, tmp_path):
    path = write_har(tmp_path, entry("https://a.test/a.css"))
    capsift.export_session(path, out := tmp_path / "out.har")
    assert sys.platform == "win32" or out.stat().st_mode & 0o777 == 0o600
    assert capsift.error("export_session", path, out).startswith("FileExists")
    assert "the capture itself" in capsift.error("export_session", path, path, overwrite=True)
    other_name = path.with_name("other-name.har")
    other_name.hardlink_to(path)
    assert "the capture itself" in capsift.error("export_session", path, other_name, overwrite=True)
    other_name.unlink()
    assert "no folder" in capsift.error("export_session", path, tmp_path / "absent" / "out.har")
    assert "nothing to describe" in capsift.error("export_session", path, out, "openapi", overwrite=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.har", "test.har"]
    assert len(read(out)) == 1


def test_the_method_returns_what_was_written(tmp_path):
    path = write_har(tmp_path, entry(send={"password": "lemon43"}), entry(reply=bytes(range(255, 0, -1))))
    with library.open(path) as capture:
        plain = capture.export_session(tmp_path / "posts.csv", method="POST")
        clean = capture.export_session(tmp_path / "clean.har", sanitize=True)
        api = capture.export_session(tmp_path / "my-openapi.json")
        with pytest.raises(InvalidParameter, match="format must be one of har, chlsj"):
            capture.export_session(tmp_path / "out", "pdf")
        with pytest.raises(InvalidParameter, match="Only Charles writes chlz"):
            capture.export_session(tmp_path / "out.chlz")
    assert (plain.format, plain.requests, plain.holds_secrets) == ("csv", 1, True)
    assert plain.size == plain.path.stat().st_size
    assert [(dropped.index, dropped.part) for dropped in clean.dropped] == [(1, "response body")]
    assert (api.format, api.api_paths) == ("openapi", 1)


def test_charles_writes_its_own_formats_without_a_read_of_the_session(capsift, tmp_path):
    with stand_in() as charles:
        charles.exporters["export-xml"] = lambda rows: b"<charles-session></charles-session>"
        on_charles = capsift.with_settings(proxy_port=charles.server_port)
        assert on_charles.export_session("live", tmp_path / "session.xml")["format"] == "xml"
        assert charles.exports == 0
    assert b"charles-session" in (tmp_path / "session.xml").read_bytes()


@pytest.mark.parametrize(("name", "format"), [("in.har.csv", "csv"), ("in.har.chlsj", "chlsj"), ("a.har.json", "har")])
def test_the_last_extension_that_names_a_format_decides(capsift, tmp_path, name, format):
    assert capsift.export_session(write_har(tmp_path, entry()), tmp_path / name)["format"] == format


def test_the_library_takes_a_status_as_a_number(tmp_path):
    with library.open(write_har(tmp_path, entry(status=500), entry())) as capture:
        assert capture.export_session(tmp_path / "out.har", status=500).requests == 1
