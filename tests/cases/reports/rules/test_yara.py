import pytest

from tests.cases.intrusion import PROGRAM


@pytest.mark.tshark
def test_yara_rules_match_their_evidence_and_not_other_data(written, intrusion):
    import yara_x

    rules = yara_x.compile(written("yara"))

    def matched(data):
        return sorted(match.identifier.split("_")[1] for match in rules.scan(data).matching_rules)

    assert matched(PROGRAM) == ["file"]
    assert matched(intrusion[1].path.read_bytes()) == ["domain", "url"]
    assert matched(PROGRAM[:-1] + b"!") == matched(b"http://update.goodhost.example/get/") == []
