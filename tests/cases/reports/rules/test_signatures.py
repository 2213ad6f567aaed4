import io

import pytest

from tests.cases.intrusion import DOMAIN, PATH, SERVER_ADDRESS


def contents(rule):
    texts = (option["value"][1:-1] for option in rule["options"] if option["name"] == "content")
    return [b"".join(bytes.fromhex(p) if n % 2 else p.encode() for n, p in enumerate(t.split("|"))) for t in texts]


@pytest.mark.tshark
def test_suricata_rules_parse(written):
    from idstools import rule

    rules = rule.parse_fileobj(io.StringIO(written("suricata")))
    assert len({each["sid"] for each in rules}) == len(rules) == 5
    assert rules[0]["header"] == f"alert ip any any <> {SERVER_ADDRESS} any"
    assert [contents(each) for each in rules[1:]] == [[f".{DOMAIN}".encode()]] * 3 + [[DOMAIN.encode(), PATH.encode()]]


@pytest.mark.tshark
def test_snort_rules_parse_and_their_bytes_are_in_the_traffic(written, intrusion):
    from idstools import rule

    rules, traffic = rule.parse_fileobj(io.StringIO(written("snort"))), intrusion[1].path.read_bytes()
    assert len({each["sid"] for each in rules}) == len(rules) == 4
    assert [len([content for content in contents(each) if content in traffic]) for each in rules] == [0, 1, 2, 2]
