"""The cookies that are sent along redirects."""

import pytest

from tests.net.echo_app import captured, echoed
from tests.net.scripted_app import RECEIVED, redirect
from tests.support.files import entry, write_har


def test_a_cookie_that_a_redirect_deletes_is_not_sent_on(capsift, tmp_path, origin):
    path = captured(tmp_path, f"{origin}/logout", headers={"Cookie": "sid=1; theme=dark"})
    reply = capsift.replay_request(path, 0, confirm=True, follow_redirects=True)
    assert echoed(reply)["headers"]["cookie"] == "theme=dark"


@pytest.mark.parametrize(
    ("captured", "cookies", "target", "expected"),
    [
        ("", ["a=1; Path=/admin", "b=2; Path=/shop"], "/shop/cart", "b=2"),
        ("", ["a=1; Path=/shop", "b=2; Path=/"], "/shopping", "b=2"),
        ("", ["a=1", "b=2; Path=/"], "/home", "b=2"),
        ("", ["a=1"], "/auth/next", "a=1"),
        ("", ["a=1; Path=/; Domain=other.test", "b=2; Path=/; Domain=.app.test"], "/", "b=2"),
        ("", ["a=1; Path=/; Secure", "b=2; Path=/"], "/", "b=2"),
        ("", ["a=1; Path=/; Expires=Thu, 01 Jan 1998 00:00:00 GMT", "b=2; Path=/; Max-Age=600"], "/", "b=2"),
        ("", ["a=wide; Path=/", "a=narrow; Path=/shop"], "/shop", "a=narrow; a=wide"),
        ("sid=old", ["sid=new; Path=/"], "/", "sid=new"),
        ("sid=old", ["sid=; Path=/admin; Max-Age=0"], "/", "sid=old"),
        ("sid=old", ["sid=new; Path=/; Domain=other.test"], "/", "sid=old"),
        ("a=1; a=2; bare", [], "/", "a=1; a=2; bare"),
    ],
)
def test_a_redirects_cookies_obey_their_attributes(capsift, tmp_path, port, captured, cookies, target, expected):
    url = f"http://www.app.test:{port}" + redirect("/auth/login", target, *cookies)
    path = write_har(tmp_path, entry(url, headers={"Cookie": captured}))
    capsift.replay_request(path, 0, confirm=True, follow_redirects=True)
    assert RECEIVED[1:] == [{"path": target, "cookie": expected}]


def test_a_cookie_waits_for_the_hop_that_its_path_covers(capsift, tmp_path, port):
    url = f"http://app.test:{port}" + redirect("/", redirect("/between", "/shop"), "a=1; Path=/shop")
    capsift.replay_request(write_har(tmp_path, entry(url)), 0, confirm=True, follow_redirects=True)
    assert [hop["cookie"] for hop in RECEIVED] == ["", "", "a=1"]


def test_a_captured_cookie_keeps_the_path_that_the_capture_shows(capsift, tmp_path, port):
    origin = f"http://app.test:{port}"
    path = write_har(
        tmp_path,
        entry(origin, reply_headers={"Set-Cookie": "step=1; Path=/auth"}, at=0),
        entry(origin + redirect("/auth/login", "/home"), headers={"Cookie": "step=1; theme=dark"}, at=1),
    )
    capsift.replay_request(path, 1, confirm=True, follow_redirects=True)
    assert [hop["cookie"] for hop in RECEIVED] == ["step=1; theme=dark", "theme=dark"]
