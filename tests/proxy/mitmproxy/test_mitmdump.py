"""How the real mitmdump starts and ends."""

import json
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from capsift.proxy.mitmproxy import mitmdump, shared_files
from tests.support import proxies
from tests.support.client import COMMAND, command
from tests.support.files import ROOT
from tests.support.proxies import client_of, eventually


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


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

    assert "capsift setup-proxy`" in refusal(mitmdump_path=str(tmp_path / "absent"))
    assert "--proxy-auth" in refusal(proxy_host="0.0.0.0", mitmdump_path=str(tmp_path / "absent"))
    assert "USER:PASSWORD" in refusal(proxy_auth="nocolon")
    assert "--proxy-port" in refusal(proxy_port=plain.server_port)
    shared_files.rules_file(unstarted.settings).write_text('{"format": 3}')
    assert "newer capsift" in refusal()


def flags():
    return ["--proxy", "mitmproxy", "--proxy-port", "0", "--mitmdump-path", proxies.mitmdump()]


@contextmanager
def server_that_has_called(tool, **arguments):
    """Yield an MCP server's process and the data of its reply to one call. The server is killed afterwards."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}},
    ]
    with subprocess.Popen([*COMMAND, *flags()], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            reply = server.stdout.readline() if "id" in message else None
        try:
            yield server, json.loads(json.loads(reply)["result"]["content"][0]["text"])["data"]
        finally:
            server.kill()


def test_the_proxy_ends_with_the_last_server_that_used_it_even_if_that_is_killed(unstarted, plain):
    with (
        server_that_has_called("set_recording", enabled=True) as (first, status),
        server_that_has_called("proxy_status"),
    ):
        first.kill()
        first.wait()
        with suppress(psutil.TimeoutExpired):
            psutil.Process(status["pid"]).wait(0.5)  # its chance to stop wrongly
        with client_of(status) as client:
            assert client.get(plain.url).status_code == 200
    eventually(lambda: is_gone(status["pid"]))


def test_a_command_leaves_the_proxy_running_for_the_next(unstarted, plain):
    status = json.loads(command("set-recording", "true", "--json", *flags()).stdout)["data"]
    assert "1 hour" in status["lifetime"]
    with client_of(status) as client:
        client.get(plain.url)
    assert unstarted.quit_proxy(confirm=True)["stored_requests"] == 1
    assert is_gone(status["pid"])


def test_a_proxy_that_nobody_uses_stops(unstarted, monkeypatch):
    monkeypatch.setattr(mitmdump, "IDLE_HOURS", 1 / 3600)
    with mitmdump.outliving_this_process():
        unstarted.outcome("set_recording", True)
    running = json.loads((shared_files.home(unstarted.settings) / "live" / "running.json").read_bytes())
    eventually(lambda: is_gone(running["pid"]))


def test_the_rules_of_the_first_release_apply_and_the_start_lists_them(unstarted, plain):
    released = ROOT / "tests" / "data" / "store-0.1.0" / "data" / "mitmproxy" / "rules.json"
    stored = released.read_text("utf-8").replace("ads.test", "127.0.0.1")
    shared_files.rules_file(unstarted.settings).write_text(stored, "utf-8")
    status = unstarted.set_recording(True)
    assert [rule["tool"] for rule in status["rules"]] == [
        "map-local",
        "map-remote",
        "rewrite",
        "block-list",
        "recording",
    ]
    with client_of(status) as client:
        assert (client.get(plain.url).status_code, plain.paths) == (403, [])
    unstarted.quit_proxy(confirm=True)
    assert [rule["hits"] for rule in unstarted.proxy_status()["rules"]] == [0, 0, 0, 1, 0]
