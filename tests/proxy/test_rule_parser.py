"""Rules as callers write them."""

import pytest

from capsift.errors import InvalidParameter
from capsift.proxy import rule_parser
from capsift.settings import Settings
from tests.proxy.sample_rules import rule


def mock(**fields):
    return {"mocks": [{"from": "a.test", **fields}]}


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        ({}, "No rule"),
        ({"map_local": [{"local_path": "a"}]}, "map_local[0].from"),
        ({"map_local": [{"from": "a.test"}]}, "local_path"),
        ({"map_local": [{"from": "a.test", "localpath": "a"}]}, "Did you mean local_path?"),
        ({"map_local": [{"from": {}, "local_path": "a"}]}, "map_local[0].from is empty"),
        ({"map_local": [{"from": "a.test", "local_path": "a", "enabled": "maybe"}]}, "map_local[0].enabled"),
        ({"map_remote": [{"from": {"host": "https://a.test"}, "to": "b.test"}]}, "map_remote[0].from.host"),
        ({"map_remote": [{"from": "a.test", "to": "b.test:99999"}]}, "map_remote[0].to.port"),
        ({"map_remote": [{"from": "a.test", "to": "*.test"}]}, "map_remote[0].to must name one server"),
        ({"block_list": ["a.test", "ftp://b.test"]}, "block_list[1].protocol"),
        ({"rewrite_sets": [{"name": "x"}]}, "rewrite_sets[0].rules"),
        (rule(new_value="x"), "rules[1].kind"),
        (rule(rule_type=12), "rules[1].rule_type"),
        (rule(kind="body", match_value="(", match_value_regex=True, new_value=""), "rules[1].match_value"),
        (rule(kind="body", match_value="a", match_value_regex=True, new_value="$1"), "rules[1].new_value"),
        (rule(kind="body", match_value="a"), "rules[1].new_value"),
        (rule(kind="body", new_value="\0"), "rules[1].new_value"),
        (rule(kind="add-header", new_value="1"), "rules[1].new_header"),
        (rule(kind="add-header", new_header="A", new_value="1\nB: 2"), "rules[1].new_value"),
        (rule(kind="remove-header"), "rules[1].match_header"),
        (rule(kind="status", new_value="broken"), "rules[1].new_value"),
        (rule(kind="json", new_value=1), "rules[1].json_path is needed"),
        (rule(kind="json", json_path="a"), "rules[1].new_value"),
        (rule(kind="json", json_path="a", new_json="{"), "rules[1].new_json"),
        (rule(kind="json", json_path="$..a", new_value=1), "no filters"),
        (rule(kind="json", json_path="a[?@.b]", new_value=1), "no filters"),
        (rule(kind="json", json_path="a", new_value=1, match_value="b"), "no field match_value"),
        (rule(kind="body", json_path="a", new_value=""), "rules[1].json_path"),
        ({"mocks": [{"status": 500}]}, "mocks[0] needs from"),
        ({"mocks": [{"capture": "a.har", "status": 500}]}, "mocks[0] has no field status"),
        ({"mocks": [{"capture": "a.har", "folder": "../live"}]}, "mocks[0] has no field folder"),
        (mock(delay=5), "Did you mean delay_ms?"),
        (mock(delay_ms=-1), "mocks[0].delay_ms"),
        (mock(status=101), "mocks[0].status"),
        (mock(status=204, body="x"), "mocks[0].body"),
        (mock(times=0), "mocks[0].times"),
        (mock(method="GET, PUT"), "mocks[0].method"),
        (mock(abort=True, status=500), "mocks[0].abort"),
        (mock(headers="A: 1"), "mocks[0].headers must be an object"),
        (mock(headers={"A": "1\r\nB: 2"}), "mocks[0].headers.A must be one line"),
        (mock(headers={"A: 1\r\nB": "2"}), "no header name"),
        (mock(headers={"A": {"b": 1}}), "mocks[0].headers.A"),
        ({"passthrough_hosts": ["a.test/pay"]}, "passthrough_hosts[0] must be a host"),
    ],
)
def test_a_malformed_rule_names_its_field(on_charles, tmp_path, rules, named):
    refusal = on_charles.error("write_interception_rules", tmp_path / "rules.xml", **rules)
    assert refusal.startswith("InvalidParameter") and named in refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "rules",
    [
        {"mocks": [{"from": "/me", "body": {"env": "TOKEN\n@0123456789ab"}}]},
        {"mocks": [{"from": "/me", "headers": r'{"A": "Bearer\t@0123456789ab"}'}]},
        rule(kind="json", json_path="a", new_value={"env": "TOKEN\n@0123456789ab"}),
        {"mocks": [{"from": "/me", "body": {"@0123456789ab": 1}}]},
        rule(kind="json", json_path="a", new_value=[{"@0123456789ab": 1}]),
        rule(kind="json", json_path="a", new_json=r'"\u00400123456789ab"'),
    ],
)
def test_a_secret_in_a_key_or_after_an_escape_needs_a_host_too(rules):
    with pytest.raises(InvalidParameter, match="name a host"):
        rule_parser.parse(rules, Settings(), resolve=str)


def test_a_json_rule_takes_its_side_as_text():
    given = rule(kind="json", json_path="a", new_value=1, match_request="false")
    parsed = rule_parser.parse(given, Settings(), resolve=str).rewrite_sets[0].rules[-1]
    assert (parsed.match_request, parsed.match_response) == (False, True)
