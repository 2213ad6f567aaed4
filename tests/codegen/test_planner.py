"""What a script does when the live replies differ from the recorded ones."""

import base64
import hashlib
import json
import re
import time
from urllib.parse import parse_qsl, urlencode

import pytest

from capsift.codegen.expressions import Variable
from capsift.codegen.page_selectors import rows_around
from tests.support.files import EPOCH, entry, write_har
from tests.support.playback import play

FORM = "application/x-www-form-urlencoded"
SESSION = {"Cookie": "sid=Vb7Qm2Xk9Lp4Zs8K"}
PASSWORD = {"password": "live-secret"}
LOGIN_PAGE = '<form method="post"><input name="user"><input type="password" name="password"></form>'


def page(path, html, **options):
    return entry(f"https://app.test{path}", reply=html, reply_type="text/html", **options)


def post(path, fields, **options):
    return entry(f"https://app.test{path}", send=urlencode(fields), send_type=FORM, **options)


def api(path, **options):
    return entry(f"https://app.test{path}", **options)


def redirect(location):
    return {"status": 302, "reply_headers": {"Location": location}}


def fields_of(received):
    return dict(parse_qsl(received.body.decode(), keep_blank_values=True))


@pytest.fixture
def run(capsift, tmp_path):
    def run(*entries, exits=0, **options):
        played = play(capsift, tmp_path, write_har(tmp_path, *entries), len(entries) - 1, **options)
        assert played.status == exits, played.errors
        return played

    return run


@pytest.fixture
def generate(capsift, tmp_path):
    """Writes the script without running it."""
    return lambda *entries: capsift.generate_script(write_har(tmp_path, *entries), len(entries) - 1)


def test_a_form_gives_its_hidden_fields_and_the_user_the_typed_ones(run):
    html = """<form method="post" action="/search"><input type="hidden" name="rev" value="9"><input name="q"></form>
    <form method="post" action="/notes"><input type="hidden" name="rev" value="3"><input name="title">
    <select name="size"><option value="s">S<option value="m">M</select><button name="do" value="save"></form>"""
    played = run(
        page("/new", html),
        post("/notes", {"rev": "3", "title": "Tea time", "size": "m", "do": "save"}),
        renewed={'value="3"': 'value="41"', '<option value="s">S': ""},
        inputs={"title": "Coffee & cake"},
    )
    assert fields_of(played.received[-1]) == {"rev": "41", "title": "Coffee & cake", "size": "m", "do": "save"}
    assert (list(played.made["environment"]), played.made["caveats"]) == (["INPUT_TITLE"], [])


def test_a_short_id_from_a_redirect_is_followed_to_the_new_object(run):
    played = run(
        page("/posts/new", '<form method="post" action="/posts"><input name="title"></form><a href="/posts/1">'),
        post("/posts", {"title": "Tea time"}, **redirect("/posts/2")),
        page("/posts/2", '<form method="post" action="/posts/2/comments"><textarea name="text"></textarea></form>'),
        post("/posts/2/comments", {"text": "Well brewed"}),
        renewed={"/posts/2": "/posts/315"},
    )
    assert [each.target for each in played.received] == ["/posts/new", "/posts", "/posts/315", "/posts/315/comments"]
    assert played.made["caveats"] == []


def test_the_first_request_of_a_capture_may_create_the_object(generate):
    made = generate(
        api("/posts", send={"title": "Tea time"}, **redirect("/posts/2")),
        page("/posts/2", '<form method="post" action="/posts/2/comments"><textarea name="text"></textarea></form>'),
        post("/posts/2/comments", {"text": "Well brewed"}),
    )
    assert "/posts/{post_id}/comments" in made["script"]


def test_a_new_object_is_found_in_a_list_by_the_name_that_the_user_gave_it(run):
    listing = {"items": [{"id": 4, "name": "Old list"}, {"id": 5, "name": "Tea time"}]}
    live = {"items": [{"id": 12, "name": "Tea time"}, {"id": 13, "name": "Of someone else"}]}
    played = run(
        api("/api/lists", send={"name": "Tea time"}, reply={"ok": True}),
        api("/api/lists", reply=listing),
        api("/api/lists/5", method="DELETE"),
        renewed={json.dumps(listing): json.dumps(live)},
    )
    assert played.received[-1].target == "/api/lists/12"


