from contextlib import closing

import pytest

import capsift
from capsift.errors import InvalidParameter
from capsift.library import packet_editing
from capsift.library.workspace import Workspace
from tests.support.leaky_capture import leaky_capture

pytestmark = pytest.mark.tshark


def test_an_edit_returns_each_file_with_its_packets(shared, tmp_path_factory, tmp_path):
    with capsift.open(leaky_capture(tmp_path_factory), settings=shared.settings) as capture:
        result = capture.edit_capture("frames", tmp_path / "out.pcap", frames="1-3")
        assert (result.packets, result.files[0].path.name) == (3, "out.pcap")
        with pytest.raises(InvalidParameter, match="Call import_hex_dump"):
            capture.edit_capture("import", tmp_path / "other.pcap")
        with pytest.raises(InvalidParameter, match="no operation"):
            capture.edit_capture("reverse", tmp_path / "other.pcap")


def test_a_hex_dump_is_imported_without_a_capture(shared, tmp_path):
    dump = tmp_path / "dump.txt"
    dump.write_text("68656c6c6f\n776f726c64\n")
    with closing(Workspace(shared.settings)) as workspace:
        assert packet_editing.import_hex_dump(workspace, dump, tmp_path / "out.pcap", "udp:1000,2000").packets == 2
