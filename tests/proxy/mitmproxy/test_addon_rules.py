"""Interception rules in the real mitmdump, between a real client and real servers."""

import json

import pytest

from tests.support.client import column
from tests.support.origin import TOKEN
from tests.support.proxies import client_of


def rewrite(capsift, *rules, **more):
    return capsift.write_interception_rules(rewrite_sets=[{"name": "test", "rules": list(rules), **more}])


def test_a_replay_through_the_proxy_meets_its_rules(embedded, client, secure):
    client.get(f"{secure.url}/v1")
    rewrite(embedded, {"kind": "path", "new_value": "/v2"})
    for use_proxy in (False, True):
        embedded.replay_request("live", 0, confirm=True, use_proxy=use_proxy)
    assert secure.paths == ["/v1", "/v1", "/v2"]
    assert embedded.list_requests("live")["total"] == 2


def test_map_local_serves_a_file_as_it_is_now(embedded, client, secure, tmp_path):
    file = tmp_path / "user.json"
    file.write_text('{"name": "Ada"}')
    done = embedded.write_interception_rules(map_local=[{"from": f"{secure.url}/user", "local_path": str(file)}])
    assert done["applied"]
    reply = client.get(f"{secure.url}/user?full=1")
    assert (reply.json(), reply.headers["content-type"], secure.paths) == ({"name": "Ada"}, "application/json", [])
    file.write_text('{"name": "Grace"}')
    assert client.get(f"{secure.url}/user").json() == {"name": "Grace"}
    assert client.get(f"{secure.url}/users").json()["site"] == "secure"
    file.unlink()
    assert client.get(f"{secure.url}/user").json()["site"] == "secure"


def test_map_local_keeps_within_its_folder(embedded, client, plain, tmp_path):
    (folder := tmp_path / "site" / "js").mkdir(parents=True)
    (folder / "my app.js").write_text("mocked")
    (tmp_path / "outside.txt").write_text("outside")
    embedded.write_interception_rules(map_local=[{"from": {"path": "/static/*"}, "local_path": str(folder.parent)}])
    assert client.get(f"{plain.url}/static/js/my%20app.js").text == "mocked"
    assert client.get(f"{plain.url}/static/%2e%2e/outside.txt").json()["site"] == "plain"


@pytest.mark.parametrize(
    ("source", "target", "arrives"),
    [("/api/*", "", "/api/v1/x?q=1"), ("/api/*", "/beta/", "/beta/v1/x?q=1"), ("/api/v1/x", "/y?r=2", "/y?r=2")],
)
def test_map_remote(embedded, client, secure, plain, source, target, arrives):
    embedded.write_interception_rules(map_remote=[{"from": secure.url + source, "to": plain.url + target}])
    echo = client.get(f"{secure.url}/api/v1/x?q=1").json()
    assert (echo["site"], echo["path"], secure.paths) == ("plain", arrives, [])
    assert echo["headers"]["host"] == f"127.0.0.1:{plain.server_port}"


def test_map_remote_can_keep_the_host_header(embedded, client, secure, plain):
    to = {"protocol": "https", "port": secure.server_port}
    embedded.write_interception_rules(map_remote=[{"from": plain.url, "to": to, "preserve_host_header": True}])
    echo = client.get(plain.url).json()
    assert (echo["site"], echo["headers"]["host"]) == ("secure", f"127.0.0.1:{plain.server_port}")


def test_headers_are_rewritten(embedded, client, secure):
    rewrite(
        embedded,
        {"kind": "request-header", "new_header": "User-Agent", "new_value": "mock"},
        {"kind": "request-header", "match_header": "X-Absent", "new_value": "now here"},
        {"kind": "remove-header", "match_header": "^x-drop", "match_header_regex": True},
        {"kind": "modify-header", "match_header": "x-old", "new_header": "X-New"},
        {"rule_type": 1, "new_header": "X-Added", "new_value": "1", "match_response": True},
        {"kind": "response-header", "match_header": "x-tier", "match_value": "FREE", "new_value": "gold"},
        {"kind": "add-header", "new_header": "X-Off", "new_value": "1", "active": False},
    )
    reply = client.get(secure.url, headers={"X-Drop-Me": "1", "X-Old": "kept"})
    sent = reply.json()["headers"]
    assert {name: sent[name] for name in sent if name.startswith(("x-", "user"))} == {
        "user-agent": "mock",
        "x-absent": "now here",
        "x-new": "kept",
    }
    assert (reply.headers["x-added"], reply.headers["x-tier"]) == ("1", "gold")


