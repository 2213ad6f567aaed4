"""Display filters that quote captured text."""

import pytest

from capsift.checks.network import display_filters
from tests.support.scenes import Stage, unmatched_evidence


@pytest.mark.tshark
def test_captured_text_stays_text_in_a_filter(capsift, tmp_path):
    stage, name = Stage(), 'a" || ip || "${x}.test'
    stage.look_up(0, name, stage.server)
    stage.write(tmp_path / "odd.pcap")
    evidence = {"frames": [1, 2], "filter": f"dns.qry.name == {display_filters.text(name)}"}
    assert unmatched_evidence(capsift.settings, tmp_path / "odd.pcap", [{"evidence": evidence}]) == []
