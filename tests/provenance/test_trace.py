import base64
import hashlib
import string
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.provenance.target import Target
from tests.redaction.test_redactor import SPELLINGS
from tests.support.files import entry, write_har

VALUE = "k7Qp2xVw"


def indexes(places):
    return [index for place in places for index in place["indexes"]]


@given(
    st.text(string.ascii_letters + string.digits + "+/=_.é中", min_size=4, max_size=30),
    st.sampled_from(sorted(SPELLINGS)),
)
def test_the_anchors_let_every_spelling_through(value, spelling):
    assert Target(value).sighting(f"before {SPELLINGS[spelling](value)} after".encode())


@pytest.mark.parametrize("text", ["7320175", "x32017", "1.32017", "32017.5", "ab-32017-cd", "id_32017"])
def test_part_of_another_value_is_no_match(text):
    assert not Target("32017").sighting(text.encode())


@pytest.mark.parametrize("text", ["/img/32017.png", "ids=1,32017", "id%3D32017", "line\\n32017", "(32017)"])
def test_a_whole_value_among_other_text_is_one(text):
    assert Target("32017").sighting(text.encode())


@pytest.mark.parametrize("digest", ["md5", "sha1", "sha256"])
def test_digests_are_uses_and_never_origins(capsift, tmp_path, digest):
    hashed = hashlib.new(digest, VALUE.encode()).digest()
    path = write_har(
        tmp_path,
        entry(headers={"X-A": hashed.hex().upper()}),
        entry(reply=[VALUE]),
        entry(send=[base64.b64encode(hashed).decode()]),
    )
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["index"], traced["origin"]["where"]) == (1, "json:[0]")
    assert [place["via"] for place in traced["used_in"]] == [[f"{digest}-hex"], [f"{digest}-base64"]]


def test_time_decides_not_file_order(capsift, tmp_path):
    path = write_har(tmp_path, entry(f"https://a.test/{VALUE}", at=5), entry(reply={"id": VALUE}, at=1))
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["kind"], traced["timeline"]) == ("server", [1, 0])


def test_a_long_poll_that_answers_later_is_an_echo(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"id": VALUE}, at=0, ms=5020), entry(send={"id": VALUE}, at=5))
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["kind"], traced["set_by"], indexes(traced["echoed_in"])) == ("client", [], [0])


@pytest.mark.parametrize(("mime", "kind"), [("application/json", "unknown"), ("image/png", "client")])
def test_a_lost_response_that_could_hold_the_value_leaves_its_origin_unknown(capsift, tmp_path, mime, kind):
    lost = entry()
    lost["response"]["content"] = {"size": 50, "mimeType": mime}
    assert capsift.trace_value(write_har(tmp_path, lost, entry(send=[VALUE])), VALUE)["origin"]["kind"] == kind


def test_many_uses_are_paged(capsift, tmp_path):
    path = write_har(tmp_path, *[entry(headers={"X-Id": VALUE})] * 1500)
    seen, offset = [], 0
    while offset is not None:
        traced = capsift.trace_value(path, VALUE, offset=offset)
        seen, offset = seen + indexes(traced["used_in"]), traced["next_offset"]
    assert seen == list(range(1500))


def test_absent_short_and_unknown_values(capsift, tmp_path):
    path = write_har(tmp_path, entry())
    assert capsift.trace_value(path, VALUE)["origin"] is None
    assert "at least 4 characters" in capsift.error("trace_value", path, "abc")
    assert capsift.error("trace_value", path, "@0123456789ab").startswith("NotFound")
    assert capsift.error("trace_value", path, header="authorization").startswith("NotFound")


def test_cookies_are_told_apart_by_domain_and_path_and_expire(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry(
            "https://a.test/",
            headers={"Cookie": "old=1"},
            reply_headers=[("Set-Cookie", "s=1; Max-Age=5"), ("Set-Cookie", "s=2; Path=/admin")],
        ),
        entry(
            "https://b.test/",
            reply_headers=[("Set-Cookie", "s=3; Secure; Partitioned"), ("Set-Cookie", "t=4; Domain=a.test")],
        ),
        entry("https://a.test/admin/x", headers={"Cookie": "s=2; s=1"}),
        entry("https://b.test/", reply_headers={"Set-Cookie": "s=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"}, at=60),
    )
    lives = {
        (c["name"], c["domain"], c["path"]): ([e["event"] for e in c["events"]], c["sent_in"])
        for c in capsift.cookie_map(path)["cookies"]
    }
    assert lives == {
        ("old", "a.test", "/"): (["client"], [0]),
        ("s", "a.test", "/"): (["set", "expire"], [2]),
        ("s", "a.test", "/admin"): (["set"], [2]),
        ("s", "b.test", "/"): (["set", "delete"], []),
        ("t", "a.test", "/"): (["reject"], []),
    }


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("欢迎光临", "q=" + quote("欢迎光临", encoding="gbk")),
        ("3e2434e3-7af0-47bc-88d6-af57da711448", "id=3E2434E3-7AF0-47BC-88D6-AF57DA711448"),
        (
            "alexander.h@mail.test",
            "saml=" + quote(base64.encodebytes(b"<a>" + b"x" * 44 + b">alexander.h@mail.test</a>")),
        ),
    ],
    ids=["gbk", "upper case", "wrapped base64"],
)
def test_values_as_other_systems_spell_them(capsift, tmp_path, value, sent):
    path = write_har(tmp_path, entry(reply=[value]), entry(send=sent, send_type="application/x-www-form-urlencoded"))
    assert indexes(capsift.trace_value(path, value)["used_in"]) == [1]


def test_a_long_path_in_an_origin_is_masked_before_it_is_cut(capsift, tmp_path):
    password = "Tr0ub4dor&3x"
    path = write_har(
        tmp_path,
        entry(f"https://a.test/{'word/' * 38}{password}", reply={"id": VALUE}),
        entry(send={"password": password}),
    )
    assert password[:6] not in capsift.text("trace_value", path, VALUE)


def test_paging_moves_on_however_small_the_reply(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply={"id": VALUE}), entry(send={"id": VALUE}))
    traced = capsift.with_settings(max_reply_chars=1000).trace_value(path, VALUE)
    assert (traced["timeline"], traced["next_offset"]) == ([0], 1)
