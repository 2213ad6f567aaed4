import inspect
import sqlite3

import pytest

from capsift.cases.step_calls import presenter_of
from capsift.library.capture import Capture
from capsift.tools.framework.playbook_steps import step_tools
from tests.cases.playbooks import write_playbook
from tests.cases.reading import report_of, steps_of, whole_report
from tests.support.files import entry, write_har


def test_steps_keep_to_toolsets_and_allowed_folders(capsift, har, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "list.txt"
    outside.write_text("badhost.example")
    write_playbook(
        f"steps: [{{tool: token_map}}, {{tool: get_request, arguments: {{index: 0, proto_file: '{outside}'}}}}]"
    )
    confined = capsift.with_settings(toolsets=("cases", "http"), allowed_dirs=(str(har.parent),))
    first, second = confined.investigate(har, "mine")["run"]["steps"]
    assert "--toolsets" in first["detail"]
    assert "outside the allowed folders" in second["detail"]


def steps_in_report(capsift, case):
    return report_of(capsift, case)["runs"][0]["steps"]


@pytest.mark.parametrize("tool", step_tools())
def test_the_method_and_the_presenter_take_exactly_the_arguments_of_the_tool(tool):
    _, *of_method = inspect.signature(getattr(Capture, tool)).parameters.values()
    _, _, *of_presenter = inspect.signature(presenter_of(tool)).parameters.values()
    expected = dict(step_tools()[tool].parameters)
    del expected["capture"]
    expected.pop("reveal", None)
    assert {parameter.name for parameter in of_method + of_presenter} == set(expected)
    for parameter in of_method + of_presenter:
        assert (parameter.default or None) == (expected[parameter.name].default or None), parameter.name


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("list_requests", {"limit": "2", "sort": "index"}),
        ("get_request", {"index": 0}),
        ("search_traffic", {"query": "ann"}),
        ("trace_value", {"header": "authorization"}),
        ("query_sql", {"sql": "SELECT url FROM requests"}),
        ("extract_credentials", {}),
    ],
)
def test_a_step_saves_the_reply_that_its_tool_gives(capsift, har, tool, arguments):
    write_playbook(f"steps: [{{tool: {tool}, arguments: {arguments}}}]")
    (step,) = steps_in_report(capsift, capsift.investigate(har, "mine")["case"])
    expected = getattr(capsift, tool)(har, **arguments)
    del expected["coverage"]
    assert step["reply"] == expected


def test_a_step_stores_captured_numbers_with_all_their_digits(capsift, tmp_path):
    numbers = f"[10.50,0.10000000000000000001,1e400,-0,{'7' * 700},2.5]"
    har = write_har(tmp_path, entry("https://app.test/prices", reply=numbers, reply_type="application/json"))
    write_playbook("steps: [{tool: get_request, arguments: {index: 0, part: response_body, json_path: '$[*]'}}]")
    case = capsift.investigate(har, "mine")["case"]
    for text in (capsift.text("investigate", case=case, show="S1"), whole_report(capsift, case, "json")):
        for number in numbers.strip("[]").split(","):
            assert number in text


def test_a_step_has_only_its_own_coverage(capsift, har, tmp_path):
    (tmp_path / "bad.txt").write_text("badhost.example")
    listed = f"{{checks: threat_list, lists: '{tmp_path / 'bad.txt'}'}}"
    write_playbook(f"steps: [{{tool: detect_threats, arguments: {listed}}}, {{tool: list_requests}}]")
    first, second = steps_in_report(capsift, capsift.investigate(har, "mine")["case"])
    assert "bad.txt" in first["gaps"][0]
    assert (second["status"], second.get("gaps")) == ("done", None)


def test_a_step_that_crashes_fails_without_quoting_the_error(capsift, har, monkeypatch):
    def crash(capture):
        assert capture.settings.read_only
        raise KeyError("captured text")

    monkeypatch.setattr(Capture, "diagnose", crash)
    write_playbook("steps: [{tool: diagnose}, {tool: list_requests}]")
    first, second = capsift.investigate(har, "mine")["run"]["steps"]
    assert first["detail"] == "InternalError: capsift failed with KeyError. Please report it with the log."
    assert second["status"] == "done"


@pytest.mark.tshark
def test_a_step_that_meets_a_damaged_index_is_made_again(capsift, intrusion, monkeypatch):
    calls = []
    extract_credentials = Capture.extract_credentials

    def damaged_at_first(capture):
        calls.append(extract_credentials(capture))
        if len(calls) == 1:
            raise sqlite3.DatabaseError("Could not decode to UTF-8")
        return calls[-1]

    monkeypatch.setattr(Capture, "extract_credentials", damaged_at_first)
    write_playbook("steps: [{tool: extract_credentials}, {tool: detect_threats}]")
    reply = capsift.investigate(intrusion[1].path, "mine")
    assert steps_of(reply) == [("1", "done"), ("2", "done")]
    assert calls[0] == calls[1]
