"""Replays and their guards, against servers on loopback."""

from tests.net.echo_app import SEEN, captured, echoed
from tests.net.scripted_app import RECEIVED, redirect
from tests.support.files import entry, write_har


def test_nothing_is_sent_without_consent_or_without_the_body(capsift, tmp_path, origin):
    path = write_har(
        tmp_path,
        entry(origin),
        entry(origin, method="DELETE"),
        entry(origin, method="POST", headers={"Content-Length": "9"}),
    )
    assert "confirm=true" in capsift.error("replay_request", path, 0)
    assert "allow_mutating=true" in capsift.error("replay_request", path, 1, confirm=True)
    assert "allow_mutating" in capsift.error(
        "replay_request", path, 0, confirm=True, header_overrides={"X-HTTP-Method-Override": "DELETE"}
    )
    assert "was not captured" in capsift.error("replay_request", path, 2, confirm=True, allow_mutating=True)
    assert "line break" in capsift.error("replay_request", path, 0, confirm=True, header_overrides={"A": "1\r\nB: 2"})
    assert SEEN == []
    assert (
        echoed(capsift.replay_request(path, 2, confirm=True, allow_mutating=True, body_text="given"))["body"] == "given"
    )


def test_redirects_are_followed_only_on_request_and_only_on_the_same_server(capsift, tmp_path, origin):
    path = captured(tmp_path, f"{origin}/redirect?to=/next")
    assert capsift.replay_request(path, 0, confirm=True)["status"] == 302
    assert echoed(capsift.replay_request(path, 0, confirm=True, follow_redirects=True))["headers"]["cookie"] == "hop=1"
    elsewhere = {"to": origin.replace("127.0.0.1", "localhost") + "/other"}
    reply = capsift.replay_request(path, 0, confirm=True, follow_redirects=True, query_overrides=elsewhere)
    assert (reply["status"], "/other" in SEEN) == (302, False)


def test_a_secret_goes_only_where_the_capture_shows_it(capsift, tmp_path, origin):
    path = write_har(
        tmp_path,
        entry(origin, reply={"token": "ours-8f3kQ9"}),
        entry("https://bank.test/", reply={"token": "theirs-7d2jP8"}),
    )
    ours, theirs = (capsift.trace_value(path, value)["value"] for value in ("ours-8f3kQ9", "theirs-7d2jP8"))
    for override in (
        {"header_overrides": {"Authorization": f"Bearer {theirs}"}},
        {"query_overrides": {"a": [theirs]}},
        {"body_text": theirs},
        {"query_overrides": {theirs: "a"}},
    ):
        assert capsift.error("replay_request", path, 0, confirm=True, **override).startswith("PermissionDenied")
    assert SEEN == []
    reply = capsift.replay_request(path, 0, confirm=True, header_overrides={"Authorization": f"Bearer {ours}"})
    assert echoed(reply)["headers"]["authorization"] == f"Bearer {ours}"


def test_new_secrets_in_the_reply_are_masked(capsift, tmp_path, origin):
    path = captured(tmp_path, f"{origin}/login", reply={"token": "old-secret-1"})
    reply = capsift.replay_request(path, 0, confirm=True)
    assert "json:token" in [difference["where"] for difference in reply["compared"]["differences"]]
    assert "secret-1" not in str(reply)


def test_a_redirects_location_is_resolved_as_a_browser_would(capsift, tmp_path, port):
    origin = f"http://app.test:{port}"
    path = write_har(tmp_path, entry(origin + redirect("/", f"{origin}/a/../b")))
    reply = capsift.replay_request(path, 0, confirm=True, follow_redirects=True)
    assert (RECEIVED[1]["path"], reply["url"]) == ("/b", f"{origin}/b")
