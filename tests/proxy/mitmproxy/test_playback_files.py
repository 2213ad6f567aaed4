"""A capture as a mock backend, in the real mitmdump."""

import json
import time
from email.utils import parsedate_to_datetime

import pytest
from msgspec.structs import replace

from capsift.formats.writers.har import write_har
from capsift.model import Body, BodyState, Exchange, Message, WebSocketMessage
from capsift.proxy.mitmproxy import shared_files
from tests.support.client import column
from tests.support.files import ROOT
from tests.support.stream_servers import websocket

APP = "https://app.test"


def recorded(target, text="", status=200, send="", headers=(), method="GET"):
    request = Message()
    if send:
        method = "POST"
        request = Message([("Content-Type", "application/json")], Body(send.encode(), BodyState.WHOLE))
    response = Message(list(headers), Body(text.encode(), BodyState.WHOLE if text else BodyState.EMPTY))
    url = target if "://" in target else APP + target
    return Exchange(method, url, request, response, status, started=1_000_000_000, duration_ms=1)


def posted(path, text, headers, body="{}"):
    request = Message(list(headers.items()), Body(body.encode(), BodyState.WHOLE))
    return replace(recorded(path, text), method="POST", request=request)


def answer_to(client, path, headers, body="{}"):
    reply = client.post(APP + path, headers=headers, content=body)
    return reply.headers.get("x-capsift-mock") or reply.text


@pytest.fixture
def serve(embedded, tmp_path):
    def serve(*exchanges, **fields):
        file = tmp_path / "app.har"
        with file.open("w", encoding="utf-8") as stream:
            write_har(exchanges, stream)
        done = embedded.write_interception_rules(mocks=[{"capture": str(file), **fields}])
        file.unlink()  # the proxy has its own copy
        return done

    return serve


def test_repeated_requests_are_answered_in_recorded_order(serve, client):
    job = [recorded(f"/job?_={number}", state) for number, state in enumerate(("queued", "running", "done"))]
    for _ in range(2):
        serve(*job)
        assert [client.get(f"{APP}/job?_=9{n}").text for n in range(4)] == ["queued", "running", "done", "done"]


def test_the_most_similar_request_answers(embedded, serve, client):
    serve(
        recorded("/list?page=1&t=11", "one"),
        recorded("/list?page=2&t=12", "two"),
        recorded("/list", "all"),
        recorded("/users/41/orders/7", "of 41"),
        recorded("/users/42/orders/8", "of 42"),
        recorded("/graphql", "cart", send='{"query": "query Cart { id }"}'),
        recorded("/graphql", "item 1", send='{"query": "query Item { id }", "variables": {"id": 1}}'),
        recorded("/graphql", "item 2", send='{"query": "query Item { id }", "variables": {"id": 2}}'),
        recorded("/rpc", '{"id":3,"result":"a"}', send='{"jsonrpc": "2.0", "id": 3, "method": "get"}'),
    )
    expected = {
        "/list?t=99&page=2": "two",
        "/list": "all",
        "/users/42/orders/99": "of 42",
        "/users/41/orders/7": "of 41",
    }
    assert {target: client.get(APP + target).text for target in expected} == expected
    comments = [embedded.get_request("live", index)["comment"] for index in (0, 1)]
    assert ["other values" in comment for comment in comments] == [True, False]
    assert client.post(f"{APP}/graphql", json={"variables": {"id": 2}, "query": "query Item{id}"}).text == "item 2"
    assert client.post(f"{APP}/rpc", json={"jsonrpc": "2.0", "id": "x", "method": "get"}).json()["id"] == "x"
    assert client.head(f"{APP}/list").status_code == 200
    misses = [
        client.post(f"{APP}/graphql", json={"query": "mutation Pay { id }"}),
        client.get(f"{APP}/users/me/orders/7"),
        client.delete(f"{APP}/list"),
        client.get("http://app.test:8080/list"),
    ]
    assert [(miss.status_code, miss.headers["x-capsift-mock"]) for miss in misses] == [(404, "miss")] * 4