def test_an_id_that_nothing_gave_is_a_caveat(run):
    played = run(api("/api/posts/17", method="PUT", send={"draft": False}))
    assert played.received[-1].target == "/api/posts/17"
    assert ["17" in caveat and "may be an id" in caveat for caveat in played.made["caveats"]] == [True]


def test_only_the_change_is_applied_to_a_live_document(run):
    recorded = {"rev": "a1b2c3d4e5", "theme": "light", "items": [{"id": "a", "x": 1}]}
    live = {"rev": "f6a7b8c9d0e1", "theme": "dark", "items": [{"id": "a", "x": 2}, {"id": "c", "x": 3}]}
    written = {**recorded, "items": [*recorded["items"], {"id": "b", "x": 9}]}
    played = run(
        api("/api/board", reply=recorded),
        api("/api/board", method="PUT", send=written),
        renewed={json.dumps(recorded): json.dumps(live)},
    )
    assert json.loads(played.received[-1].body) == {**live, "items": [*live["items"], {"id": "b", "x": 9}]}


def test_random_values_the_time_and_a_digest_are_made_afresh(run):
    key = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
    body = f'{{"request_id":"{key}","sent":{EPOCH}}}'
    headers = {"Content-MD5": base64.b64encode(hashlib.md5(body.encode()).digest()).decode()}
    (received,) = run(api("/api/ping", headers=headers, send=body, send_type="application/json")).received
    sent = json.loads(received.body)
    assert sent["request_id"] != key
    assert len(sent["request_id"]) == len(key)
    assert abs(sent["sent"] - time.time()) < 600
    assert received.all("content-md5") == [base64.b64encode(hashlib.md5(received.body).digest()).decode()]


def put_with_digest(path, body):
    headers = {"X-Content-Sha256": hashlib.sha256(body.encode()).hexdigest()}
    return api(path, method="PUT", headers=headers, send=body or None)


def test_a_request_without_a_body_sends_the_digest_of_nothing(run):
    puts = [put_with_digest("/a", ""), put_with_digest("/a/b", "text"), put_with_digest("/c", "")]
    played = run(*puts, include=[0, 1])
    assert [received.body for received in played.received] == [b"", b"text", b""]
    for received in played.received:
        assert received.all("x-content-sha256") == [hashlib.sha256(received.body).hexdigest()]
    assert "otherwise" not in played.script


def test_a_plan_that_reads_a_variable_too_early_is_refused(capsift, tmp_path, monkeypatch):
    monkeypatch.setattr("capsift.codegen.input_expressions.BODY", Variable("never_set"))
    error = capsift.error("generate_script", write_har(tmp_path, put_with_digest("/a", "text")), 0)
    assert "would use never_set before it has a value" in error


def test_a_second_recording_shows_a_dependency_that_no_name_hints_at(run, tmp_path):
    def flow(slot):
        return api("/api/state", reply={"w": slot}), api("/api/move", send={"z": slot})

    second = write_har(tmp_path, *flow("left"), name="second.har")
    assert run(*flow("right")).made["requests"] == [1]
    played = run(*flow("right"), other=str(second), renewed={"right": "middle"})
    assert json.loads(played.received[-1].body) == {"z": "middle"}


def shopping():
    return [
        api(
            "/api/login",
            send={"user": "ann", "password": "Tr0ub4dor-3x"},
            reply_headers={"Set-Cookie": SESSION["Cookie"]},
        ),
        api("/api/newsletter", headers=SESSION, send={"on": True}, reply_headers={"Set-Cookie": "seen=1"}),
        api("/api/checkout", headers={"Cookie": f"{SESSION['Cookie']}; seen=1"}, send={"pay": True}),
    ]


def test_an_unrelated_write_is_left_out_and_listed(run):
    made = run(*shopping(), inputs=PASSWORD).made
    assert (made["requests"], made["left_out"]) == ([0, 2], [1])


