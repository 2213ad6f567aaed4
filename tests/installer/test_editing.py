import json
import os
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.errors import ExecutionError
from capsift.installer import json_text, toml_text
from capsift.installer.changes import Installer
from capsift.installer.client_file import ClientFile
from capsift.installer.clients import Machine, named
from capsift.installer.entries import EntrySpec

WISH = EntrySpec(["/new/capsift"], {}, {})
CURSOR, CODEX = named("cursor"), named("codex")
posix = pytest.mark.skipif(os.name != "posix", reason="modes, links and scripts")

gaps = st.lists(st.sampled_from([" ", "\n", "\t", "\r\n", '// <"}, >\n', "/* <,}//> */"]), max_size=2).map("".join)
leaves = st.sampled_from(['"a//b"', '"/*"', r'"\\"', r'"\",}"', "1e3", "null", "[1,]", "[]", "{}"])


@st.composite
def objects(draw, members):
    chosen = draw(st.permutations([key for key in members if draw(st.booleans())]))
    parts = [f'{draw(gaps)}"{key}"{draw(gaps)}:{draw(gaps)}{draw(members[key])}{draw(gaps)}' for key in chosen]
    return "{" + ",".join(parts) + ("," if parts and draw(st.booleans()) else "") + draw(gaps) + "}"


@given(gaps, objects({"a": leaves, "w": objects({"b": leaves, "c": leaves}), "z": leaves}), gaps)
def test_json_edits_keep_every_other_value_and_comment(before, body, after):
    text = before + body + after
    expected = json_text.parse(text)
    expected.setdefault("w", {})["new"] = {"k": ["v"]}
    edited = json_text.put(text, ("w", "new"), {"k": ["v"]})
    assert json_text.parse(edited) == expected
    assert re.findall("<.*?>", edited) == re.findall("<.*?>", text)
    for key in list(expected["w"]):
        del expected["w"][key]
        edited = json_text.delete(edited, ("w", key))
        assert json_text.parse(edited) == expected


def test_a_new_member_follows_the_files_layout():
    text = '{\n    "w": {\n        "a": 1 // one\n    }\n}\n'
    edited = json_text.put(text, ("w", "b"), [2])
    assert edited == '{\n    "w": {\n        "a": 1, // one\n        "b": [\n            2\n        ]\n    }\n}\n'
    assert json_text.delete(edited, ("w", "b")) == text


def test_deleting_a_toml_table_keeps_the_comment_of_the_next():
    text = 'x = 1\n\n[s."capsift"] # ours\na = 1\n\n[s.capsift.env]\nB = "2"\n\n# about t\n[t]\nc = 3\n'
    assert toml_text.delete(text, ("s", "capsift")) == "x = 1\n\n# about t\n[t]\nc = 3\n"


@pytest.fixture
def installer(home):
    return Installer(Machine("linux", home, {}))


@pytest.mark.parametrize(
    "content",
    [b'{"a": 1', b"{,}", b'{"a": 1} /* open', b"[]", b'{"mcpServers": []}', "{}".encode("utf-16"), b"[" * 100_000],
    ids=["cut", "comma", "open comment", "list", "wrapper", "utf-16", "deep"],
)
def test_a_file_that_does_not_parse_is_never_written(installer, cursor, content):
    cursor.write_bytes(content)
    for (change,) in (installer.install(CURSOR, WISH), installer.update(CURSOR, WISH), installer.uninstall(CURSOR)):
        assert change.result == "failed" and "does not parse" in change.detail
    assert cursor.read_bytes() == content and list(cursor.parent.iterdir()) == [cursor]


def test_uninstall_keeps_what_changed_since_install(installer, cursor):
    cursor.write_text('{\n  "mcpServers": {\n    "a": {} // mine\n  },\n  "theme": "dark"\n}\n')
    expected = cursor.read_text().replace("dark", "light")
    installer.install(CURSOR, WISH)
    cursor.write_text(cursor.read_text().replace("dark", "light"))
    installer.uninstall(CURSOR)
    assert cursor.read_text() == expected


def test_an_update_in_between_does_not_spoil_the_way_back(installer, cursor):
    cursor.write_text("{ }")
    installer.install(CURSOR, WISH)
    assert installer.update(CURSOR, EntrySpec(["/newer/capsift"], {}, {"CAPSIFT_WEB_PASS": "x"}))[0].result == "updated"
    installer.uninstall(CURSOR)
    assert cursor.read_text() == "{ }"


def test_update_keeps_what_the_user_added(installer, cursor):
    cursor.write_text("""{"mcpServers": {"capsift": {
        "command": "/old/python3", // moved
        "args": ["-m", "capsift", "--toolsets=http", "--read-only", "--toolsets", "live", "--web-pass", "old"],
        "env": {"WIRESHARK_MCP_TSHARK_PATH": "/mine"},
        "autoApprove": ["diagnose"]}}}""")
    wish = EntrySpec(
        ["/new/capsift"], {"--toolsets": ["--toolsets", "cases"]}, {"CAPSIFT_WEB_PASS": "new"}, "/bin/tshark"
    )
    installer.update(CURSOR, wish)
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
    Installer(Machine("linux", home, {}), file).update(CODEX, WISH._replace(tshark="/t"))
    assert '"/new/capsift" # moved' in file.read_text()
    entry = ClientFile(CODEX, file).entry
    assert entry["startup_timeout_sec"] == 5
    assert entry["env"] == {"CAPSIFT_TSHARK_PATH": "/t"} | ({"A": "1"} if env else {})


@pytest.mark.parametrize("entry", [{"command": "uvx", "args": ["--from", "x", "capsift"]}, {"url": "http://a/mcp"}])
def test_update_leaves_the_users_own_way_of_starting(installer, cursor, entry):
    cursor.write_text(json.dumps({"mcpServers": {"capsift": entry}}))
    assert installer.update(CURSOR, WISH._replace(tshark="/t"))[0].result == "unchanged"


@posix
def test_link_and_mode_stay_and_the_backup_is_private(installer, home, cursor):
    target = home / "dotfile.json"
    target.write_text("{} // mine")
    target.chmod(0o664)
    cursor.symlink_to(target)
    backup = home / installer.install(CURSOR, WISH)[0].backup
    assert cursor.is_symlink() and "capsift" in target.read_text() and target.stat().st_mode & 0o777 == 0o664
    assert backup.read_text() == "{} // mine" and backup.stat().st_mode & 0o777 == 0o600


def test_a_read_only_file_is_respected(installer, cursor):
    cursor.write_text("{}")
    cursor.chmod(0o444)
    assert "read-only" in installer.install(CURSOR, WISH)[0].detail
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
    assert installer.install(named("claude-code"), WISH._replace(secrets=secrets))[0].result == "installed"
    written = json.loads(file.read_text())
    assert written["mcpServers"]["capsift"]["command"] == "/new/capsift"
    assert ("by" in written) == (asked and not status)
    assert (calls.read_text() == "mcp add-json --scope user capsift") if asked else not calls.exists()
