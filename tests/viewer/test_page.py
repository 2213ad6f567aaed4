"""The page in real Chromium. These tests share one file, because Playwright blocks asyncio while it runs."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from capsift.proxy.mitmproxy import mitmdump, shared_files
from tests.support import proxies
from tests.support.client import Capsift, column
from tests.support.files import EXAMPLES, SESSION_HAR, entry, truth, write_har
from tests.support.lab import leaks
from tests.support.origin import site
from tests.support.viewer import viewing

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium")

MARKUP = '"><img src=x onerror=window.ran=1><svg onload=window.ran=1></svg><script>window.ran=1</script>'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM)
        yield chromium.new_context(
            viewport={"width": 1440, "height": 860}, permissions=["clipboard-read", "clipboard-write"]
        )
        chromium.close()


@pytest.fixture(scope="module")
def _tab(browser):
    return browser.new_page()


@pytest.fixture
def page(_tab):
    """The one tab. A script error, a breach of the content security policy or a request elsewhere fails the test."""
    problems = []

    def check_message(message):
        if message.type == "error" and "net::ERR_" not in message.text:  # its server has been stopped
            problems.append(message.text)

    def check_request(request):
        if not request.url.startswith("http://127.0.0.1:") or request.headers.get("referer"):
            problems.append(request)

    def note_error(error):
        problems.append(error)

    listeners = {"console": check_message, "pageerror": note_error, "request": check_request}
    for event, listener in listeners.items():
        _tab.on(event, listener)
    yield _tab
    _tab.goto("about:blank")
    for event, listener in listeners.items():
        _tab.remove_listener(event, listener)
    assert problems == []


@pytest.fixture(scope="module")
def lab(shared):
    with viewing(shared.settings, SESSION_HAR) as viewer:
        yield viewer.link


@pytest.fixture(scope="module")
def lab_packets(shared):
    with viewing(shared.settings, EXAMPLES / "session.pcapng", keylog=str(EXAMPLES / "keys.log")) as viewer:
        yield viewer.link


def rows(page):
    return page.locator(".rows .row:not(.loading)")


def details(page):
    return page.get_by_role("region", name="Details")


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def tree_row(page, name):
    return details(page).get_by_role("treeitem").filter(has=page.get_by_text(name, exact=True)).first


def secret_named(name):
    return next(value["value"] for value in truth()["values"] if value["name"] == name)


@contextmanager
def recording_replies(page):
    """Yield a list that gets the text of every call's reply."""
    texts = []

    def relay(route):
        response = route.fetch()
        texts.append(response.text())
        route.fulfill(response=response)

    page.route("**/calls/*", relay)
    yield texts
    page.unroute_all(behavior="wait")


@pytest.mark.parametrize("source", ["lab", pytest.param("lab_packets", marks=pytest.mark.tshark)])
def test_from_a_failed_request_to_its_tokens_issuer_and_a_script(page, request, source):
    with recording_replies(page) as replies:
        page.goto(request.getfixturevalue(source))
        page.get_by_label("Status").select_option("failed")
        expect(rows(page)).to_have_count(3)
        rows(page).filter(has_text="/v1/points").click()
        expect(details(page).get_by_role("heading")).to_contain_text("401")

        tree_row(page, "authorization").locator(".secret-label").click()
        origin = page.locator(".origin-card")
        expect(origin).to_contain_text("Issued by the server")
        expect(rows(page).filter(has_text="/v1/points")).to_contain_text("header:authorization")
        expect(page.locator("#claims")).to_contain_text("expires")
        origin.get_by_role("button", name="POST id.test/token").click()
        expect(tree_row(page, "access_token").locator(".secret.traced")).to_be_visible()

        rows(page).filter(has_text="/v1/points").click()
        click(details(page), "Chain")
        expect(page.locator(".nodes li").last).to_contain_text("access_token")
        expect(page.locator(".graph path").first).to_be_attached()
        click(details(page), "Script")
        click(details(page), "Copy")
        expect(details(page).get_by_role("status")).to_have_text("Copied")
        script = page.evaluate("navigator.clipboard.readText()")
    compile(script, "script.py", "exec")
    assert "/token" in script and "/v1/points" in script
    assert len(replies) > 8
    assert leaks("".join([*replies, page.content(), page.url]), truth()) == []


def test_each_language_has_its_script(page, lab):
    page.goto(f"{lab}#item=request:12&tab=script")
    for language, sign in {"k6": "k6/http", "Postman": "schema.getpostman.com", "curl": "curl "}.items():
        click(details(page), language)
        expect(page.get_by_label("Script", exact=True)).to_contain_text(sign)


