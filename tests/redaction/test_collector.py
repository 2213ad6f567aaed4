"""Which values are taken for secrets by their place."""

import base64
import json
import random
import re

import pytest

from capsift.redaction.prefilter import MAY_HOLD_SECRET, page_has_real_sign
from tests.support.files import entry, write_har


def test_place_decides_and_the_value_is_then_masked_everywhere(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry("https://a.test/log?note=ab1", reply="said open5esame and tok-9f8e7d and 482173"),
        entry(
            send={"user": "ann", "password": "ab1", "pin": 482173},
            headers={"Cookie": "lang=en; n=1; on=true; s=open5esame"},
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


def test_header_settings(capsift, tmp_path):
    path = write_har(tmp_path, entry(headers={"X-Tenant": "acme", "Cookie": "s=open5esame"}))

    def hidden(**settings):
        return [
            name
            for name, value in capsift.with_settings(**settings).get_request(path, 0)["request"]["headers"]
            if "RED" in value
        ]

    assert hidden() == ["Cookie"]
    assert hidden(sensitive_headers=("x-tenant",)) == ["X-Tenant", "Cookie"]
    assert hidden(redact_sensitive_headers=False) == []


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
    assert '{{"password": "{json_escaped(password)}"}}' in capsift.generate_script(path, 0)["script"]


def test_a_bundle_gives_up_its_literals_and_keeps_its_code_readable(capsift, tmp_path):
    code = "a={token:this._sessionId,key:`invalid_token`,secret:!1}}function b(){};" + "c();" * 20_000
    script = code + f'd={{apiKey:`{SHORT}`}};fetch("/in?password=hunter22");' + "e();" * 20_000
    path = write_har(tmp_path, entry(reply=script, reply_type="text/javascript"), entry(reply=[SHORT, "hunter22"]))
    shown = capsift.get_request(path, 1)["response"]["body"]["content"]
    assert [value.startswith("<REDACTED") for value in shown] == [True, True]
    assert capsift.get_request(path, 0)["response"]["body"]["text"].startswith(code[:200])


def test_identifiers_shortcuts_and_challenges_are_not_secrets(capsift, tmp_path):
    script = 'x=[{key:"_defaultCompareFunction"},{key:"Mod-Alt-ArrowUp"}]'
    challenge = 'Bearer realm="Users"'
    reply = {"help": "Bearer authentication", "challenge": challenge, "script": script}
    shown = capsift.get_request(write_har(tmp_path, entry(reply=reply)), 0)
    assert shown["response"]["body"]["content"] == reply


@pytest.mark.parametrize("rest", ["", "<table><tr><th>PIN</th><td>493817</td></tr></table>"])
def test_a_class_or_a_paragraph_s_last_word_is_no_sign_and_hides_no_other(rest):
    prose = "Knitters mark the start of each round with whatever is at hand, often a safety pin"
    page = f'<html><span class="token">if</span><p>{prose}</p>{rest}</html>'
    assert MAY_HOLD_SECRET.search(page.encode())
    assert page_has_real_sign(MAY_HOLD_SECRET, page.encode()) == bool(rest)


@pytest.mark.parametrize("name", ["1_pw2", "contraseña", "user[pin]", "apiKey"])
def test_any_name_of_a_secret_counts_in_a_multipart_form(capsift, tmp_path, name):
    body = f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\nplum-Fig7!x\r\n--b--\r\n'
    sent = entry("https://app.test/settings", send=body, send_type="multipart/form-data; boundary=b")
    shown = capsift.get_request(write_har(tmp_path, sent), 0)["request"]["body"]["content"]
    assert shown[name].startswith("<REDACTED")


def test_a_setting_amid_a_large_binary_body_is_found(capsift, tmp_path):
    noise = random.Random(1).randbytes(100_000)
    archive = noise + b"\ndb_password = open5esame\n" + noise
    path = write_har(tmp_path, entry(reply=archive), entry("https://a.test/log", reply="said open5esame"))
    assert "open5esame" not in json.dumps(capsift.get_request(path, 1))


def test_an_api_key_in_the_place_of_a_user_name_is_a_secret(capsift, tmp_path):
    def basic(login):
        return "Basic " + base64.b64encode(login.encode()).decode()

    path = write_har(
        tmp_path,
        entry(headers={"Authorization": basic("a1b2c3d4e5f6a7b8c9d0:")}),
        entry(reply=f"curl -H 'Authorization: {basic('Zk3fQ9xLm2Pw8RtY:X')}'"),
        entry(headers={"Authorization": basic("ada1815@example.com:")}),
        entry(reply="owners a1b2c3d4e5f6a7b8c9d0 and Zk3fQ9xLm2Pw8RtY and ada1815@example.com"),
    )
    shown = capsift.get_request(path, 3)["response"]["body"]["text"]
    assert re.fullmatch(r"owners <REDACTED[^>]+> and <REDACTED[^>]+> and ada1815@example.com", shown)
