import pytest
from click.testing import CliRunner

from capsift.cli.commands.installer import COMMANDS
from capsift.cli.setting_flags import with_settings
from capsift.installer.clients import Machine
from capsift.installer.install_operations import Installer

RELOCATIONS = "CLAUDE_CONFIG_DIR CLINE_MCP_SETTINGS_PATH CODEX_HOME COPILOT_HOME LMSTUDIO_HOME".split()


@pytest.fixture(autouse=True)
def home(private_home, monkeypatch):
    """No variable may lead a test to the real settings of a client."""
    for name in RELOCATIONS:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("APPDATA", str(private_home / "AppData/Roaming"))
    monkeypatch.setenv("LOCALAPPDATA", str(private_home / "AppData/Local"))
    return private_home


@pytest.fixture
def cli():
    commands = {command.name: with_settings(command) for command in COMMANDS}

    def invoke(name, *arguments, **options):
        return CliRunner().invoke(commands[name], list(map(str, arguments)), catch_exceptions=False, **options)

    return invoke


@pytest.fixture
def cursor(home):
    """Cursor is installed, and has no file yet."""
    (home / ".cursor").mkdir()
    return home / ".cursor/mcp.json"


@pytest.fixture
def installer(home):
    return Installer(Machine("linux", home, {}))
