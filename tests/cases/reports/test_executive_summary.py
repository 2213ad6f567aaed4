import pytest
from selectolax.lexbor import LexborHTMLParser

from capsift.cases.reports.advice import all_advice
from capsift.checks.registry import all_kinds
from tests.cases.reading import report_of, whole_report
from tests.support.files import entry, write_har
from tests.support.wire import Wire


def summary_of(capsift, capture, playbook="triage"):
    return report_of(capsift, capsift.investigate(capture, playbook)["case"])["summary"]


def test_a_healthy_capture_is_called_so_only_after_all_its_checks(capsift, tmp_path):
    har = write_har(tmp_path, entry("https://app.test/api/items", reply={"items": []}))
    assert summary_of(capsift, har, playbook="")["cause"].startswith("Not known. No check has run")
    assert summary_of(capsift, har, "slow_network")["cause"].startswith("Not known")
    summary = summary_of(capsift, har)
    assert summary["cause"].startswith("None found")
    assert summary["limits"] == []


@pytest.mark.tshark
def test_traffic_that_no_check_understands_gets_no_clean_bill(capsift, tmp_path):
    wire = Wire()
    wire.tcp(7000).client(b"\x01\x02 some request").server(b"\x03\x04 some answer").close()
    summary = summary_of(capsift, wire.write(tmp_path / "unknown.pcap"))
    assert summary["cause"].startswith("Not known")
    assert "unknown TCP" in summary["limits"][0]


def test_a_fault_opens_the_report_and_a_worse_weakness_follows(capsift, tmp_path):
    har = write_har(
        tmp_path,
        entry("http://app.test/login", send={"user": "ann", "password": "Zq81-tulip"}, reply={"token": "s3ss10n-Zq81"}),
        entry("https://app.test/api/report", reply={}, at=1, ms=4200, timings={"dns": 200, "wait": 4000}),
    )
    case = capsift.investigate(har, "triage")["case"]
    report = report_of(capsift, case)
    assert report["summary"]["cause"].startswith("The server app.test took 4.0 s to answer GET app.test/api/report.")
    assert report["summary"]["impact"].startswith("The client waited 4.2 s")
    assert report["chains"][0]["hops"][0]["time_s"] == {"server": 4, "dns": 0.2}
    page = LexborHTMLParser(whole_report(capsift, case, "html"))
    assert "without encryption" in page.css_first("#summary li").text()


def test_a_refuted_finding_does_not_open_the_report(capsift, tmp_path):
    har = write_har(tmp_path, entry("https://app.test/api/pay", status=500, reply={"error": "No funds. Try later."}))
    case = capsift.investigate(har, "triage")["case"]
    assert '"No funds. Try later."' in report_of(capsift, case)["summary"]["cause"]
    capsift.update_case(case, id="F1", status="refuted")
    assert "ruled out" in report_of(capsift, case)["summary"]["cause"]


@pytest.mark.tshark
def test_a_threat_opens_with_what_to_do_about_it(intrusion):
    summary = report_of(intrusion[0], "intrusion")["summary"]
    assert "malware" in summary["cause"]
    assert "isolate" in summary["next_step"]


def test_advice_is_for_kinds_that_exist():
    assert all_advice().keys() <= all_kinds().keys()
