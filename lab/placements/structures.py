"""The name is in structured data, though not always as the value's key. Also bodies that are large."""

from .kit import (
    CODE,
    HTML,
    KEY,
    LETTERS,
    NAME,
    PASSWORD,
    PLAIN_PASSWORD,
    SCRIPT,
    TOKEN,
    TWELVE_WORDS,
    WORDS,
    XML,
    Base64,
    Form,
    Placement,
    get,
    post,
)

ROWS = [{"row": number, "remark": "nothing to report for this row of the table. " * 130} for number in range(200)]
FILLER = "nothing to report on this line of the file\n" * 26_000
MEMBER = (
    "<struct><member><name>password</name><value><string>§</string></value></member>"
    "<member><name>shell</name><value><string>«/bin/zsh»</string></value></member></struct>"
)


def sent(name, secret, body, **more):
    return Placement(f"data: {name}", secret, post("/api/«settings»", body), **more)


def received(name, secret, body, media_type=""):
    return Placement(f"data: {name}", secret, get("/api/«settings»", body, media_type))


PLACEMENTS = [
    sent("name and value", LETTERS, [{"name": "city", "value": "«Lisbon»"}, {"name": "password", "value": "§"}]),
    received("Key and Value", PASSWORD, [{"Key": "DB_PASSWORD", "Value": "§"}, {"Key": "TIER", "Value": "«gold»"}]),
    sent(
        "value before name", PASSWORD, {"fields": [{"value": "§", "id": "password"}, {"value": "«teal»", "id": "hue"}]}
    ),
    sent("parameter", LETTERS, [{"ParameterKey": "MasterPassword", "ParameterValue": "§"}]),
    sent("typed credential", PASSWORD, {"type": "password", "value": "§", "temporary": False}),
    sent("pairs", LETTERS, [["host", "«imap.mail.test»"], ["password", "§"]]),
    received("wrapped value", PASSWORD, {"spring.mail.password": {"value": "§", "origin": "«application.yml»"}}),
    received("environment list", LETTERS, {"Env": ["LANG=«C.UTF-8»", "MYSQL_ROOT_PASSWORD=§"]}),
    sent("argument list", PLAIN_PASSWORD, {"args": ["--user", "«exporter»", "--password", "§"]}),
    sent("JSON Patch", LETTERS, [{"op": "«replace»", "path": "/account/password", "value": "§"}]),
    sent("SCIM patch", PASSWORD, {"Operations": [{"op": "«replace»", "path": "password", "value": "§"}]}),
    sent(
        "GraphQL variable",
        LETTERS,
        {
            "query": "mutation($x:String!,$y:ID){reset(id:$y,newPassword:$x){ok}}",
            "variables": {"x": "§", "y": "«u-81»"},
        },
    ),
    sent(
        "GraphQL variable in an input",
        PASSWORD,
        {"query": "mutation M($v:String){addUser(input:{role:«EDITOR», password: $v}){id}}", "variables": {"v": "§"}},
    ),
    sent("GraphQL literal", WORDS, {"query": 'mutation{setWifi(ssid:"«Studio»",passphrase:"§"){ok}}'}),
    sent("JSON in a form", LETTERS, Form(payload='{"nick":"«birdie»","password":"§"}')),
    sent("JSON in JSON", LETTERS, {"body": '{"plan":"«starter»","password":"§"}'}),
    sent("JSON in base64", PASSWORD, {"blob": Base64('{"password":"§"}'), "kind": "«profile»"}),
    sent("numbered pairs in a form", PASSWORD, Form({"f[0][name]": "password", "f[0][value]": "§"})),
    received("XML-RPC member", LETTERS, MEMBER, XML),
    received("letters in a response", NAME, {"login": "«printer»", "password": "§"}),
    received("words in a response", WORDS, {"ssid": "«Cottage»", "wpa_passphrase": "§"}),
    received("list of backup codes", TOKEN, {"backup_codes": ["§"], "generated": "«2026-01-04»"}),
    received("authenticator seed", "KRUWG4ZANFZSA3TP", {"uri": "otpauth://totp/«Shop»?secret=§&digits=6"}),
    received("recovery phrase", TWELVE_WORDS, {"seed_phrase": "§", "network": "«mainnet»"}),
    sent("recovery answer", NAME, {"question": "«First pet?»", "secretAnswer": "§"}),
    sent("maiden name", NAME, Form(mothers_maiden_name="§", branch="«Northgate»")),
    sent("recovery key", KEY, {"recoveryKey": "§", "device": "«laptop»"}),
    sent("licence key", "QX7M-22KD-9PLA-W4TE", {"license_key": "§", "edition": "«Team»"}),
    sent("encryption key", KEY, {"encryptionKey": "§", "sortKey": "«createdAt»"}),
    sent("signing key", LETTERS, {"signing_key": "§", "partition_key": "«tenant»"}),
    sent("mfa code", CODE, {"mfa_code": "§", "country_code": "«PT»", "zip_code": "«902101»"}),
    sent("SMS code", CODE, Form(smsCode="§", productCode="«481516»")),
    sent("TAN", CODE, {"tan": "§", "amount": "«125.00»"}),
    sent("passcode", CODE, {"meeting": "«Standup»", "passcode": "§"}),
    sent("old password", LETTERS, Form(oldpw="§", tab="«security»")),
    sent("SNMP community", LETTERS, {"snmp_community": "§", "location": "«Basement»"}),
    sent("PIN", "5827", {"pin": "§", "door": "«West»"}, beside="pin"),
    sent("CVC", "913", {"cvc": "§", "brand": "«visa»"}, beside="cvc"),
    sent("three letters", "qwe", {"password": "§", "hint": "«keyboard»"}, beside="password"),
    Placement(
        "data: a PIN that is also a year",
        "2019",
        post("/api/lock", {"pin": "§"}),
        get("/archive«/2019/»march", {"day": "«2019-03-02»"}),
        beside="pin",
    ),
    Placement(
        "data: a password that is also a path",
        "demo",
        post("/login", Form(user="«visitor»", password="§")),
        get("«/demo/»orders", {"title": "«A demo of the shop»"}),
        beside="password",
    ),
    Placement("data: custom header", LETTERS, get("/«export»", headers={"X-Archive-Password": "§"})),
    Placement("data: key in a header", KEY, get("/«forecast»", headers={"Ocp-Apim-Subscription-Key": "§"})),
    Placement("data: in a redirect", KEY, get("/", status=302, reply_headers={"Location": "/«cb»#access_token=§"})),
    Placement("data: in a Referer", LETTERS, get("/«logo»", headers={"Referer": "https://a.test/?password=§"})),
    Placement(
        "data: STOMP",
        LETTERS,
        get("/«stomp»", "", status=101, messages=["CONNECT\nlogin:«feeder»\npasscode:§\n\n\0"]),
    ),
    Placement(
        "data: the same body both ways",
        NAME,
        get("/profile", {"password": "§", "tone": "«formal»"}),
        post("/profile", {"password": "§", "tone": "formal"}),
    ),
    received("end of a large JSON response", LETTERS, {"rows": ROWS, "smtp": {"password": "§"}}),
    sent("end of a large JSON request", PASSWORD, {"rows": ROWS, "password": "§"}),
    received("end of a large log", PASSWORD, f"{FILLER}db_password = §\n"),
    received("end of a large script", LETTERS, f'/*{FILLER}*/var c={{password:"§"}};', SCRIPT),
    received("end of a large page", PASSWORD, f'<pre>{FILLER}</pre><input type="password" value="§">', HTML),
]
