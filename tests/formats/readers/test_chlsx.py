import pytest

from tests.support.client import column
from tests.support.sessions import assert_only_the_second_is_marked


def transaction(path, body="fine", end="</transaction>"):
    return (
        f'<transaction status="COMPLETE" method="GET" protocol="http" host="a.test" path="{path}">'
        f'<response status="200"><body>{body}</body></response>{end}'
    )


def xml_session(*transactions):
    return '<?xml version="1.0"?><charles-session>' + "\n".join(transactions) + "</charles-session>"


def test_xml_entities_are_refused_unread(capsift, tmp_path):
    (private := tmp_path / "private.txt").write_text("private words")
    (path := tmp_path / "s.chlsx").write_text(
        f'<?xml version="1.0"?><!DOCTYPE charles-session [<!ENTITY x SYSTEM "{private.as_uri()}">]>'
        "<charles-session><transaction><notes>&x;</notes></transaction></charles-session>"
    )
    assert capsift.error("open_capture", path).startswith("UnsupportedFormat: The XML declares entities")


@pytest.mark.parametrize(
    "bad",
    [
        transaction("/b", "<![CDATA[\x01]]>"),
        transaction("/b?a&b"),
        transaction("/b", "<p>"),
        transaction("/b", end=""),
        transaction("/b").replace("<transaction", "<transXction"),
    ],
    ids=["control character", "bare ampersand", "open element", "no end", "no start"],
)
def test_a_malformed_xml_transaction(capsift, tmp_path, bad):
    path = tmp_path / "s.chlsx"
    path.write_text(xml_session(transaction("/a"), bad, transaction("/c"), transaction("/d")))
    assert_only_the_second_is_marked(capsift, path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_that_quotes_a_transaction(capsift, tmp_path, encoding):
    quoted = "<!-- \n<transaction id='1'/>"
    path = tmp_path / "s.chlsx"
    path.write_bytes(xml_session(transaction("/a", f"<![CDATA[{quoted}]]>"), transaction("/b")).encode(encoding))
    listed = capsift.list_requests(path)
    assert (sorted(column(listed, "index")), listed["coverage"]) == ([0, 1], [])
    assert capsift.get_request(path, 0)["response"]["body"]["text"] == quoted


def test_xml_that_breaks_off(capsift, tmp_path):
    (path := tmp_path / "s.chlsx").write_text(xml_session(transaction("/a"), transaction("/b"))[:-40])
    reply = capsift.get_request(path, 0)
    assert reply["url"] == "http://a.test/a"
    assert "breaks off" in reply["coverage"][0]
