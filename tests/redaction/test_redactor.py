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

from capsift.redaction.redactor import Redactor
from capsift.settings import Settings
from tests.support.files import entry, write_har

ENCODINGS = {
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


def redactor_of(*secrets):
    redactor = Redactor(b"key", Settings())
    redactor.add_secrets(secrets)
    return redactor


@given(SECRETS, st.lists(st.sampled_from(sorted(set(ENCODINGS) - {"hex"})), max_size=2), st.booleans())
def test_a_secret_is_masked_in_every_encoding(secret, encodings, as_hex):
    text = ENCODINGS["hex"](secret) if as_hex else secret
    for name in encodings[: 1 if as_hex else 2] if not as_hex else ():
        text = ENCODINGS[name](text)
    masked = redactor_of(secret).text(f"before {text} after", by_entropy=False)
    assert re.fullmatch(r"before <REDACTED len=\d+ id=\w{12}> after", masked)


def test_a_token_whose_plus_signs_a_form_did_not_escape_is_masked(capsift, tmp_path):
    token = "Qm7xT2+kLp9Zr4+Vb8Nw1sYd"
    path = write_har(
        tmp_path,
        entry(headers={"Authorization": f"Bearer {token}"}),
        entry(send=f"q=red+fox&s={token}", send_type="application/x-www-form-urlencoded"),
    )
    shown = json.dumps(capsift.get_request(path, 1))
    assert "red fox" in shown and "kLp9Zr4" not in shown


@pytest.mark.parametrize("width", [60, 64, 76])
def test_a_secret_is_masked_across_the_lines_of_wrapped_base64(width):
    letters = base64.b64encode(b"Log in with ".rjust(width * 3 // 4 - 4) + b"Plum-tree-77x").decode()
    masked = redactor_of("Plum-tree-77x").text(f"{letters[:width]}\n{letters[width:]}\n")
    assert letters[width:] not in masked


@pytest.mark.parametrize("line", ["\npin: 4811", "\r\nretries=3"])
def test_a_setting_on_the_line_after_a_digest_keeps_its_name(line):
    digest = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
    redactor = redactor_of("4811")
    assert redactor.text(f"sum: {digest}{line}").endswith(line.replace("4811", redactor.placeholder("4811")))


@given(SECRETS, st.integers(0, 60), st.integers(1, 30))
def test_no_cut_shows_part_of_a_secret(secret, start, size):
    shown = redactor_of(secret).excerpt(f"{'.' * 20}{secret}{'.' * 20}", start, start + size)
    assert re.fullmatch(r"\.*(<REDACTED len=\d+ id=\w{12}>)?\.*", shown)


@pytest.mark.parametrize("secret", ["PlumTart42x", "CorrectHorseBatteryStapleAndMoreWords", "Zk8Qw3Lp9Xv2Rt7m" * 2])
def test_a_secret_is_masked_in_lower_case_as_a_host_shows_it(secret):
    assert re.fullmatch(
        r"<REDACTED len=\d+ id=\w{12}>\.app\.test", redactor_of(secret).text(f"{secret.lower()}.app.test")
    )


@pytest.mark.parametrize("template", ["k7Qx92LmZp4T{}w8Rv3Nc6Yb1Hs5Jd", "k7Qx92LmZp4T{}w8.Rv3Nc6:Yb1Hs5Jd"])
def test_each_of_the_tokens_that_start_alike_is_masked_when_it_is_cut_off(template):
    tokens = [template.format(middle) for middle in ("a4", "a5", "Zq", "0x")]
    redactor = redactor_of(*tokens)
    for token in tokens:
        for length in (13, 14, 20, len(token) - 1):
            assert redactor.text(f"saw {token[:length]}...") == f"saw {redactor.placeholder(token[:length])}..."


def test_the_id_that_a_signed_token_starts_with_stays_readable():
    user = "3e2434e3-7af0-47bc-88d6-af57da711448"
    text = f"Hello {user}, you are {user}."
    assert redactor_of(f"{user}.Rv3Nc6Yb1Hs5Jd").text(text) == text


def test_a_short_word_is_masked_only_as_it_was_typed():
    assert redactor_of("Welcome").text("welcome.app.test") == "welcome.app.test"


@given(st.text())
def test_masking_twice_changes_nothing(text):
    redactor = redactor_of("abc", "12")
    once = redactor.text(text + " abc")
    assert redactor.text(once) == once


@pytest.mark.parametrize(("alphabet", "length"), [(string.ascii_letters + string.digits, 32), ("0123456789abcdef", 32)])
def test_random_tokens_are_masked_without_a_name(alphabet, length):
    rng, redactor = random.Random(1), redactor_of()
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
    assert redactor_of().text(text) == text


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


def test_an_error_does_not_show_the_secret_behind_an_id(capsift, tmp_path):
    path = write_har(tmp_path, entry(send={"password": "lemon43("}))
    handle = capsift.trace_value(path, "lemon43(")["value"]
    assert "lemon43" not in capsift.error("search_traffic", path, f"({handle}", "regex")


def test_an_id_in_a_regex_stands_for_its_secret_literally(capsift, tmp_path):
    password = r"lemon+43\E(x"
    path = write_har(tmp_path, entry(headers={"X-Api-Key": password}))
    handle = capsift.trace_value(path, password)["value"]
    assert capsift.search_traffic(path, f"Key: {handle}", "regex")["total"] == 1