def test_include_and_exclude_overrule_the_chain(run):
    assert run(*shopping(), inputs=PASSWORD, include=[1]).made["requests"] == [0, 1, 2]
    played = run(*shopping(), inputs={"sid": "given"}, exclude=[0])
    assert played.made["requests"] == [2]
    assert "sid=given" in played.received[0].all("cookie")[0]


def logging_in(**answer):
    return [
        page("/login", LOGIN_PAGE, reply_headers={"Set-Cookie": SESSION["Cookie"]}),
        post("/login", {"user": "ann", "password": "Tr0ub4dor-3x"}, headers=SESSION, **answer),
        post("/wipe", {"all": "1"}, headers=SESSION),
    ]


@pytest.mark.parametrize(
    ("recorded", "rejection"),
    [
        ({"reply": "<p>Welcome</p>", "reply_type": "text/html"}, (200, [], LOGIN_PAGE.encode())),
        ({"reply": {"success": True}}, (200, [], b'{"success": false}')),
        (redirect("/home"), (302, [("Location", "/login?failed")], b"")),
        ({"reply": {"db": {"ok": True}, "ok": False, "code": 0}}, (200, [], b'{"db": {"ok": true}, "code": 7}')),
    ],
    ids=["page", "json", "redirect", "nested"],
)
def test_a_rejected_login_stops_the_script_though_its_status_is_the_recorded_one(run, recorded, rejection):
    assert len(run(*logging_in(**recorded), inputs=PASSWORD).received) == 3
    assert len(run(*logging_in(**recorded), inputs=PASSWORD, replies={1: rejection}, exits=1).received) == 2


def test_basic_is_computed_where_the_recorder_left_the_header_out(run):
    challenge = {"status": 401, "reply_headers": {"WWW-Authenticate": 'Negotiate, Basic realm="Files, digest archive"'}}
    played = run(api("/private", **challenge), api("/private"), inputs={"username": "ann", **PASSWORD})
    assert played.received[-1].all("authorization") == ["Basic " + base64.b64encode(b"ann:live-secret").decode()]


def test_an_aws_request_is_signed_afresh(run):
    credential = "AKIAIOSFODNN7EXAMPLE/20260105/eu-west-1/s3/aws4_request"
    headers = {
        "Authorization": f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=host, Signature={'ab12' * 16}",
        "X-Amz-Date": "20260105T090000Z",
    }
    played = run(api("/bucket", headers=headers), inputs={"aws_access_key_id": "KEY", "aws_secret_access_key": "s"})
    (received,) = played.received
    today = received.all("x-amz-date")[0][:8]
    assert today != "20260105"
    assert re.match(f"AWS4-HMAC-SHA256 Credential=KEY/{today}/eu-west-1/s3/", received.all("authorization")[0])


def test_a_signature_is_a_caveat_and_never_an_input(run):
    made = run(api("/api/pay", headers={"X-Signature": hashlib.sha256(b"keyed").hexdigest()}, send={"n": 1})).made
    assert made["environment"] == {}
    assert ["signature that capsift cannot compute" in caveat for caveat in made["caveats"]] == [True]


def test_login_and_the_action_can_be_imported(run):
    played = run(*logging_in(**redirect("/home")), inputs=PASSWORD)
    namespace = {"__name__": "imported"}
    exec(played.script, namespace)
    assert callable(namespace["login"])
    assert callable(namespace["post_wipe"])
    assert played.script.startswith('# /// script\n# dependencies = ["httpx')


BROWSER = {"User-Agent": "Mozilla/5.0", "Accept": "text/html,*/*"}


def test_basic_is_sent_from_the_start_if_a_browser_had_it_for_a_later_page(run):
    with_login = {**BROWSER, **SESSION, "Authorization": "Basic " + base64.b64encode(b"ann:Tr0ub4dor-3x").decode()}
    played = run(
        page("/", "Hello", headers=BROWSER, reply_headers={"Set-Cookie": SESSION["Cookie"]}),
        page("/more", "More", headers=with_login),
        inputs=PASSWORD,
    )
    live = "Basic " + base64.b64encode(b"ann:live-secret").decode()
    assert [each.all("authorization") for each in played.received] == [[live], [live]]


