import pytest

from capsift.cases.case import Case
from capsift.cases.model import CaptureSummary, Hop, Incident, Observation, Subject, TimePart
from capsift.cases.reports.sections.waterfalls import waterfalls
from capsift.checks.findings import Cause, Evidence, Finding
from capsift.open_options import Options


def link(number, kind, hop, cause_kind=None):
    """Finding `number` of a chain, about the server of that number. Its cause is the finding before it."""
    finding = Finding(kind, "high", "confirmed", "It failed.", Evidence(frames=[number]), hosts=["c", f"s{number}"])
    if cause_kind:
        finding.caused_by = Cause(kind=cause_kind, server=f"s{number - 1}", frame=number - 1)
    return Observation(finding, "diagnose", Incident(hop=hop), id=f"F{number}")


def bar(frame):
    return Hop(0, [TimePart("server", frame)], "server", frame=frame)


@pytest.mark.parametrize(("root_hop", "roles"), [(bar(1), ["root cause", "", ""]), (None, ["", ""])])
def test_only_the_roots_own_bar_is_called_the_root_cause(root_hop, roles):
    subject = Subject("a.pcap", "", Options(), False, CaptureSummary(["packets"], {}, 0, 9, [], {}, []), id="K1")
    chain = [
        link(1, "connection_refused", root_hop),
        link(2, "failed_requests", bar(2), "connection_refused"),
        link(3, "failed_requests", bar(3), "failed_requests"),
    ]
    (section,) = waterfalls(Case("case", [subject, *chain]))
    assert [row.role for row in section.blocks[0].rows] == roles
