"""Every client on every system, against paths and entries that are spelt out here a second time."""

import os
import tomllib

import pytest

from capsift.installer import json_editor
from capsift.installer.clients import Machine, all_clients, client_named
from capsift.installer.entry_spec import EntrySpec
from capsift.installer.install_operations import Installer

APP = {"linux": ".config", "macos": "Library/Application Support", "windows": "AppData/Roaming"}
FILES = {
    "amazon-q": ".aws/amazonq/mcp.json",
    "antigravity": ".gemini/config/mcp_config.json",
    "boltai": {"macos": ".boltai/mcp.json"},
    "claude-code": ".claude.json",
    "claude-desktop": "APP/Claude/claude_desktop_config.json",
    "cline": ".cline/data/settings/cline_mcp_settings.json",
    "codex": ".codex/config.toml",
    "copilot-cli": ".copilot/mcp-config.json",
    "cursor": ".cursor/mcp.json",
    "gemini-cli": ".gemini/settings.json",
    "kilo-code": ".config/kilo/kilo.jsonc",
    "kiro": ".kiro/settings/mcp.json",
    "lm-studio": ".lmstudio/mcp.json",
    "opencode": ".config/opencode/opencode.json",
    "roo-code": "APP/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
    "trae": "APP/Trae/User/mcp.json",
    "void": ".void-editor/mcp.json",
    "vscode": "APP/Code/User/mcp.json",
    "vscode-insiders": "APP/Code - Insiders/User/mcp.json",
    "warp": ".warp/.mcp.json",
    "windsurf": dict.fromkeys(APP, ".config/devin/mcp_config.json") | {"windows": "APP/devin/mcp_config.json"},
    "zed": dict.fromkeys(APP, ".config/zed/settings.json") | {"windows": "APP/Zed/settings.json"},
}
SPEC = EntrySpec([r"C:\Program Files\é\capsift.exe"], {}, {}, "/opt/tshark")
SPLIT = {"command": SPEC.program[0], "args": ["serve"], "env": {"CAPSIFT_TSHARK_PATH": "/opt/tshark"}}
JOINED = {"type": "local", "command": [*SPEC.program, "serve"], "environment": SPLIT["env"], "timeout": 60000}
ENTRIES = {
    "claude-code": ("mcpServers", SPLIT | {"type": "stdio"}),
    "codex": ("mcp_servers", SPLIT | {"startup_timeout_sec": 60}),
    "copilot-cli": ("mcpServers", SPLIT | {"type": "local", "tools": ["*"]}),
    "kilo-code": ("mcp", JOINED),
    "opencode": ("mcp", JOINED),
    "vscode": ("servers", SPLIT | {"type": "stdio"}),
    "vscode-insiders": ("servers", SPLIT | {"type": "stdio"}),
    "zed": ("context_servers", SPLIT),
}
JSON = [
    None,
    "",
    '// mine\n{\n  "theme": "dark" /* for now */\n}\n',
    '\ufeff{\r\n\t// mine\r\n\t"WRAPPER": {\r\n\t\t"a": {"url": "http://a//b",}, // keep\r\n\t},\r\n}',
    '{"WRAPPER":{}}',
]
TOML = [
    None,
    "",
    '# mine\nmodel = "o" # for now',
    '\ufeff[WRAPPER.a]\r\ncommand = "a"\r\n\r\n# mine\r\n[profiles.b]\r\nx = 1\r\n',
    'WRAPPER = { a = { command = "a" } } # mine\n',
]


def usual_file(home, client, system):
    file = FILES[client].get(system) if isinstance(FILES[client], dict) else FILES[client]
    return file and home / file.replace("APP", APP[system])


def make(file, text="{}"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def test_the_matrix_has_these_22_clients():
    assert [client.id for client in all_clients()] == list(FILES)
    assert len(FILES) == 22


@pytest.mark.parametrize("system", APP)
@pytest.mark.parametrize("name", FILES)
def test_install_is_idempotent_and_uninstall_restores_every_byte(home, name, system):
    client, installer = client_named(name), Installer(Machine(system, home, {}))
    assert [change.result for change in installer.install(client, SPEC)] == ["failed"]
    assert not list(home.iterdir()), "a folder was made for an absent client"
    if not (file := usual_file(home, name, system)):
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    (home / ".claude").mkdir()
    wrapper, entry = ENTRIES.get(name, ("mcpServers", SPLIT))
    parse = tomllib.loads if name == "codex" else json_editor.parse

    for sample in TOML if name == "codex" else JSON:
        before = None if sample is None else sample.replace("WRAPPER", wrapper).encode()
        if before is not None:
            file.write_bytes(before)
        assert [change.result for change in installer.install(client, SPEC)] == ["installed"]
        after = file.read_bytes()
        assert parse(after.decode("utf-8-sig"))[wrapper]["capsift"] == entry
        assert after.count(b"mine") == (before or b"").count(b"mine")
        assert after.count(b"\r\n") == (after.count(b"\n") if b"\r\n" in (before or b"") else 0)

        assert [change.result for change in installer.install(client, SPEC)] == ["unchanged"]
        assert file.read_bytes() == after
        assert [change.result for change in installer.uninstall(client)] == ["removed"]
        assert (file.read_bytes() if file.exists() else None) == before


@pytest.mark.parametrize(
    ("name", "variable", "value", "file"),
    [
        ("codex", "CODEX_HOME", "", "config.toml"),
        ("copilot-cli", "COPILOT_HOME", "", "mcp-config.json"),
        ("claude-code", "CLAUDE_CONFIG_DIR", "", ".claude.json"),
        ("cline", "CLINE_MCP_SETTINGS_PATH", "servers.json", "servers.json"),
        ("lm-studio", "LMSTUDIO_HOME", "", "mcp.json"),
        ("zed", "XDG_CONFIG_HOME", "", "zed/settings.json"),
    ],
)
def test_a_variable_moves_the_file(home, name, variable, value, file):
    make(usual_file(home, name, "linux"))
    moved = home / ("odd [x] $name" if os.name == "nt" else "odd [*] $name")
    (moved / file).parent.mkdir(parents=True)
    assert Machine("linux", home, {variable: str(moved / value)}).file_in_use(client_named(name)) == moved / file


def test_lm_studio_is_found_in_its_older_folder_and_where_its_pointer_leads(home):
    machine, client = Machine("macos", home, {}), client_named("lm-studio")
    make(home / ".lmstudio/mcp.json")
    older = make(home / ".cache/lm-studio/mcp.json")
    pointer = make(home / ".lmstudio-home-pointer", "")
    assert machine.file_in_use(client) == older

    moved = home / "other disk"
    moved.mkdir()
    pointer.write_text(f"{moved}\n", encoding="utf-8")
    assert machine.file_in_use(client) == moved / "mcp.json"


def test_the_store_edition_of_claude_desktop_is_preferred(home):
    make(usual_file(home, "claude-desktop", "windows"))
    store = make(home / "AppData/Local/Packages/Claude_pzs8/LocalCache/Roaming/Claude/claude_desktop_config.json")
    assert Machine("windows", home, {}).file_in_use(client_named("Claude")) == store


def test_the_newest_existing_file_gets_the_entry_and_uninstall_clears_all(home):
    client, installer = client_named("windsurf"), Installer(Machine("linux", home, {}))
    old = make(home / ".codeium/windsurf/mcp_config.json")
    assert installer.install(client, SPEC)[0].path == str(old)
    new = make(home / ".config/devin/mcp_config.json")
    assert installer.install(client, SPEC)[0].path == str(new)
    installer.uninstall(client)
    assert old.read_text() == new.read_text() == "{}"
