import pytest

import capsift
from capsift.store.operations import operations_at_failing_paths, operations_of
from tests.support.files import entry, write_har

FORM = "application/x-www-form-urlencoded"
SOAP = '<s:Envelope xmlns:s="urn:s"><s:Body><m:GetQuote xmlns:m="urn:m"/></s:Body></s:Envelope>'
USERS = {"users": [{"id": 1, "mail": "x"}]}
VERSION = {"version": "1", "build": 7}


def get(target, reply=None, host="app.test"):
    return entry(f"https://{host}{target}", reply=reply)


def page(target, *controls):
    return entry(f"https://app.test{target}", reply="".join(controls) or "<p>", reply_type="text/html")


def post(target, send, send_type="", **extra):
    return entry(f"https://app.test{target}", send=send, send_type=send_type, **{"reply": {"ok": True}, **extra})


def operations(tmp_path, entries):
    with capsift.open(write_har(tmp_path, *entries)) as capture:
        return sorted(group.key[-1] for group in capture.list_endpoints())


NAMED = {
    "json-rpc": (
        [
            post("/x", {"jsonrpc": "2.0", "method": "user.get", "params": {"query": "tea"}}),
            post("/x", [{"jsonrpc": "2.0", "method": name} for name in ("a", "a", "b")]),
            post("/x", {"method": "ping", "params": [], "id": 1}),
        ],
        ["a, b", "ping", "user.get"],
    ),
    "xml": (
        [
            post("/x", "<?xml version='1.0'?><methodCall>\n<methodName>wp.getPosts</methodName></methodCall>"),
            post("/x", SOAP, "text/xml", headers={"SOAPAction": '"http://app.test/Quotes/Buy"'}),
            post("/x", SOAP, 'application/soap+xml; action="urn:Sell"'),
            post("/x", SOAP, "text/xml", headers={"SOAPAction": '""'}),
        ],
        ["Buy", "GetQuote", "Sell", "wp.getPosts"],
    ),
    "any name, by the responses": (
        [
            get("/data?w=people&team=red", USERS),
            get("/data?w=about&team=red", VERSION),
            get("/data?w=people&team=blue", USERS),
            get("/data?w=about&team=blue", VERSION),
        ],
        ["w=about", "w=people"],
    ),
    "any name, by the fields sent": (
        [post("/data", "w=rename&old=1&new=2", FORM), post("/data", "w=purge&days=3", FORM)],
        ["w=purge", "w=rename"],
    ),
    "any name, by the forms shown": (
        [page("/app?w=inbox", "<input name=mark>"), page("/app?w=compose", "<textarea name=text>")],
        ["w=compose", "w=inbox"],
    ),
    "two levels": (
        [page("/?_task=mail&_action=list"), page("/?_action=show&_task=mail&_uid=3"), page("/?_task=settings")],
        ["_task=mail&_action=list", "_task=mail&_action=show", "_task=settings"],
    ),
    "a path given to a script": (
        [page("/index.php?r=post/12/edit"), page("/index.php?r=post/13/edit"), page("/index.php?next=/home")],
        ["", "r=post/{id}/edit"],
    ),
    "verbs": ([page("/users?w=list"), page("/users?w=editUser")], ["w=editUser", "w=list"]),
}
UNNAMED = {
    "search words": [get("/find?w=tea&page=2", USERS), get("/find?w=delete&by=age", {"users": []})],
    "typed words": [page(f"/find?w={word}", f"<input name=w><input name={word}>") for word in ("add", "edit")],
    "articles": [page(f"/index.php?w={title}", "<input name=search>") for title in ("Paris", "Rome", "Save_Point")],
    "languages": [get("/texts?w=en", USERS), get("/texts?w=pt-BR", VERSION)],
    "ids": [get("/item?w=12", USERS), get("/item?w=13", VERSION)],
    "one that is missing": [get("/item?w=tea", USERS), get("/item?w=cake", {"error": "unknown"})],
    "a filter with a routing name": [get("/audit?action=login", USERS), get("/audit?action=logout", USERS)],
    "data with a routing name": [post("/pay", {"method": method, "sum": 3}) for method in ("card", "cash")],
}


@pytest.mark.parametrize(("entries", "expected"), NAMED.values(), ids=NAMED)
def test_operations_of_one_path_are_told_apart(tmp_path, entries, expected):
    assert operations(tmp_path, entries) == expected


@pytest.mark.parametrize("entries", UNNAMED.values(), ids=UNNAMED)
def test_data_names_no_operation(tmp_path, entries):
    assert operations(tmp_path, entries) == [""]


@pytest.mark.parametrize("later_host", ["app.test", "staging.test"])
def test_a_diff_pairs_by_operation_on_the_evidence_of_both_captures(tmp_path, later_host):
    before = write_har(tmp_path, get("/data?w=people&t=1", USERS), get("/data?w=about&t=2", VERSION))
    after = write_har(tmp_path, get("/data?w=about&t=3", VERSION, later_host), name="after.har")
    with capsift.open(before) as capture:
        diff = capture.diff_captures(after)
    assert [(pair.old.idx, pair.new.idx) for pair in diff.matched] == [(1, 0)]
    assert [finding.summary for finding in diff.findings] == [
        'Only the first capture has 1 request to "GET app.test/data w=people".'
    ]


def test_routes_can_be_sought_at_failing_paths_alone(tmp_path):
    failing = entry("https://app.test/index.php?action=add", send={}, status=403)
    working = entry("https://app.test/other.php?action=list", send={})
    with capsift.open(write_har(tmp_path, failing, working)) as capture:
        assert set(operations_of(capture.source.store)) == {0, 1}
        assert set(operations_at_failing_paths(capture.source.store)) == {0}
