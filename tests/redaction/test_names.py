import pytest

from capsift.redaction.names import suspicion_of
from capsift.redaction.signs import MAY_HOLD_SECRET


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "newPassword",
        "user[password_confirmation]",
        "csrfmiddlewaretoken",
        "X-Api-Key",
        "session_id",
        "code",
        "otp",
    ],
)
@pytest.mark.parametrize("template", ['{{"{}": "v"}}', "a=1&{}=v", '<input name="{}" value="v">', "<{}>v", '\\"{}\\":'])
def test_the_quick_scan_passes_every_secret_name(name, template):
    assert suspicion_of(name)
    assert MAY_HOLD_SECRET.search(template.format(name).encode())
