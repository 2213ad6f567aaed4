"""Secrets are found beside their labels in any text, and what only looks like them is left alone."""

# ruff: noqa: E501

import json
import random
from base64 import b64encode
from urllib.parse import quote

import pytest

from capsift.content.decoder_input import Content
from capsift.content.searchable_text import readable_form
from capsift.content.walk import header_fields, url_fields
from capsift.redaction.labels.all_readers import labels_in, secrets_among
from capsift.redaction.labels.label import Text
from capsift.redaction.prefilter import MAY_HOLD_SECRET, has_sign
from capsift.redaction.secret_fields import secret_fields, secret_fields_in
from capsift.settings import Settings
from tests.support.files import entry, write_har

SETTINGS = Settings()
TEXT, SCRIPT, HTML, XML, JSON = "text/plain", "text/javascript", "text/html", "text/xml", "application/json"
FORM = "application/x-www-form-urlencoded"
MIXED, LETTERS, PHRASE, OPAQUE = "Toletuf793!", "moonlightforest", "green apples grow slowly", "Zk8Qw3Lp9Xv2Rt7m"

# In each of these `§` stands for the secret. Those in the first list may also be several words.
DELIMITED = [
    (TEXT, "[db]\nuser = ann\npassword = §\n"),
    (TEXT, "db:\n  password: § # rotate\n  port: 5432\n"),
    (TEXT, "db:\n  password: |-\n    §\n  port: 5432\n"),
    (TEXT, '[db]\npassword = "§"\n'),
    (TEXT, "[db]\npassword = '''§'''\n"),
    (TEXT, "# app\r\nspring.datasource.password=§\r\n"),
    (TEXT, "A=1\nexport DB_PASSWORD='§'\n"),
    (TEXT, "Welcome!\nMot de passe : §\n"),
    (TEXT, "run --user ann --password '§' --verbose"),
    (TEXT, "curl -s \\\n  -u 'ann:§' https://a.test/"),
    (TEXT, "curl -u ann:'§' https://a.test/"),
    (TEXT, "Server=db;User Id=sa;Password=§;Encrypt=true"),
    (TEXT, "Driver={SQL Server};Uid=sa;Pwd={§};"),
    (TEXT, "host=db user=ann password='§' dbname=x"),
    (TEXT, "ALTER USER ann WITH ENCRYPTED PASSWORD '§';"),
    (TEXT, "create user 'a'@'%' identified with caching_sha2_password by '§'"),
    (TEXT, "SET PASSWORD FOR 'a'@'%' = '§'"),
    (TEXT, "CREATE LOGIN a WITH PASSWORD = N'§'"),
    (TEXT, "UPDATE users SET password = '§' WHERE id = 1"),
    (TEXT, "INSERT INTO users (name, made, password) VALUES ('a, b', now(), '§');"),
    (TEXT, 'config set requirepass "§"'),
    (SCRIPT, 'var cfg={user:"a",password:"§"};'),
    (SCRIPT, 'connect("Server=db;Password=§;")'),
    (SCRIPT, 'localStorage.setItem("password", "§")'),
    (XML, "<a><note>Tom & Jerry</note><w:Password Type='text'>§</w:Password></a>"),
    (XML, "<a><password><![CDATA[§]]></password><b>"),
    (XML, '<a><password name="admin">§</password></a>'),
    (XML, '<a><add key="DbPassword" value="§"/><b>'),
    (XML, "<a><key>password</key><string>§</string><b>"),
    (XML, "<a><p><Name>password</Name><Type>string</Type><Value>§</Value></p></a>"),
    (XML, '<properties><entry key="password">§</entry></properties>'),
    (XML, "<a><p><field>password</field><val>§</val></p></a>"),
    (HTML, "<html><table><tr><th>Password</th><td>§</td></tr></table>"),
    (HTML, "<html><dl><dt>Password:</dt>\n<dd><code>§</code></dd></dl>"),
    (HTML, "<html><p>Your new password: <b>§</b></p>"),
    (HTML, "<html><p><b>Password:</b> §</p>"),
    (HTML, '<html><label>Password</label><input name="f2" value="§">'),
    (HTML, "<html><!--\npassword: §\n--><p>hi"),
    (JSON, '{"user": "a", "password": "§", "more": [1, '),
    (JSON, '{"user": "a", "password": "§'),
    (JSON, '[{"name": "password", "value": "§"}, {"na'),
    (JSON, '[{"op": "replace", "path": "/user/password", "value": "§"}]'),
    (JSON, '{"fields": [{"val": "§", "fieldName": "password"}, {"fieldName": "city", "val": "Amsterdam"}]}'),
    (JSON, '{"key": "db.password", "value": {"stringValue": "§"}}'),
    (JSON, '{"args": ["run", "--password", "§"]}'),
    (JSON, '{"query": "mutation($u:String,$p:String!){login(name:$u,password:$p){t}}", "variables": {"u": "annabel", "p": "§"}}'),
    (JSON, '{"query": "mutation{login(password:\\"§\\"){t}}"}'),
    (JSON, '{"file": "[db]\\npassword = §\\n"}'),
    (FORM, "f[0][name]=city&f[0][value]=Amsterdam&f[1][name]=password&f[1][value]=§"),
]  # fmt: skip
ONE_WORD = [
    (TEXT, "12:00 INFO login user=ann password=§ ip=10.0.0.1"),
    (TEXT, "12:00 INFO made an account with password: §\n"),
    (TEXT, "A=1\nSECRET_KEY=§\n"),
    (TEXT, "mysql -u root -p§ shop"),
    (TEXT, "machine a.test login ann password §\n"),
    (TEXT, "port 6379\nrequirepass §\n"),
    (TEXT, "ACL SETUSER ann on >§ ~* +@all"),
    (TEXT, "could not connect to postgres://app:§@db:5432/x after 3 tries"),
    (TEXT, "open app:§@tcp(db:3306)/x"),
    (TEXT, "url jdbc:oracle:thin:scott/§@db:1521/x"),
    (JSON, '{"url": "jdbc:sqlserver://db;user=sa;password=§"}'),
    (JSON, '{"url": "jdbc:mysql://db/x?user=a&password=§&ssl=1"}'),
    (JSON, '{"url": "redis://:§@db"}'),
    (SCRIPT, 'connect("mongodb+srv://app:§@db/x");'),
    (SCRIPT, 'fetch("/in?user=a&password=§");'),
    (XML, "<a><password>§"),
    (XML, "<a><AdministratorPassword><Value>§</Value><PlainText>true</PlainText></AdministratorPassword></a>"),
]  # fmt: skip
PLACEMENTS = [(*place, secret) for place in DELIMITED for secret in (MIXED, LETTERS, PHRASE)]
PLACEMENTS += [(*place, secret) for place in ONE_WORD for secret in (MIXED, LETTERS)]
PLACEMENTS += [
    (TEXT, "could not connect to postgres://app:§@db:5432/x", "2024#Winter"),
    (TEXT, "open app:§@tcp(db:3306)/x", "12345,abc"),
    (TEXT, "MAILER_DSN smtp://ann@example.test:§@mail.test:587", MIXED),
    (TEXT, "VALUES ('postgres://u:§@db','ann@example.test')", MIXED),
    (SCRIPT, "const password = `§`;", "ab{c9Xk2"),
    (TEXT, "url jdbc:oracle:thin:scott/§@db:1521/x", "Admin@123"),
    (TEXT, 'url jdbc:oracle:thin:scott/"§"@db:1521/x', "Admin@123"),
    (TEXT, "see https://ann:§@a.test?to=ann@b.test", MIXED),
    (TEXT, "GET /in?user=a&password=§&ssl=1 failed", "0okm(IJN"),
    (TEXT, "(see /in?user=a&password=§), or not", "12345,abc"),
    (TEXT, "A=1\nCLIENT_SECRET=§\n", "S3cr3t!"),
    (TEXT, "git clone https://§@git.test/a.git", OPAQUE),
    (TEXT, "GET / HTTP/1.1\r\nAuthorization: Bearer §\r\n", OPAQUE),
    (TEXT, "GET / HTTP/1.1\r\nAuthorization: Basic YW5uOnRlYTR0d28=\r\n", "tea4two"),
    (TEXT, "CREATE USER ann IDENTIFIED BY §;", "Password123"),
    (TEXT, "CREATE USER IF NOT EXISTS ann IDENTIFIED BY §;", "Plumtree72"),
    (TEXT, "CREATE ROLE clerk IDENTIFIED BY §;", "Plumtree72"),
    (TEXT, "GRANT CONNECT, RESOURCE TO ann IDENTIFIED BY §;", "Plumtree72"),
    (TEXT, "CREATE PUBLIC DATABASE LINK far CONNECT TO ann IDENTIFIED BY § USING 'db';", "Plumtree72"),
    (TEXT, "INSERT INTO t (id, password) VALUES (md5(lower('A')), '§')", MIXED),
    (TEXT, "INSERT INTO t (note, password) VALUES ($$a, b$$, '§')", MIXED),
    (TEXT, "insert into t (name, password) values (n'ann', n'§')", MIXED),
    (TEXT, "CREATE USER ann PASSWORD $$§$$", "plum;tree7x"),
    (TEXT, "MIGRATE db.test 6379 cart 0 5000 AUTH2 ann §", MIXED),
    (TEXT, 'form.Set("password", "§")', LETTERS),
    (TEXT, "USERNAME,PASSWORD\nann,§\n", MIXED),
    (TEXT, "#,user,password,Active?\n1,ann,§,yes\n", MIXED),
    (JSON, '{"csv": "Passwort;Name\\n§;ann\\n"}', MIXED),
    (TEXT, "Prénom,password,City/Town,Quota (GB)\nann,§,Nice,5\n", MIXED),
    (TEXT, "correo,Contraseña\nann,§\n", MIXED),
    (TEXT, "Адрес электронной почты\tПАРОЛЬ\nann\t§\n", LETTERS),
    (TEXT, "用户名,登录密码\nann,§\n", MIXED),
    (JSON, '{"csv": "\\u5bc6\\u7801;id\\n§;ann\\n"}', MIXED),
    (XML, '<a><b name="&#23494;&#30721;" value="§"/></a>', MIXED),
    (XML, "<a><name>Contrase&#xF1;a</name><value>§</value></a>", MIXED),
    (TEXT, "passwd;user\n§;ann\n", MIXED),
    (TEXT, "name,notes,password\r\nann,one\u2028two,§\r\n", MIXED),
    (TEXT, "login_username,login_password\nann,§\n", MIXED),
    (TEXT, "Your Verification Code is §", "482173"),
    (TEXT, "Your New Password is §\n", MIXED),
    (TEXT, "curl -u §: https://a.test", OPAQUE),
    (TEXT, "Your API key: §\n", OPAQUE),
    (TEXT, "see /cb?code=§ now", OPAQUE),
    (JSON, '{"name": "code", "value": "§"}', OPAQUE),
    (JSON, '{"signingKey": "§"}', OPAQUE),
    (JSON, '[["key", "§"]]', OPAQUE),
    (HTML, '<html><input name="state" value="§">', OPAQUE),
    (JSON, '{"rawHeaders": ["Host", "a.test", "X-Token", "§"]}', OPAQUE),
]

