"""A short or word-like secret is hidden where it is the secret, and nowhere else."""

import base64
import json
import re

import pytest

from capsift.codecs.decoded_views import View
from capsift.redaction.chance_matches import Occurrence, WeakSecret, is_weak
from capsift.redaction.redactor import PLACEHOLDER, Redactor
from capsift.redaction.reply_types import Document, Named, Record
from capsift.redaction.secret import Secret
from capsift.redaction.structured_data import redact_data
from capsift.settings import Settings
from tests.support.client import column, rows
from tests.support.files import entry, write_har

SECRETS = [Secret("admin", "p"), Secret("2026", "pin"), Secret("200", "cvv"), Secret("12", "password")]
MULTIPART = 'Content-Disposition: form-data; name="{}"\r\nContent-Type: text/plain\r\n\r\n{}\r\n--x'

# What is to be hidden stands between « and ».
TEXTS = [
    "«admin»",
    "bob\r\n«admin»\r\n",
    "user=admin&p=«admin»&role=admin",
    "year=2026&pin=«2026»&limit=200&card[cvv]=«200»",
    '{"role": "admin", "new_password": "«admin»", "code": 200, "value": «200», "admin": true}',
    r'"{\"role\":\"admin\",\"p\":\"«admin»\"}"',
    "{&quot;role&quot;:&quot;admin&quot;,&quot;p&quot;:&quot;«admin»&quot;}",
    '{"roles": ["staff", "admin"], "params": ["bob", "«admin»"], "run": ["--password", "«admin»"]}',
    '{\n  "roles": [\n    "admin"\n  ],\n  "pairs": [["p", "«admin»"]]\n}',
    "a={role:admin,code:200,p:«admin»}",
    "<role>admin</role><p>the admin area</p><string>«admin»</string><ns:Password>«admin»</ns:Password>",
    '<a href="/admin">admin</a><input name="x" value="«admin»"><setting name="password">«admin»</setting>',
    "<th>Password</th><td>«admin»</td>",
    MULTIPART.format("p", "«admin»"),
    MULTIPART.format("role", "admin"),
    "HTTP/1.1 200 OK\r\nContent-Length: 200\r\nX-Pin: «2026»\r\nDate: Mon, 12 Jan 2026 12:12:12 GMT\r\n",
    "Cookie: role=admin; p=«admin»; year=2026",
    "https://admin:«admin»@admin.app.test:2026/admin/200?year=2026",
    "curl -u bob:«admin» 10.0.0.200:2026",
    "bob:«2026»,ann:«2026»",
    "USER admin\r\nPASS «admin»\r\n",
    "AUTH default «admin»",
    'a1 LOGIN "bob" "«admin»"',
    "*2\r\n$4\r\nAUTH\r\n$5\r\n«admin»\r\n",
    "CREATE USER admin IDENTIFIED BY '«admin»'",
    "\x0a\x03bob\x12\x05«admin» A",
    "The password for bob is «admin». Ask an admin for help.",
    "«2026» is your PIN",
    "Your verification code is «2026»",
    "Wrong password for user admin",
    "Request arg: «admin» (5 bytes)",
    "2026-01-12T12:00:12Z 12/01/2026 v1.200.3 admin@app.test admin.css btn-admin",
    "admin area",
    "© 2026 Shop",
    "json:admin",
]


def redactor_of(*secrets):
    redactor = Redactor(b"key", Settings())
    redactor.add_secrets(secrets)
    return redactor


def starred(text):
    return PLACEHOLDER.sub("*", text)


def unmarked(text):
    return re.sub("[«»]", "", text)


@pytest.mark.parametrize("secret", ["x", "a!", "200", "20260", "admin", "Welcome", "TEST", "пароль"])
def test_what_other_data_may_equal_is_weak(secret):
    assert is_weak(secret)


@pytest.mark.parametrize("word", ["administrator", "Notifications", "authentication", "infrastructure"])
def test_a_long_word_is_hidden_as_a_password_but_not_in_a_path(word):
    text = f"/{word}/index.php?password={word}"
    assert starred(redactor_of(Secret(word, "password")).text(text)) == f"/{word}/index.php?password=*"


@pytest.mark.parametrize(
    "secret",
    ["482173", "xkcdqz", "admin1", "ab1", "SuperSecret", "correcthorsebattery", "letmeinplease", "mysecretdestination"],
)
def test_any_other_secret_is_hidden_even_in_a_path(secret):
    assert starred(redactor_of(secret).text(f"/api/{secret}/x")) == "/api/*/x"


def test_a_secret_that_the_user_named_is_hidden_even_in_a_path():
    redactor = redactor_of(Secret("admin", "p"), Secret("admin", is_declared=True))
    assert starred(redactor.text("/api/admin/x")) == "/api/*/x"


