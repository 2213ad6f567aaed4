"""What holds for Charles and the embedded proxy alike."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import column, rows
from tests.support.origin import TOKEN
from tests.support.proxies import client_of, eventually


@pytest.fixture(params=["on_charles", "embedded"])
def proxy(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def get(proxy, plain):
    with client_of(proxy.proxy_status()) as client:
        yield lambda path, **options: client.get(plain.url + path, **options)


def paths(data):
    return ["/" + url.split("/", 3)[3] for url in column(data, "url")]


def tail(proxy, **filters):
    return proxy.list_requests("live", only_new=True, sort="index", **filters)


def test_a_token_is_traced_and_masked(proxy, get):
    get("/me", headers={"Authorization": f"Bearer {get('/login').json()['access_token']}"})
    trace = proxy.trace_value("live", header="authorization")
    assert (trace["origin"]["kind"], trace["origin"]["index"]) == ("server", 0)
    assert TOKEN not in str(proxy.get_request("live", 1))
    assert TOKEN in proxy.text("get_request", "live", 1, reveal=True)


def test_thirty_tails_each_show_what_came_since_the_last(proxy, get):
    proxy, next_index = proxy.with_settings(cache_ttl_ms=600_000), 0
    for turn in range(30):
        sent = [f"/turn/{turn}/{number}" for number in range(turn % 3)]
        for path in sent:
            get(path)
        shown = tail(proxy)
        assert paths(shown) == sent
        assert column(shown, "index") == list(range(next_index, next_index := next_index + len(sent)))


def test_a_row_in_flight_shows_again_under_its_index_when_it_completes(proxy, get, plain):
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(get, "/slow")
        eventually(lambda: plain.paths)
        first = tail(proxy)
        assert [(row["index"], row["status"]) for row in rows(first)] == [(0, None)]
        assert "still in flight" in str(first["coverage"])
        get("/quick")
        assert paths(tail(proxy)) == ["/quick"]
        plain.release.set()
        slow.result()
    assert [(row["index"], row["status"]) for row in rows(tail(proxy))] == [(0, 200)]
    everything = proxy.list_requests("live")
    assert (everything["total"], everything["coverage"]) == (2, [])


def test_a_tail_that_is_filtered_or_cut_short_misses_nothing(proxy, get):
    sent = [f"/{'ab'[number % 2]}/{number}/{'long-' * 30}" for number in range(12)]
    for path in sent:
        get(path)
    proxy.list_requests("live")
    seen = paths(tail(proxy, path_regex="^/a/", limit=2))
    offset = 0
    while offset is not None:
        shown = tail(proxy.with_settings(max_reply_chars=1000), offset=offset)
        assert 0 < len(shown["rows"]) < 10
        seen, offset = seen + paths(shown), shown["next_offset"]
    assert sorted(seen) == sorted(sent)


def test_stopping_keeps_what_was_not_yet_read(proxy, get):
    get("/before")
    assert proxy.set_recording(False) == {"recording": False, "stored_requests": 1}
    assert get("/between").status_code == 200
    stopped = proxy.list_requests("live")
    assert paths(stopped) == ["/before"]
    assert "not recording" in stopped["coverage"][0]
    assert proxy.proxy_status()["recording"] is False
    proxy.set_recording(True)
    get("/after")
    proxy.set_recording(True)
    assert paths(proxy.list_requests("live", sort="index")) == ["/before", "/after"]


def test_clearing_needs_confirmation_and_starts_the_indexes_again(proxy, get):
    get("/read")
    proxy.list_requests("live")
    get("/unread")
    assert proxy.error("clear_session").startswith("ConfirmationRequired")
    assert proxy.clear_session(confirm=True) == {"cleared": True, "stored_requests": 0}
    get("/new")
    shown = tail(proxy)
    assert (paths(shown), column(shown, "index")) == (["/new"], [0])
    assert proxy.search_traffic("live", "/read")["total"] == 0


def test_word_search_follows_the_session(proxy, get):
    for word in ("walrus", "narwhal"):
        assert proxy.search_traffic("live", word, mode="words")["total"] == 0
        get(f"/{word}")
        assert proxy.search_traffic("live", word, mode="words")["total"] == 1


def test_throttling(proxy):
    assert proxy.set_throttling(True, "16 mbps adsl2+") == {"throttling": True, "preset": "16 Mbps ADSL2+"}
    assert proxy.proxy_status()["throttling"] is True
    assert proxy.set_throttling(False) == {"throttling": False}
    refusal = proxy.error("set_throttling", True, "5G")
    assert refusal.startswith("InvalidParameter") and "256 kbps ISDN/DSL" in refusal
    assert proxy.proxy_status()["throttling"] is False


@pytest.mark.parametrize(("asked", "tool"), [("No Caching", "no-caching"), ("black_list", "block-list")])
def test_tools(proxy, asked, tool):
    for enabled in (True, False):
        assert proxy.set_tool(asked, enabled) == {"tool": tool, "enabled": enabled}
        assert [name for name, is_on in proxy.proxy_status()["tools"].items() if is_on] == [tool] * enabled
    assert "map-remote" in proxy.error("set_tool", "../session/clear", True)


@pytest.mark.parametrize("fixture", ["on_charles", "unstarted"])
def test_quitting_keeps_the_session_readable(request, fixture, plain):
    proxy = request.getfixturevalue(fixture)
    with client_of(proxy.set_recording(True)) as client:
        client.get(f"{plain.url}/last")
    assert proxy.error("quit_proxy").startswith("ConfirmationRequired")
    assert proxy.quit_proxy(confirm=True) == {"quit": True, "stored_requests": 1}
    assert proxy.proxy_status()["reachable"] is False
    stored = proxy.list_requests("live")
    assert paths(stored) == ["/last"]
    assert "not running" in stored["coverage"][0]
    for tool, arguments in (("set_throttling", [True]), ("set_recording", [False]), ("quit_proxy", [True])):
        assert proxy.error(tool, *arguments).startswith("NetworkError")
    proxy.reset_store(confirm=True, live=True)
    assert "not running" in proxy.error("list_requests", "live")


def test_a_replay_through_the_proxy_is_recorded(proxy, get, plain):
    proxy = proxy.with_settings(cache_ttl_ms=600_000)
    get("/again")
    proxy.replay_request("live", 0, confirm=True, use_proxy=True)
    assert paths(proxy.list_requests("live")) == plain.paths == ["/again"] * 2


def test_the_session_is_exported_as_har(proxy, get, tmp_path):
    get("/kept")
    proxy.export_session("live", file := tmp_path / "live.har")
    assert paths(proxy.list_requests(file)) == ["/kept"]
