"""Logins and forms are judged by what follows them."""

import pytest

from tests.support.files import entry
from tests.support.form_entries import HOME, LOGIN, NEW_COOKIE, NOTE, SITE, attempt, note, page, redirected


def api_login(reply, **details):
    return entry(SITE + "/api/login", send={"user": "ada", "password": "Lemon-43-tree"}, reply=reply, **details)


REJECTED = {
    "a new cookie, and the form again": (
        [redirected("/"), page("/", '<div class="alert"><button>x</button> Falsche Angaben</div>' + LOGIN)],
        'says "Falsche Angaben"',
    ),
    "an unmarked message": ([attempt("<p>Nie tym razem</p>" + LOGIN)], 'says "Nie tym razem"'),
    "a hidden error before the real one": (
        [attempt('<p class="error" hidden>Caps Lock</p><p class="error">No <b>such</b> user</p>' + LOGIN)],
        'says "No such user"',
    ),
    "a hidden error in one box with the real one": (
        [attempt('<div class="errors"><p hidden>Caps Lock</p><p>No <b>such</b> user</p></div>' + LOGIN)],
        'says "No such user"',
    ),
    "an error page": ([attempt('<p class="error">Go away</p>', reply_headers=NEW_COOKIE)], 'says "Go away"'),
    "a status": ([attempt(LOGIN, status=403)], "refused"),
    "a reload": ([attempt("<script>location='/'</script>"), page("/", LOGIN)], "asked for the password again"),
    "an error in the address": ([redirected("/ui?error=1"), page("/ui?error=1", "<div></div>")], "sent back"),
    "an envelope": ([api_login({"code": 401, "msg": "密码错误"})], "密码错误"),
    "a recorder's note": ([api_login({"error": "No entry"}, status=400, _error="Client left")], 'says "No entry"'),
    "refused calls": ([api_login({}), entry(SITE + "/api/me", status=401)], "calls after it were refused"),
    "a deleted cookie": (
        [
            api_login({}, reply_headers={"Set-Cookie": "rememberMe=deleteMe; Max-Age=0"}),
            entry(SITE + "/api/me", status=401),
        ],
        "calls after it were refused",
    ),
    "a key": ([entry(SITE + "/api/login", send={"secretKey": "Lemon-43-tree"}, status=401)], "refused"),
    "a prompt": (
        [
            page(
                "/admin", "", status=401, headers={"Accept": "text/html"}, reply_headers={"WWW-Authenticate": "Basic x"}
            )
        ],
        "prompt",
    ),
    "NTLM's prompt": (
        [page("/admin", "", status=401, headers={"Accept": "text/html"}, reply_headers={"WWW-Authenticate": "NTLM"})],
        "prompt",
    ),
    "a marked label": ([attempt('<b class="invalid">Word</b><p class="msg">Not<br>so</p>' + LOGIN)], 'says "Not so"'),
    "a header": ([entry(SITE + "/dav", status=401, headers={"Authorization": "Basic YWRhOmxlbW9u"})], "Authorization"),
}
ACCEPTED = {
    "a home page": [redirected("/home"), page("/home", HOME)],
    "an empty error": [redirected("/home?error="), page("/home?error=", HOME)],
    "an error box whose text is hidden": [attempt('<div class="errors"><p hidden>Could not save</p></div>' + HOME)],
    "the same session id": [attempt(HOME)],
    "consent": [
        redirected("/ok"),
        page("/ok", '<style>input[type=password] {}</style><form method="post"><button>Allow</button></form>'),
    ],
    "a second factor": [attempt('<form method="post"><input type="password" name="code"></form>')],
    "a logout": [redirected("/home"), page("/home", HOME), page("/logout", LOGIN)],
    "a form on every page": [attempt(LOGIN + NOTE), note(LOGIN)],
    "a token": [api_login({"t": "8f3kQ9zLmN2p7d2jP8yKlM1o"})],
    "a cookie that is not sent back": [api_login({}, reply_headers=NEW_COOKIE), entry(SITE + "/api/me", status=401)],
    "a challenge": [
        entry(SITE + "/dav", status=401, headers={"Authorization": "NTLM TlRMTVNTUAABAAAA"}),
        entry(SITE + "/dav", headers={"Authorization": "NTLM TlRMTVNTUAADAAAA"}),
    ],
}