LOOK_ALIKES = [
    (TEXT, "Your password is base64-encoded before it is sent.\nYour new password is required.\n"),
    (TEXT, 'add_argument("--password", "-p")\noption("--token", "the one from step 2")'),
    (SCRIPT, 'run("curl -u ann:" + typed + " https://a.test/"); run("curl -u ann:"+typed+" https://a.test/")'),
    (TEXT, "url,owner\nhttp://a.test:8080,ann@b.test\nopen('http://web:80','ann@b.test')\nsecret_key: none\n"),
    (TEXT, "service password-encryption\nA password 7 characters long is too short.\n"),
    (HTML, "<table><tr><td>$_ENV['PASSWORD_POLICY']</td><td>strictest</td></tr></table>"),
    (JSON, '[{"key": "REGION", "value": "eu-west-1", "masked": false}, {"sensitive": true, "content": "A spoiler"}]'),
    (SCRIPT, 'a={password:e.password,token:"identifier",secret:t2.secret1};this.password=credentials;b="token="+e2+"&x"'),
    (SCRIPT, 'a={password:"Kennwort",newPassword:"Mot de passe",PASSWORD:"auth.fields.pw",passwordHint:"Something long"}'),
    (SCRIPT, 'type=show?"password":"textfield";u=`https://${user}:${pass}@${host}`;v="http://"+a+":"+b+"@"+c'),
    (SCRIPT, 'var a={key:"goToBottomHover"};b={token:"string.$S2.delim"};c.code=\'require("ajv/dist/ucs2length").default\''),
    (SCRIPT, 'var pw="address|article|aside|base|body|center|col|dd|div|h1|h[2-6]";'),
    (TEXT, "function f(options) {\n  password: userInput,\n  password = readLine();\n}"),
    (TEXT, "password: ${DB_PASSWORD}\ntoken: <your token>\npassword_file: /run/secrets/db\npassword_encoder: standard\n"),
    (TEXT, "password: is too short\npassword = ********\nPassword: \nLast login: today\npassword: required\n"),
    (TEXT, "login.password=Contraseña\nerror.password=Das Feld darf nicht leer sein.\n"),
    (TEXT, "Usage: run --password PASSWORD, or use the --password option. See https://user:password@host/"),
    (TEXT, "Forgot your password: contact the helpdesk. See http://a.test:8080?to=ann@b.test"),
    (TEXT, "ALTER USER ann PASSWORD $1; ALTER USER ann PASSWORD NULL; config set maxmemory 100mb"),
    (HTML, '<html><label>Password</label><input type="password"><a href="/f">Forgotten</a>'),
    (HTML, "<html><table><tr><th>Password</th><th>Department</th></tr><tr><td></td><td>Marketing</td></tr></table>"),
    (HTML, "<html><table><tr><td>password</td><td>string</td></tr><tr><td>Password</td><td></td><td>Marketing</td></tr></table>"),
    (HTML, "<html><a href='/p'>Change password</a><b>Marketing</b><code>a1b2c3d4e5f6g7</code>"),
    (JSON, '{"columns": ["user", "password", "department"], "field": "password", "message": "Too short"}'),
    (JSON, '{"query": "mutation($password: String!, $n: String){a(password: $password, name: $n)}", "variables": {"n": "Annabel"}}'),
]  # fmt: skip


