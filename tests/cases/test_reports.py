import csv
import io
import json
import re
import stat
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser

from capsift.cases.reports import markdown
from capsift.cases.reports.formats import Format
from capsift.cases.reports.outline import Bullets, Code, Paragraph, Section, Table
from lab.make_pcap import make_pcap
from tests.cases.intrusion import DOMAIN, MARKUP, PASSWORD, PATH, PROGRAM, PROGRAM_SHA256, SERVER_ADDRESS, TOKEN, URL
from tests.cases.reading import report_of, steps_of, whole_report
from tests.support.client import command
from tests.support.files import entry, write_har

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture
def written(intrusion):
    return lambda format: whole_report(intrusion[0], "intrusion", format)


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


def test_an_incident_is_joined_in_time_order(intrusion):
    capsift, made = intrusion
    report = report_of(capsift, "intrusion")
    events = next(finding for finding in report["findings"] if finding["kind"] == "beacon")["events"]
    assert " ".join(event["kind"] for event in events) == (
        "look-up connection request file connection handshake certificate connection"
    )
    assert [event["frame"] for event in events] == sorted(event["frame"] for event in events)
    assert {indicator["type"]: indicator["value"] for indicator in report["indicators"]} == {
        "ipv4": SERVER_ADDRESS,
        "domain": DOMAIN,
        "url": URL,
        "file_sha256": PROGRAM_SHA256,
        "certificate_sha256": made.certificate_sha256,
    }
    assert all(each["frame"] and each["first_seen"] <= each["last_seen"] for each in report["indicators"])


@pytest.mark.parametrize("format", Format.__args__)
def test_no_format_holds_a_secret(written, format):
    text = written(format)
    assert DOMAIN in text or "badhost|07|" in text
    assert PASSWORD not in text
    assert TOKEN not in text


def test_the_page_stands_alone_and_markup_stays_text(written):
    page = LexborHTMLParser(written("html"))
    assert MARKUP in page.body.text()
    assert not page.css("script, img, b, link, iframe, [src], [onerror]")
    assert all(page.css_first(link.attributes["href"]) for link in page.css("a"))
    assert "default-src 'none'" in page.css_first("meta[http-equiv]").attributes["content"]
    assert len(page.css("svg rect.high")) >= 30


def test_markup_stays_text_in_markdown(written):
    page = LexborHTMLParser(GFM.render(written("markdown")))
    assert MARKUP in page.body.text()
    assert URL in [code.text() for code in page.css("code")]
    assert not page.css("a, img, b")


PIECES = [*"\\`*_[]()<>|&#!~-+=.1 a\n\t", "http://x.test", "www.x.test", "a@x.test", "&amp;", "```", "<b>"]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
def test_any_text_is_text_in_markdown(text):
    blocks = [Paragraph(text + "."), Bullets([text + "."]), Table(["h"], [[text], [Code(text)]])]
    page = LexborHTMLParser(GFM.render(markdown.render(Section("t", blocks))))
    tags = [node.tag for node in page.css("body *") if node.tag != "code"]
    assert tags == "h1 p ul li table thead tr th tbody tr td tr td".split()
    expected = text.replace("\n", "\\n").replace("\t", "\\t").replace(" ", "")
    assert [node.text().replace(" ", "") for node in page.css("p, li, td")] == [f"{expected}."] * 2 + [expected] * 2


def test_a_formula_stays_text_in_csv(capsift, tmp_path):
    case = capsift.investigate(write_har(tmp_path, entry("https://-2-cmd.example/")))["case"]
    capsift.update_case(case, finding="x", indexes=[0], indicators=["-2-cmd.example"])
    (row,) = csv.DictReader(io.StringIO(whole_report(capsift, case, "csv")))
    assert (row["value"], row["request"]) == ("'-2-cmd.example", "0")


def test_stix_is_valid(written, capsift, case):
    import stix2
    from stix2patterns.v21.pattern import Pattern

    bundle = stix2.parse(written("stix"), allow_custom=False)
    ids = {each.id for each in bundle.objects}
    assert len(ids) == len(bundle.objects)
    assert set(bundle.objects[0].object_refs) == ids - {bundle.objects[0].id}
    patterns = [Pattern(each.pattern).inspect().comparisons for each in bundle.objects if each.type == "indicator"]
    assert len(patterns) == 5
    ((_, _, literal),) = next(pattern["url"] for pattern in patterns if "url" in pattern)
    assert re.sub(r"\\(.)", r"\1", literal[1:-1]) == URL
    assert stix2.parse(whole_report(capsift, case, "stix"), version="2.1").type == "bundle"


def test_sigma_is_valid(written):
    from sigma.collection import SigmaCollection
    from sigma.types import SpecialChars

    rules = SigmaCollection.from_yaml(written("sigma")).rules
    assert len({rule.id for rule in rules}) == len(rules) == 6
    assert all(rule.detection.parsed_condition[0].parsed and not rule.errors for rule in rules)
    (url,) = (
        rule.detection.detections["selection_url"] for rule in rules if "selection_url" in rule.detection.detections
    )
    assert list(url.detection_items[0].value[0].s) == [URL, SpecialChars.WILDCARD_MULTI]


def contents(rule):
    texts = (option["value"][1:-1] for option in rule["options"] if option["name"] == "content")
    return [b"".join(bytes.fromhex(p) if n % 2 else p.encode() for n, p in enumerate(t.split("|"))) for t in texts]


def test_suricata_rules_parse(written):
    from idstools import rule

    rules = rule.parse_fileobj(io.StringIO(written("suricata")))
    assert len({each["sid"] for each in rules}) == len(rules) == 5
    assert rules[0]["header"] == f"alert ip any any <> {SERVER_ADDRESS} any"
    assert [contents(each) for each in rules[1:]] == [[f".{DOMAIN}".encode()]] * 3 + [[DOMAIN.encode(), PATH.encode()]]


def test_snort_rules_parse_and_their_bytes_are_in_the_traffic(written, intrusion):
    from idstools import rule

    rules, traffic = rule.parse_fileobj(io.StringIO(written("snort"))), intrusion[1].path.read_bytes()
    assert len({each["sid"] for each in rules}) == len(rules) == 4
    assert [len([content for content in contents(each) if content in traffic]) for each in rules] == [0, 1, 2, 2]


def test_yara_rules_match_their_evidence_and_not_other_data(written, intrusion):
    import yara_x

    rules = yara_x.compile(written("yara"))

    def matched(data):
        return sorted(match.identifier.split("_")[1] for match in rules.scan(data).matching_rules)

    assert matched(PROGRAM) == ["file"]
    assert matched(intrusion[1].path.read_bytes()) == ["domain", "url"]
    assert matched(PROGRAM[:-1] + b"!") == matched(b"http://update.goodhost.example/get/") == []


def test_writing_to_a_file(capsift, har, case, tmp_path):
    target = tmp_path / "report.html"
    assert capsift.generate_report(case, path=target)["format"] == "html"
    assert target.read_text(encoding="utf-8") == whole_report(capsift, case, "html")
    assert sys.platform == "win32" or stat.S_IMODE(target.stat().st_mode) == 0o600
    assert capsift.error("generate_report", case, path=target).startswith("FileExists")
    assert "the case's evidence" in capsift.error("generate_report", case, path=har, overwrite=True)
    assert "No playbook was run" in target.read_text(encoding="utf-8")
