"""Errors inside a 200, and failures that nobody notices."""

import pytest

from capsift.content import error_envelopes
from tests.support.files import entry, write_har

API = "https://app.test/api"


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ('{"success": false}', "success: false"),
        ('{"code": 500, "message": "Internal error", "data": null}', "Internal error"),
        ('{"code":503,"msg":"busy","data":{}}', "busy"),
        ('{"errcode": 40029, "errmsg": "invalid code"}', "invalid code"),
        ('{"status": "error", "message": "not logged in"}', "not logged in"),
        ('{"error": {"code": "badtoken", "info": "Invalid token"}}', "Invalid token"),
        ('{"errors": [{"detail": "too long"}]}', "too long"),
        ('{"jsonrpc": "2.0", "id": 1, "error": {"code": -1, "message": "no"}}', "no"),
        ("<methodResponse><fault><value><string>No such post</string></value></fault>", "No such post"),
        ('{"errcode": 0, "errmsg": "ok"}', ""),
        ('{"error": null, "errors": [], "code": 200, "msg": "done"}', ""),
        ('{"error": {"code": 0, "message": "fine"}}', ""),
        ('{"id": 7, "status": "failed", "message": "the build broke"}', ""),
        ('{"code": "404", "city": "Atlanta"}', ""),
        ('{"errors": 3, "warnings": 1}', ""),
        ('{"error": "Error", "buttons": {"ok": "OK"}}', ""),
        ('{"success": fal', ""),
    ],
)
def test_common_envelopes(body, error):
    assert error_envelopes.read(body.encode()).error == error


def test_an_envelope_is_learnt_from_the_replies_of_its_own_host(capsift, tmp_path):
    refusal = {"ret": -3, "text": "out of stock"}
    path = write_har(
        tmp_path,
        entry(f"{API}/order", reply=refusal),
        entry(f"{API}/items", reply={"ret": 1, "kind": "list", "body": [1]}),
        entry(f"{API}/me", reply={"ret": 1, "kind": "list", "body": {"name": "ada"}}),
        entry(f"{API}/save", reply={"ret": 1, "kind": "note", "text": "it is saved"}),
        entry("https://other.test/api/order", reply=refusal),
    )
    (row,) = capsift.list_requests(path, status="failed")["rows"]
    assert (row[0], row[-1]) == (0, "out of stock")
    assert capsift.get_request(path, 0)["error"] == "out of stock"
    assert "out of stock" in capsift.diagnose(path)["findings"][0]["summary"]


LISTED = {"arguments": {"torrents": [1]}, "result": "success"}
SAVED = {"arguments": {}, "result": "success"}
REFUSED = {"arguments": {}, "result": "no such file"}
ITEMS = {"ret": 1, "body": {"items": [1]}}
OUT_OF_STOCK = {"ret": -3, "text": "out of stock"}


@pytest.mark.parametrize(
    ("replies", "has_failed"),
    [
        ([LISTED, SAVED, REFUSED], True),
        ([LISTED, REFUSED], False),
        ([LISTED, SAVED, {"result": "a computed text", "tag": 8}], False),
        ([LISTED, SAVED, {"arguments": {"n": 1}, "result": "one is done"}, REFUSED], False),
        ([ITEMS, {"ret": 1, "body": {"name": "ada lee"}}, OUT_OF_STOCK], True),
        ([ITEMS, {"ret": 1, "body": {"items": [1], "next": 2}}, OUT_OF_STOCK], False),
    ],
)
def test_an_envelope_is_learnt_from_an_api_with_one_path(diagnosed, replies, has_failed):
    calls = [entry(API, send={"call": number}, reply=reply) for number, reply in enumerate(replies)]
    assert ("failed_requests" in diagnosed(*calls)) == has_failed


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("https://app.test/apple-touch-icon.png", {}),
        ("https://app.test/avatar/7", {"Accept": "image/avif,image/webp"}),
        ("https://app.test/e", {"Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Dest": "empty"}),
        ("https://update.test/check", {"Sec-Fetch-Site": "none", "Sec-Fetch-Dest": "empty"}),
        ("https://stats.test/v1/collect", {"Origin": "https://app.test"}),
    ],
)
def test_a_failure_in_the_background_is_low(diagnosed, url, headers):
    found = diagnosed(entry(url, status=503, headers=headers, reply="<p>Down</p>", reply_type="text/html"))
    assert found["failed_requests"].severity == "low"