def test_bodies_and_the_status_are_rewritten(embedded, client, secure):
    plan = {"match_value": r'"plan": "(\w+)"', "match_value_regex": True, "new_value": r'"plan": "not $1, \$5"'}
    rewrite(
        embedded,
        {"kind": "body", **plan, "match_response": True},
        {"kind": "body", "match_value": "a.", "new_value": "$1", "match_request": True, "replace_type": 1},
        {"kind": "status", "match_value": "200", "new_value": "503"},
    )
    reply = client.get(f"{secure.url}/gzip")
    assert (reply.status_code, reply.reason_phrase) == (503, "Service Unavailable")
    assert reply.json() == {"plan": "not free, $5", "city": "Zürich"}
    assert client.post(secure.url, content="ab a. a.").json()["body"] == "ab $1 a."
    assert embedded.search_traffic("live", "not free")["total"] == 1


def test_a_rewrite_gives_no_body_to_a_response_that_may_have_none(embedded, client, plain):
    embedded.write_interception_rules(mocks=[{"from": plain.url, "status": 304}])
    rewrite(embedded, {"kind": "body", "new_value": "new"})
    assert "content-length" not in client.get(plain.url).headers


@pytest.mark.parametrize(
    ("rule", "arrives"),
    [
        ({"kind": "path", "match_value": "/v1/", "new_value": "/v2/"}, "/v2/x?a=%7e&b=v1"),
        ({"kind": "url", "match_value": "v1", "new_value": "v3"}, "/v3/x?a=%7e&b=v3"),
        ({"kind": "path", "match_value": "(?s).*", "match_value_regex": True, "new_value": "/y"}, "/y?a=%7e&b=v1"),
        ({"kind": "add-query", "new_header": "c d", "new_value": "&"}, "/v1/x?a=%7e&b=v1&c%20d=%26"),
        ({"kind": "modify-query", "match_header": "b", "new_value": "2"}, "/v1/x?a=%7e&b=2"),
        ({"kind": "remove-query", "match_header": "a"}, "/v1/x?b=v1"),
        ({"kind": "remove-query", "match_value": "v", "match_whole_value": True}, "/v1/x?a=%7e&b=v1"),
    ],
)
def test_urls_are_rewritten(embedded, client, plain, rule, arrives):
    rewrite(embedded, rule)
    assert client.get(f"{plain.url}/v1/x?a=%7e&b=v1").json()["path"] == arrives


def test_a_host_is_rewritten_only_at_the_sets_locations(embedded, client, plain):
    rewrite(embedded, {"kind": "host", "new_value": "127.0.0.1"}, locations=["localhost/moved"])
    reply = client.get(f"http://localhost:{plain.server_port}/moved")
    assert reply.json()["headers"]["host"] == f"127.0.0.1:{plain.server_port}"
    rewrite(embedded, {"kind": "path", "new_value": "/there"}, locations=["/here"])
    assert [client.get(plain.url + path).json()["path"] for path in ("/here", "/other")] == ["/there", "/other"]


def test_a_masked_secret_can_be_sent_by_a_rule_without_being_shown(embedded, client, plain):
    client.get(f"{plain.url}/login")
    handle = embedded.text("get_request", "live", 0).partition(" id=")[2][:12]
    everywhere = {
        "name": "key",
        "rules": [{"kind": "request-header", "new_header": "X-Key", "new_value": f"@{handle}"}],
    }
    assert "must each name a host" in embedded.error("write_interception_rules", rewrite_sets=[everywhere])
    done = embedded.write_interception_rules(rewrite_sets=[{**everywhere, "locations": [plain.url]}])
    assert client.get(plain.url).json()["headers"]["x-key"] == TOKEN
    assert TOKEN not in json.dumps([done, embedded.proxy_status()])


