"""The embedded proxy's rules and switches."""

import threading
from concurrent.futures import ThreadPoolExecutor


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
