"""What makes programs with Windows' own TLS library trust the proxy."""

import os
import shutil
import subprocess

import pytest

from capsift.proxy.programs import windows_tls


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_trusts_the_authority_without_a_ca_variable_and_keeps_the_users_settings(
    secure, authority, private_home, tmp_path
):
    (private_home / ".curlrc").write_text('user-agent = "mine"')
    certificate = shutil.copy(authority.file, tmp_path / "with space.pem")
    environment = {**os.environ, "no_proxy": "*"}
    environment |= windows_tls.trust_variables(certificate, tmp_path, environment)
    done = subprocess.run(["curl", "-sS", secure.url], env=environment, capture_output=True, check=False)
    assert b'"user-agent": "mine"' in done.stdout, done.stderr


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_is_told_to_use_the_ca_variable_and_keeps_the_users_settings(authority, tmp_path):
    environment = {**os.environ, "GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Ann"}
    environment |= windows_tls.trust_variables(authority.file, tmp_path, environment)
    listed = subprocess.check_output(["git", "config", "--list"], env=environment, cwd=tmp_path, text=True)
    assert {"user.name=Ann", "http.schannelusesslcainfo=true"} <= set(listed.splitlines())