def test_basic_is_assumed_for_a_login_that_shows_no_credentials(run):
    let_in = {"Location": "/", "Set-Cookie": SESSION["Cookie"]}
    played = run(
        api("/login", headers=BROWSER, status=302, reply_headers=let_in),
        page("/", "Hello", headers={**BROWSER, **SESSION}),
        inputs={"username": "ann", **PASSWORD},
    )
    assert played.received[0].all("authorization")[0].startswith("Basic ")
    assert ["Basic authentication is assumed" in caveat for caveat in played.made["caveats"]] == [True]


def test_a_new_row_is_found_by_a_phrase_in_the_document_that_the_user_typed(run):
    def row(key, title):
        return f'<tr><td><a href="/docs/%22{key}%22">edit</a> <b id="key">{key}</b></td><td>{title}</td></tr>'

    old, new = row("6b36846c5a9ece658820da2b", "Old one"), row("6b368474163747d973a7ae75", "Tea time")
    played = run(
        page("/docs", '<form method="post"><textarea name="document"></textarea></form>'),
        post("/docs", {"document": '{"title": "Tea time"}'}, **redirect("/docs")),
        page("/docs", f"<table>{old}{new}</table>"),
        api("/docs/%226b368474163747d973a7ae75%22", method="DELETE"),
        renewed={old + new: row("7c0ffee7c0ffee7c0ffee123", "Tea time") + old},
    )
    assert played.received[-1].target == "/docs/%227c0ffee7c0ffee7c0ffee123%22"


def test_the_form_of_a_row_is_told_from_the_others_by_its_action(run):
    def row(app):
        return f'<tr><td><form method="post" action="/stop?app={app}&amp;nonce=3E13117CBA25C239D637"></form></td></tr>'

    played = run(
        page("/apps", f"<table>{row('blog')}{row('shop')}{row('shop-old')}</table>"),
        api("/stop?app=shop&nonce=3E13117CBA25C239D637", method="POST"),
        renewed={row("shop"): row("shop-new") + row("shop"), "3E13117CBA25C239D637": "77AB"},
    )
    assert (played.received[-1].target, played.made["caveats"]) == ("/stop?app=shop&nonce=77AB", [])


def test_a_live_action_is_relative_to_the_base_of_its_page(run):
    html = '<base href="/v1/"><form method="post" action="save?nonce=3E13117CBA25C239D637"><input name="title"></form>'
    played = run(
        page("/notes/new", html),
        post("/v1/save?nonce=3E13117CBA25C239D637", {"title": "Tea time"}),
        renewed={"/v1/": "/v2/", "3E13117CBA25C239D637": "77AB"},
    )
    assert (played.received[-1].target, played.made["caveats"]) == ("/v2/save?nonce=77AB", [])


def test_a_title_that_starts_with_a_bracket_was_typed(run):
    played = run(api("/issues", send={"title": "[Bug] Cold tea"}), inputs={"title": "No milk"})
    assert json.loads(played.received[-1].body) == {"title": "No milk"}


def test_a_typed_name_changes_in_the_path_too(run):
    played = run(
        api("/queues/tea%20time", method="PUT", send={"name": "tea time"}, status=201),
        api("/queues/tea%20time/purge", method="POST"),
        inputs={"name": "coffee"},
    )
    assert [each.target for each in played.received] == ["/queues/coffee", "/queues/coffee/purge"]


def test_a_new_id_in_the_name_of_a_field_is_followed(run):
    def row(key, title):
        return f'<tr><td><a href="/edit?id={key}">{title}</a><input type="checkbox" name="pick_{key}"></td></tr>'

    played = run(
        page("/new", '<form method="post"><input name="title"></form>'),
        post("/new", {"title": "Tea time"}, **redirect("/list")),
        page("/list", f'<form method="post"><table>{row(1, "Old one")}{row(2, "Tea time")}</table></form>'),
        post("/list", {"pick_2": "on"}),
        renewed={row(2, "Tea time"): row(2, "Of someone else") + row(3, "Tea time")},
    )
    assert (fields_of(played.received[-1]), played.made["caveats"]) == ({"pick_3": "on"}, [])


