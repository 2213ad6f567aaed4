"""How a client's file is read, backed up and written."""

import json
import os
import sys

import pytest

from capsift.errors import ExecutionError
from capsift.installer.client_file import ClientFile
from capsift.installer.clients import Machine, client_named
from capsift.installer.entry_spec import EntrySpec
from capsift.installer.install_operations import Installer

SPEC = EntrySpec(["/new/capsift"], {}, {})
CURSOR, CODEX = client_named("cursor"), client_named("codex")
posix = pytest.mark.skipif(os.name != "posix", reason="modes, links and scripts")


@pytest.mark.parametrize(
    "content",
    [b'{"a": 1', b"{,}", b'{"a": 1} /* open', b"[]", b'{"mcpServers": []}', "{}".encode("utf-16"), b"[" * 100_000],
    ids=["cut", "comma", "open comment", "list", "wrapper", "utf-16", "deep"],
)
def test_a_file_that_does_not_parse_is_never_written(installer, cursor, content):
    cursor.write_bytes(content)
    for (change,) in (installer.install(CURSOR, SPEC), installer.update(CURSOR, SPEC), installer.uninstall(CURSOR)):
        assert change.result == "failed" and "does not parse" in change.detail
    assert cursor.read_bytes() == content and list(cursor.parent.iterdir()) == [cursor]


def test_uninstall_keeps_what_changed_since_install(installer, cursor):
    cursor.write_text('{\n  "mcpServers": {\n    "a": {} // mine\n  },\n  "theme": "dark"\n}\n')
    expected = cursor.read_text().replace("dark", "light")
    installer.install(CURSOR, SPEC)
    cursor.write_text(cursor.read_text().replace("dark", "light"))
    installer.uninstall(CURSOR)
    assert cursor.read_text() == expected


def test_an_update_in_between_does_not_spoil_the_way_back(installer, cursor):
    cursor.write_text("{ }")
    installer.install(CURSOR, SPEC)
    assert installer.update(CURSOR, EntrySpec(["/newer/capsift"], {}, {"CAPSIFT_WEB_PASS": "x"}))[0].result == "updated"
    installer.uninstall(CURSOR)
    assert cursor.read_text() == "{ }"


@posix
def test_link_and_mode_stay_and_the_backup_is_private(installer, home, cursor):
    target = home / "dotfile.json"
    target.write_text("{} // mine")
    target.chmod(0o664)
    cursor.symlink_to(target)
    backup = home / installer.install(CURSOR, SPEC)[0].backup
    assert cursor.is_symlink() and "capsift" in target.read_text() and target.stat().st_mode & 0o777 == 0o664
    assert backup.read_text() == "{} // mine" and backup.stat().st_mode & 0o777 == 0o600


def test_a_read_only_file_is_respected(installer, cursor):
    cursor.write_text("{}")
    cursor.chmod(0o444)
    assert "read-only" in installer.install(CURSOR, SPEC)[0].detail
    assert cursor.read_text() == "{}"


def test_what_the_client_wrote_meanwhile_is_not_overwritten(cursor):
    cursor.write_text("{}")
    file = ClientFile(CURSOR, cursor)
    cursor.write_text('{"state": 2}')
    with pytest.raises(ExecutionError, match="changed meanwhile"):
        file.save({"command": "capsift"})
    assert cursor.read_text() == '{"state": 2}'


@posix
@pytest.mark.parametrize(("status", "secrets", "asked"), [(0, {}, True), (1, {}, True), (0, {"PASS": "x"}, False)])
def test_claude_code_is_asked_to_edit_its_own_file_unless_that_shows_a_secret(home, status, secrets, asked):
    file, calls, program = home / ".claude.json", home / "calls", home / "claude"
    file.write_text("{}")
    program.write_text(f"""#!{sys.executable}
import json, pathlib, sys
pathlib.Path({str(calls)!r}).write_text(" ".join(sys.argv[1:6]))
if {status}: sys.exit({status})
pathlib.Path({str(file)!r}).write_text('{{"by": "claude", "mcpServers": {{"capsift": %s}}}}' % sys.argv[6])
""")
    program.chmod(0o700)
    installer = Installer(Machine("linux", home, {"PATH": str(home)}))
    assert installer.install(client_named("claude-code"), SPEC._replace(secrets=secrets))[0].result == "installed"
    written = json.loads(file.read_text())
    assert written["mcpServers"]["capsift"]["command"] == "/new/capsift"
    assert ("by" in written) == (asked and not status)
    assert (calls.read_text() == "mcp add-json --scope user capsift") if asked else not calls.exists()