def found_in(mime, text, side="response"):
    content = Content(text.encode(), mime)
    return {field.value for field in secret_fields_in(content, readable_form(content), side, SETTINGS)}


def is_admitted(mime, text):
    content = Content(text.encode(), mime)
    return has_sign(readable_form(content) or content.data)


@pytest.mark.parametrize("side", ["request", "response"])
def test_each_label_gives_its_secret_and_nothing_else(side):
    wrong = []
    for mime, template, secret in PLACEMENTS:
        text = template.replace("§", secret)
        found = found_in(mime, text, side)
        if found != {secret} or not is_admitted(mime, text):
            wrong.append((text, found, is_admitted(mime, text)))
    assert wrong == []


def test_code_captions_and_placeholders_are_no_secrets():
    found = [(text, found_in(mime, text)) for mime, text in LOOK_ALIKES]
    assert [item for item in found if item[1]] == []


def test_a_secret_flag_may_have_a_space_before_its_colon():
    text = f'{{"name" : "DB", "value" : "{MIXED}", "sensitive" : true}}'
    assert is_admitted(JSON, text)
    assert found_in(JSON, text) == {MIXED}


def test_oracle_takes_the_old_password_without_quotes_too():
    assert found_in(TEXT, "ALTER USER ann IDENTIFIED BY Plumtree72 REPLACE Peartree61;") == {"Plumtree72", "Peartree61"}
    assert not found_in(TEXT, "We grant access to users identified by email and connect to hosts identified by name.")


