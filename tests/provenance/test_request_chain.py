import hashlib
import json

import pytest

from tests.support import lab
from tests.support.files import SESSION_HAR, entry, truth, write_har

ORDER = 38


def sources(traced):
    return {given["where"]: given.get("from", given["source"]) for given in traced["inputs"]}


@pytest.fixture
def trace_last(capsift, tmp_path):
    return lambda *entries: capsift.trace_request(write_har(tmp_path, *entries), len(entries) - 1)


def test_the_inputs_and_chain_of_the_order(shared):
    traced = shared.trace_request(SESSION_HAR, ORDER)
    assert sources(traced) == {
        "cookie:XSRF-TOKEN": {"index": 0, "where": "set-cookie:XSRF-TOKEN"},
        "cookie:sid": {"index": 12, "where": "set-cookie:sid"},
        "header:idempotency-key": "generated",
        "header:x-quote-id": {"index": 37, "where": "grpc-web:1"},
        "json:product": {"index": 16, "where": "json:items[0].id"},
        "json:payment": {"index": 35, "where": "json:data.pay.secret"},
    }
    assert [link["index"] for link in traced["chain"]] == [0, 6, 7, 8, 9, 11, 12, 16, 34, 35, 36, 37, 38]
    assert [given["where"] for given in traced["user_supplies"]] == ["form:username", "form:password"]
    assert 'r8 -->|"code"| r11' in traced["mermaid"]
    assert lab.leaks(json.dumps(traced), truth()) == []


def test_constants_and_chance_matches_are_no_dependency(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry("https://a.test/config", reply={"format": "json", "limit": 1000, "count": 7, "mode": "standard"}),
        entry("https://a.test/app.js", reply='var clientId = "a1B2c3D4e5"', reply_type="text/javascript"),
        entry("https://a.test/notes", send={}, reply={"id": 7}),
        entry("https://a.test/notes/7?format=json&limit=1000&page=7&paid=7&android=7&mode=standard&client=a1B2c3D4e5"),
    )
    traced = capsift.trace_request(path, 3)
    assert {where: source for where, source in sources(traced).items() if source != "constant"} == {
        "path:2": {"index": 2, "where": "json:id"}
    }


def test_a_login_that_keeps_its_cookie_and_a_created_location_are_in_the_chain(capsift, tmp_path):
    session = {"Cookie": "PHPSESSID=8f3kQ9zLmN2p"}
    path = write_har(
        tmp_path,
        entry("https://a.test/login", reply_headers={"Set-Cookie": session["Cookie"]}),
        entry("https://a.test/login", headers=session, send={"user": "ann", "password": "lemon43"}, status=302),
        entry("https://a.test/news", headers=session),
        entry("https://a.test/jobs", headers=session, send={}, status=201, reply_headers={"Location": "/jobs/42"}),
        entry("https://a.test/jobs/42", headers=session),
    )
    assert [link["index"] for link in capsift.trace_request(path, 4)["chain"]] == [0, 1, 3, 4]


def test_a_keyed_md5_is_a_signature_and_no_random_value(trace_last):
    traced = trace_last(entry(f"https://a.test/pay?md5={hashlib.md5(b'keyed').hexdigest()}", send={}))
    assert sources(traced)["query:md5"] == "unknown"


@pytest.mark.parametrize("location", ["https://a.test?n=7", "https://a.test:443/?n=7", "https://A.test/?n=7"])
def test_a_redirect_is_followed_however_its_location_writes_the_url(trace_last, location):
    redirect = entry("https://a.test/go", status=302, reply_headers={"Location": location})
    assert sources(trace_last(redirect, entry("https://a.test/?n=7")))["query:n"]["index"] == 0


def test_a_form_is_found_though_the_browser_escaped_its_action(trace_last):
    page = entry("https://a.test/", reply='<form action="/bücher"><input name="q"></form>', reply_type="text/html")
    assert sources(trace_last(page, entry("https://a.test/b%C3%BCcher?q=tea")))["query:q"] == "user"


@pytest.mark.parametrize(("action", "path"), [("find", "/app/find"), ("", "/app/pages/cart")])
def test_an_action_is_relative_to_the_base_of_its_page(trace_last, action, path):
    html = f'<base target="_top"><base href="../"><form action="{action}"><input name="q"></form>'
    page = entry("https://a.test/app/pages/cart", reply=html, reply_type="text/html")
    assert sources(trace_last(page, entry(f"https://a.test{path}?q=tea")))["query:q"] == "user"


