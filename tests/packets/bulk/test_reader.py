"""The bulk reader on its own: what it keeps from tshark, and that no damage crashes it."""

import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from capsift.packets.bulk import reader
from capsift.packets.bulk.frame_roles import Role
from capsift.packets.index.file_layout import FileFacts
from lab.make_pcap import CLIENT, SERVER
from tests.support.files import EXAMPLES
from tests.support.scenes import Stage


def roles_in(data):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "capture").write_bytes(data)
        facts = FileFacts()
        reader.read_file(folder / "capture", facts, folder)
        roles = [Role(role) for role in (folder / "roles").read_bytes()]
    assert len(roles) == facts.frames
    return roles


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A pcap file of IPv4, one of IPv6, and the start of a pcapng file."""
    found = [(EXAMPLES / "session.pcapng").read_bytes()[:3000]]
    for version in (4, 6):
        stage = Stage(version)
        stage.look_up(0, "app.test")
        stage.visit(1, sent=20, received=20)
        stage.ping(2, 1, b"ping")
        path = tmp_path_factory.mktemp("samples") / "sample.pcap"
        stage.write(path)
        found.append(path.read_bytes())
    return found


PLACES = st.integers(0, 3000)


@settings(max_examples=40)
@given(st.integers(0, 2), st.lists(st.tuples(PLACES, st.integers(0, 255)), max_size=60), PLACES)
def test_no_damaged_header_crashes_it(samples, sample, damage, cut):
    data = bytearray(samples[sample])
    for place, value in damage:
        data[place % len(data)] = value
    assert len(roles_in(bytes(data[: len(data) - cut % len(data) // 4]))) < len(data) / 12


def test_batches_of_any_size_give_the_same_roles(monkeypatch):
    data = (EXAMPLES / "session.pcapng").read_bytes()
    expected = roles_in(data)
    monkeypatch.setattr(reader, "_BATCH_BYTES", len(data) // 7)
    assert roles_in(data) == expected
    counts = Counter(expected)
    assert counts[Role.CIPHERTEXT] > counts[Role.PAYLOAD] > 0


@pytest.mark.parametrize(("port", "opening"), [(7000, b"\xf0 unknown"), (443, b"GET / HTTP/1.1\r\n\r\n")])
def test_what_only_looks_like_a_record_is_no_ciphertext(tmp_path, port, opening):
    stage = Stage()
    link = stage.link(port=port).open()
    link.send(CLIENT, opening)
    link.send(SERVER, stage.tls_record(3000))
    stage.write(tmp_path / "plain.pcap")
    assert Role.CIPHERTEXT not in roles_in((tmp_path / "plain.pcap").read_bytes())