def test_a_password_blanked_out_with_spaces_is_no_secret():
    assert not found_in(SCRIPT, 'var password = "    ";')
    assert not found_in(TEXT, 'password: "        "\nuser: ann\n')


def test_a_value_may_have_punctuation_or_be_followed_by_a_command():
    assert LETTERS in found_in(TEXT, f"PGPASSWORD={LETTERS} psql -h db")
    for password in ("correct.horse", "Sunshine!", "a(b?c,d&e9", "mypassword"):
        assert password in found_in(TEXT, f"[db]\npassword = {password}\n")
        assert password in found_in(TEXT, f"12:00 login password={password} failed")


def test_a_large_body_is_read_whole():
    padding = "nothing to see here\n" * 4000
    long_phrase = "apples " * 25 + "pears"
    text = f"{padding}password = {long_phrase}\n{padding}ALTER USER a {'LOGIN ' * 60} PASSWORD '{LETTERS}'\n{padding}"
    assert found_in(TEXT, text) == {long_phrase, LETTERS}
    assert found_in("application/x-thing", "\0\1" + text) == {long_phrase, LETTERS}


def test_a_login_in_base64_but_not_a_record_id():
    def found(url):
        assert MAY_HOLD_SECRET.search(url.encode())
        return {field.value for field in secret_fields(url_fields(url), "request", SETTINGS)}

    for password in ("tea4two", "tea4two!", "tea4two!!"):
        for user in ("ann", "anna", "annie"):
            login = b64encode(f"{user}:{password}".encode()).decode()
            assert found(f"/s?login_{login}") == found(f"/s?{login}") == found(f"/s?a=1&x={login}") == {password}
    record, cursor = b64encode(b"Product:ab12cd").decode(), b64encode(b"arrayconnection:1234").decode()
    assert found(f"/s?x={record}&y={cursor}") == set()


