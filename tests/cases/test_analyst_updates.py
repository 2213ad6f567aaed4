import pytest

from tests.cases.reading import report_of, whole_report


def test_a_hypothesis_is_confirmed_only_with_evidence(capsift, case):
    assert capsift.update_case(case, hypothesis="The token is rejected", confidence="possible")["entry"]["id"] == "H1"
    assert "give evidence" in capsift.error("update_case", case, id="H1", status="confirmed")
    finding = capsift.update_case(case, finding="401 after login", indexes=[1], severity="high")["entry"]
    assert (finding["hosts"], [event["index"] for event in finding["events"]]) == (["app.test"], [1])
    revised = capsift.update_case(case, id="h1", status="confirmed", cites=["F1"], note="Seen")["entry"]
    assert (revised["status"], revised["confidence"], revised["notes"][-1]["cites"]) == (
        "confirmed",
        "possible",
        ["F1"],
    )
    assert capsift.investigate(case=case, show="H1")["entry"] == revised


@pytest.mark.parametrize("revision", [{"confidence": "likely"}, {"status": "confirmed"}])
def test_a_mere_possibility_gives_no_rule(capsift, case, revision):
    capsift.update_case(case, finding="A tool?", indexes=[2], indicators=["badhost.example"], confidence="possible")
    report = report_of(capsift, case)
    assert len(report["indicators"]) == 1 and not any(report["rules"].values())
    assert "only possible" in capsift.error("generate_report", case, "suricata")
    capsift.update_case(case, id="F1", **revision)
    assert all("F1" in rules for rules in report_of(capsift, case)["rules"].values())


def test_a_refuted_finding_clears_its_indicators(capsift, case):
    capsift.update_case(case, finding="A tool was fetched", indexes=[2], indicators=["badhost.example", "203.0.113.9"])
    assert whole_report(capsift, case, "csv").count("\n") == 3
    capsift.update_case(case, id="F1", status="refuted", note="It is our own tool")
    report = report_of(capsift, case)
    assert (report["findings"], report["indicators"], len(report["ruled_out"])) == ([], [], 1)
    assert "no indicator" in capsift.error("generate_report", case, "suricata")
