import json

import pytest
from openapi_spec_validator import validate

from tests.support import lab
from tests.support.files import SESSION_HAR, corpus, truth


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