def test_an_encoded_secret_is_known_decoded_too():
    def found(name, value):
        return {field.value for field in secret_fields(header_fields([(name, value)]), "request", SETTINGS)}

    assert PHRASE in found("X-Token", b64encode(PHRASE.encode()).decode())
    assert MIXED in found("X-Token", MIXED.encode().hex())
    login = b64encode(f"annabel:{MIXED}".encode()).decode()
    assert found("Authorization", f"Basic {login}") == {login, MIXED}


def test_the_scan_admits_whatever_the_readers_find():
    chance = random.Random(13)
    names = "password db_pass Passwort apiKey api-key token secret code signingKey auth pin otp sms_code 密码".split()
    wrappers = [str, json.dumps, lambda text: json.dumps(json.dumps(text)), lambda text: f"x {text} y", str.upper]
    finds = 0
    for _ in range(1500):
        _, template, _ = chance.choice(PLACEMENTS)
        text = template.replace("password", chance.choice(names))
        text = text.replace("§", chance.choice([MIXED, LETTERS, PHRASE, OPAQUE, "482913"]))
        data = chance.choice(wrappers)(text[chance.choice([0, 0, chance.randrange(len(text))]) :]).encode()
        if list(secrets_among(labels_in(Text(data)), from_client=True)):
            finds += 1
            assert has_sign(data), data
    assert finds > 500


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "barcode", "barcode": "4006381333931", "zip_code": "AB12CD34EF"}',
        '{"code": 200, "state": "processing", "key": "a1", "monkey": "Zk8Qw3Lp9Xv2Rt7m"}',
        "Please choose a password that nobody can guess",
    ],
)
def test_the_scan_passes_over_ordinary_data(text):
    assert not MAY_HOLD_SECRET.search(text.encode())