def test_a_plain_value_is_traced_through_a_hash_and_the_url_keeps_it(page, lab):
    page.goto(f"{lab}#item=request:13&tab=response")
    tree_row(page, "email").locator(".value").click()
    expect(page.locator(".place .via")).to_have_text("sha256-hex")
    page.get_by_label("Only these").check()
    expect(rows(page)).to_have_count(2)

    page.reload()
    expect(rows(page)).to_have_count(2)
    expect(page.locator(".row.origin")).to_have_attribute("aria-selected", "true")
    expect(tree_row(page, "email")).to_be_visible()
    page.go_back()
    expect(page.locator(".row.untraced").first).to_be_visible()


def test_one_secret_is_revealed_at_a_time_and_is_kept_nowhere(page, lab):
    page.goto(f"{lab}#item=request:11&tab=response")
    click(tree_row(page, "access_token"), "Reveal")
    expect(page.locator(".revealed")).to_have_text(secret_named("access_token"))
    click(tree_row(page, "refresh_token"), "Reveal")
    expect(page.locator(".revealed")).to_have_text(secret_named("refresh_token"))
    assert leaks(page.content(), truth()) == ["refresh_token"]

    page.locator(".revealed").select_text()
    page.keyboard.press("t")
    expect(page.locator(".origin-card")).to_contain_text("json:refresh_token")
    page.get_by_label("Search everything").fill(secret_named("access_token"))
    page.keyboard.press("Enter")
    expect(rows(page)).to_have_count(5)
    page.keyboard.press("Escape")  # leaves the search box
    page.keyboard.press("Escape")
    expect(page.locator(".revealed")).to_have_count(0)
    kept = page.evaluate("[navigation.entries().map(entry => entry.url), {...localStorage}, {...sessionStorage}]")
    assert "trace=@" in kept[0][-1]
    assert leaks(json.dumps(kept), truth()) == []
    assert page.context.cookies() == []


def test_no_reveal_offers_no_button(page, shared):
    with viewing(shared.with_settings(no_reveal=True).settings, SESSION_HAR) as viewer:
        page.goto(f"{viewer.link}#item=request:11&tab=response")
        expect(tree_row(page, "access_token").locator(".secret-label")).to_be_visible()
        expect(page.get_by_role("button", name="Reveal")).to_have_count(0)


def test_the_keyboard_reaches_a_trace(page, lab):
    page.goto(lab)
    page.get_by_label("Search everything").wait_for()
    page.keyboard.press("/")
    page.keyboard.type("api/orders")
    page.keyboard.press("Enter")
    expect(rows(page).first).to_contain_text("in ")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("End")
    page.keyboard.press("ArrowUp")
    expect(tree_row(page, "product")).to_be_visible()
    page.keyboard.press("Enter")
    expect(tree_row(page, "product")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".origin-card")).to_contain_text("/api/catalog")
    page.keyboard.press("p")
    expect(details(page).locator(".url")).not_to_contain_text("/api/orders")
    page.keyboard.press("2")
    expect(page.locator(".card").first).to_contain_text("Failed requests", ignore_case=True)


def test_a_finding_leads_to_its_evidence_and_a_socket_shows_its_messages(page, lab):
    page.goto(f"{lab}#view=findings")
    page.locator(".card").filter(has_text="/api/recommendations").locator(".card-title").click()
    expect(details(page)).to_contain_text("ranking backend unavailable")
    page.goto(f"{lab}#item=request:43&tab=messages")
    page.locator(".message.received summary").click()
    expect(tree_row(page, "type")).to_contain_text("welcome")


def test_an_empty_result_and_an_error_say_what_to_do(page, lab, capsift, tmp_path):
    page.goto(f"{lab}#status=5xx&method=PUT")
    click(page, "Clear them")
    expect(page.locator(".total")).to_have_text("52 requests")
    page.get_by_label("Search mode").select_option("regex")
    page.get_by_label("Search everything").fill("(")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Use RE2 syntax")

    (tmp_path / "test.har").touch()
    with viewing(capsift.settings, tmp_path / "test.har") as viewer:
        page.goto(viewer.link)
        expect(page.get_by_role("alert")).to_contain_text("Save or export the capture again")
        write_har(tmp_path, entry())
        click(page, "Try again")
        expect(rows(page)).to_have_count(1)
    rows(page).click()
    expect(details(page)).to_contain_text("Run `capsift view` again")