def test_only_a_response_to_the_same_operation_answers(serve, client):
    envelope = "<s:Envelope><s:Body><m:{0}>{1}</m:{0}></s:Body></s:Envelope>"
    protocols = {
        "/aws": lambda name, value: ({"X-Amz-Target": f"Db_2012.{name}"}, value),
        "/soap11": lambda name, value: ({"SOAPAction": f'"urn:v1/{name}"'}, value),
        "/soap12": lambda name, value: ({"Content-Type": f'application/soap+xml; action="urn:{name}"'}, value),
        "/one-action": lambda name, value: ({"SOAPAction": "urn:all"}, envelope.format(name, value)),
        "/xml-rpc": lambda name, value: ({}, f"<methodCall><methodName>{name}</methodName>{value}</methodCall>"),
        "/own": lambda name, value: ({"X-Do": name}, value),
    }
    recorded_calls = [("Get", "1"), ("Get", "2"), ("Put", "1")]
    serve(*[posted(path, call[0], *make(*call)) for path, make in protocols.items() for call in recorded_calls])
    for path, make in protocols.items():
        answers = [answer_to(client, path, *make(name, "2")) for name in ("Put", "Get", "Drop")]
        assert answers == ["Put", "Get", "miss"], path


def test_headers_decide_a_tie_but_neither_a_nonce_nor_a_cookie_stops_the_turns(embedded, serve, client):
    states = ("queued", "running", "done")
    serve(
        posted("/page", "whole", {}),
        posted("/page", "part", {"HX-Request": "true"}),
        *[posted("/job", state, {"X-Nonce": f"x{state}", "Cookie": f"at={state}"}) for state in states],
        *[posted("/counted", state, {"X-Count": str(number)}) for number, state in enumerate(states)],
        posted("/bare", "recorded without headers", {}),
    )
    assert [answer_to(client, "/page", headers) for headers in ({"HX-Request": "true"}, {})] == ["part", "whole"]
    assert "other values" not in embedded.get_request("live", 0)["comment"]
    assert tuple(answer_to(client, "/job", {"X-Nonce": nonce, "Cookie": "at=queued"}) for nonce in "abc") == states
    assert [answer_to(client, "/counted", {"X-Count": count}) for count in "123"] == ["running", "done", "done"]
    assert answer_to(client, "/bare", {"X-Amz-Target": "Db.Get"}) == "recorded without headers"


def test_a_json_rpc_batch_gets_the_ids_of_its_calls(embedded, serve, client):
    def batch(*ids):
        return [{"jsonrpc": "2.0", "id": id, "method": method} for id, method in zip(ids, "ab", strict=True)]

    serve(recorded("/rpc", '[{"id":2,"result":"b"},{"id":1,"result":"a"}]', send=json.dumps(batch(1, 2))))
    assert client.post(f"{APP}/rpc", json=batch(2, 3)).json() == [{"id": 3, "result": "b"}, {"id": 2, "result": "a"}]
    assert "other values" not in embedded.get_request("live", 0)["comment"]


def test_a_miss_never_reaches_the_recorded_server_but_other_servers_are_reached(serve, client, plain, secure):
    serve(recorded(f"{plain.url}/known", "recorded"))
    assert client.get(f"{plain.url}/known").text == "recorded"
    assert "was not sent on" in client.post(f"{plain.url}/unknown", content="x").text
    assert (plain.paths, client.get(secure.url).json()["site"]) == ([], "secure")


def test_from_limits_a_recording_and_an_inline_mock_goes_before_it(embedded, serve, client, plain):
    embedded.write_interception_rules(mocks=[{"from": "/api/b", "body": "inline"}])
    serve(*[recorded(plain.url + path, "recorded") for path in ("/api/a", "/api/b", "/page")], **{"from": "/api/*"})
    assert [client.get(f"{plain.url}/api/{name}").text for name in "ab"] == ["recorded", "inline"]
    assert client.get(f"{plain.url}/page").json()["site"] == "plain"
    assert column(embedded.list_requests("live", sort="index"), "changed_by") == ["mock app.har", "mock */api/b", None]


def test_a_response_that_the_client_cannot_use_is_not_served(serve, client):
    bodiless = replace(recorded("/lost"), response=Message(body=Body(state=BodyState.NOT_CAPTURED)))
    done = serve(recorded("/a.js", status=304), recorded("/a.js", "code"), recorded("/b.js", status=304), bodiless)
    assert "lacks the body of 1 response" in done["notes"][1]
    assert client.get(f"{APP}/a.js").text == "code"
    assert "only a 304" in client.get(f"{APP}/b.js").text
    assert client.get(f"{APP}/b.js", headers={"If-None-Match": '"1"'}).status_code == 304
    assert "lacks the body" in client.get(f"{APP}/lost").text


