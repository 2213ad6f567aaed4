"""Secrets that are known by a form, a login or a write that they guard, beside look-alikes that are not."""

import json

import pytest

import capsift as library
from tests.support.charles import complete, stand_in, transaction
from tests.support.files import entry, write_har
from tests.support.wire import Wire, request, response

FORM = "application/x-www-form-urlencoded"
PAGE = """<form method=post action="/wiki"><input type=hidden name=skin value=Mono4book>
<input name=u><input @input="e => go(e)" name=p type=password><button name=go value=Enter>Go</button></form>"""
SESSION = {"Set-Cookie": "sessionid=f00dfeed1234"}


def page(html, path="/", **more):
    return entry(f"https://app.test{path}", reply=html, reply_type="text/html", **more)


def post(path, body, kind=FORM, **more):
    kind = kind if isinstance(body, str) else ""
    return entry(f"https://app.test{path}", send=body, send_type=kind, **more)


def socket(*messages):
    frames = [{"type": "send", "opcode": 1, "data": message} for message in messages]
    return entry("wss://app.test/live", status=101, _webSocketMessages=frames)


def multipart(path, **fields):
    parts = [f'--b\r\nContent-Disposition: form-data; name="{key}"\r\n\r\n{text}\r\n' for key, text in fields.items()]
    return post(path, "".join(parts) + "--b--\r\n", "multipart/form-data; boundary=b")


def xml_rpc(method, *arguments):
    params = "".join(f"<param><value><string>{argument}</string></value></param>" for argument in arguments)
    call = f"<methodCall><methodName>{method}</methodName><params>{params}</params></methodCall>"
    return post("/rpc", call, "text/xml")


