"""The embedded proxy's rules and switches."""

import threading
from concurrent.futures import ThreadPoolExecutor

from capsift.proxy.mitmproxy import backend, shared_files
from capsift.settings import Settings
from tests.support.client import column
from tests.support.proxies import eventually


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
    assert embedded.write_interception_rules(remove=[blocked["id"]])["rules"] == [{**ignored, "hits": 1}]
    assert client.get(f"{plain.url}/ads/1").status_code == 200


def test_what_only_charles_can_do_is_a_clear_error(embedded, tmp_path):
    assert "Only Charles" in embedded.error("export_session", "live", tmp_path / "session.chlz")
    assert "no tool breakpoints" in embedded.error("set_tool", "breakpoints", True)
    refusal = embedded.error("write_interception_rules", block_list="a.test", save_to_charles_config=True, confirm=True)
    assert "keeps its rules itself" in refusal


def test_settings_change_while_the_proxy_reads_them_for_traffic(embedded, client, plain):
    finished = threading.Event()

    def browse():
        for _ in range(500):
            assert client.get(plain.url).status_code == 200
            if finished.is_set():
                break

    with ThreadPoolExecutor(4) as pool:
        browsers = [pool.submit(browse) for _ in range(4)]
        try:
            for number in range(25):
                enabled = number % 2 == 1
                embedded.set_throttling(enabled, "100 Mbps Fibre")
                embedded.set_tool("no-caching", enabled)
                status = embedded.proxy_status()
                assert (status["throttling"], status["tools"]["no-caching"]) == (enabled, enabled)
        finally:
            finished.set()
        for browser in browsers:
            browser.result()


def test_a_setting_that_the_running_proxy_lacks_is_refused_or_named(embedded, tmp_path):
    status = embedded.set_recording(True)
    assert "note" not in status
    port = int(status["address"].rpartition(":")[2])
    assert embedded.with_settings(proxy_port=port).set_recording(True)["pid"] == status["pid"]
    others = {"proxy_port": port - 1, "proxy_auth": "a:b", "max_body_mb": 1, "upstream_ca": str(tmp_path / "ca.pem")}
    for name, value in others.items():
        refusal = embedded.with_settings(**{name: value}).error("set_recording", True)
        assert f"another --{name.replace('_', '-')}," in refusal and "quit_proxy" in refusal
    assert "--upstream-ca" in embedded.with_settings(upstream_ca="").set_recording(True)["note"]


def test_a_proxy_of_another_version_gets_no_rules_that_it_would_ignore(embedded):
    launch_file = shared_files.home(embedded.settings) / "live" / "launch.json"
    content = launch_file.read_bytes()
    launch_file.unlink()
    try:
        assert "another version" in embedded.error("write_interception_rules", mocks=[{"from": "a.test"}])
    finally:
        launch_file.write_bytes(content)


def test_a_wait_ends_when_the_response_is_complete_even_if_another_call_reads_it_first(embedded, client, plain):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(embedded.list_requests, "live", wait_s=60)
        response = pool.submit(client.get, f"{plain.url}/slow")
        eventually(lambda: embedded.list_requests("live")["total"])
        assert not waiting.done()
        plain.release.set()
        assert response.result().status_code == 200
        embedded.list_requests("live")
        assert column(waiting.result(), "status") == [200]


def test_a_taken_default_port_gives_way_to_a_free_one(plain, monkeypatch):
    monkeypatch.setattr(backend, "Settings", lambda: Settings(proxy_port=plain.server_port))
    assert backend._port_to_use(Settings(proxy_port=plain.server_port)) == 0
