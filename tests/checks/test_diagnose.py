"""What diagnose shows of a capture's secrets."""

import json

import pytest

from lab.make_pcap import CLIENT, SERVER
from tests.support.files import entry, write_har
from tests.support.scenes import Stage


@pytest.mark.tshark
def test_an_ftp_password_is_masked_in_a_dns_name(capsift, tmp_path):
    stage = Stage()
    ftp = stage.link(port=21).open()
    ftp.send(SERVER, b"220 hi\r\n")
    ftp.send(CLIENT, b"USER bob\r\n")
    ftp.send(SERVER, b"331 pw\r\n")
    ftp.send(CLIENT, b"PASS hunter2winter\r\n")
    ftp.send(SERVER, b"230 ok\r\n")
    stage.look_up(8, "hunter2winter.evil.test", rcode=3)
    stage.write(tmp_path / "leak.pcap")
    data = capsift.diagnose(tmp_path / "leak.pcap")
    (finding,) = data["findings"]
    masked_name = finding["hosts"][-1]
    assert masked_name.startswith("<REDACTED len=13 ") and masked_name.endswith(">.evil.test")
    assert finding["kind"] == "dns_failure" and masked_name in finding["summary"]
    assert "hunter2winter" not in json.dumps(data)


@pytest.mark.parametrize("password", ["failed_requests", "status", "get_request", "confirmed"])
def test_a_password_that_is_one_of_our_words_garbles_none_of_them(capsift, tmp_path, password):
    login = entry("https://app.test/login", send={"password": password}, status=500)
    data = capsift.diagnose(write_har(tmp_path, login))
    finding = data["findings"][0]
    assert (finding["kind"], finding["confidence"]) == ("failed_requests", "confirmed")
    assert finding["evidence"] == {
        "indexes": [0],
        "call": "get_request(index=0)",
        "numbers": {"count": 1, "status": 500},
    }
    assert "failed_requests" in data["checked"]
