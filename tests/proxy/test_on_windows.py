"""Where Windows differs for the embedded proxy: its TLS library, its registry, and files that are in use."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from capsift.proxy.mitmproxy import schannel
from tests.support.proxies import client_of


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_trusts_the_authority_without_a_ca_variable_and_keeps_the_users_settings(
    secure, authority, private_home, tmp_path
):
    (private_home / ".curlrc").write_text('user-agent = "mine"')
    certificate = shutil.copy(authority.file, tmp_path / "with space.pem")
    environment = {**os.environ, "no_proxy": "*"}
    environment |= schannel.trust_variables(certificate, tmp_path, environment)
    done = subprocess.run(["curl", "-sS", secure.url], env=environment, capture_output=True, check=False)
    assert b'"user-agent": "mine"' in done.stdout, done.stderr


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_is_told_to_use_the_ca_variable_and_keeps_the_users_settings(authority, tmp_path):
    environment = {**os.environ, "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Ann"}
    environment |= schannel.trust_variables(authority.file, tmp_path, environment)
    listed = subprocess.check_output(["git", "config", "--list"], env=environment, cwd=tmp_path, text=True)
    assert {"user.name=Ann", "http.schannelusesslcainfo=true"} <= set(listed.splitlines())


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