@pytest.mark.parametrize("text", TEXTS)
def test_the_context_decides(text):
    assert starred(redactor_of(*SECRETS).text(unmarked(text))) == re.sub("«.*?»", "*", text)


def test_a_cut_changes_no_verdict():
    redactor = redactor_of(*SECRETS)
    text = "\n\n".join(map(unmarked, TEXTS))
    whole = redactor.text(text)
    for match in re.finditer("admin|2026", text):
        pieces = [redactor.excerpt(text, 0, match.start()), redactor.excerpt(text, match.start(), len(text))]
        assert "".join(pieces) == whole


@pytest.mark.parametrize(
    ("plain", "is_hidden"),
    [
        ("admin", True),
        ("bob:admin", True),
        ("admin:admin", True),
        ("\0bob\0admin", True),
        ('{"p":"admin"}', True),
        ('{"role":"admin","code":200}', False),
        ("/api/admin/orders", False),
    ],
)
def test_the_same_holds_inside_an_encoding(plain, is_hidden):
    for encoded in (base64.b64encode(plain.encode()).decode(), plain.encode().hex()):
        for text in (encoded, f"Basic {encoded}", f"x={encoded}&y=1", f'"{encoded}", "z"'):
            assert redactor_of(*SECRETS).without_entropy().would_hide(text) == is_hidden, text


def test_a_value_is_judged_under_its_name():
    data = Record(
        headers=[("X-Role", "admin"), ("P", "admin")],
        body=Document({"code": 200, "cvv": 200, "roles": ["admin"], "args": ["admin"], "password": {"x": "admin"}}),
        user="admin",
        before="admin",
        apart=[Named("admin", "role"), Named("admin", "p")],
    )
    assert json.loads(starred(json.dumps(redact_data(data, redactor_of(*SECRETS))))) == {
        "headers": [["X-Role", "admin"], ["P", "*"]],
        "body": {"code": 200, "cvv": "*", "roles": ["admin"], "args": ["*"], "password": {"x": "*"}},
        "user": "admin",
        "before": "*",
        "apart": ["admin", "*"],
    }


@pytest.fixture
def shop(tmp_path):
    form = "application/x-www-form-urlencoded"
    session = "sid=k3J9xQ2mZ7pL0vB4nT8c"
    return write_har(
        tmp_path,
        entry("https://shop.test/api/admin/about", reply={"area": "admin"}),
        entry(
            "https://shop.test/api/admin/login",
            send="user=admin&password=admin&role=admin",
            send_type=form,
            reply_headers={"Set-Cookie": session},
        ),
        entry("https://shop.test/api/admin/orders", headers={"Cookie": session}, send={"role": "admin"}),
        entry("https://shop.test/api/admin/login", send="user=admin&password=test&role=test", send_type=form),
    )


def test_replies_hide_the_password_and_keep_its_namesakes(capsift, shop):
    assert "https://shop.test/api/admin/orders" in column(capsift.list_requests(shop), "url")

    inputs = {each["where"]: starred(each["value"]) for each in capsift.trace_request(shop, 1)["inputs"]}
    assert (inputs["form:user"], inputs["form:password"], inputs["form:role"]) == ("admin", "*", "admin")

    differences = rows(capsift.diff_captures(shop, shop, index=1, other_index=3))
    changes = {row["where"]: starred(f"{row['before']} {row['after']}") for row in differences}
    assert (changes["form:password"], changes["form:role"]) == ("* *", "admin test")

    snippet = column(capsift.search_traffic(shop, "password=admin"), "snippet")[0]
    assert starred(snippet) == "user=admin&password=*&role=admin"

    handle = capsift.get_request(shop, 1)["request"]["body"]["content"]["password"]
    assert capsift.trace_value(shop, handle)["value"] == handle
    assert starred(capsift.decode_value(handle, "rot13")["result"]) == "*"


def test_a_script_keeps_the_path_and_asks_for_user_and_password(capsift, shop):
    reply = capsift.generate_script(shop, 2)
    assert reply["requests"] == [1, 2]
    assert reply["environment"] == {"INPUT_USER": "required", "INPUT_PASSWORD": "required"}
    assert '"/api/admin/login"' in reply["script"]
    assert '{"user": user, "password": password, "role": "admin"}' in reply["script"]

    command = capsift.generate_script(shop, 1, "curl")["script"]
    assert "https://shop.test/api/admin/login" in command
    assert """'user=admin&password='"${INPUT_PASSWORD:?}"'&role=admin'""" in command


def test_a_label_on_the_line_after_a_digest_still_counts():
    text = b"sum: " + b"ab" * 32 + b"\r\npin=4811"
    assert WeakSecret(["pin"]).is_at(Occurrence.at(View(text), len(text) - 4, len(text)))
