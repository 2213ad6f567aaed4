"""Mocks in the real mitmdump. The hosts under `.test` do not exist, so a request that went on would fail."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.client import column, rows
from tests.support.origin import TOKEN
from tests.support.proxies import client_of

API = "https://api.test"
PAGE = {"Origin": "https://page.test"}


def mock(proxy, *mocks):
    return proxy.write_interception_rules(mocks=list(mocks))


def hits(proxy):
    return {rule["name"]: rule["hits"] for rule in proxy.proxy_status()["rules"]}


@pytest.mark.parametrize("http2", [False, True])
def test_a_mock_gives_its_status_headers_and_body(embedded, http2):
    headers = {"Retry-After": 5, "Set-Cookie": ["a=1", "b=2"], "Content-Length": "1", "Content-Encoding": "gzip"}
    mock(embedded, {"from": f"{API}/user", "status": 503, "headers": headers, "body": {"city": "Zürich"}})
    with client_of(embedded.proxy_status(), http2=http2) as client:
        reply = client.post(f"{API}/user?a=1", content=iter([b"some", b"thing"]))
        head = client.head(f"{API}/user")
    assert (reply.status_code, reply.json(), reply.headers["retry-after"]) == (503, {"city": "Zürich"}, "5")
    assert (reply.headers.get_list("set-cookie"), reply.headers["content-type"]) == (["a=1", "b=2"], "application/json")
    assert (head.content, head.headers["content-length"]) == (b"", str(len(reply.content)))
    shown = embedded.get_request("live", 0)
    assert (shown["changed_by"], shown["request"]["body"]["text"]) == (f"mock {API}/user", "something")


@pytest.mark.parametrize(
    ("body", "content_type"),
    [("[1]", "application/json"), ("<!DOCTYPE html>", "text/html"), ("a\0b", "text/plain"), ("", "")],
)
def test_a_text_body_gets_the_type_that_suits_it(embedded, client, body, content_type):
    mock(embedded, {"from": API, "body": body})
    reply = client.get(API)
    assert (reply.text, reply.headers.get("content-type", "").partition(";")[0]) == (body, content_type)


def test_mocks_are_told_apart_by_method_and_operation(embedded, client, plain):
    url = f"{plain.url}/graphql"
    done = mock(
        embedded,
        {"from": url, "operation": "mutation Pay", "body": "paid"},
        {"from": url, "operation": "cart", "body": "carted"},
        {"from": url, "method": "delete", "status": 204},
    )
    assert "not streamed" in done["notes"][0]
    calls = [
        {"operationName": "Pay", "query": "query Other { a } mutation Pay { pay }"},
        {"query": "fragment F on T { id }\n# query Other\nmutation Pay($a: ID) { pay { ...F } }"},
        [{"query": "query Other { a }"}, {"query": "mutation Pay { pay }"}],
        {"jsonrpc": "2.0", "id": 1, "method": "Pay"},
        {"id": 1, "method": "Pay", "params": []},
    ]
    assert [client.post(url, json=call).text for call in calls] == ["paid"] * 5
    assert client.get(url, params={"query": "{ cart { id } }"}).text == "carted"
    assert (client.delete(url).status_code, plain.paths) == (204, [])
    other = {"operationName": "Payments", "query": "query Payments { Pay }"}
    assert json.loads(client.post(url, json=other).json()["body"]) == other
    assert hits(embedded) == {f"{url} Pay": 5, f"{url} cart": 1, f"DELETE {url}": 1}
    assert column(embedded.list_requests("live", sort="index"), "changed_by")[-2:] == [f"mock DELETE {url}", None]


def test_mocks_with_times_follow_in_turn_and_then_the_server_answers(embedded, client, plain):
    mocks = [{"from": plain.url, "status": status, "times": 1} for status in (503, 429)]
    for _ in range(2):  # writing them again starts their counts again
        mock(embedded, *mocks)
        assert len(embedded.set_recording(True)["rules"]) == 2
        assert [client.get(plain.url).status_code for _ in range(3)] == [503, 429, 200]
    assert len(plain.paths) == 2
    assert all("used up" in rule["rule"] for rule in embedded.proxy_status()["rules"])
    assert "rules" not in embedded.set_recording(True)


def test_a_delay_holds_only_its_own_request_and_times_holds_in_parallel(embedded, client, plain):
    mock(embedded, {"from": plain.url, "status": 202, "delay_ms": 400, "times": 2})

    def timed_get(_):
        began = time.monotonic()
        return client.get(plain.url).status_code, time.monotonic() - began

    with ThreadPoolExecutor(5) as pool:
        results = sorted(pool.map(timed_get, range(5)))
    assert [status for status, _ in results] == [200, 200, 200, 202, 202]
    assert all(seconds >= 0.39 for _, seconds in results[3:])


@pytest.mark.parametrize("http2", [False, True])
def test_abort_sends_no_response(embedded, secure, http2):
    mock(embedded, {"from": f"{secure.url}/pay", "abort": True, "name": "cable"})
    with client_of(embedded.proxy_status(), http2=http2) as client:
        with pytest.raises(httpx2.TransportError):
            client.post(f"{secure.url}/pay", json={})
        assert client.get(secure.url).status_code == 200
    aborted = rows(embedded.list_requests("live", sort="index"))[0]
    assert (aborted["status"], aborted["changed_by"], secure.paths) == (None, "mock cable", ["/"])


def test_a_preflight_is_allowed_and_is_no_hit(embedded, client):
    headers = {"X-Total": "3", "Vary": "X-Origin"}
    mock(embedded, {"from": API, "method": "PUT", "status": 500, "headers": headers, "times": 1})
    asking = {**PAGE, "Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "x-key"}
    preflight = client.options(API, headers=asking)
    reply = client.put(API, headers=PAGE)
    assert (preflight.status_code, reply.status_code) == (204, 500)
    assert preflight.headers["access-control-allow-headers"] == "x-key"
    for each in (preflight, reply):
        assert each.headers["access-control-allow-origin"] == PAGE["Origin"]
        assert each.headers["access-control-allow-credentials"] == "true"
    assert "X-Total" in reply.headers["access-control-expose-headers"]
    assert reply.headers.get_list("vary") == ["X-Origin", "Origin"]


def test_a_mock_can_spoil_cors_on_purpose(embedded, client):
    wrong = {"Access-Control-Allow-Origin": "https://other.test"}
    mock(embedded, {"from": API, "headers": wrong}, {"from": API, "method": "OPTIONS", "status": 403})
    assert client.options(API, headers={**PAGE, "Access-Control-Request-Method": "PUT"}).status_code == 403
    assert client.get(API, headers=PAGE).headers["access-control-allow-origin"] == "https://other.test"


def test_a_secret_in_a_mock_is_sent_but_not_shown_nor_given_to_other_sites(embedded, client, plain):
    client.get(f"{plain.url}/login")
    handle = embedded.text("get_request", "live", 0).partition(" id=")[2][:12]
    body = {"token": f"@{handle}"}
    assert "must name a host" in embedded.error("write_interception_rules", mocks=[{"from": "/me", "body": body}])
    done = mock(embedded, {"from": "api.shop.test", "body": body})
    readers = []
    for origin in ("https://www.shop.test", "http://localhost:3000", "https://notshop.test", "null"):
        reply = client.get("https://api.shop.test", headers={"Origin": origin})
        readers.append(reply.headers.get("access-control-allow-origin"))
    assert (reply.json(), readers) == ({"token": TOKEN}, ["https://www.shop.test", "http://localhost:3000", None, None])
    assert TOKEN not in json.dumps([done, embedded.proxy_status(), embedded.get_request("live", 1)])


def test_a_json_rewrite_changes_its_field_and_nothing_else(embedded, client, plain):
    text = '{ "id":12345678901234567890.10, "a.b": {"plan" : "fr\\u0065e"},\n"items":[{"n":1},{"n":2},3], "x": [1, 2]}'
    mock(embedded, {"from": API, "body": text})
    changes = [
        {"json_path": "$['a.b'].plan", "new_value": {"tier": "göld"}},
        {"json_path": "items[*].n", "new_value": None},
        {"json_path": "x[-1]", "new_json": "true"},
        {"json_path": "x[0]", "new_value": "true"},
        {"json_path": "$.absent.field", "new_value": 1},
        {"json_path": "plan", "new_value": 7},
        {"json_path": "qty", "new_value": 0, "match_request": True},
    ]
    rules = [{"kind": "json", **change} for change in changes]
    done = embedded.write_interception_rules(rewrite_sets=[{"name": "gold", "rules": rules}])
    assert "gold needs the whole body" in done["notes"][0]
    assert client.get(API).text == (
        '{ "id":12345678901234567890.10, "a.b": {"plan" : {"tier": "göld"}},\n'
        '"items":[{"n":null},{"n":null},3], "x": ["true", true]}'
    )
    assert client.get(f"{plain.url}/gzip").json() == {"plan": 7, "city": "Zürich"}
    assert client.post(plain.url, content='{"plan":1,"qty":5}').json()["body"] == '{"plan":1,"qty":0}'
    assert client.post(plain.url, content='{"qty":5').json()["body"] == '{"qty":5'
    with client.stream("GET", f"{plain.url}/events") as events:  # which is no JSON, and so is not held
        assert next(events.iter_text()) == "data: one\n\n"
    assert hits(embedded)["gold"] == 3


def test_rules_are_removed_by_name_or_location(embedded, client, plain):
    embedded.write_interception_rules(
        mocks=[{"from": "/a", "name": "first"}, {"from": "/b", "method": "GET"}, {"from": "/b", "method": "PUT"}],
        map_remote=[{"from": API, "to": plain.url, "name": "local api"}],
        block_list=["ads.test"],
    )
    assert "Did you mean first?" in embedded.error("write_interception_rules", remove=["ads.test", "frist"])
    client.get(API)
    left = embedded.write_interception_rules(remove=["first", "/b", "ads.test"])["rules"]
    assert [(rule["name"], rule["hits"]) for rule in left] == [("local api", 1)]
    assert column(embedded.list_requests("live"), "changed_by") == ["map-remote local api"]


def test_diagnose_blames_the_rule_and_not_the_server(embedded, client, plain, tmp_path):
    embedded.write_interception_rules(
        mocks=[
            {"from": f"{API}/api/pay", "status": 500, "delay_ms": 1050, "body": {"error": "down"}},
            {"from": f"{API}/api/limit", "status": 429},
            {"from": f"{API}/api/cut", "abort": True},
        ],
        rewrite_sets=[{"name": "bad", "locations": ["/api/ok"], "rules": [{"kind": "status", "new_value": "502"}]}],
    )
    for url in (f"{API}/api/pay", f"{API}/api/limit", f"{plain.url}/api/ok"):
        client.get(url)
    with pytest.raises(httpx2.TransportError):
        client.get(f"{API}/api/cut")
    embedded.export_session("live", exported := tmp_path / "live.har", sanitize=True)
    for capture in ("live", exported):
        findings = embedded.diagnose(capture)["findings"]
        assert [(each["kind"], each["severity"]) for each in findings] == [("changed_by_proxy", "info")] * 4
    client.get(plain.url.replace("http", "https") + "/api/real")
    assert embedded.diagnose("live")["findings"][0]["kind"] == "failed_requests"


@pytest.mark.parametrize("http2", [False, True])
def test_a_location_matches_its_url_however_that_is_spelled(embedded, http2):
    url_by_location = {
        f"{API}/list?filter[state]=*": f"{API}/list?filter[state]=open",
        f"{API}/café/*": f"{API}/caf%C3%A9/1",
        "xn--bcher-kva.test": "https://xn--bcher-kva.test/",
        "*.bücher.test": "https://www.xn--bcher-kva.test/",
    }
    mock(embedded, *[{"from": location} for location in url_by_location], {"from": "*", "status": 404})
    with client_of(embedded.proxy_status(), http2=http2) as client:
        assert [url for url in url_by_location.values() if client.get(url).status_code != 200] == []
