"""Changes to a replayed request."""

import json

import pytest

from capsift.errors import InvalidParameter
from capsift.model import Body, BodyState, Exchange, Message
from capsift.net.replay_overrides import Overrides, changed_request
from tests.net.echo_app import captured, echoed
from tests.support.servers import closed_port


@pytest.mark.parametrize(("version", "spoken"), [("HTTP/1.1", "1.1"), ("h2", "2")])
def test_overrides_are_applied_and_nothing_is_added(capsift, tmp_path, origin, version, spoken):
    headers = {":method": "POST", "X-Old": "1", "X-Kept": "2", "Content-Length": "30"}
    path = captured(
        tmp_path, f"{origin}/e?a=%7e1&b=2&c=3", version, headers=headers, send={"items": [{"id": 1}], "x": 0}
    )
    overrides = {
        "query_overrides": {"b": "x y", "c": None},
        "header_overrides": {"x-old": None, "X-New": 5},
        "json_overrides": {"items[0].id": 2, "x": None},
    }
    reply = capsift.replay_request(path, 0, confirm=True, allow_mutating=True, **overrides)
    echo = echoed(reply)
    assert (echo["version"], echo["query"], json.loads(echo["body"])) == (
        spoken,
        "a=%7e1&b=x%20y",
        {"items": [{"id": 2}]},
    )
    assert set(echo["headers"]) == {"host", "x-kept", "x-new", "content-type", "content-length"}
    assert (reply["compared"]["same_status"], reply["compared"]["same_body"]) == (True, False)


def test_the_host_cannot_be_overridden_nor_a_proxy_variable_obeyed(capsift, tmp_path, origin, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{closed_port()}")
    reply = capsift.replay_request(captured(tmp_path, origin), 0, confirm=True, header_overrides={"Host": "other.test"})
    assert f"http://{echoed(reply)['headers']['host']}" == origin
    assert "ignored" in reply["coverage"][0]


def with_json_overrides(changes):
    request = Message(body=Body(b'{"$set":{"a":1}}', BodyState.WHOLE), content_type="application/json")
    changed = changed_request(Exchange("POST", "http://a.test/", request), Overrides(json=changes))
    return json.loads(changed.request.body.data)


@pytest.mark.parametrize(
    ("changes", "sent"),
    [
        ({"$set.a": 2}, {"$set": {"a": 2}}),
        ({"json:$set.a": 2}, {"$set": {"a": 2}}),
        ({"$.$set.a": 2}, {"$set": {"a": 2}}),
        ({"$top": 5}, {"$set": {"a": 1}, "$top": 5}),
        ({"user.id": 7}, {"$set": {"a": 1}, "user": {"id": 7}}),
        ({"user.token": None}, {"$set": {"a": 1}}),
    ],
)
def test_a_json_override_changes_only_the_field_that_it_names(changes, sent):
    assert with_json_overrides(changes) == sent


@pytest.mark.parametrize("path", ["items[0].id", "items[0]", "items[*].id", "$['$set'].a"])
def test_a_json_override_makes_no_key_of_what_is_in_brackets(path):
    with pytest.raises(InvalidParameter, match="no place"):
        with_json_overrides({path: 2})


@pytest.mark.parametrize("overrides", [Overrides(json={"a": 1}), Overrides(body='{"a":1}')])
def test_a_post_without_a_body_can_be_given_json(overrides):
    request = changed_request(Exchange("POST", "http://a.test/"), overrides).request
    assert (request.body.data, request.header("content-type")) == (b'{"a":1}', "application/json")
