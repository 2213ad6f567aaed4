import re

import pytest

from tests.cases.intrusion import URL
from tests.cases.reading import whole_report


@pytest.mark.tshark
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