def test_a_password_column_is_hidden_in_any_character_set(capsift, tmp_path):
    headers = {"utf-8-sig": '"密码";"id"', "gbk": "密码;用户名", "cp1251": "Пароль;Имя", "cp932": "パスワード;名前"}
    tables = [f"{header}\r\ntea4{charset};annabel\r\n".encode(charset) for charset, header in headers.items()]
    entries = [entry(reply=table, reply_type="text/csv") for table in tables]
    part = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.csv"\r\n\r\n%b\r\n--b--\r\n'
    upload = part % "Contraseña,Correo\r\ntea4upload,annabel\r\n".encode("cp1252")
    entries.append(entry(send=upload, send_type="multipart/form-data; boundary=b"))
    path = write_har(tmp_path, *entries)
    for index in range(len(entries)):
        shown = capsift.text("get_request", path, index)
        assert "annabel" in shown
        assert "tea4" not in shown


def test_labelled_secrets_are_hidden_in_replies_and_exports(capsift, tmp_path):
    query = quote("ALTER USER ann PASSWORD 'sqlforest'")
    path = write_har(
        tmp_path,
        entry(f"https://{OPAQUE}@a.test/run?q={query}", reply=f"[db]\nhost = dbserver\npassword = {PHRASE}\n"),
    )
    capsift.export_session(path, tmp_path / "clean.har", sanitize=True)
    for shown in (capsift.text("get_request", path, 0), (tmp_path / "clean.har").read_text("utf-8")):
        assert "dbserver" in shown
        assert [secret for secret in (OPAQUE, PHRASE, "sqlforest") if secret in shown] == []


def test_a_quoted_secret_may_start_like_an_operator():
    for password in ("+Zk8Qw3mPx7Lr2Vb=", ".Winter2024!"):
        assert found_in(SCRIPT, f'var password = "{password}";') == {password}
    assert not found_in(SCRIPT, 'var a="token="+e2,b="x",c="password=";d="y"')


@pytest.mark.parametrize(
    "mime, template",
    [
        (TEXT, '[db]\npassword = "§"\n'),
        (TEXT, "[db]\npassword = §\nport = 5432\n"),
        (TEXT, "12:00 INFO login user=ann password=§ ip=10.0.0.1"),
        (TEXT, "run --password '§' --verbose"),
        (SCRIPT, "var q=1;" * 40 + 'c({user:"ann",password:"§"});'),
    ],
)
def test_a_generated_password_is_not_taken_for_code(mime, template):
    passwords = [
        ",Uu6JZ4fA|=B<B^",
        ")2:HeA=2_>mXjG<",
        ";q-u#*UvSw|Pz?",
        "+r4o|N[%2xVm$G(",
        "[k3}W9xB>h=z",
        "{{;r4uL%m8P/1-",
    ]
    assert [p for p in passwords if p not in found_in(mime, template.replace("§", p))] == []


def test_a_generated_password_ends_at_a_tag_or_the_next_field():
    for rest in ("<br>next", "</msg>", "&user=Ann", ", and", ")"):
        assert max(found_in(TEXT, f"12:00 login password=k3>W9x!B7z{rest}"), key=len) == "k3>W9x!B7z"


def test_a_graphql_default_may_hold_an_escaped_quote():
    query = r'mutation($p: String = "plum\"tree77") { login(password: $p) { ok } }'
    assert found_in(JSON, json.dumps({"query": query}), "request") == {'plum"tree77'}


def test_each_value_of_ldaps_password_attribute_is_a_secret():
    short_lengths = b"\x04\x0cuserPassword\x31\x10\x04\x08sunshine\x04\x04pear\x04\x05other"
    long_lengths = b"\x04\x0cuserpassword\x31\x84\0\0\0\x0a\x04\x08moonbeam"
    asked_for = b"\x04\x0cuserPassword\x04\x04mail"
    data = short_lengths + long_lengths + asked_for
    assert has_sign(data)
    assert {field.value for field in secrets_among(labels_in(Text(data)), False)} == {"sunshine", "pear", "moonbeam"}


def test_a_password_with_a_shells_escape_is_known_as_written_and_as_meant():
    assert found_in(TEXT, r'export DB_PASSWORD="pa\$s9word"') == {r"pa\$s9word", "pa$s9word"}
    assert found_in(SCRIPT, r"const password = `ab\`cd9word`;") == {r"ab\`cd9word", "ab`cd9word"}