def test_a_read_from_another_site_is_low_if_the_flow_goes_on(diagnosed):
    frame = entry("https://news.test/", status=503, headers={"Referer": "https://app.test/", "Accept": "text/html"})
    assert diagnosed(frame)["failed_requests"].severity == "high"
    assert diagnosed(frame, entry(f"{API}/save", send={}))["failed_requests"].severity == "low"


def test_a_call_to_another_site_or_with_a_trackers_word_still_counts(diagnosed):
    for url in ("https://pay.test/v1/charge", f"{API}/parcels/track"):
        failure = entry(url, status=503, send={}, headers={"Origin": "https://app.test"})
        assert diagnosed(failure)["failed_requests"].severity == "high"


@pytest.mark.parametrize("status", [401, 409])
def test_a_handshake_is_low_only_if_it_ends_well(diagnosed, status):
    asked = entry(f"{API}/rpc", send={}, status=status)
    found = diagnosed(asked, entry(f"{API}/rpc", send={}))
    assert {kind: finding.severity for kind, finding in found.items()} == {"failed_requests": "low"}
    assert diagnosed(asked)["failed_requests"].severity == "medium"


@pytest.mark.parametrize(
    ("error", "is_reported"),
    [
        ("ERR_ABORTED", False),
        ("ERR_CONNECTION_ABORTED", True),
        ("read ECONNABORTED", True),
        ("An established connection was aborted by the software in your host machine", True),
    ],
)
def test_an_aborted_connection_is_no_cancelled_request(diagnosed, error, is_reported):
    assert ("failed_requests" in diagnosed(entry(API, status=0, _error=f"net::{error}"))) == is_reported


def stored(method, path, status, **details):
    return entry(f"{API}/{path}", method=method, status=status, reply={}, **details)


UPLOAD = stored("PUT", "box/a", 201, send="text")


@pytest.mark.parametrize(
    ("entries", "severity"),
    [
        ([stored("HEAD", "box/a", 404), UPLOAD], "low"),
        ([stored("PUT", "box", 409), UPLOAD], "low"),
        ([stored("MKCOL", "box/", 405), UPLOAD], "low"),
        ([stored("HEAD", "box/b", 404), UPLOAD], "medium"),
        ([UPLOAD, stored("HEAD", "box/a", 404)], "medium"),
        ([stored("PUT", "box", 409, send={"version": 1}), UPLOAD], "medium"),
        ([stored("PUT", "bo", 409), UPLOAD], "medium"),
    ],
)
def test_asking_whether_something_exists_is_low(diagnosed, entries, severity):
    assert diagnosed(*entries)["failed_requests"].severity == severity


def test_a_cascade_does_not_start_at_a_check_for_existence(diagnosed):
    refused = [stored("MKCOL", "box/", 405), stored("PUT", "box/a", 404), stored("DELETE", "box/a", 404)]
    assert diagnosed(stored("PROPFIND", "box/a", 404), *refused)["failure_cascade"].evidence.indexes == [1, 2, 3]


@pytest.mark.parametrize(
    "details",
    [
        {"reply": '"No such thing"', "reply_type": "application/json"},
        {"reply": "No such thing", "_error": "net::ERR_ABORTED"},
    ],
)
def test_the_quote_is_the_servers_own_words(diagnosed, details):
    assert diagnosed(entry(API, status=404, **details))["failed_requests"].summary.endswith('404: "No such thing".')


def test_a_challenge_is_met_though_the_call_then_fails_in_its_body(capsift, tmp_path):
    path = write_har(tmp_path, entry(API, send={}, status=401), entry(API, send={}, reply={"success": False}))
    findings = capsift.diagnose(path)["findings"]
    assert [(finding["severity"], finding["evidence"]["indexes"]) for finding in findings] == [
        ("medium", [1]),
        ("low", [0]),
    ]


def test_another_operation_at_the_same_path_is_no_recovery(diagnosed):
    create = entry(API, send={"action": "CreateUser"}, status=403)
    listing = entry(API, send={"action": "ListUsers"})
    finding = diagnosed(create, listing)["failed_requests"]
    assert finding.severity == "medium" and finding.summary.endswith('action=CreateUser" failed once with 403.')
    assert diagnosed(create, entry(API, send={"action": "CreateUser"}))["failed_requests"].severity == "low"
    assert diagnosed(entry(API, method="POST", status=401), listing)["failed_requests"].severity == "low"