def test_a_typed_name_within_a_later_value_needs_the_write_that_gave_it(run):
    played = run(
        page("/groups/new", '<form method="post"><input name="group"></form>'),
        post("/groups/new", {"group": "brewers"}),
        api("/members", send={"of": "ou=brewers,dc=homebrewers"}),
        inputs={"group": "bakers"},
    )
    assert played.made["requests"] == [0, 1, 2]
    assert json.loads(played.received[-1].body) == {"of": "ou=bakers,dc=homebrewers"}


def test_a_url_that_a_reply_gave_is_sent_whole(run):
    played = run(
        api("/posts", send={"text": "Tea time"}, reply={"next": "/posts/2#comment-1"}),
        post("/go", {"to": "/posts/2#comment-1"}),
        renewed={"/posts/2#comment-1": "/posts/31#comment-9"},
    )
    assert fields_of(played.received[-1]) == {"to": "/posts/31#comment-9"}


def test_a_login_belongs_to_the_session_id_in_its_url(run):
    session = "?sid=3f789b084443fb297335857d871eb9ad"
    played = run(
        page("/", f'<a href="/login{session}">Log in</a>'),
        post(f"/login{session}", {"user": "ann", "password": "Tr0ub4dor-3x"}),
        post(f"/wipe{session}&user=ann", {"all": "1"}),
        renewed={session: "?sid=77ab"},
        inputs={"user": "bob", **PASSWORD},
    )
    assert [each.target for each in played.received] == ["/", "/login?sid=77ab", "/wipe?sid=77ab&user=bob"]


def test_a_login_that_nothing_ties_to_the_write_is_a_caveat(run):
    made = run(post("/login", {"user": "ann", "password": "Tr0ub4dor-3x"}), post("/wipe", {"all": "1"})).made
    assert ["login in request 0" in caveat for caveat in made["caveats"]] == [True]


def test_the_write_that_made_a_page_exist_comes_before_its_edit(run):
    form = '<form method="post" action="/Tea">{}<textarea name="text">{}</textarea></form>'
    played = run(
        page("/edit/Tea", form.format("", "")),
        post("/Tea", {"text": "Green leaves"}),
        page("/edit/Tea", form.format('<input type="hidden" name="rev" value="a1">', "Green leaves")),
        post("/Tea", {"rev": "a1", "text": "Black leaves"}),
    )
    assert played.made["requests"] == [0, 1, 2, 3]


def test_an_id_is_found_after_an_escaped_name(run):
    link = '<table><tr><td><a href="/edit?where%5Bid%5D=2">edit</a></td><td>Tea time</td></tr></table>'
    played = run(
        page("/new", '<form method="post"><input name="title"></form>'),
        post("/new", {"title": "Tea time"}, **redirect("/list")),
        page("/list", link),
        api("/edit?where%5Bid%5D=2"),
        renewed={"%5D=2": "%5D=30"},
    )
    assert played.received[-1].target == "/edit?where%5Bid%5D=30"


def test_a_cookie_is_put_into_the_jar_for_an_ipv6_address(generate):
    made = generate(entry("http://[::1]:8000/cart", headers={"Cookie": "currency=eur"}))
    assert 'client.cookies.set("currency", "eur", "[::1].local")' in made["script"]


def test_a_cookie_that_the_page_wrote_is_no_input(run):
    written = {"Cookie": "stamp=Vb7Qm2Xk9Lp4Zs8K.17"}
    made = run(page("/", "Hello"), api("/more", headers=written)).made
    assert made["environment"] == {}
    assert ["written by the app's script" in caveat for caveat in made["caveats"]] == [True]


def test_a_large_text_with_a_hole_is_sent_whole(run):
    text = "<notes>\n" + "<note>n</note>\n" * 5000 + "<password>Tr0ub4dor-3x</password></notes>"
    played = run(api("/import", send=text, send_type="text/xml"), inputs=PASSWORD)
    assert played.received[0].body.decode() == text.replace("Tr0ub4dor-3x", "live-secret")