def test_a_masked_id_stands_for_its_secret_in_a_json_key_and_in_a_path(embedded, client, plain):
    client.get(f"{plain.url}/login")
    masked = embedded.trace_value("live", TOKEN)["value"]
    embedded.write_interception_rules(mocks=[{"from": plain.url, "body": {masked: {"a": 1, "b": 2}}}])
    done = rewrite(
        embedded,
        {"kind": "json", "json_path": f"$['{masked}'].a", "new_value": {masked: True}},
        {"kind": "json", "json_path": f"$.{masked}.b", "new_value": 3},
        locations=[plain.url],
    )
    assert client.get(plain.url).json() == {TOKEN: {"a": {TOKEN: True}, "b": 3}}
    assert TOKEN not in json.dumps([done, embedded.proxy_status()])


def test_no_caching_and_block_cookies(embedded, client, plain):
    embedded.set_tool("no-caching", True)
    embedded.set_tool("block-cookies", True)
    reply = client.get(plain.url, headers={"If-None-Match": '"v1"', "Cookie": "a=1"})
    assert not {"if-none-match", "cookie"} & reply.json()["headers"].keys()
    assert not {"etag", "set-cookie"} & reply.headers.keys()
    assert reply.headers["cache-control"] == "no-cache"


def test_an_http2_client_meets_the_rules_too(embedded, secure, plain):
    embedded.write_interception_rules(map_remote=[{"from": secure.url, "to": plain.url}])
    rewrite(embedded, {"kind": "response-header", "new_header": "X-Tier", "new_value": "gold"})
    with client_of(embedded.proxy_status(), http2=True) as client:
        reply = client.get(f"{secure.url}/two")
    assert (reply.http_version, reply.json()["site"], reply.headers["x-tier"]) == ("HTTP/2", "plain", "gold")
    assert column(embedded.list_requests("live"), "url") == [f"{plain.url}/two"]


def test_grpc_web_is_mapped_to_a_server_that_speaks_only_http1(embedded, secure, plain):
    embedded.write_interception_rules(map_remote=[{"from": secure.url, "to": plain.url}])
    headers = {"Content-Type": "application/grpc-web+proto"}
    with client_of(embedded.proxy_status(), http2=True) as client:
        reply = client.post(f"{secure.url}/shop.Orders/Create", content=bytes(5), headers=headers)
    assert (reply.status_code, plain.paths) == (200, ["/shop.Orders/Create"])


def test_the_comment_names_each_rewrite_even_if_its_name_begins_another(embedded, client, plain):
    rules = [{"kind": "add-header", "new_header": "X-A", "new_value": "1", "match_response": True}] * 2
    embedded.write_interception_rules(rewrite_sets=[{"name": name, "rules": rules} for name in ("api-v2", "api")])
    client.get(plain.url)
    assert embedded.get_request("live", 0)["comment"] == "Rewritten by api-v2; Rewritten by api"


def test_a_mapped_script_keeps_its_type_whatever_the_system_calls_it(unstarted, plain, tmp_path, monkeypatch):
    # This puts into mitmdump's table what a registry entry would.
    (tmp_path / "sitecustomize.py").write_text('import mimetypes; mimetypes.add_type("text/plain", ".js")')
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    script = tmp_path / "app.js"
    script.write_text("run()")
    unstarted.write_interception_rules(map_local=[{"from": f"{plain.url}/app.js", "local_path": str(script)}])
    with client_of(unstarted.set_recording(True)) as client:
        reply = client.get(f"{plain.url}/app.js")
    assert reply.text == "run()"
    assert reply.headers["content-type"] in ("text/javascript", "application/javascript")
