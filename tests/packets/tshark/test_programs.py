"""The Wireshark programs are run in isolation, with arguments that cannot do harm."""

import gzip
import os

import pytest

from capsift import progress
from capsift.cache import IndexFolder
from capsift.errors import InvalidParameter
from capsift.open_options import Options
from capsift.packets.index import shard_indexer
from capsift.packets.tshark import capabilities, field_and_filter_validation, field_catalogue, programs
from capsift.packets.tshark.options import build_options
from capsift.settings import Settings
from tests.support.files import EXAMPLES, SESSION_HAR

GRPC, KEYLOG = EXAMPLES / "grpc.pcapng", EXAMPLES / "keys.log"


def test_without_tshark_packets_say_how_to_install_it_and_har_still_opens(capsift, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "_usual_folders", list)
    assert "DependencyMissing: Packet captures need Wireshark's tshark" in capsift.error("open_capture", GRPC)
    assert capsift.open_capture(SESSION_HAR)["requests"]
    assert "tshark_path names" in capsift.with_settings(tshark_path=str(tmp_path / "none")).error("open_capture", GRPC)


@pytest.mark.parametrize(("setting", "folder"), [("./tshark", "current"), ("tshark", "on_path")])
@pytest.mark.skipif(os.name == "nt", reason="Windows looks in the current folder for a bare name too")
def test_the_programs_come_from_the_installation_that_tshark_path_names(monkeypatch, tmp_path, setting, folder):
    for name in ("current", "on_path"):
        (tmp_path / name).mkdir()
        for program in ("tshark", "editcap"):
            (tmp_path / name / program).touch(mode=0o700)
    monkeypatch.chdir(tmp_path / "current")
    monkeypatch.setenv("PATH", str(tmp_path / "on_path"))
    for program in ("tshark", "editcap"):
        assert programs.locate(Settings(tshark_path=setting), program) == tmp_path / folder / program


@pytest.mark.tshark
def test_the_users_own_profile_changes_nothing(capsift, monkeypatch, tmp_path):
    (tmp_path / "disabled_protos").write_text("tcp\n")
    monkeypatch.setenv("WIRESHARK_CONFIG_DIR", str(tmp_path))
    assert len(list(programs.lines(capsift.settings, ["-r", GRPC, "-Y", "tcp"]))) == 31


@pytest.mark.tshark
def test_cancelling_ends_the_child(capsift):
    job = progress.Job()
    with (
        pytest.raises(progress.Cancelled),
        job.active(),
        programs.started(capsift.settings, "tshark", ["-G", "fields"]) as tshark,
    ):
        job.cancel()
        tshark.finish()
    assert tshark.process.returncode not in (None, 0)


@pytest.mark.tshark
def test_fields_are_probed_and_a_wrong_one_gets_the_nearest(capsift):
    assert field_catalogue.supported(capsift.settings, ["ip.src", "ip.none", "ip.src"]) == ["ip.src"]
    with pytest.raises(InvalidParameter, match=r"Did you mean ip\.src\?"):
        field_and_filter_validation.check_fields(capsift.settings, ["ip.scr"])
    with pytest.raises(InvalidParameter, match=r"Did you mean tcp\.port\?"):
        field_and_filter_validation.check_filter(capsift.settings, "tcp.prot == 1")


@pytest.mark.tshark
def test_our_own_options_are_probed(capsift):
    good = ["-otcp.calculate_timestamps:FALSE", "--disable-protocol=json"]
    obsolete, unknown = "-oldap.max_pdu:1", "-otcp.no_such_preference:TRUE"
    assert capabilities.accepted(capsift.settings, [obsolete, good[0], unknown, good[1]]) == good


@pytest.mark.tshark
def test_an_option_of_ours_that_wireshark_dropped_does_not_keep_a_capture_shut(capsift, monkeypatch):
    monkeypatch.setattr(
        shard_indexer,
        "SPEED_OPTIONS",
        (*shard_indexer.SPEED_OPTIONS, "-oip.dropped:FALSE", "--disable-protocol=dropped"),
    )
    assert capsift.open_capture(GRPC)["packets"] == 31


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"preferences": ["tls.debug_file:debug.txt"]}, "PermissionDenied"),
        ({"preferences": ["tls.keys_list:127.0.0.1,443,http,key.pem"]}, "PermissionDenied"),
        ({"preferences": ["snort.alerts_source:From running Snort"]}, "PermissionDenied"),
        ({"preferences": ["nameres.network_name:TRUE"]}, "PermissionDenied"),
        ({"preferences": ['uat:protobuf_search_paths:"protos","TRUE"']}, "PermissionDenied"),
        ({"preferences": ["ssh.keylog_file:" + str(SESSION_HAR.parent.parent / "LICENSE")]}, "outside the allowed"),
        ({"preferences": [f'uat:rsa_keys:"{SESSION_HAR.parent.parent / "LICENSE"}",""']}, "outside the allowed"),
        ({"preferences": ["tcp.check_checksum:TRUE\ntls.debug_file:x"]}, "on one line"),
        ({"preferences": ["tcp.check_checksums:TRUE"]}, "Did you mean tcp.check_checksum?"),
        ({"decode_as": ["-Xlua_script:x.lua"]}, "no decode_as rule"),
        ({"decode_as": ["tcp.port==1,nothing"]}, "InvalidParameter: Wireshark refuses"),
        ({"wpa_keys": ["short:net"]}, "8 to 63 characters"),
        ({"keylog": SESSION_HAR}, "holds no TLS secrets"),
        ({"keylog": EXAMPLES / "absent.log"}, "FileNotFound"),
    ],
)
def test_options_that_are_wrong_or_unsafe_are_refused(capsift, options, refusal):
    assert refusal in capsift.with_settings(allowed_dirs=(str(EXAMPLES),)).error("open_capture", GRPC, **options)


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
    ],
    ids=["gzip", "bom-crlf", "utf-16"],
)
def test_a_key_log_reads_the_same_however_it_was_saved(capsift, tmp_path, saved):
    (keylog := tmp_path / "keys").write_bytes(saved(KEYLOG.read_bytes()))
    cleaned = build_options(capsift.settings, Options(keylog=str(keylog)), IndexFolder(tmp_path / "cache")).keylog
    assert cleaned.read_bytes().splitlines() == [line for line in KEYLOG.read_bytes().splitlines() if line[:1] != b"#"]
