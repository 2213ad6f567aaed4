import json

import pytest

from capsift.content import error_envelopes


@pytest.mark.parametrize("indent", [None, 2], ids=["compact", "indented"])
@pytest.mark.parametrize(
    ("envelope", "error"),
    [
        ({"status": "fail", "info": {"msg": "denied"}}, "denied"),
        ({"errcode": 40001, "errmsg": "bad token", "detail": {"field": 1}}, "bad token"),
        ({"status": "failed", "job": {"msg": "denied"}}, ""),
        ({"error": {"code": "OK"}}, ""),
        ({"errors": True, "message": "gone"}, "gone"),
        ({"errors": 3, "message": "checked"}, ""),
        ({"error": {"code": "000", "message": "fine"}}, ""),
        ({"error": {"message": "gone"}}, "gone"),
        ({"ERROR": {"MESSAGE": "gone"}}, "gone"),
    ],
)
def test_a_failure_is_read_alike_in_any_layout(envelope, error, indent):
    body = json.dumps(envelope, indent=indent, separators=(",", ":")).encode()
    assert error_envelopes.read(body).error == error
