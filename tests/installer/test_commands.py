import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from capsift.errors import ConfigurationError, InvalidParameter
from capsift.installer.clients import Machine, client_named
from capsift.installer.entry_spec import SECRET_SETTINGS
from capsift.settings import Settings, described
from tests.support.client import COMMAND


def entry_in(file):
    return json.loads(file.read_text())["mcpServers"]["capsift"]


def test_flags_go_into_the_entry_and_passwords_into_its_environment(cli, cursor, home, monkeypatch):
    monkeypatch.chdir(home)
    cursor.write_text("{}")
    flags = ["--allowed-dirs", "a,b", "--no-reveal", "--no-redact-sensitive-headers", "--web-pass", "hunter2"]
    result = cli("install", "--client", "Cursor", *flags)
    entry = entry_in(cursor)
    assert result.exit_code == 0 and "hunter2" not in result.output
    assert Path(entry["command"]).is_absolute() and entry["env"]["CAPSIFT_WEB_PASS"] == "hunter2"
    folders = ["--allowed-dirs", str(Path.cwd() / "a"), "--allowed-dirs", str(Path.cwd() / "b")]
    assert entry["args"][-7:] == ["serve", *folders, "--no-reveal", "--no-redact-sensitive-headers"]
    assert os.name != "posix" or cursor.stat().st_mode & 0o777 == 0o600
    assert "unchanged" in cli("install", "--client", "cursor", *flags).output
    assert "unchanged" in cli("update").output


def test_every_credential_among_the_settings_is_kept_out_of_arguments():
    texts = [setting.name for setting in described() if setting.type is str]
    assert {name for name in texts if Settings(**{name: "user:secret"}).own_secrets} == set(SECRET_SETTINGS)


def test_a_dry_run_writes_nothing_and_shows_no_credential(cli, cursor):
    before = '{"mcpServers": {"capsift": {"command": "capsift", "args": ["--urlhaus-key=k3y"], "env": {"A": "t0k"}}}}'
    cursor.write_text(before)
    report = cli("update", "--dry-run", "--read-only", "--web-pass", "hunter2", "--format", "json").output
    (change,) = json.loads(report)["changes"]
    assert change["result"] == "updated" and "--read-only" in change["entry"]["args"]
    assert not any(secret in report for secret in ("k3y", "t0k", "hunter2"))
    assert "would remove" in cli("uninstall", "--dry-run", "--client", "all").output
    assert cursor.read_text() == before and list(cursor.parent.iterdir()) == [cursor]


def test_one_bad_file_does_not_stop_the_others(cli, cursor, home):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text("[broken")
    result = cli("install", "--client", "all", "--format", "json")
    changes = json.loads(result.output)["changes"]
    assert [(change["client"], change["result"]) for change in changes] == [
        ("codex", "failed"),
        ("cursor", "installed"),
    ]
    assert result.exit_code == 1
    states = {row["client"]: row["state"] for row in json.loads(cli("clients", "--format", "json").output)["clients"]}
    assert (states["codex"], states["cursor"], states["zed"]) == ("unreadable", "installed", "not found")


def test_without_a_terminal_the_clients_must_be_named(cli, cursor):
    result = cli("install")
    assert result.exit_code == 2 and "Found here: cursor" in result.output and not cursor.exists()


def test_bad_names_and_settings_are_refused_before_any_write(cli, cursor):
    with pytest.raises(InvalidParameter, match="Did you mean cursor"):
        cli("install", "--client", "cursor", "--client", "curser")
    with pytest.raises(ConfigurationError, match="no toolset"):
        cli("install", "--client", "cursor", "--toolsets", "htp")
    assert not cursor.exists()


def test_the_picker_asks_again_until_the_answer_is_on_the_list(cursor, home):
    pty = pytest.importorskip("pty")
    (home / ".warp").mkdir()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"7\n2\n")
    result = subprocess.run([*COMMAND, "install"], stdin=terminal, capture_output=True, text=True, check=True)
    os.close(keyboard)
    os.close(terminal)
    assert "from 1 to 2" in result.stderr
    assert entry_in(home / ".warp/.mcp.json") and not cursor.exists()


def test_an_explicit_path_takes_the_named_clients_form(cli, home):
    file = home / "profile.json"
    assert cli("install", "--path", file).exit_code == 2
    assert cli("install", "--client", "VS Code", "--path", file).exit_code == 0
    assert json.loads(file.read_text())["servers"]["capsift"]["type"] == "stdio"
    assert cli("uninstall", "--client", "vscode", "--path", file).exit_code == 0 and not file.exists()


def test_a_double_entry_for_copilot_is_pointed_out(cli):
    for name in ("vscode", "copilot-cli"):
        Machine.current().files(client_named(name))[0].parent.mkdir(parents=True)
    assert "also reads" not in cli("install", "--client", "vscode").output
    assert "VS Code also reads" in cli("install", "--client", "copilot-cli").output


def test_config_prints_a_file_that_parses(cli):
    assert json.loads(cli("config", "--read-only").output)["mcpServers"]["capsift"]["args"][-1] == "--read-only"
    assert tomllib.loads(cli("config", "--format", "codex-toml").output)["mcp_servers"]["capsift"]["command"]
    assert json.loads(cli("config", "--client", "zed").output)["context_servers"]["capsift"]["command"]


def test_a_dry_run_hides_the_variables_that_a_wrapper_sets(cli, cursor):
    arguments = ["run", "-e", "CHARLES_PASS=plum-tree-7", "capsift"]
    cursor.write_text(json.dumps({"mcpServers": {"capsift": {"command": "docker", "args": arguments}}}))
    shown = cli("update", "--dry-run", "--read-only", "--format", "json").output
    assert "CHARLES_PASS" in shown and "plum-tree-7" not in shown
