import json
from urllib.parse import quote

import pytest

from capsift.content import rpc_calls
from capsift.model import Body, Exchange, Message
from tests.support.client import rows
from tests.support.files import entry, write_har


def test_endpoints_fold_ids_and_name_operations(capsift, tmp_path):
    failing = entry(
        "https://a.test/graphql", send={"query": "mutation Pay { pay }"}, reply={"errors": [{"message": "no"}]}
    )
    ids = ["42", "3e2434e3-7af0-47bc-88d6-af57da711448", "u_Jvo7clXJ5pgL"]
    path = write_har(
        tmp_path, *(entry(f"https://a.test/v1/oauth2/{id_}/getUserInfo") for id_ in ids), failing, name="b.har"
    )
    assert [(row["endpoint"], row["requests"], row["errors"]) for row in rows(capsift.list_endpoints(path))] == [
        ("GET a.test/v1/oauth2/{id}/getUserInfo", 3, 0),
        ("POST a.test/graphql mutation Pay", 1, 1),
    ]


@pytest.mark.parametrize(
    ("query", "name", "expected"),
    [
        ("fragment F on Order { id } mutation Pay($id: ID) { pay { ...F } }", "Pay", "mutation Pay"),
        ("fragment F on Order { id } mutation Pay { pay { ...F } }", None, "mutation Pay"),
        ("query Cart { cart } mutation Pay { pay }", "Pay", "mutation Pay"),
        ("query Cart { cart } mutation Pay { pay }", "Cart", "query Cart"),
        ("mutation { pay }", "Checkout", "mutation Checkout"),
        ("{ cart { id } }", None, "query cart"),
    ],
)
def test_graphql_is_named_after_the_operation_that_runs(query, name, expected):
    request = Message(body=Body(json.dumps({"query": query, "operationName": name}).encode()))
    assert rpc_calls.operation(Exchange("POST", "https://a.test/graphql", request)) == expected


@pytest.mark.parametrize("selector", ['{job="api"}', '{job != "api"}', "{ span.http.status_code = 500 }"])
def test_a_selector_of_metrics_or_logs_is_not_graphql(selector):
    assert rpc_calls.operation(Exchange("GET", f"https://a.test/api/v1/query?query={quote(selector)}")) == ""
