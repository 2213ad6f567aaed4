import json
import stat
import sys

import pytest

from capsift.cases.model import Format
from lab.make_pcap import make_pcap
from tests.cases.intrusion import DOMAIN, PASSWORD, TOKEN
from tests.cases.reading import steps_of, whole_report
from tests.support.client import command


@pytest.mark.tshark
def test_an_office_hour_from_playbooks_to_a_report_in_another_process(capsift, tmp_path):
    answers = make_pcap(20, tmp_path / "office.pcap", 3)
    for playbook in ("malware_c2", "lateral_movement", "data_exfil", "slow_network"):
        reply = capsift.investigate(tmp_path / "office.pcap", playbook, "office")
        assert "failed" not in dict(steps_of(reply)).values()
    capsift.reset_store(confirm=True)
    finished = command("generate-report", "office", "--path", tmp_path / "report.json")
    assert finished.returncode == 0, finished.stderr
    text = (tmp_path / "report.json").read_text()
    report = json.loads(text)
    kinds = {"beacon", "dns_tunnel", "port_scan", "cleartext_login", "packet_loss", "slow_server", "zero_window"}
    assert kinds <= {finding["kind"] for finding in report["findings"]}
    assert {i["value"] for i in report["indicators"]} == {answers["beacon"]["server"], answers["dns_tunnel"]["domain"]}
    assert any(answers["packet_loss"]["sha256"] in event["text"] for event in report["timeline"])
    assert any("could not check threat_list" in gap for gap in report["not_examined"])
    assert answers["ftp_login"]["password"] not in text


@pytest.mark.tshark
@pytest.mark.parametrize("format", Format.__args__)
def test_no_format_holds_a_secret(written, format):
    text = written(format)
    assert DOMAIN in text or "badhost|07|" in text
    assert PASSWORD not in text
    assert TOKEN not in text


def test_writing_to_a_file(capsift, har, case, tmp_path):
    target = tmp_path / "report.html"
    assert capsift.generate_report(case, path=target)["format"] == "html"
    assert target.read_text(encoding="utf-8") == whole_report(capsift, case, "html")
    assert sys.platform == "win32" or stat.S_IMODE(target.stat().st_mode) == 0o600
    assert capsift.error("generate_report", case, path=target).startswith("FileExists")
    assert "the case's evidence" in capsift.error("generate_report", case, path=har, overwrite=True)
    assert "No playbook was run" in target.read_text(encoding="utf-8")
