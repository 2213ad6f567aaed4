"""A key log gives the same result however it was saved."""

import ssl
from pathlib import Path

import pytest

from capsift.cache import IndexFolder
from capsift.open_options import Options
from capsift.packets.tshark.options import build_options
from tests.support.client import column
from tests.support.indexes import wireshark
from tests.support.tls import Secured
from tests.support.wire import Wire, request, response

SAVED = {
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blanks": lambda text: text.replace(" ", " \t").replace("\n", " \t\n  ").encode(),
    "joined": lambda text: b"".join(line.encode("utf-8-sig") for line in text.splitlines()),
}
OTHER_LOGS = {
    "ssh.keylog_file": f"{'a' * 32} SHARED_SECRET {'b' * 64}\n{'c' * 32} {'d' * 64}\n",
    "wg.keylog_file": f"LOCAL_STATIC_PRIVATE_KEY = {'A' * 43}=\nREMOTE_STATIC_PUBLIC_KEY={'B' * 43}=\n",
}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """A capture of TLS 1.2 and TLS 1.3, and the text of its key log."""
    folder, wire = tmp_path_factory.mktemp("keylogs"), Wire()
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        Secured(wire.tcp(443), folder / "keys.log", version).talk(request(f"/{version.name}"), response(b"ok"))
    return wire.write(folder / "tls.pcap"), (folder / "keys.log").read_text()


def check_decrypted(capsift, capture):
    assert capsift.query_sql(capture, "SELECT decrypted FROM tls")["rows"] == [[True], [True]]
    assert column(capsift.list_requests(capture), "status") == [200, 200]


@pytest.mark.tshark
@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.one_wireshark
def test_a_tls_key_log_decrypts_everything(capsift, tmp_path, session, saved):
    capture, keys = session
    (tmp_path / "keys").write_bytes(SAVED[saved](keys))
    capsift.open_capture(capture, keylog=tmp_path / "keys")
    check_decrypted(capsift, capture)


@pytest.mark.tshark
@pytest.mark.parametrize("saved", ["cr", "powershell"])
def test_an_embedded_key_log_decrypts_everything(capsift, tmp_path, session, saved):
    capture, keys = session
    (tmp_path / "keys").write_bytes(SAVED[saved](keys))
    wireshark("editcap", "--inject-secrets", f"tls,{tmp_path / 'keys'}", capture, tmp_path / "embedded.pcapng")
    check_decrypted(capsift, tmp_path / "embedded.pcapng")


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("preference", OTHER_LOGS)
def test_other_key_logs_reach_tshark_clean(capsift, tmp_path, preference, saved):
    (tmp_path / "keys").write_bytes(SAVED[saved](OTHER_LOGS[preference]))
    options = Options(preferences=(f"{preference}:{tmp_path / 'keys'}",))
    _, argument = build_options(capsift.settings, options, IndexFolder(tmp_path / "cache")).arguments
    assert Path(argument.removeprefix(f"{preference}:")).read_bytes() == OTHER_LOGS[preference].encode()


@pytest.mark.tshark
@pytest.mark.parametrize(("protocol", "name"), [("tls", "TLS"), ("ssh", "SSH"), ("wg", "WireGuard")])
def test_a_key_log_without_a_usable_line_is_refused(capsift, tmp_path, session, protocol, name):
    (tmp_path / "keys").write_bytes(b"# SSL/TLS secrets log file\rCLIENT_RANDOM 12\r")
    error = capsift.error("open_capture", session[0], preferences=[f"{protocol}.keylog_file:{tmp_path / 'keys'}"])
    assert f"keys holds no {name} secrets" in error