def test_a_long_list_draws_only_the_rows_in_view(page, capsift, tmp_path):
    har = write_har(tmp_path, *[entry(f"https://app.test/page/{number}") for number in range(1500)])
    with viewing(capsift.settings, har) as viewer:
        page.goto(viewer.link)
        rows(page).first.click()
        page.keyboard.press("End")
        expect(rows(page).last).to_contain_text("/page/1499")
        expect(rows(page).last).to_be_in_viewport()
        assert rows(page).count() < 60


def test_a_capture_full_of_markup_runs_nothing(page, capsift, tmp_path):
    socket = [{"type": "receive", "opcode": 1, "time": 1, "data": MARKUP}]
    har = write_har(
        tmp_path,
        entry(f"https://app.test/{MARKUP}?q={MARKUP}", status=500, reply=f"<html>{MARKUP}", reply_type="text/html"),
        entry(reply=f'<svg xmlns="http://www.w3.org/2000/svg">{MARKUP}</svg>', reply_type="image/svg+xml"),
        entry(reply={MARKUP: MARKUP, "__proto__": "a\u202eb"}, reply_headers={"X-Note": MARKUP}, comment=MARKUP),
        entry("https://app.test/save", send={"note": MARKUP}, headers={"Cookie": f"{MARKUP}=1"}),
        entry("wss://app.test/", status=101, _webSocketMessages=socket),
    )
    with viewing(capsift.settings, har) as viewer:
        for selection in (
            "item=request:0&tab=response",
            "item=request:1&tab=response",
            "item=request:3&tab=request",
            "item=request:3&tab=chain",
            "item=request:4&tab=messages",
            "item=request:3&tab=script",
            "item=request:2&tab=response",
        ):
            page.goto(f"{viewer.link}#item=")
            expect(details(page)).to_be_hidden()
            page.goto(f"{viewer.link}#{selection}")
            expect(page.locator(".panel")).to_contain_text("<script>window.ran=1</script>")
            assert page.locator("body :is(img, script, iframe, [onload])").count() == 0
        expect(tree_row(page, "__proto__")).to_contain_text("a\\u{202e}b")
        tree_row(page, "X-Note").locator(".value").click()
        expect(page.locator(".traced-value")).to_have_text(MARKUP)
        click(page, "Findings")
        expect(page.locator(".card").first).to_contain_text("<img")
        assert page.locator("body :is(img, script, iframe, [onload])").count() == 0
        assert page.evaluate("window.ran") is None


@pytest.mark.tshark
def test_packets_without_keys_show_connections_transactions_and_frames(page, capsift):
    with viewing(capsift.settings, EXAMPLES / "session.pcapng") as viewer:
        page.goto(viewer.link)
        rows(page).filter(has_text="id.test").nth(1).click()  # the first was opened ahead, and never used
        expect(details(page).locator(".legend")).to_contain_text("Server")
        click(details(page), "List its transactions")
        rows(page).filter(has_text="encrypted").first.click()
        details(page).locator("dt:text-is('Request frame') + dd button").click()
        expect(details(page).get_by_role("heading")).to_have_text(re.compile(r"Frame \d+"))
        expect(details(page).get_by_role("tree")).to_contain_text("Application Data")
        click(page, "Frames")
        expect(page.locator(".row[aria-selected=true]")).to_contain_text("Application Data")
        click(page, "Requests")
        expect(page.locator(".notice")).to_contain_text("--keylog")


def test_a_live_request_arrives_and_stays_new_to_a_tail(page, private_home):
    store = str(private_home / "store")
    capsift = Capsift(db_path=store, proxy="mitmproxy", proxy_port=0, mitmdump_path=proxies.mitmdump())
    try:
        status = capsift.set_recording(True)
        with site("plain") as origin, proxies.client_of(status) as client, viewing(capsift.settings, "live") as viewer:
            page.goto(viewer.link)
            expect(page.locator(".notice")).to_contain_text("Waiting for requests")
            url = f"http://127.0.0.1:{origin.server_port}/login"
            client.get(url)
            expect(rows(page)).to_contain_text(["200"])
            rows(page).click()
            click(details(page), "Response")
            expect(tree_row(page, "access_token").locator(".secret")).to_be_visible()
            assert column(capsift.list_requests("live", only_new=True), "url") == [url]
    finally:
        mitmdump.Mitmdump(capsift.settings, shared_files.home(capsift.settings) / "live").stop()
