import json
import os
import socket
import tempfile

import psutil
import pytest

from capsift.installer.clients import Machine, client_named
from capsift.installer.doctor.client_checks import check_clients
from capsift.installer.install_operations import Installer
from capsift.settings import Settings
from capsift.tools import offered
from tests.support.proxies import mitmdump

posix = pytest.mark.skipif(os.name != "posix", reason="stand-ins are shell scripts")


@pytest.fixture
def doctor(cli):
    """The proxy's port is ours, and nothing listens on it."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))

        def run(*flags):
            result = cli("doctor", "--format", "json", "--proxy-port", closed.getsockname()[1], *flags)
            report = json.loads(result.stdout)
            assert report["success"] == (result.exit_code == 0)
            assert all(check["status"] == "ok" or check["fix"] for check in report["checks"]), report
            return result.exit_code, {check["name"]: check for check in report["checks"]}

        yield run


@pytest.fixture
def no_wireshark(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.setattr("capsift.packets.tshark.programs._usual_folders", list)


def script(file, body):
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o700)


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_fresh_entry_is_launched_with_its_flags(cli, doctor, cursor):
    cli("install", "--client", "cursor", "--toolsets", "provenance")
    status, checks = doctor()
    assert status == 0
    assert [checks[name]["status"] for name in ("tshark", "store", "Cursor", "proxy")] == ["ok", "ok", "ok", "warning"]
    assert f"lists {len(offered(Settings(toolsets=('provenance',))))} tools" in checks["Cursor"]["detail"]
    assert "unconfirmed" in checks["Cursor"]["detail"]


def test_missing_optional_parts_are_warnings(doctor, no_wireshark):
    status, checks = doctor()
    assert status == 0
    assert {checks[name]["status"] for name in ("tshark", "capture rights", "proxy", "clients")} == {"warning"}
    assert "--tshark-path" in checks["tshark"]["fix"]


@posix
def test_each_fault_of_the_machine_is_named(doctor, no_wireshark, home):
    script(home / "tshark", "echo 'TShark (Wireshark) 3.2.3 (Git v3.2.3)'")
    script(home / "editcap", "exit 3")
    answers = "--version) echo 'Dumpcap (Wireshark) 4.4.0';; -D) echo '1. eth0';; *) echo 'No permission' >&2; exit 1;;"
    script(home / "dumpcap", f"case $1 in {answers} esac")
    status, checks = doctor("--mergecap-path", home / "gone", "--client", "zed")
    assert status == 1
    assert {checks[name]["status"] for name in ("tshark", "editcap", "mergecap", "Zed")} == {"failed"}
    assert "too old" in checks["tshark"]["detail"] and "No permission" in checks["capture rights"]["detail"]


@posix
def test_the_embedded_proxy_needs_mitmdump_which_install_then_names(cli, doctor, no_wireshark, home, cursor):
    status, checks = doctor("--proxy", "mitmproxy")
    assert status == 1 and "install mitmproxy" in checks["proxy"]["fix"]
    script(home / "mitmdump", "exit 0")
    cli("install", "--client", "cursor", "--proxy", "mitmproxy")
    assert json.loads(cursor.read_text())["mcpServers"]["capsift"]["args"][-1] == str(home / "mitmdump")


@pytest.mark.tshark
def test_the_trials_leave_nothing_behind(doctor, home, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    status, checks = doctor("--allowed-dirs", home, "--read-only")
    assert status == 0
    assert {checks[name]["status"] for name in ("tshark", "capinfos", "editcap", "mergecap", "text2pcap")} == {"ok"}
    assert [file for file in (home / "store").rglob("*") if file.is_file()] == []
    assert list(tmp_path.iterdir()) == []


@posix
@pytest.mark.tshark
@pytest.mark.parametrize(
    ("program", "otherwise", "cause"),
    [
        ("tshark", "echo 'libwiretap is missing' >&2; exit 127", "libwiretap is missing"),
        ("tshark", "exit 0", "fails on a test capture"),
        ("tshark", "echo nonsense", "fails on a test capture"),
        ("capinfos", "exit 0", "did not name the file's type"),
        ("editcap", "echo 'Permission denied' >&2; exit 2", "Permission denied"),
        ("mergecap", "exit 0", "did not write the packet"),
        ("text2pcap", "exit 0", "did not write the packet"),
    ],
)
@pytest.mark.one_wireshark
def test_a_program_that_only_knows_its_version_fails(doctor, home, program, otherwise, cause):
    script(home / program, f"""case "$*" in *--version) echo '(Wireshark) 4.4.0';; *) {otherwise};; esac""")
    status, checks = doctor(f"--{program}-path", home / program)
    assert status == 1
    assert [name for name, check in checks.items() if check["status"] == "failed"] == [program]
    assert cause in checks[program]["detail"]


@posix
def test_a_mitmdump_that_only_knows_its_version_fails(doctor, no_wireshark, home):
    script(home / "mitmdump", "case $1 in --version) echo 'Mitmproxy: 12.0.0';; *) echo 'No module h2'; exit 1;; esac")
    for flags, name, expected in [
        (["--proxy", "mitmproxy"], "proxy", (1, "failed")),
        (["--mitmdump-path", home / "mitmdump"], "mitmdump", (1, "failed")),
        ([], "mitmdump", (0, "warning")),
    ]:
        status, checks = doctor(*flags)
        assert (status, checks[name]["status"]) == expected
        assert "No module h2" in checks[name]["detail"]


def test_the_proxy_is_tried_without_disturbing_the_one_that_runs(doctor, no_wireshark, capsift):
    def proxy_check():
        before = set(psutil.Process().children())
        status, checks = doctor("--proxy", "mitmproxy", "--mitmdump-path", mitmdump())
        assert (status, checks["proxy"]["status"]) == (0, "ok")
        assert not psutil.wait_procs(set(psutil.Process().children()) - before, timeout=30)[1]
        return checks["proxy"]["detail"]

    assert "starts and stops" in proxy_check()
    live = capsift.with_settings(proxy="mitmproxy", proxy_port=0, mitmdump_path=mitmdump())
    live.set_recording(True)
    try:
        live.set_recording(False)
        running = live.proxy_status()
        assert running["address"] in proxy_check()
        assert live.proxy_status() == running
    finally:
        live.quit_proxy(confirm=True)


def test_a_store_that_cannot_be_written_fails(doctor, no_wireshark, home):
    (home / "file").touch()
    status, checks = doctor("--db-path", home / "file/store")
    assert status == 1 and "--db-path" in checks["store"]["fix"]


def test_broken_settings_are_a_finding_too(doctor, home):
    (home / "config.json").write_text("{")
    status, checks = doctor("--config", home / "config.json")
    assert status == 1 and "config.json" in checks["settings"]["detail"]


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        (lambda entry: entry.update(command=entry["command"] + "-gone"), "failed", "cannot start"),
        (lambda entry: entry["args"].extend(["--toolsets", "htp"]), "failed", "no toolset htp"),
        (lambda entry: entry["args"].append("${input:folder}"), "warning", "not launched"),
    ],
)
def test_a_broken_entry_shows_its_cause(cli, cursor, change, status, words):
    cli("install", "--client", "cursor")
    settings = json.loads(cursor.read_text())
    change(settings["mcpServers"]["capsift"])
    cursor.write_text(json.dumps(settings))
    (check,) = check_clients(Installer(Machine.current()), [client_named("cursor")], required=True)
    assert check.status == status and words in check.detail and check.fix
