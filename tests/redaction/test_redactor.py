import base64
import html
import json
import random
import re
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.redaction.names import MAY_HOLD_SECRET, suspicion_of
from capsift.redaction.redactor import Redactor
from capsift.settings import Settings
from tests.support.files import entry, write_har

SPELLINGS = {
    "url": lambda text: quote(text, safe=""),
    "form": quote_plus,
    "json": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "html": html.escape,
    "entities": lambda text: "".join(f"&#{ord(c)};" for c in text),
    "base64": lambda text: base64.b64encode(f"me:{text};".encode()).decode(),
    "base64url": lambda text: base64.urlsafe_b64encode(f"a {text}".encode()).decode().rstrip("="),
    "hex": lambda text: text.encode().hex(),
}
SECRETS = st.text(string.ascii_letters + string.digits + "+/=_-é中", min_size=8, max_size=40)


def masker_of(*secrets):
    redactor = Redactor(b"key", Settings())
    redactor.know(secrets)
    return redactor


@given(SECRETS, st.lists(st.sampled_from(sorted(set(SPELLINGS) - {"hex"})), max_size=2), st.booleans())
def test_a_secret_is_masked_in_every_spelling(secret, spellings, as_hex):
    text = SPELLINGS["hex"](secret) if as_hex else secret
    for name in spellings[: 1 if as_hex else 2] if not as_hex else ():
        text = SPELLINGS[name](text)
    masked = masker_of(secret).text(f"before {text} after", by_entropy=False)
    assert re.fullmatch(r"before <REDACTED len=\d+ id=\w{12}> after", masked)


@given(SECRETS, st.integers(0, 60), st.integers(1, 30))
def test_no_cut_shows_part_of_a_secret(secret, start, size):
    shown = masker_of(secret).excerpt(f"{'.' * 20}{secret}{'.' * 20}", start, start + size)
    assert re.fullmatch(r"\.*(<REDACTED len=\d+ id=\w{12}>)?\.*", shown)


@given(st.text())
def test_masking_twice_changes_nothing(text):
    redactor = masker_of("abc", "12")
    once = redactor.text(text + " abc")
    assert redactor.text(once) == once


@pytest.mark.parametrize(("alphabet", "length"), [(string.ascii_letters + string.digits, 32), ("0123456789abcdef", 32)])
def test_random_tokens_are_masked_without_a_name(alphabet, length):
    rng, redactor = random.Random(1), masker_of()
    tokens = ["".join(rng.choices(alphabet, k=length)) for _ in range(500)]
    assert sum(token in redactor.text(f"https://a.test/files/{token}/view") for token in tokens) <= 1


@pytest.mark.parametrize(
    "text",
    [
        "https://api.shop.test/v1/customer-accounts/preferences/notification_settings?sortOrder=createdAtDescending",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) HeadlessChrome/120.0.6099.28",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        "order-3e2434e3-7af0-47bc-88d6-af57da711448",
        "AbstractSingletonProxyFactoryBean.getObjectForBeanInstance",
        "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "/static/reports/2024-01-15/quarterly_summary_v2.pdf",
        "Thu, 31 Dec 2026 04:27:17 GMT",
    ],
)
def test_ordinary_text_stays_readable(text):
    assert masker_of().text(text) == text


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


def test_place_decides_and_the_value_is_then_masked_everywhere(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry("https://a.test/log?note=ab1", reply="said opensesame and tok-9f8e7d and 4821"),
        entry(
            send={"user": "ann", "password": "ab1", "pin": 4821},
            headers={"Cookie": "lang=en; n=1; on=true; s=opensesame"},
        ),
        entry(
            reply={
                "code": 200,
                "state": "processing",
                "token_type": "Bearer",
                "password": "Enter your password",
                "token": "tok-9f8e7d",
            }
        ),
    )
    first, login, reply = (capsift.get_request(path, index) for index in range(3))
    assert (
        re.sub(r"<RED.*?>", "*", first["url"] + " " + first["response"]["body"]["text"])
        == "https://a.test/log?note=* said * and * and *"
    )
    assert [key for key, value in login["request"]["body"]["content"].items() if "REDACTED" in value] == [
        "password",
        "pin",
    ]
    assert [key for key, value in login["request"]["cookies"].items() if "REDACTED" in value] == ["s"]
    assert [key for key, value in reply["response"]["body"]["content"].items() if "REDACTED" in str(value)] == ["token"]


