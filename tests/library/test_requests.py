import hashlib
from contextlib import closing

import pytest

import capsift as library
from capsift.errors import InvalidParameter, NotFound
from capsift.library import capture_files, capture_management
from capsift.library.workspace import Workspace
from tests.support.files import EXAMPLES, SESSION_HAR, entry, write_har


@pytest.fixture
def capture(shared):
    with library.open(SESSION_HAR, settings=shared.settings) as opened:
        yield opened


def test_exchanges_are_whole_in_index_order_and_filtered(capture):
    assert [exchange.index for exchange in capture.exchanges()] == list(range(52))
    (failed,) = capture.exchanges(status=500)
    assert (failed.index, b"ranking" in failed.response.body.data.lower()) == (45, True)
    with pytest.raises(InvalidParameter):
        capture.exchanges(status="teapot")


def test_the_overview_of_requests(capture):
    overview = capture.overview()
    assert (overview.format, overview.totals.requests, overview.hosts.total()) == ("har", 52, 52)
    assert overview.statuses["500"] == 1


@pytest.mark.tshark
def test_the_overview_of_packets(shared):
    with library.open(EXAMPLES / "grpc.pcapng", settings=shared.settings) as capture:
        assert capture.overview().protocols["tcp"] > 0


def test_lists_are_typed_and_unpaged(capture):
    requests = capture.list_requests(sort="index")
    assert (len(list(requests)), requests[45].status, requests[45].failed) == (52, 500, True)
    assert sum(group.requests for group in capture.list_endpoints(group_by="host")) == 52
    (hit,) = capture.search_traffic("RANKING backend")
    assert (hit.request.index, hit.scopes) == (45, ["resp_body"])
    assert hit.text[hit.start : hit.end].lower() == "ranking backend"


def test_a_request_is_parsed_and_unmasked(capsift, tmp_path):
    path = write_har(
        tmp_path, entry("https://a.test/?q=a+b", headers={"Cookie": "c=1"}, send={"password": "plum-tart"})
    )
    with library.open(path, settings=capsift.settings) as capture:
        details = capture.get_request(0)
        assert (details.query, details.request_cookies) == ([("q", "a b")], [("c", "1")])
        assert details.decoded("request") == {"password": "plum-tart"}
        with pytest.raises(NotFound):
            capture.get_request(1)


def test_websocket_messages_keep_their_numbers(capture):
    everything = list(capture.get_websocket_messages(43).messages)
    received = capture.get_websocket_messages(43, direction="received").messages
    assert [message.number for message in received] == [
        message.number for message in everything if message.direction == "received"
    ]
    assert any("welcome" in str(message.decoded()) for message in received)


def test_a_file_has_a_digest_and_no_tail(capture):
    assert capture.source.content_digest() == hashlib.sha256(SESSION_HAR.read_bytes()).hexdigest()
    with pytest.raises(InvalidParameter, match="only_new"):
        capture.list_requests(only_new=True)


def test_captures_are_listed_and_closed(capsift, tmp_path):
    path = write_har(tmp_path, entry())
    library.open(path, name="mine", settings=capsift.settings).close()
    with closing(Workspace(capsift.settings)) as workspace:
        assert [file.path.name for file in capture_files.list_capture_files(workspace, tmp_path)] == [path.name]
        assert [each.name for each in capture_management.list_captures(workspace)] == ["mine"]
        assert capture_management.close_capture(workspace, path).name == "mine"
        assert capture_management.reset_store(workspace) == 0
