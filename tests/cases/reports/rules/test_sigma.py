import pytest

from tests.cases.intrusion import URL


@pytest.mark.tshark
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