@pytest.mark.parametrize(
    ("listing", "mime"),
    [
        ('<p><a href="/lists/5">Th&eacute; &amp; cake</a>', "text/html"),
        (r'[{"url": "/lists/5", "name": "Th\u00e9 \u0026 cake"}]', "application/json"),
    ],
    ids=["html", "json"],
)
def test_a_new_object_is_known_by_a_name_that_the_list_escapes(trace_last, listing, mime):
    traced = trace_last(
        entry("https://a.test/lists", send={"name": "Thé & cake"}),
        entry("https://a.test/lists", reply=listing, reply_type=mime),
        entry("https://a.test/lists/5", method="DELETE"),
    )
    assert [link["index"] for link in traced["chain"]] == [0, 1, 2]


def test_a_login_by_a_query_is_in_the_chain_whatever_the_case_of_its_names(trace_last):
    session = {"Cookie": "sid=8f3kQ9zLmN2p"}
    traced = trace_last(
        entry("https://a.test/enter.aspx?User=ann&Password=lemon43", headers=session),
        entry("https://a.test/news", headers=session),
    )
    assert [link["index"] for link in traced["chain"]] == [0, 1]


@pytest.mark.parametrize(("many", "one"), [("categories", "category"), ("movies", "movie"), ("addresses", "address")])
def test_an_id_belongs_to_the_collection_that_its_name_is_the_singular_of(trace_last, many, one):
    traced = trace_last(
        entry("https://a.test/me", reply={"id": 1}),
        entry(f"https://a.test/{many}", send={}, reply={"id": 1}),
        entry("https://a.test/posts", send={f"{one}_id": 1}),
    )
    assert sources(traced)[f"json:{one}_id"] == {"index": 1, "where": "json:id"}


def test_a_login_is_not_taken_for_failed_because_another_host_has_the_same_form(capsift, tmp_path):
    def login(host):
        fields = {"user": "ann", "password": f"plum-{host}-7"}
        return entry(f"https://{host}/login", send=fields, headers={"Cookie": f"sid=Qm8xK2pLw9-{host}"})

    order = entry("https://shop.test/orders", send={"item": "tea"}, headers={"Cookie": "sid=Qm8xK2pLw9-shop.test"})
    har = write_har(tmp_path, login("shop.test"), login("wiki.test"), order)
    assert [link["index"] for link in capsift.trace_request(har, 2)["chain"]] == [0, 2]


@pytest.mark.parametrize("resource", ["subscription", "transcript"])
def test_a_vendor_type_with_script_inside_a_word_is_an_api_call(trace_last, resource):
    traced = trace_last(
        entry("https://a.test/api/plans", reply='{"plan_id": 4821}', reply_type=f"application/vnd.a.{resource}+json"),
        entry("https://a.test/api/renew", send={"plan_id": 4821}),
    )
    assert sources(traced)["json:plan_id"] == {"index": 0, "where": "json:plan_id"}


def test_a_login_that_a_logout_ends_is_in_the_chain_though_the_user_logs_in_again(capsift, tmp_path):
    session = {"Cookie": "sid=8f3kQ9zLmN2p"}
    login = entry("https://a.test/login", headers=session, send={"user": "ann", "password": "lemon43"})
    pages = [entry(f"https://a.test/{path}", headers=session) for path in ("news", "logout")]
    har = write_har(tmp_path, login, *pages, login)
    assert [link["index"] for link in capsift.trace_request(har, 1)["chain"]] == [0, 1]


def test_a_change_of_password_is_no_second_factor(trace_last):
    session = {"Cookie": "sid=8f3kQ9zLmN2p"}
    change = {"old_password": "lemon43", "new_password": "orange77"}
    traced = trace_last(
        entry("https://a.test/enter", headers=session, send={"user": "ann", "password": "lemon43"}),
        entry("https://a.test/profile", headers={**session, "Referer": "https://a.test/enter"}, send=change),
        entry("https://a.test/news", headers=session),
    )
    assert [link["index"] for link in traced["chain"]] == [0, 2]


def test_a_read_is_the_source_of_a_token_however_many_writes_gave_it_before(trace_last):
    token = "Zk8Qw3Lp9Xv2Rt7mB4nC6yH1sJ5d"
    writes = [entry("https://a.test/cart/items", send={"item": number}, reply={"csrf": token}) for number in range(60)]
    traced = trace_last(
        *writes,
        entry("https://a.test/cart", reply={"csrf": token}),
        entry("https://a.test/pay", headers={"X-CSRF-Token": token}, send={}),
    )
    assert [link["index"] for link in traced["chain"]] == [60, 61]


def test_an_unchanged_text_comes_from_a_page_that_escapes_its_line_breaks(trace_last):
    html = '<form method="post"><textarea name="text">Green&#xD;&#xA;leaves</textarea></form>'
    traced = trace_last(
        entry("https://a.test/edit", reply=html, reply_type="text/html"),
        entry("https://a.test/edit", send="text=Green%0D%0Aleaves", send_type="application/x-www-form-urlencoded"),
    )
    assert sources(traced) == {"form:text": {"index": 0, "where": "html:*[name=text]"}}
