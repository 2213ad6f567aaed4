"""Real exports from many producers, read in place."""

import pytest
from msgspec.structs import replace

from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.settings import Settings
from tests.support.client import column
from tests.support.files import corpus, corpus_sources

SESSIONS = [row for row in corpus_sources("har/", "charles/", "mitmproxy/") if row["requests"]]
NOT_THE_USERS = {"charles/v5.2.2-websocket.chlsj": 1, "charles/v5.2.2-excerpt.chlsj": 1}


def read(name):
    return list(capture_files.read(corpus(name), ReadContext(Settings())))


@pytest.mark.parametrize("source", SESSIONS, ids=lambda row: row["file"])
def test_opens_with_its_count_and_every_tool_answers(shared, source):
    path = corpus(source["file"])
    count = shared.open_capture(path)["requests"]
    assert count == int(source["requests"]) - NOT_THE_USERS.get(source["file"], 0)
    replies = [shared.text(tool, path) for tool in ("list_requests", "list_endpoints", "cookie_map", "token_map")]
    replies += [shared.text("get_request", path, index) for index in range(0, count, count // 12 + 1)]
    assert all(reply.startswith('{"success":true') and len(reply) <= 32_000 for reply in replies)


def test_the_java_session_and_its_json_export_agree():
    def comparable(exchange):
        for message in (exchange.request, exchange.response):
            message.body = replace(message.body, charset="", note="")
        return exchange

    native, exported = ([comparable(x) for x in read(f"charles/v4-pair.{end}")] for end in ("chls", "chlsj"))
    assert len(native) == 12
    assert native == exported


@pytest.mark.parametrize(
    "flows", [row for row in corpus_sources("mitmproxy/") if row["companion"]], ids=lambda r: r["file"]
)
def test_flow_files_agree_with_their_har_twins(flows):
    def essence(x):
        messages = [(m.side, m.data) for m in x.messages]
        return (
            x.method,
            x.url,
            x.status,
            x.error,
            x.request.body.data,
            x.response.body.data,
            x.request.headers,
            messages,
        )

    assert list(map(essence, read(flows["file"]))) == list(map(essence, read(f"mitmproxy/{flows['companion']}")))


def body(shared, name, index, side="response", **arguments):
    return shared.get_request(corpus(name), index, f"{side}_body", **arguments)[side]["body"]


def test_bodies_are_decoded_however_the_exporter_stored_them(shared):
    assert "data" in body(shared, "har/proxyman-graphql.har", 0)["content"]
    assert body(shared, "har/pollyjs-chunks.har", 0)["content"]["login"] == "Netflix"
    assert body(shared, "har/playwright-attached/fruits.har", 0)["content"][0]["name"]
    assert body(shared, "har/firefox146-google.har", 39, "request")["bytes"] == 1412
    assert body(shared, "har/firefox146-google.har", 20)["kind"] == "json"
    assert body(shared, "har/firefox146-google.har", 14)["kind"] == "json"
    assert body(shared, "har/chromehar-params-only.har", 129, "request")["content"]["current"]["ver"] == "2"
    assert body(shared, "har/fiddler2-omitted-bodies.har", 11, "request", json_path="output")["content"] == {
        "$['output']": "js"
    }
    assert body(shared, "har/arc-params-only.har", 0, "request", reveal=True)["content"] == {
        "user": "test",
        "password": "test",
    }


def test_lost_bodies_say_so(shared):
    assert "corrupt gzip" in body(shared, "har/mitmproxy-corrupt-gzip.har", 0)["note"]
    assert body(shared, "har/chrome61-multipart.har", 0, "request")["state"] == "cut"
    assert body(shared, "har/browsermob-no-creator.har", 0)["state"] == "cut"
    assert body(shared, "har/firefox111-head.har", 0) == {"state": "empty"}
    assert body(shared, "har/harcapturer-news.har", 32, "request") == {"state": "not_captured"}
    assert body(shared, "charles/v4-session.chlsx", 0) == {"state": "not_captured"}
    searched = shared.search_traffic(corpus("har/fiddler2-omitted-bodies.har"), "no such text")
    assert searched["total"] == 0
    assert searched["coverage"][0].startswith("23 response bodies were not captured")


def test_charles_bodies(shared):
    name = "charles/v5.2.2-excerpt.chlsj"
    assert [body(shared, name, index)["content"]["path"] for index in (0, 1)] == ["/gzip", "/zstd"]
    assert body(shared, name, 2)["content"] == {"1": 150, "2": "hello"}
    assert body(shared, name, 3)["text"] == "中文内容"
    assert [body(shared, "charles/v5.2.2-charset-excerpt.chlsj", i)["content"]["msg"] for i in range(3)] == ["你好"] * 3
    refused = shared.get_request(corpus(name), 6)
    assert (refused["status"], refused["error"]) == (None, "Connect: Connection refused")
    assert shared.get_request(corpus(name), 8)["in_flight"]


def test_websocket_messages_are_listed_and_searched(shared):
    charles = shared.get_websocket_messages(corpus("charles/v5.2.2-websocket.chlsj"), 0, reveal=True)["messages"]
    assert [(m["direction"], m["type"]) for m in charles] == [
        (direction, kind) for kind in ("text", "binary", "close") for direction in ("sent", "received")
    ]
    assert (charles[0]["content"]["op"], charles[2]["content"]) == ("login", {"1": 150})
    har = corpus("har/mitmproxy-websocket.har")
    text = next(m.data.decode() for x in read("har/mitmproxy-websocket.har") for m in x.messages)
    assert shared.search_traffic(har, text, scope="all")["total"] >= 1


def test_joined_and_pseudo_headers(shared):
    cookies = read("har/chromehar-redirects-cookies.har")[2].response.all_headers("set-cookie")
    assert len(cookies) > 1
    assert not any("\n" in cookie for cookie in cookies)
    assert not [name for x in read("har/chrome-initiator.har") for name, _ in x.request.headers if name.startswith(":")]


def test_odd_entries_are_kept(shared):
    assert column(shared.list_requests(corpus("har/pcap2har-missing-response.har"), sort="index"), "status")[1] is None
    assert shared.get_request(corpus("har/browsermob-no-creator.har"), 0)["started"].startswith("2018-02-16T16:41:2")


@pytest.mark.parametrize(
    ("name", "cookie", "origin", "use"),
    [
        ("chromehar-params-only", "JSIDVZW", 2, 111),
        ("chromehar-params-only", "GLOBALID", 2, 101),
        ("harcapturer-news", "TDID", 160, 164),
        ("harcapturer-news", "uuid2", 172, 185),
    ],
)
def test_cookie_values_are_followed_into_urls(shared, name, cookie, origin, use):
    traced = shared.trace_value(corpus(f"har/{name}.har"), header=f"set-cookie:{cookie}", index=origin)
    assert use in [index for place in traced["used_in"] if "cookie" not in place["where"] for index in place["indexes"]]


def test_logins_are_masked_in_parsed_bodies(shared):
    registered = shared.get_request(corpus("har/chrome-register-login.har"), 0)
    revealed = shared.get_request(corpus("har/chrome-register-login.har"), 0, reveal=True)
    for side, key in (("request", "password"), ("response", "token")):
        assert registered[side]["body"]["content"][key].startswith("<REDACTED")
        assert not revealed[side]["body"]["content"][key].startswith("<REDACTED")
    assert shared.token_map(corpus("har/chrome-register-login.har"))["never_sent"] >= 1


@pytest.mark.parametrize(
    ("name", "requests", "failed"),
    [("fiddler.saz", 146, 6), ("burp.xml", 2, 0), ("proxyman.proxymanlogv2", 1, 0)],
)
def test_the_files_of_other_proxies_are_read_whole(name, requests, failed):
    path = corpus(f"../faults/public/{name}")
    if not path.exists():
        pytest.skip("this public file is not here")
    context = ReadContext(Settings())
    exchanges = list(capture_files.read(path, context))
    assert (len(exchanges), sum(bool(each.error) for each in exchanges), context.notes) == (requests, failed, [])
    assert all(each.started and each.response.body.complete and not each.parse_error for each in exchanges)