def test_a_secret_on_the_way_to_a_document_stays_out_of_the_script(run):
    key = "ghp_" + "a8Kd93LmQz71XcVb52NpRt64YwEu09HsGf3J"
    settings = {"id": "5", "theme": "dark", "lang": "en", "size": "big"}
    played = run(api("/prefs", reply={key: settings}), api("/prefs", method="PUT", send={**settings, "theme": "sun"}))
    assert key not in played.script
    assert any("may be stale" in caveat for caveat in played.made["caveats"])


def test_a_number_written_back_as_a_boolean_is_a_change(generate):
    read = {"id": "5", "a": "x", "b": "y", "alerts": [{"id": "email", "on": 1}]}
    written = {**read, "alerts": [{"id": "email", "on": True}]}
    made = generate(api("/prefs", reply=read), api("/prefs", method="PUT", send=written))
    assert '"on": True' in made["script"]
    assert not made["caveats"]


def test_a_list_that_was_put_in_another_order_is_sent_in_that_order(generate):
    read = {"id": "5", "a": "x", "b": "y", "columns": ["todo", "doing"]}
    made = generate(api("/prefs", reply=read), api("/prefs", method="PUT", send={**read, "columns": ["doing", "todo"]}))
    assert '["doing", "todo"]' in made["script"]
    assert "otherwise" not in str(made["caveats"])


@pytest.mark.parametrize(
    "encode", [base64.urlsafe_b64encode, lambda raw: base64.b64encode(raw).rstrip(b"=")], ids=["url", "unpadded"]
)
def test_a_digest_keeps_its_alphabet_and_padding(generate, encode):
    digest = encode(hashlib.sha256(b"test").digest()).decode()  # it has a + or a -
    made = generate(api("/a", method="PUT", headers={"X-Content-Sha256": digest}, send="test"))
    assert "padded" in made["script"] and not made["caveats"]


def test_items_of_any_kind_are_removed_from_a_live_list(run):
    document = {"id": "5", "a": "x", "b": "y", "flags": [True, None, 7, "kept"], "pins": [8812]}
    written = {**document, "flags": ["kept"], "pins": []}
    played = run(api("/prefs", reply=document), api("/prefs", method="PUT", send=written), inputs={"secret": "8812"})
    assert json.loads(played.received[-1].body) == written
    assert "8812" not in played.script


def test_an_added_item_may_repeat_a_name_or_a_value(run):
    document = {"id": "5", "a": "x", "headers": [{"name": "Accept", "value": "one"}], "sizes": [1, 2]}
    written = {**document, "headers": [*document["headers"], {"name": "Accept", "value": "two"}], "sizes": [1, 2, 2]}
    played = run(api("/prefs", reply=document), api("/prefs", method="PUT", send=written))
    assert json.loads(played.received[-1].body) == written


@pytest.mark.parametrize("name", ["news-item", "elastic-row", "eventCard"])
def test_a_row_is_selected_by_a_class_that_names_no_state(name):
    html = f'<div class="is-active rowOdd evenrow unselected {name}"><a href="/7">edit</a> Tea time</div>'
    assert list(rows_around(html, "7", ["Tea time"])) == [(f"div.{name}", "Tea time")]


def test_a_redirect_to_the_root_passes_its_check_however_it_is_written(run):
    played = run(
        api("/start", **redirect("https://app.test?step=1")),
        api("/?step=1", **redirect("https://app.test:443/")),
        api("/", **redirect("https://APP.test/?step=3")),
        api("/?step=3"),
    )
    assert ([each.target for each in played.received], played.made["caveats"]) == (
        ["/start", "/?step=1", "/", "/?step=3"],
        [],
    )


def test_an_api_version_is_not_taken_for_a_header_of_the_browser(generate):
    script = generate(api("/posts", headers={"Accept-Version": "v5", "Accept-Encoding": "zstd"}))["script"]
    assert ('"accept-version": "v5"' in script, "zstd" in script) == (True, False)


def test_the_credentials_of_basic_may_be_in_the_body_too(generate):
    basic = {"Authorization": "Basic " + base64.b64encode(b"annie:Tr0ub4dor-3x").decode()}
    script = generate(api("/session", headers=basic, send={"username": "annie", "password": "Tr0ub4dor-3x"}))["script"]
    assert "def login(client, password, username=USERNAME):" in script
