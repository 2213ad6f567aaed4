import pytest

from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Evidence, Finding
from capsift.checks.registry import HTTP_CHECKS, check
from tests.cases.intrusion import DOMAIN, PATH, SERVER_ADDRESS, URL
from tests.cases.playbooks import write_playbook
from tests.cases.reading import report_of


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("listed", "indicator"),
    [(f"http://{DOMAIN}{PATH}", URL), ("badhost.example",) * 2, ("203.0.113.0/24", SERVER_ADDRESS)],
)
def test_a_match_of_a_list_gives_what_matched_and_no_more(intrusion, tmp_path, listed, indicator):
    capsift, made = intrusion
    (tmp_path / "bad.txt").write_text(listed)
    write_playbook(
        f"steps: [{{tool: detect_threats, arguments: {{checks: threat_list, lists: '{tmp_path / 'bad.txt'}'}}}}]"
    )
    case = capsift.investigate(made.path, "mine", f"list-{len(listed)}")["case"]
    assert [each["value"] for each in report_of(capsift, case)["indicators"]] == [indicator]


def test_a_new_kind_needs_only_its_registration(capsift, har):
    kind = Kind("tool_download", Suspect("tool server", SuspectIn.FIRST_HOST))

    @check(HTTP_CHECKS, "tool_download", kinds=[kind])
    def tool_download(context):
        yield Finding(kind.name, "high", "likely", "A tool was fetched.", Evidence([2]), hosts=["cdn.badhost.example"])

    try:
        write_playbook("steps: [{tool: diagnose, keep: tool_download}]")
        (indicator,) = report_of(capsift, capsift.investigate(har, "mine")["case"])["indicators"]
    finally:
        HTTP_CHECKS.remove("tool_download")
    assert (indicator["value"], indicator["role"]) == ("cdn.badhost.example", "tool server")
