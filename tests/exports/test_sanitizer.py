import base64
import gzip

from capsift.content.walk import walk
from capsift.formats import files
from capsift.formats.read_context import ReadContext
from capsift.model import SIDES
from capsift.settings import Settings
from tests.support import lab
from tests.support.client import column
from tests.support.files import SESSION_HAR, entry, truth, write_har


def read(path):
    return list(files.read(path, ReadContext(Settings())))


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
