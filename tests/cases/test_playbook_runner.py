import pytest

from capsift import progress
from capsift.cases.investigation import Investigation
from lab.make_pcap import make_pcap
from tests.cases.intrusion import SERVER_ADDRESS
from tests.cases.playbooks import BUNDLED, write_playbook
from tests.cases.reading import report_of, steps_of, stored_bytes, whole_report
from tests.support.files import SESSION_HAR, entry, truth, write_har
from tests.support.lab import leaks


@pytest.mark.parametrize("playbook", sorted(BUNDLED))
def test_no_bundled_step_fails_without_packets(capsift, har, playbook):
    assert {status for _, status in steps_of(capsift.investigate(har, playbook))} <= {"done", "skipped"}


def test_login_failure_on_a_recording(capsift, private_home):
    reply = capsift.investigate(SESSION_HAR, "login_failure")
    assert {status for _, status in steps_of(reply)} == {"done"}
    assert any("token_expired" in finding["summary"] for finding in reply["findings"])
    traced = next(step["id"] for step in reply["run"]["steps"] if step["tool"] == "trace_request")
    assert capsift.investigate(case=reply["case"], show=traced)["entry"]["reply"]["chain"]
    assert not leaks(stored_bytes(private_home).decode("latin-1"), truth())
    assert not leaks(whole_report(capsift, reply["case"], "html"), truth())


def test_login_failure_on_a_charles_session(capsift, har, tmp_path):
    session = capsift.export_session(har, tmp_path / "session.chlsj")["path"]
    reply = capsift.investigate(session, "login_failure")
    assert [finding["kind"] for finding in reply["findings"]] == ["failed_requests"]
    assert ("inputs", "done") in steps_of(reply)


def test_steps_branch_on_findings(capsift, har):
    write_playbook(
        """
        steps:
          - {id: look, tool: diagnose, keep: failed_requests, on_finding: read}
          - {id: passed, tool: list_endpoints}
          - {id: read, tool: get_request, for_each: failed_requests, arguments: {index: $index}}
          - {id: absent, tool: token_map, when: expired_jwt}
          - {id: otherwise, tool: cookie_map, unless: failed_requests}
          - {id: packets, tool: list_packets, needs: packets}
          - {id: again, tool: diagnose, on_finding: stop}
          - {id: never, tool: list_requests}
        """
    )
    reply = capsift.investigate(har, "mine")
    assert [step for step, status in steps_of(reply) if status == "done"] == ["look", "read", "again"]
    read = capsift.investigate(case=reply["case"], show="S3")["entry"]
    assert (read["arguments"], read["reply"]["status"]) == ({"index": 1}, 401)
    gaps = " ".join(report_of(capsift, reply["case"])["not_examined"])
    assert [step for step in ("passed", "absent", "otherwise", "packets", "never") if f"Step {step}" in gaps] == [
        "passed",
        "packets",
        "never",
    ]


@pytest.mark.tshark
def test_a_step_takes_its_values_from_a_packet_finding(intrusion):
    capsift, made = intrusion
    write_playbook(
        """
        steps:
          - {tool: detect_threats, arguments: {checks: beacon}}
          - {tool: list_packets, for_each: beacon, arguments: {filter: $filter, around: $frame}}
          - {tool: get_request, for_each: beacon, arguments: {index: $index}}
        """
    )
    assert steps_of(capsift.investigate(made.path, "mine", "values")) == [
        ("1", "done"),
        ("2", "done"),
        ("3", "skipped"),
    ]
    listed = capsift.investigate(case="values", show="S2")["entry"]
    assert SERVER_ADDRESS in listed["arguments"]["filter"]
    assert listed["reply"]["total"] > 200


def test_a_failed_step_is_shown_as_failed_and_the_rest_runs(capsift, har):
    write_playbook("steps: [{tool: list_packets}, {tool: token_map, when: beacon}, {tool: list_requests}]")
    reply = capsift.investigate(har, "mine")
    assert steps_of(reply) == [("1", "failed"), ("2", "skipped"), ("3", "done")]
    text = capsift.generate_report(reply["case"])["report"]
    assert "1 step failed" in text
    assert "Step 1 (list_packets) failed: UnsupportedFormat" in text
    assert "but an earlier step failed" in text


def test_every_page_of_findings_is_taken(capsift, tmp_path):
    har = write_har(tmp_path, *(entry(f"https://h{n}.test/api", status=404, at=n * 60) for n in range(205)))
    reply = capsift.investigate(har, "login_failure")
    assert reply["total"] == 200
    assert any("5 more findings than a case takes" in note for note in reply["coverage"])
    assert any("195 further findings were not followed up" in note for note in reply["coverage"])
    following = capsift.investigate(har, "login_failure", offset=reply["next_offset"])
    assert following["findings"][0]["id"] == f"F{reply['next_offset'] + 1}"
    assert "no entry R2" in capsift.error("investigate", har, show="R2")


def test_a_cancelled_run_keeps_its_steps_and_says_what_is_left(capsift, har, case, monkeypatch):
    job, add_result = progress.Job(), Investigation.add_result
    monkeypatch.setattr(Investigation, "add_result", lambda *arguments: (add_result(*arguments), job.cancel())[0])
    with job.active(), pytest.raises(progress.Cancelled):
        capsift.investigate(har, "login_failure")
    reply = capsift.investigate(case=case)
    assert steps_of(reply)[:2] == [("causes", "done"), ("inputs", "not run")]
    assert reply["findings"]
    assert any("did not finish" in note for note in reply["coverage"])


@pytest.mark.tshark
def test_triage_finds_every_planted_event_and_the_capture_names_its_case(capsift, tmp_path):
    make_pcap(40, capture := tmp_path / "office.pcap")
    kinds = {finding["kind"] for finding in capsift.investigate(capture, "triage")["findings"]}
    assert kinds >= {
        "beacon",
        "dns_tunnel",
        "port_scan",
        "cleartext_login",
        "packet_loss",
        "slow_server",
        "zero_window",
    }
    assert capsift.generate_report("office")["findings"] >= 7
