"""The real mitmdump between a real client and real servers."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest
from wsproto import ConnectionType, WSConnection, events

from capsift.proxy.mitmproxy import mitmdump as launcher
from tests.support.client import COMMAND, column, command, rows
from tests.support.origin import TOKEN
from tests.support.proxies import client_of, eventually, mitmdump


def rewrite(capsift, *rules, **more):
    return capsift.write_interception_rules(rewrite_sets=[{"name": "test", "rules": list(rules), **more}])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_https_is_recorded_and_traced(embedded, client, secure):
    token = client.get(f"{secure.url}/login").json()["access_token"]
    client.post(f"{secure.url}/orders", json={"item": 7}, headers={"Authorization": f"Bearer {token}"})
    assert column(embedded.list_requests("live", only_new=True, sort="index"), "url") == [
        f"{secure.url}/login",
        f"{secure.url}/orders",
    ]
    trace = embedded.trace_value("live", TOKEN)
    assert (trace["origin"]["index"], trace["used_in"][0]["indexes"]) == (0, [1])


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


@pytest.mark.parametrize(
    ("rule", "arrives"),
    [
        ({"kind": "path", "match_value": "/v1/", "new_value": "/v2/"}, "/v2/x?a=%7e&b=v1"),
        ({"kind": "url", "match_value": "v1", "new_value": "v3"}, "/v3/x?a=%7e&b=v3"),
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


def test_rules_are_listed_replaced_switched_and_removed(embedded, client, plain):
    for _ in range(2):
        embedded.write_interception_rules(block_list=["/ads/*"], ignore_hosts=["/health"])
    blocked, ignored = embedded.proxy_status()["rules"]
    assert (blocked["tool"], ignored["tool"]) == ("block-list", "recording")
    assert (client.get(f"{plain.url}/ads/1").status_code, plain.paths) == (403, [])
    assert client.get(f"{plain.url}/health").status_code == 200
    assert embedded.list_requests("live")["total"] == 1
    for enabled, status in ((False, 200), (True, 403)):
        embedded.set_tool("block-list", enabled)
        assert client.get(f"{plain.url}/ads/1").status_code == status
    assert embedded.error("write_interception_rules", remove=["nothing"]).startswith("NotFound")
    assert embedded.write_interception_rules(remove=[blocked["id"]])["rules"] == [ignored]
    assert client.get(f"{plain.url}/ads/1").status_code == 200


def test_no_caching_and_block_cookies(embedded, client, plain):
    embedded.set_tool("no-caching", True)
    embedded.set_tool("block-cookies", True)
    reply = client.get(plain.url, headers={"If-None-Match": '"v1"', "Cookie": "a=1"})
    assert not {"if-none-match", "cookie"} & reply.json()["headers"].keys()
    assert not {"etag", "set-cookie"} & reply.headers.keys()
    assert reply.headers["cache-control"] == "no-cache"


def test_throttling_holds_a_request_for_the_links_time(embedded, client, secure):
    embedded.set_throttling(True, "3G")
    began = time.monotonic()
    client.post(secure.url, content="x" * 20_000)
    # A floor only, which no load can break: the round trip, and 160 kilobits each way.
    assert time.monotonic() - began > 0.3 + 160 / 768 + 160 / 1600 - 0.03
    assert column(embedded.list_requests("live"), "ms")[0] > 550


def test_an_event_stream_reaches_the_client_and_the_store_as_it_comes(embedded, client, plain):
    with client.stream("GET", f"{plain.url}/events") as reply:
        chunks = reply.iter_text()
        assert next(chunks) == "data: one\n\n"
        eventually(lambda: embedded.search_traffic("live", "data: one")["total"])
        plain.release.set()
        assert "".join(chunks) == "data: two\n\n"
    eventually(lambda: not embedded.list_requests("live")["coverage"])
    assert embedded.search_traffic("live", "one\n\ndata: two")["total"] == 1


def test_an_open_websocket_shows_its_messages(embedded, plain):
    host, port = embedded.proxy_status()["address"].split(":")
    protocol = WSConnection(ConnectionType.CLIENT)
    with socket.create_connection((host, int(port)), 60) as channel:
        for event in (events.Request(plain.url[7:], f"{plain.url}/socket"), events.TextMessage("ping me")):
            channel.sendall(protocol.send(event))
            protocol.receive_data(channel.recv(4096))
            assert list(protocol.events())
        eventually(lambda: "PING ME" in embedded.text("get_websocket_messages", "live", 0))
    eventually(lambda: not embedded.list_requests("live")["coverage"])


def test_tls_failures_on_either_side_are_rows(embedded, client, secure, plain):
    with client_of({"address": embedded.proxy_status()["address"]}) as wary, pytest.raises(httpx2.ConnectError):
        wary.get(secure.url)
    eventually(lambda: embedded.list_requests("live")["total"])
    assert "TLS with the client failed" in embedded.text("get_request", "live", 0)
    assert client.get(plain.url.replace("http", "https")).status_code == 502
    assert embedded.list_requests("live", status="failed")["total"] == 2


def test_what_only_charles_can_do_is_a_clear_error(embedded, tmp_path):
    assert "Only Charles" in embedded.error("export_session", "live", tmp_path / "session.chlz")
    assert "no tool breakpoints" in embedded.error("set_tool", "breakpoints", True)
    refusal = embedded.error("write_interception_rules", block_list="a.test", save_to_charles_config=True, confirm=True)
    assert "keeps its rules itself" in refusal


def test_credentials_are_demanded_and_kept_to_ourselves(unstarted, plain, secure, tmp_path):
    capsift = unstarted.with_settings(proxy_auth="tester:correct-horse")
    (file := tmp_path / "mock.txt").write_text("mocked")
    capsift.write_interception_rules(map_local=[{"from": "/mock", "local_path": str(file)}])
    status = capsift.set_recording(True)
    with client_of(status) as stranger, client_of(status, "tester:correct-horse") as known:
        assert stranger.get(f"{plain.url}/mock").status_code == 407
        assert [known.get(f"{site.url}/mock").text for site in (plain, secure)] == ["mocked"] * 2
    capsift.replay_request("live", 1, confirm=True, use_proxy=True)
    assert "correct-horse" not in " ".join(psutil.Process(status["pid"]).cmdline())
    stored = [file.read_bytes() for file in Path(capsift.settings.db_path).rglob("*") if file.is_file()]
    assert not any(b"correct-horse" in content or b"dGVzdGVyOmNvcnJlY3Q" in content for content in stored)
    psutil.Process(status["pid"]).kill()
    eventually(lambda: not capsift.proxy_status()["reachable"])
    assert capsift.list_requests("live")["total"] == 3


def test_a_start_that_cannot_work_says_why(unstarted, plain, tmp_path):
    def refusal(**settings):
        return unstarted.with_settings(**settings).error("set_recording", True)

    assert "uv tool install mitmproxy" in refusal(mitmdump_path=str(tmp_path / "absent"))
    assert "--proxy-auth" in refusal(proxy_host="0.0.0.0", mitmdump_path=str(tmp_path / "absent"))
    assert "USER:PASSWORD" in refusal(proxy_auth="nocolon")
    assert "--proxy-port" in refusal(proxy_port=plain.server_port)
    launcher.rules_file(unstarted.settings).write_text('{"format": 2}')
    assert "newer capsift" in refusal()


def flags():
    return ["--proxy", "mitmproxy", "--proxy-port", "0", "--mitmdump-path", mitmdump()]


def test_the_proxy_ends_with_a_server_that_is_killed(unstarted):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "set_recording", "arguments": {"enabled": True}}},
    ]
    with subprocess.Popen([*COMMAND, *flags()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            reply = server.stdout.readline() if "id" in message else None
        server.kill()
    pid = json.loads(json.loads(reply)["result"]["content"][0]["text"])["data"]["pid"]
    eventually(lambda: is_gone(pid))


def test_a_command_leaves_the_proxy_running_for_the_next(unstarted, plain):
    status = json.loads(command("set-recording", "true", "--json", *flags()).stdout)["data"]
    assert "1 hour" in status["lifetime"]
    with client_of(status) as client:
        client.get(plain.url)
    assert unstarted.quit_proxy(confirm=True)["stored_requests"] == 1
    assert is_gone(status["pid"])


def test_a_proxy_that_nobody_uses_stops(unstarted, monkeypatch):
    monkeypatch.setattr(launcher, "IDLE_HOURS", 1 / 3600)
    with launcher.outliving_this_process():
        unstarted.outcome("set_recording", True)
    running = json.loads((launcher.home(unstarted.settings) / "live" / "running.json").read_bytes())
    eventually(lambda: is_gone(running["pid"]))


def test_record_runs_a_command_and_leaves_a_capture(capsift, authority, secure, tmp_path):
    script = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).status); sys.exit(7)"
    output = tmp_path / "run.flows"
    options = ["--mitmdump-path", mitmdump(), "--upstream-ca", authority.file, "--output", output]
    done = command("record", *options, "--", sys.executable, "-c", script, f"{secure.url}/login")
    assert (done.returncode, done.stdout) == (7, "200\n"), done.stderr
    assert [(row["url"], row["status"]) for row in rows(capsift.list_requests(output))] == [
        (f"{secure.url}/login", 200)
    ]
    assert "FileExists" in command("record", *options, "--", sys.executable, "-V").stderr


def test_an_http2_client_meets_the_rules_too(embedded, secure, plain):
    embedded.write_interception_rules(map_remote=[{"from": secure.url, "to": plain.url}])
    rewrite(embedded, {"kind": "response-header", "new_header": "X-Tier", "new_value": "gold"})
    with client_of(embedded.proxy_status(), http2=True) as client:
        reply = client.get(f"{secure.url}/two")
    assert (reply.http_version, reply.json()["site"], reply.headers["x-tier"]) == ("HTTP/2", "plain", "gold")
    assert column(embedded.list_requests("live"), "url") == [f"{plain.url}/two"]


def test_reading_amid_traffic_loses_and_doubles_nothing(embedded, client, plain):
    urls, finished = [f"{plain.url}/{number}" for number in range(100)], []
    with ThreadPoolExecutor(4) as pool:
        sent, is_over = [pool.submit(client.get, url) for url in urls], False
        while not is_over:
            is_over = all(request.done() for request in sent)
            shown = embedded.list_requests("live", only_new=True, limit=100)
            finished += [row["url"] for row in rows(shown) if row["status"]]
    assert sorted(finished) == sorted(urls)
    assert embedded.list_requests("live")["total"] == 100