def test_recorded_headers_cannot_split_or_break_the_response(serve, client):
    headers = [
        ("X-Note", "a\r\nX-Injected: 1\r\n\r\n<script>"),
        ("Bad Name\r\nX-Injected", "1"),
        ("Set-Cookie", "a=1; Expires=Sun, 09 Sep 2001 02:46:40 GMT\nb=2"),
        ("Content-Length", "2"),
        ("Content-Encoding", "br"),
        ("Transfer-Encoding", "chunked"),
        ("Strict-Transport-Security", "max-age=999"),
    ]
    serve(recorded("/", "the whole body", headers=headers))
    reply = client.get(APP)
    assert (reply.text, set(reply.headers)) == ("the whole body", {"x-note", "set-cookie", "content-length"})
    first, second = reply.headers.get_list("set-cookie")
    lifetime_s = parsedate_to_datetime(first.partition("Expires=")[2]).timestamp() - time.time()
    assert (second, round(lifetime_s / 3600)) == ("b=2", 1)


def test_a_recorded_head_response_announces_the_recorded_length(serve, client):
    serve(recorded("/big.zip", headers=[("Content-Length", "12345")], method="HEAD"))
    assert client.head(f"{APP}/big.zip").headers["content-length"] == "12345"


def test_only_pages_of_its_own_sites_and_of_this_machine_may_read_it(serve, client):
    serve(recorded("/me", "private"))
    origins = ("https://www.app.test", "http://127.0.0.1:5173", "https://elsewhere.test")
    replies = [client.get(f"{APP}/me", headers={"Origin": origin}) for origin in origins]
    assert [reply.headers.get("access-control-allow-origin") for reply in replies] == [*origins[:2], None]


def test_a_websocket_is_played_in_step_with_its_client(embedded, serve):
    script = [("response", "hello"), ("request", "login"), ("response", "welcome"), ("response", "news")]
    messages = [WebSocketMessage(side, text.encode()) for side, text in script]
    serve(replace(recorded("ws://app.test/chat", status=101), messages=messages))
    with websocket("app.test:80", "/chat", embedded.proxy_status()["address"]) as chat:
        assert chat.receive() == "hello"
        chat.send("anything")
        assert [chat.receive(), chat.receive(), chat.close()] == ["welcome", "news", 1000]
    assert column(embedded.list_requests("live"), "url") == ["http://app.test:80/chat"]


def test_a_websocket_that_is_refused_to_another_site_is_a_miss(embedded, serve, client):
    chat_request = recorded("ws://app.test/chat", status=101)
    serve(*(replace(chat_request, messages=[WebSocketMessage("response", text)]) for text in (b"first", b"second")))
    handshake = {"Origin": "https://elsewhere.test", "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}
    assert "not for a page of another site" in client.get("http://app.test/chat", headers=handshake).text
    assert embedded.get_request("live", 0)["comment"].startswith("Not answered by the recording")
    with websocket("app.test:80", "/chat", embedded.proxy_status()["address"]) as chat:
        assert chat.receive() == "first"


@pytest.mark.tshark
@pytest.mark.one_wireshark
def test_a_packet_capture_is_served(embedded, client):
    embedded.write_interception_rules(mocks=[{"capture": str(ROOT / "examples" / "plain.pcapng")}])
    assert "欢迎光临" in client.get("http://shop.test/").text


def test_the_live_session_is_served_and_its_copy_goes_with_the_rule(embedded, client, plain):
    first = client.get(f"{plain.url}/gzip").json()
    for _ in range(2):
        embedded.write_interception_rules(mocks=[{"capture": "live"}])
    assert (client.get(f"{plain.url}/gzip").json(), plain.paths) == (first, ["/gzip"])
    copies = shared_files.home(embedded.settings) / "recordings"
    assert len(list(copies.iterdir())) == 1
    embedded.write_interception_rules(remove="live")
    assert not list(copies.iterdir())


def test_a_capture_that_cannot_be_served_changes_nothing(embedded, tmp_path):
    good = {"capture": str(ROOT / "examples" / "session.har")}
    confined = embedded.with_settings(allowed_dirs=(str(tmp_path),))
    assert confined.error("write_interception_rules", mocks=[good]).startswith("PermissionDenied")
    absent = {"capture": str(tmp_path / "absent.har")}
    assert embedded.error("write_interception_rules", mocks=[good, absent]).startswith("FileNotFound")
    assert embedded.proxy_status()["rules"] == []
    assert not list((shared_files.home(embedded.settings) / "recordings").iterdir())