def secrets_of(tmp_path, *entries):
    with library.open(write_har(tmp_path, *entries), settings=library.Settings(db_path=":memory:")) as capture:
        return set(capture.source.secrets()) - {"f00dfeed1234"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_form_declares_its_secrets_in_any_order(tmp_path, order):
    card = '<form action=/pay method=post><input name=n autocomplete="billing cc-number"><input name=z></form>'
    code = "<form action='/step' method='post'><input name='c' autocomplete='one-time-code'></form>"
    update = "&lt;form action=/vault method=post&gt;&lt;input type=&quot;password&quot; name=k&gt;&lt;/form&gt;"
    scripted = "<form action=/door><input><input type=password></form>"
    entries = [
        page(PAGE),
        entry(reply={"html": card}),
        entry(reply=json.dumps({"html": code}).replace("<", "\\u003c"), reply_type="text/plain"),
        entry(reply=f"<partial-response><update>{update}</update></partial-response>", reply_type="text/xml"),
        page(scripted, "/front"),
        post("/wiki", "skin=Mono4book&u=ann&p=sunshine&go=Enter"),
        post("/api/elsewhere", {"u": "ann", "p": "moonlight"}),
        post("/pay", "n=1234+5678&z=90210"),
        post("/step", "c=481516"),
        post("/vault", "k=starlight"),
        post("/door", {"a": "ann", "b": "twilight"}),
        entry("https://app.test/wiki?p=2"),
        post("/wiki", "q=kettles&p=3"),
        post("/list", "c=green&n=40&k=kettle"),
    ]
    expected = {"sunshine", "moonlight", "1234 5678", "481516", "starlight", "twilight"}
    assert secrets_of(tmp_path, *entries[::order]) == expected


def test_a_forms_action_is_relative_to_the_base_of_its_page(tmp_path):
    html = '<base target="_top"><base href="/app/"><form method=post action="go"><input type=password name=zz></form>'
    assert "marmalade" in secrets_of(tmp_path, page(html, "/app/x/y"), post("/app/go", "zz=marmalade&lang=en&v=2"))


def test_a_control_may_come_before_the_form_that_it_names(tmp_path):
    html = "<input type=password name=zz form=f><form id=f method=post action=/go><input name=u></form>"
    assert "marmalade" in secrets_of(tmp_path, page(html), post("/go", "u=ann&zz=marmalade"))


def test_what_was_typed_beside_the_account_name(tmp_path):
    soap = "<e:Envelope xmlns:e='urn:e'><e:Body><Login><in0>ann</in0><in1>soapy</in1></Login></e:Body></e:Envelope>"
    logins = {
        "wrongone": post("/signin", "who=ann&zz=wrongone&remember=on&hl=en-GB&next=/home&go=Sign+in", status=401),
        "twowords": post("/Account/LogOn", "who=ann&zz=twowords&go=Log+in"),
        "newcomer": post("/users/sign_up", {"user": "ann", "zz": "newcomer"}),
        "geheimes": post("/anmelden", {"kennung": "ann", "zz": "geheimes", "client_id": "web-1"}),
        "two words": post("/iniciar-sesi%C3%B3n", {"id": "ann", "zz": "two words"}),
        "rpcword": post("/rpc", {"jsonrpc": "2.0", "id": 1, "method": "user.login", "params": ["ann", "rpcword"]}),
        "Db-pass1": xml_rpc("authenticate", "shop", "ann", "Db-pass1"),
        "Blog!pass2": xml_rpc("blog.list", "ann", "Blog!pass2"),
        "soapy": post("/service", soap, "text/xml"),
        "action-9": post("/", '["ann@mail.test","action-9"]', "text/plain", headers={"Next-Action": "7f"}),
        "inparts": multipart("/logon", who="ann", zz="inparts"),
        "inquery": entry("https://app.test/cgi?do=login&user=ann&zz=inquery"),
        "insocket": socket('42["login","ann","insocket"]', '42["chat","ann","hello"]'),
        "bycookie": post("/x", "email=ann@mail.test&zz=bycookie", reply_headers=SESSION),
        "bytoken": post("/y", {"user": "ann", "zz": "bytoken"}, reply={"token": "f00dfeed1234"}),
        "ingraph": post("/graphql", {"query": 'mutation { signIn(who: "ann", zz: "ingraph") { ok } }'}),
        "902114": post("/login", {"user": "ann", "password": "f00dfeed1234", "zz": "902114", "shade": "green"}),
    }
    look_alikes = [
        entry("https://app.test/login?next=/orders&user=ann"),
        entry("https://app.test/token?pid=27384&puid=Lm-9qVlU"),
        post("/login/options", {"user": "ann", "zz": "platform"}),
        post("/login/log", {"user": "ann", "zz": "platform"}),
        post("/api/sessions", {"path": "a.ipynb", "kernel": {"name": "python3"}}),
        post("/collect", {"event": "login", "user": "ann", "zz": "sidebar"}),
        post("/users", "user=bob&job=plumber", headers={"Cookie": "sessionid=f00dfeed1234"}, reply_headers=SESSION),
        xml_rpc("stock.move", "shelf", "basement"),
    ]
    assert secrets_of(tmp_path, *logins.values(), *look_alikes) == logins.keys()


def test_a_token_that_guards_a_write_is_not_an_id(tmp_path):
    html = """<meta name=x content=Qm7Zk2Lp9Xw4><input type=hidden name=fk value="h7Gq2&#x2B;Lx90Za">
    <input type=hidden name=product value=9f8e7d6c5b4a><input type=hidden name=which value=5c1d9e7f3a2b>"""
    entries = [
        page(html, at=0),
        entry(reply={"valid": "u6Ss9Xr2Ay4w", "pageid": "v7Tt0Ys3Bz5x"}, at=1),
        post("/d", {"valid": "u6Ss9Xr2Ay4w", "pageid": "v7Tt0Ys3Bz5x"}, at=2),
        entry(reply={"stamp": "t5Rr8Wq1Zx3v", "rows": [{"k": "a1b2c3d4e5f6"}]}, at=1),
        post("/a", "fk=h7Gq2%2BLx90Za&product=9f8e7d6c5b4a&which=5c1d9e7f3a2b", at=2),
        post("/b", {"stamp": "t5Rr8Wq1Zx3v", "k": "a1b2c3d4e5f6"}, headers={"X-Shield": "Qm7Zk2Lp9Xw4"}, at=3),
        post("/c", "_wpnonce=3fa91c07be&mine=z9Y8x7W6v5U4", at=4),
        entry("https://app.test/things/5c1d9e7f3a2b", reply={"mine": "z9Y8x7W6v5U4"}, at=5),
    ]
    tokens = {"Qm7Zk2Lp9Xw4", "h7Gq2+Lx90Za", "t5Rr8Wq1Zx3v", "u6Ss9Xr2Ay4w", "3fa91c07be"}
    assert secrets_of(tmp_path, *entries) == tokens


def test_a_guard_token_in_a_link_may_follow_another_or_precede_a_fragment(tmp_path):
    links = ["/a?_wpnonce=3f9a1c77be&_ajax_nonce=81bd02ce4a", "/b?sesskey=Zk81Lq0pXa#top"]
    entries = [entry(f"https://app.test{link}") for link in links]
    assert secrets_of(tmp_path, *entries) == {"3f9a1c77be", "81bd02ce4a", "Zk81Lq0pXa"}


def test_a_session_id_that_passes_for_a_word_is_known_by_being_issued_and_sent_back(tmp_path):
    issued = ["rdnptovi", "jlfeojae", "zotzewlw"]
    entries = [entry(reply={"session": value}) for value in [*issued, "afternoon", "kwalczyk", "xzqvlfgx"]]
    entries += [
        entry("https://app.test/poll?n=1&session=rdnptovi"),
        post("/poll", {"chatSession": "jlfeojae"}),
        entry(headers={"X-Session": "zotzewlw"}),
        entry("https://app.test/talks?session=afternoon"),
        entry(reply={"talks": [{"session": "kwalczyk"}]}),
        entry("https://app.test/talks?session=kwalczyk"),
        entry("https://app.test/talks?session=kazakhstan", reply={"session": "kazakhstan"}),
    ]
    assert secrets_of(tmp_path, *entries) == set(issued)


def test_a_body_counts_on_each_side(tmp_path):
    body = {"password": "Wintertime"}
    assert secrets_of(tmp_path, entry(reply=body), post("/save", body)) == {"Wintertime"}


def test_such_a_login_is_listed_traced_and_scripted(capsift, tmp_path):
    path = write_har(
        tmp_path,
        page(PAGE, at=0, reply_headers=SESSION),
        post("/wiki", "u=marlowe&p=sunshine", headers={"Cookie": "sessionid=f00dfeed1234"}, at=1),
        post("/save", "text=hello", headers={"Cookie": "sessionid=f00dfeed1234"}, at=2),
    )
    listed = json.dumps(capsift.extract_credentials(path, reveal=True))
    assert "marlowe" in listed
    assert "sunshine" in listed
    script = capsift.generate_script(path, 2)
    assert script["environment"]["INPUT_PASSWORD"].startswith("required")
    assert "sunshine" not in json.dumps([script, capsift.get_request(path, 1), capsift.trace_request(path, 2)])


@pytest.mark.parametrize("order", [1, -1])
def test_the_live_index_joins_a_form_and_a_request_that_arrive_apart(capsift, order):
    form = complete(transaction("http://app.test/"), PAGE.encode(), headers=[("Content-Type", "text/html")])
    sent = transaction("http://app.test/wiki", "POST", headers=[("Content-Type", FORM)])
    sent["request"].update(body={"text": "u=ann&p=sunshine", "charset": None}, sizes={"body": 16})
    with stand_in() as charles:
        live = capsift.with_settings(proxy_port=charles.server_port, cache_ttl_ms=0)
        for row in [form, sent][::order]:
            charles.rows.append(row)
            live.list_requests("live")
        shown = [live.get_request("live", index)["request"] for index in range(2)]
    assert '"u": "ann", "p": "<REDACTED' in json.dumps(shown)


@pytest.mark.tshark
def test_packets_are_judged_alike(capsift, tmp_path):
    wire = Wire()
    for sent, answer in [
        (request("/wiki", b"u=ann&p=sunshine&zone=north7", headers={"Content-Type": FORM}), response(b"ok")),
        (request("/"), response(PAGE.encode(), headers={"Content-Type": "text/html"})),
    ]:
        link = wire.tcp()
        link.client(sent)
        link.server(answer)
    path = tmp_path / "login.pcap"
    wire.write(path)
    with library.open(path, secret_fields=["zone"], secrets=["ann"]) as capture:
        assert set(capture.source.secrets()) == {"sunshine", "north7", "ann"}
        assert [(login.user, login.secret) for login in capture.source.cleartext_logins()] == [("ann", "sunshine")]


def test_odd_markup_and_bodies_sink_nothing(tmp_path):
    odd_page = f"<form action='http://[' x='&#{'9' * 5000};'><input type=password name=k>" + "<input '" * 5000
    bodies = ['"login"', "[]", "[[]]", '{"":""}', "<a/>", "=", '{"user":"\\ud800"}', "42["]
    entries = [page(odd_page), *(post("/login", body, "application/json") for body in bodies), socket(*bodies)]
    assert secrets_of(tmp_path, *entries, post("/", "k=starlight")) == {"starlight"}
