"""`extract_credentials`, the `cleartext_login` threat and `diagnose` agree on how a form login ended."""

import pytest

from tests.support.wire import Wire, request, response

pytestmark = pytest.mark.tshark

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
HTML = {"Content-Type": "text/html"}
LOGIN_FORM = b'<form method="post" action="/"><input name="user"><input type="password" name="password"></form>'
REJECTION = b'<p class="error">Access denied.</p>' + LOGIN_FORM
CONSENT = b'<style>input[type=password] {}</style><form method="post" action="/consent"><button>Allow</button></form>'


def login_capture(tmp_path, cookie, landing, *later_requests):
    """A login that is redirected to `/start`, whatever the password."""
    wire = Wire()
    connection = wire.tcp()
    connection.client(request("/")).server(response(LOGIN_FORM, headers=HTML))
    redirect = response(status=302, headers={"Location": "/start", **cookie})
    connection.client(request("/", b"user=ann&password=plumtree7", headers=FORM)).server(redirect)
    connection.client(request("/start")).server(response(landing, headers=HTML))
    for later in later_requests:
        connection.client(later).server(response(b"done"))
    return wire.write(tmp_path / "login.pcap")


def outcomes(capsift, capture):
    (credential,) = capsift.extract_credentials(capture)["credentials"]
    (threat,) = capsift.detect_threats(capture, checks=["cleartext_login"])["findings"]
    kinds = [finding["kind"] for finding in capsift.diagnose(capture)["findings"]]
    return credential["outcome"], threat["summary"].rpartition("; ")[2], "login_rejected" in kinds


def test_a_cookie_that_carries_the_error_to_the_form_is_no_success(capsift, tmp_path):
    capture = login_capture(tmp_path, {"Set-Cookie": "flash=denied"}, REJECTION)
    assert outcomes(capsift, capture) == ("failed", "the login failed.", True)


def test_a_next_step_that_only_mentions_a_password_box_is_no_failure(capsift, tmp_path):
    capture = login_capture(tmp_path, {}, CONSENT, request("/consent", b"allow=1", headers=FORM))
    assert outcomes(capsift, capture) == ("succeeded", "the login succeeded.", False)


def test_past_the_limit_on_exchanges_the_threat_is_reported_without_an_outcome(capsift, tmp_path):
    capture = login_capture(tmp_path, {"Set-Cookie": "flash=denied"}, REJECTION)
    (threat,) = capsift.with_settings(max_entries=2).detect_threats(capture, checks=["cleartext_login"])["findings"]
    assert threat["summary"].endswith("by HTTP on port 80, once.")
