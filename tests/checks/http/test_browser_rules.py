"""The rules of browsers for cookies and for requests across origins."""

import pytest

from capsift.checks.http import exposed_secrets
from tests.support.files import entry, write_har

API = "https://app.example.com/api"
ORIGIN = "https://web.example.com"
SID = "sid=8f3kQ9zLmN2p"
FRAME = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "iframe"}


@pytest.mark.parametrize(
    ("cookie", "headers", "reason"),
    [
        (f"__Host-{SID}; Secure; Path=/; Domain=example.com", {}, "__Host- forbids Domain"),
        (f"__Host-{SID}; Secure", {}, "requires Secure and Path=/"),
        (f"__Secure-{SID}", {}, "__Secure- requires Secure"),
        (f"{SID}; Domain=com", {}, "public suffix"),
        (SID + "a" * 4096, {}, "limit of 4096"),
        (SID, FRAME, "SameSite=Lax, and the request is for a cross-site frame"),
        (SID, {**FRAME, "Sec-Fetch-Dest": "document"}, "no cookie rule forbids it"),
        (f"{SID}; Secure; SameSite=None; Partitioned", FRAME, "Partitioned"),
        (f"{SID}; Secure; SameSite=None", {**FRAME, "Sec-Fetch-Storage-Access": "none"}, "third-party cookies"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_why_a_cookie_was_not_sent(diagnosed, cookie, headers, reason):
    setter = entry(f"{API}/start", reply_headers={"Set-Cookie": f"{cookie}; HttpOnly"})
    assert reason in diagnosed(setter, entry(f"{API}/me", status=401, headers=headers))["cookie_not_sent"].summary


def test_a_cookie_is_told_from_its_namesake_at_another_path(diagnosed):
    cookies = [("Set-Cookie", f"{SID}; Path=/admin"), ("Set-Cookie", "sid=; Path=/old; Max-Age=0")]
    found = diagnosed(entry(API, reply_headers=cookies), entry(f"{API}/me", status=401))
    assert 'its Path is "/admin"' in found["cookie_not_sent"].summary


def test_a_403_of_another_host_is_not_blamed_on_a_cookie(diagnosed):
    setter = entry(API, reply_headers={"Set-Cookie": f"{SID}; Path=/; Secure; HttpOnly"})
    assert list(diagnosed(setter, entry("https://logs.example.com/", status=403))) == ["failed_requests"]


@pytest.mark.parametrize(
    ("location", "is_login"),
    [("/users/sign_in", True), ("/userlogin.php", True), ("/catalog-index", False), ("/designing", False)],
)
def test_a_redirect_to_a_login_page_asks_for_the_cookie(diagnosed, location, is_login):
    setter = entry(f"{API}/start", reply_headers={"Set-Cookie": f"{SID}; Path=/api; Secure; HttpOnly"})
    redirect = entry("https://app.example.com/", status=302, reply_headers={"Location": location})
    assert ("cookie_not_sent" in diagnosed(setter, redirect)) == is_login


def allowing(**allowed):
    return {f"Access-Control-Allow-{name}": value for name, value in allowed.items()}


@pytest.mark.parametrize(
    ("cookies", "allowed", "is_blocked"),
    [
        ({}, allowing(Origin="*"), False),
        ({"Cookie": SID}, allowing(Origin="*", Credentials="true"), True),
        ({"Cookie": SID}, allowing(Origin=ORIGIN), True),
        ({"Cookie": SID}, allowing(Origin=ORIGIN, Credentials="true"), False),
    ],
)
def test_cors_with_credentials(diagnosed, cookies, allowed, is_blocked):
    call = entry(API, headers={"Origin": ORIGIN, "Sec-Fetch-Mode": "cors", **cookies}, reply_headers=allowed)
    assert ("cors_blocked" in diagnosed(call)) == is_blocked


def preflight(method, allowed_methods):
    asked = {"Origin": ORIGIN, "Access-Control-Request-Method": method}
    allowed = allowing(Origin=ORIGIN, Credentials="true", Methods=allowed_methods)
    return entry(API, method="OPTIONS", status=204, headers=asked, reply_headers=allowed)


def test_the_methods_of_a_preflight(diagnosed):
    assert "case-sensitive" in diagnosed(preflight("patch", "PATCH"))["cors_preflight"].summary
    assert diagnosed(preflight("PUT", "*")) == {}
    held_back = entry(API, method="PUT", status=0, headers={"Cookie": SID})
    assert "cors_preflight" in diagnosed(preflight("PUT", "*"), held_back)


def test_the_cookies_of_another_method_do_not_fail_a_preflight(diagnosed):
    cancelled = entry(API, method="GET", status=0, headers={"Cookie": SID})
    assert "cors_preflight" not in diagnosed(preflight("PUT", "*"), cancelled)


def test_one_key_for_two_services_of_a_vendor(diagnosed):
    key = "8f3kQ9zLmN2p7d2jP8yKlM1o"
    first = entry("https://one.herokuapp.com/", headers={"X-Api-Key": key})
    assert "secret_to_third_party" not in diagnosed(first, entry(f"https://two.herokuapp.com/?key={key}"))
    assert "secret_to_third_party" in diagnosed(first, entry(f"https://two.herokuapp.com/?seen={key}"))
    assert "secret_to_third_party" in diagnosed(first, entry(f"https://example.com/?key={key}"))


def test_the_cookie_map_shows_a_refusal(capsift, tmp_path):
    setter = entry(API, reply_headers={"Set-Cookie": f"__Host-{SID}; Secure; Path=/; Domain=example.com"})
    (cookie,) = capsift.cookie_map(write_har(tmp_path, setter))["cookies"]
    assert [event["event"] for event in cookie["events"]] == ["reject"]


def test_many_denials_before_the_login_do_not_hide_an_unsent_cookie(diagnosed):
    other_site = entry("https://other.test/", reply_headers={"Set-Cookie": f"{SID}; HttpOnly"})
    polls = [other_site, *[entry(f"{API}/me", status=401)] * 101]
    setter = entry(API, reply_headers={"Set-Cookie": f"{SID}; Path=/admin"})
    assert "cookie_not_sent" in diagnosed(*polls, setter, entry(f"{API}/orders", status=401))


def test_more_credentials_than_are_traced_are_named_beside_the_leaks_of_the_others(capsift, tmp_path, monkeypatch):
    monkeypatch.setattr(exposed_secrets, "_MAX_TRACED", 1)
    calls = [entry(API, headers={"X-Api-Key": f"8f3kQ9zLmN2p7d2jP8yKlM1{last}"}) for last in "ab"]
    leak = entry("https://metrics.test/?seen=8f3kQ9zLmN2p7d2jP8yKlM1a")
    reply = capsift.diagnose(write_har(tmp_path, *calls, leak))
    assert "secret_to_third_party" in [finding["kind"] for finding in reply["findings"]]
    assert "first 1 of 2 credentials" in str(reply["not_checked"])
