"""Adding a check, and the kinds of finding that checks declare."""

import inspect
import re

import msgspec
import pytest

import capsift
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Evidence, Finding
from capsift.checks.registry import THREAT_CHECKS, all_kinds, check, kind_named
from capsift.tools import all_tools
from capsift.tools.framework.parameters import Parameter
from tests.support.files import ROOT, entry, write_har

ADMIN_VISIT = Kind("admin_visit", Suspect("visitor", SuspectIn.FIRST_HOST))


@pytest.fixture
def added_check():
    @check(THREAT_CHECKS, "admin_visits", kinds=[ADMIN_VISIT])
    def admin_visits(context):
        for head in context.source.store.heads():
            if head.target.path == "/admin":
                yield Finding("admin_visit", "medium", "possible", "A visit.", Evidence(indexes=[head.index]))

    yield
    THREAT_CHECKS.remove("admin_visits")


def test_a_new_check_runs_and_its_kind_is_known(added_check, tmp_path):
    with capsift.open(write_har(tmp_path, entry("https://app.test/admin"))) as capture:
        results = capture.detect_threats()
    assert [finding.kind for finding in results.findings] == ["admin_visit"]
    assert results.checked[-1] == "admin_visits"
    assert all_kinds()["admin_visit"] is ADMIN_VISIT


def test_a_new_threat_check_is_among_the_choices_of_detect_threats(added_check):
    # A tool reads its signature once in a process, so the test reads it afresh.
    declaration = inspect.signature(all_tools()["detect_threats"].function).parameters["checks"]
    assert "admin_visits" in Parameter.declared(declaration, "").schema()["items"]["enum"]


def test_every_kind_is_registered_and_documented():
    kinds = all_kinds()
    assert {"expired_jwt", "mtu", "polling", "newly_failing", "yara_match"} <= kinds.keys()
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert kinds.keys() - set(re.findall(r"`(\w+)`", manual)) == set()


def test_a_stored_finding_of_any_kind_is_read_and_has_no_suspect():
    stored = b'{"kind": "old_kind", "severity": "low", "confidence": "likely", "summary": "", "evidence": {}}'
    kind = kind_named(msgspec.json.decode(stored, type=Finding).kind)
    assert (kind.title, kind.suspect) == ("old kind", None)