def test_signed_urls_and_private_keys_inside_bodies(capsift, tmp_path):
    key = "-----BEGIN PRIVATE KEY-----\nMIIB\nAQAB\n-----END PRIVATE KEY-----"
    path = write_har(tmp_path, entry(reply={"link": "https://cdn.test/a.zip?sig=Zx81kQp0&v=2", "note": key}))
    shown = re.sub(r"<RED.*?>", "*", json.dumps(capsift.get_request(path, 0)["response"]["body"]["content"]))
    assert shown == '{"link": "https://cdn.test/a.zip?sig=*&v=2", "note": "*"}'


def test_what_is_derived_from_a_secret_is_masked(capsift, tmp_path):
    path = write_har(tmp_path, entry(headers={"Authorization": "Basic " + base64.b64encode(b"ann:pw").decode()}))
    handle = capsift.trace_value(path, header="authorization")["value"]
    for encoding in ("auto", "base64", "rot13"):
        assert capsift.decode_value(handle, encoding)["result"].startswith("<REDACTED")
    assert capsift.decode_value(handle, reveal=True)["result"] == "ann:pw"
    assert (
        capsift.with_settings(no_reveal=True).error("decode_value", handle, reveal=True).startswith("PermissionDenied")
    )


def test_ids_are_stable_for_a_user_and_differ_between_users(capsift, tmp_path):
    path = write_har(tmp_path, entry(send={"password": "lemon43"}))
    handle = capsift.trace_value(path, "lemon43")["value"]
    capsift.reset_store(confirm=True)
    assert capsift.trace_value(path, handle)["value"] == handle
    assert capsift.with_settings(db_path=str(tmp_path / "other")).trace_value(path, "lemon43")["value"] != handle


def test_header_settings(capsift, tmp_path):
    path = write_har(tmp_path, entry(headers={"X-Tenant": "acme", "Cookie": "s=opensesame"}))

    def hidden(**settings):
        return [
            name
            for name, value in capsift.with_settings(**settings).get_request(path, 0)["request"]["headers"]
            if "RED" in value
        ]

    assert hidden() == ["Cookie"]
    assert hidden(sensitive_headers=("x-tenant",)) == ["X-Tenant", "Cookie"]
    assert hidden(redact_sensitive_headers=False) == []


def test_an_error_does_not_show_the_secret_behind_an_id(capsift, tmp_path):
    path = write_har(tmp_path, entry(send={"password": "lemon43("}))
    assert "lemon43" not in capsift.error(
        "search_traffic", path, capsift.trace_value(path, "lemon43(")["value"], "regex"
    )


WORD, ID, SHORT = "Summer2024!x", "3e2434e3-7af0-47bc-88d6-af57da711448", "Zk8Qw3Lp9Xv2Rt7m"
PASSWORD_NAMES = ["userpwd", "loginPwdStr", "passwordPlain", "ctl00$Main$PasswordTextBox", "密码", "userpass"]