@pytest.mark.parametrize("sign", REJECTED)
def test_a_rejected_login(diagnosed, sign):
    entries, words = REJECTED[sign]
    finding = diagnosed(page("/", LOGIN), *entries)["login_rejected"]
    assert (finding.severity, finding.evidence.indexes[0]) == ("high", 1)
    assert words in finding.summary


@pytest.mark.parametrize("sign", ACCEPTED)
def test_an_accepted_login(diagnosed, sign):
    assert "login_rejected" not in diagnosed(page("/", LOGIN), *ACCEPTED[sign])


def test_a_login_that_earns_nothing_and_leads_nowhere_is_only_possibly_rejected(diagnosed):
    finding = diagnosed(page("/", LOGIN), attempt("<p>Nej.</p>"))["login_rejected"]
    assert (finding.severity, finding.confidence) == ("medium", "possible")


def test_credentials_that_a_public_call_ignored_were_not_accepted(diagnosed):
    public = entry(SITE + "/api/version", headers={"Authorization": "Basic Og=="})
    refused = entry(SITE + "/api/me", status=401, headers={"Authorization": "Basic YWRhOmxlbW9u"})
    assert "login_rejected" in diagnosed(public, refused)
    assert "login_rejected" not in diagnosed(entry(SITE, headers={"Authorization": "Basic YWRhOmxlbW9u"}), refused)


def test_a_typing_mistake_that_is_corrected_is_low(diagnosed):
    found = diagnosed(page("/", LOGIN), attempt(LOGIN), redirected("/home"), page("/home", HOME))
    assert found["login_rejected"].severity == "low"


def test_a_form_that_comes_back_with_an_error(diagnosed):
    refused = note('<ul class="errorlist"><li>The title is taken.</li></ul>' + NOTE)
    finding = diagnosed(page("/new", NOTE), refused, refused)["form_rejected"]
    assert finding.severity == "high"
    assert 'says "The title is taken.". It failed 2 times.' in finding.summary
    assert diagnosed(page("/new", NOTE), refused, note("<p>Saved</p>"))["form_rejected"].severity == "low"


def test_an_error_that_one_host_always_shows_is_still_new_at_another(diagnosed):
    with_error = '<p class="error">This field is required.</p>' + NOTE
    elsewhere = [page("/new", with_error), note(with_error)]
    for made in elsewhere:
        made["request"]["url"] = made["request"]["url"].replace(SITE, "https://other.example")
    assert "form_rejected" in diagnosed(*elsewhere, page("/new", NOTE), note(with_error))


def test_a_form_that_leads_to_the_login_page(diagnosed):
    lost = note(status=302, reply_headers={"Location": "/?next=%2Fnotes"})
    found = diagnosed(page("/new", NOTE), lost, page("/?next=%2Fnotes", LOGIN))
    assert "led to the login page" in found["form_rejected"].summary


@pytest.mark.parametrize("answer", ["", '<p class="alert alert-success">Saved</p>'])
def test_a_form_that_comes_back_without_a_new_error(diagnosed, answer):
    banner = '<p class="error">The licence has run out</p>'
    assert diagnosed(page("/new", banner + NOTE), note(banner + answer + NOTE)) == {}


@pytest.mark.parametrize(("code", "is_rejected"), [("AccessDenied", False), ("SignatureDoesNotMatch", True)])
def test_a_key_that_may_only_read_is_no_rejected_login(diagnosed, code, is_rejected):
    signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=A/b, SignedHeaders=host, Signature=5d41402abc4b2a76"}
    error = {"reply": f"<Error><Code>{code}</Code></Error>", "reply_type": "application/xml"}
    missing = entry(SITE + "/box/a", method="HEAD", status=404, headers=signed)
    refused = entry(SITE + "/box", method="PUT", status=403, headers=signed, **error)
    assert ("login_rejected" in diagnosed(missing, refused)) == is_rejected
