import base64
import csv
import gzip
import json
import sys

import pytest
from msgspec.structs import asdict
from openapi_spec_validator import validate

from capsift.content.field import Content
from capsift.content.walk import walk
from capsift.formats import files
from capsift.formats.read_context import ReadContext
from capsift.model import SIDES
from capsift.settings import Settings
from tests.support import lab
from tests.support.client import column
from tests.support.files import SESSION_HAR, corpus, corpus_sources, entry, truth, write_har


def read(path):
    return list(files.read(path, ReadContext(Settings())))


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


def test_openapi_has_parameters_schemas_and_auth_and_no_secret(shared, tmp_path):
    shared.export_session(SESSION_HAR, tmp_path / "api.json", "openapi")
    document = json.loads(text := (tmp_path / "api.json").read_text())
    validate(document)
    profile = document["paths"]["/v1/users/{userId}/profile"]["get"]
    assert profile["parameters"] == [{"name": "userId", "in": "path", "required": True, "schema": {"type": "string"}}]
    assert profile["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["email"] == {
        "type": "string"
    }
    assert (profile["security"], profile["servers"]) == ([{"bearerAuth": []}], [{"url": "https://api.shop.test"}])
    assert document["components"]["securitySchemes"]["bearerAuth"]["bearerFormat"] == "JWT"
    assert lab.leaks(text, truth()) == []


@pytest.mark.parametrize(
    "name", ["chrome-all-status-methods", "chromehar-params-only", "firefox146-google", "k6-requests-only"]
)
def test_openapi_from_real_captures_is_valid(shared, tmp_path, name):
    assert shared.export_session(corpus(f"har/{name}.har"), tmp_path / "api.json", "openapi")["paths"]
    validate(json.loads((tmp_path / "api.json").read_text()))


def all_text(path):
    fields = (node.field for exchange in read(path) for side in SIDES for node in walk(exchange, side))
    return path.read_text(encoding="utf-8") + "\n".join(
        f.content.data.decode("latin-1") if f.content else f.value for f in fields
    )


def test_the_sanitised_lab_holds_no_secret_and_still_traces(shared, tmp_path):
    clean = tmp_path / "clean.har"
    assert shared.export_session(SESSION_HAR, clean, sanitize=True)["dropped"] == []
    assert lab.leaks(all_text(clean), truth()) == []

    def journeys(capture):
        return [
            (t["origin"]["index"], t["origin"]["where"], t["used_in"])
            for t in shared.token_map(capture, limit=50)["tokens"]
        ]

    assert journeys(clean) == journeys(SESSION_HAR)
    assert (11, "json:access_token", [12, 13, 14, 47]) in journeys(clean)
    assert shared.diagnose(clean)["findings"] == shared.diagnose(SESSION_HAR)["findings"]
    assert column(shared.search_traffic(clean, "user.dwtgm"), "index") == [8]


def test_secrets_are_replaced_inside_encodings_and_opaque_bodies_are_dropped(capsift, tmp_path):
    password = "pä55/w0rd+中"
    wrapped = base64.urlsafe_b64encode(f"said {password}.".encode()).decode()
    path = write_har(
        tmp_path,
        entry(send={"password": password}),
        entry(
            f"https://a.test/?blob={wrapped}",
            reply=f"<p>{password}</p>".encode("gbk", "xmlcharrefreplace").replace(b"&#228;", "ä".encode("gb18030")),
            reply_type="text/html; charset=gb18030",
        ),
        entry(reply=gzip.compress(password.encode()), reply_type="application/gzip"),
    )
    clean = tmp_path / "clean.har"
    assert capsift.export_session(path, clean, sanitize=True)["dropped"] == [{"index": 2, "part": "response body"}]
    assert "w0rd" not in all_text(clean)
    stand_in = capsift.get_request(clean, 0, reveal=True)["request"]["body"]["content"]["password"]
    traced = capsift.trace_value(clean, stand_in)
    assert [place["where"] for place in traced["used_in"] + traced["echoed_in"]] == [
        "json:password",
        "query:blob",
        "html:p",
    ]


def test_files_are_private_and_never_replaced_unasked_or_left_half_written(capsift, tmp_path):
    path = write_har(tmp_path, entry("https://a.test/a.css"))
    capsift.export_session(path, out := tmp_path / "out.har")
    assert sys.platform == "win32" or out.stat().st_mode & 0o777 == 0o600
    assert capsift.error("export_session", path, out).startswith("FileExists")
    assert "the capture itself" in capsift.error("export_session", path, path, overwrite=True)
    assert "no folder" in capsift.error("export_session", path, tmp_path / "absent" / "out.har")
    assert "nothing to describe" in capsift.error("export_session", path, out, "openapi", overwrite=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["out.har", "test.har"]
    assert len(read(out)) == 1
