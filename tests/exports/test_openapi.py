import json

import pytest
from openapi_spec_validator import validate

from tests.support import lab
from tests.support.files import SESSION_HAR, corpus, entry, truth, write_har


def test_openapi_has_parameters_schemas_and_auth_and_no_secret(shared, tmp_path):
    shared.export_session(SESSION_HAR, tmp_path / "api.json", "openapi")
    document = json.loads(text := (tmp_path / "api.json").read_text())
    validate(document)
    profile = document["paths"]["/v1/users/{userId}/profile"]["get"]
    assert profile["parameters"] == [{"name": "userId", "in": "path", "required": True, "schema": {"type": "string"}}]
    assert profile["responses"]["200"]["content"]["application/json"]["schema"]["properties"]["email"] == {
        "type": "string"
    }
    assert (profile["security"], profile["servers"]) == ([{"bearerAuth": []}], [{"url": "https://api.shop.test"}])
    assert document["components"]["securitySchemes"]["bearerAuth"]["bearerFormat"] == "JWT"
    assert lab.leaks(text, truth()) == []


@pytest.mark.parametrize(
    "name", ["chrome-all-status-methods", "chromehar-params-only", "firefox146-google", "k6-requests-only"]
)
def test_openapi_from_real_captures_is_valid(shared, tmp_path, name):
    assert shared.export_session(corpus(f"har/{name}.har"), tmp_path / "api.json", "openapi")["paths"]
    validate(json.loads((tmp_path / "api.json").read_text()))


def described(capsift, tmp_path, *entries):
    capsift.export_session(write_har(tmp_path, *entries), tmp_path / "api.json", "openapi")
    document = json.loads((tmp_path / "api.json").read_text())
    validate(document)
    return document


def test_operations_of_one_path_are_described_apart(capsift, tmp_path):
    calls = [entry("https://app.test/rpc", send={"jsonrpc": "2.0", "method": name}) for name in ("a.get", "a.set")]
    routed = [entry(f"https://app.test/index.php?route={route}", reply={}) for route in ("/a", "/b&tag=1&tag=2")]
    paths = described(capsift, tmp_path, *calls, *routed)["paths"]
    assert list(paths) == ["/index.php#route=/a", "/index.php#route=/b", "/rpc#a.get", "/rpc#a.set"]
    assert paths["/index.php#route=/b"]["get"]["parameters"] == [
        {"name": "route", "in": "query", "required": True, "schema": {"type": "string", "enum": ["/b"]}},
        {"name": "tag", "in": "query", "required": False, "schema": {"type": "array", "items": {"type": "integer"}}},
    ]
    body = paths["/rpc#a.set"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert body["properties"]["method"]["enum"] == ["a.set"]


def test_the_auth_is_the_session_and_not_the_csrf_token(capsift, tmp_path):
    session, guard, form_token = "k3Jx9QpLw7Zr2VbN8mTc", "Hs82LqPz0XwE5nRt7YvB", "Zp4Wq9Lm2Xc7Vb5Nk8Rt"
    cookies = [("Set-Cookie", f"biscuit={session}; HttpOnly"), ("Set-Cookie", f"XSRF-TOKEN={guard}")]
    document = described(
        capsift,
        tmp_path,
        entry(
            "https://app.test/",
            reply=f'<input type="hidden" name="token" value="{form_token}">',
            reply_type="text/html",
        ),
        entry("https://app.test/enter", send="a=1", reply_headers=cookies),
        entry(
            f"https://app.test/api/notes?token={form_token}",
            headers={"Cookie": f"XSRF-TOKEN={guard}; biscuit={session}; lang=en", "X-XSRF-Token": guard},
        ),
    )
    notes = document["paths"]["/api/notes"]["get"]
    assert notes["security"] == [{"cookie_biscuit": []}]
    assert [parameter["name"] for parameter in notes["parameters"]] == ["token", "x-xsrf-token"]