@pytest.mark.parametrize(
    ("secret", "details"),
    [
        (WORD, {"send": {"query": f'mutation {{ login(email: "a@b.test", password: "{WORD}") {{ id }} }}'}}),
        (WORD, {"send": [f"CONNECT\nlogin:bob\npasscode:{WORD}\n\n"]}),
        (WORD, {"reply": {"db": f"Server=db;User Id=sa;Password={WORD};"}}),
        (WORD, {"reply": f"export DB_PASSWORD={WORD} # prod\n"}),
        (WORD, {"send": {"password": {"value": WORD}}}),
        (WORD, {"send": {"type": "password", "value": WORD}}),
        (WORD, {"send": [["password", WORD]]}),
        (WORD, {"send": f"<plist><dict><key>password</key><string>{WORD}</string></dict></plist>"}),
        (WORD, {"send": f"<member><name>password</name><value><string>{WORD}</string></value></member>"}),
        *((WORD, {"send": {name: WORD}}) for name in PASSWORD_NAMES),
        ("834921", {"send": {"smsCode": "834921"}}),
        ("correct horse", {"send": {"client_secret": "correct horse"}}),
        (
            "%C3%DC%C2%EB",
            {"send": "password=%C3%DC%C2%EB%B2%E2%CA%D4123", "send_type": "application/x-www-form-urlencoded"},
        ),
        (ID, {"reply": {"tokens": {"access": ID}}}),
        (ID, {"reply": {"accessTokenV2": ID}}),
        (ID, {"reply": f'<html><script>f.push([1,"5:{{\\"accessToken\\":\\"{ID}\\"}}"])</script>'}),
        (ID, {"reply": f'localStorage.setItem("token","{ID}")', "reply_type": "text/javascript"}),
        (ID, {"headers": {"Sec-WebSocket-Protocol": f"access_token, {ID}"}}),
        (ID, {"send": f"GET /a HTTP/1.1\r\nAuthorization: Bearer {ID}\r\n"}),
        (SHORT, {"reply_headers": {"Link": f'<https://a.test/?page=2&access_token={SHORT}>; rel="next"'}}),
        (SHORT, {"reply": {"mail": f"Open https://a.test/reset?token={SHORT} to go on."}}),
        (SHORT, {"reply_headers": {"Set-Cookie": f"a=1; Path=/, sid={SHORT}"}}),
        (SHORT, {"headers": {"Authorization": f'Token token="{SHORT}", email="a@b.test"'}, "reply": {"data": SHORT}}),
        (SHORT, {"headers": {"Cookie": f"sid=s%3A{SHORT}.{'a1B2' * 9}"}, "reply": {"id": SHORT}}),
    ],
)
def test_secrets_in_less_usual_places(capsift, tmp_path, secret, details):
    path = write_har(tmp_path, entry(**details))
    capsift.export_session(path, tmp_path / "clean.har", sanitize=True)
    scripts = [capsift.text("generate_script", path, 0, language) for language in ("python", "curl")]
    assert secret not in "".join(
        [capsift.text("get_request", path, 0), *scripts, (tmp_path / "clean.har").read_text("utf-8")]
    )


def test_switches_captions_and_names_are_no_secrets(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry(send={"showPassword": 0, "rememberPassword": 1, "pwd_on": "on"}, headers={"Cookie": "city=Amsterdam"}),
        entry(reply={"new_password": "New", "boarding_pass": "A", "pass": "yes", "ticket": "PROJ-1234"}),
    )
    assert "REDACTED" not in capsift.text("get_request", path, 0) + capsift.text("get_request", path, 1)


def test_a_password_that_is_the_fields_own_name_does_not_give_itself_away(capsift, tmp_path):
    path = write_har(tmp_path, entry(send={"password": "password"}))
    assert capsift.get_request(path, 0)["request"]["body"]["content"]["password"].startswith("<REDACTED")
    assert "json_text({'password': password})" in capsift.generate_script(path, 0)["script"]


def test_a_bundle_gives_up_its_literals_and_keeps_its_code_readable(capsift, tmp_path):
    code = "a={token:this._sessionId,key:`invalid_token`,secret:!1}}function b(){};" + "c();" * 20_000
    script = code + f'd={{apiKey:`{SHORT}`}};fetch("/in?password=hunter22");' + "e();" * 20_000
    path = write_har(tmp_path, entry(reply=script, reply_type="text/javascript"), entry(reply=[SHORT, "hunter22"]))
    shown = capsift.get_request(path, 1)["response"]["body"]["content"]
    assert [value.startswith("<REDACTED") for value in shown] == [True, True]
    assert capsift.get_request(path, 0)["response"]["body"]["text"].startswith(code[:200])
