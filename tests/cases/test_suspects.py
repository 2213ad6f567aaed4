from capsift.cases.suspects import suspect_roles
from capsift.checks.findings import Evidence, Finding


def beacon(hosts, **evidence):
    return Finding("beacon", "medium", "possible", "", Evidence(**evidence), hosts=hosts)


def test_a_beacons_destination_is_a_suspect_whether_or_not_its_client_is_known():
    destination = {"agent.test": "beacon destination"}
    assert suspect_roles(beacon(["10.0.0.1", "agent.test"], frames=[1]), {}) == destination
    assert suspect_roles(beacon(["agent.test"], indexes=[1]), {}) == destination
