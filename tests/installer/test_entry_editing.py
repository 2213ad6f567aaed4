"""What an update keeps of an entry."""

import json

import pytest

from capsift.installer.client_file import ClientFile
from capsift.installer.clients import Machine, client_named
from capsift.installer.entry_spec import EntrySpec
from capsift.installer.install_operations import Installer

SPEC = EntrySpec(["/new/capsift"], {}, {})
CURSOR, CODEX = client_named("cursor"), client_named("codex")


def test_update_keeps_what_the_user_added(installer, cursor):
    cursor.write_text("""{"mcpServers": {"capsift": {
        "command": "/old/python3", // moved
        "args": ["-m", "capsift", "--toolsets=http", "--read-only", "--toolsets", "live", "--web-pass", "old"],
        "env": {"WIRESHARK_MCP_TSHARK_PATH": "/mine"},
        "autoApprove": ["diagnose"]}}}""")
    spec = EntrySpec(
        ["/new/capsift"], {"--toolsets": ["--toolsets", "cases"]}, {"CAPSIFT_WEB_PASS": "new"}, "/bin/tshark"
    )
    installer.update(CURSOR, spec)
    assert "// moved" in cursor.read_text()
    assert ClientFile(CURSOR, cursor).entry == {
        "command": "/new/capsift",
        "args": ["--toolsets", "cases", "--read-only"],
        "env": {"WIRESHARK_MCP_TSHARK_PATH": "/mine", "CAPSIFT_WEB_PASS": "new"},
        "autoApprove": ["diagnose"],
    }


@pytest.mark.parametrize("env", ["", 'env = { A = "1" }\n', '[other]\n[mcp_servers.capsift.env]\nA = "1"\n'])
def test_update_keeps_what_the_user_added_in_toml(home, env):
    file = home / "config.toml"
    file.write_text(f'[mcp_servers.capsift]\ncommand = "/old/capsift" # moved\nstartup_timeout_sec = 5\n{env}')
    Installer(Machine("linux", home, {}), file).update(CODEX, SPEC._replace(tshark="/t"))
    assert '"/new/capsift" # moved' in file.read_text()
    entry = ClientFile(CODEX, file).entry
    assert entry["startup_timeout_sec"] == 5
    assert entry["env"] == {"CAPSIFT_TSHARK_PATH": "/t"} | ({"A": "1"} if env else {})


@pytest.mark.parametrize("entry", [{"command": "uvx", "args": ["--from", "x", "capsift"]}, {"url": "http://a/mcp"}])
def test_update_leaves_the_users_own_way_of_starting(installer, cursor, entry):
    cursor.write_text(json.dumps({"mcpServers": {"capsift": entry}}))
    assert installer.update(CURSOR, SPEC._replace(tshark="/t"))[0].result == "unchanged"
