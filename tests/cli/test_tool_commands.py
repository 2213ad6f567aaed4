"""How a command's flags become a tool's arguments."""

import pytest

from capsift import tools
from capsift.cli.tool_commands import _flag_value
from capsift.errors import InvalidParameter
from capsift.proxy import rule_parser
from capsift.settings import Settings


def rules_from_flag(group, text):
    parameter = tools.all_tools()["write_interception_rules"].parameters[group]
    return rule_parser.parse({group: parameter.convert(_flag_value(parameter, (text,)))}, Settings(), resolve=str)


@pytest.mark.parametrize("headers", ['{"Version": 1.10}', r'"{\"Version\": 1.10}"'])
def test_a_mock_keeps_the_digits_of_its_decimals(headers):
    body = '{"price": 1.10, "rate": 0.1234567890123456789}'
    text = f'{{"from": "a.test", "body": {body}, "headers": {headers}, "delay_ms": 1e3}}'
    (mock,) = rules_from_flag("mocks", text).mocks
    assert (mock.body, mock.headers[0], mock.delay_ms) == (body, ("Version", "1.10"), 1000)


@pytest.mark.parametrize("value", ['"new_value": 1.10', '"new_json": "1.10"'])
def test_a_json_rewrite_keeps_the_digits_of_its_decimal(value):
    text = f'{{"name": "price", "rules": [{{"kind": "json", "json_path": "price", {value}}}]}}'
    (rewrite_set,) = rules_from_flag("rewrite_sets", text).rewrite_sets
    assert rewrite_set.rules[0].new_value == "1.10"


def test_nan_is_no_json_value():
    with pytest.raises(InvalidParameter, match="body is not a JSON value"):
        rules_from_flag("mocks", '{"from": "a.test", "body": [NaN]}')
