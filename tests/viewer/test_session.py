"""What the page may ask, and what it gets."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from capsift.errors import FileNotFound
from capsift.library.workspace import Workspace
from capsift.progress import Job
from capsift.redaction.redactor import PLACEHOLDER
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.live import proxy_choice
from capsift.viewer.calls import PageCall, allowed_calls
from capsift.viewer.session import Session
from tests.support import charles
from tests.support.client import column, rows
from tests.support.files import EXAMPLES, SESSION_HAR, entry, truth, write_har
from tests.support.lab import leaks

TOKEN = "tk9Qw3ZrL7xV2mNb8HsD4fGy6PaC1eUj"


def session_of(capsift, capture, **options):
    return Session(capsift.settings, str(capture), options)


def reply_of(session, name, **arguments):
    return json.loads(session.call(name, arguments, Job()).text)


def data_of(session, name, **arguments):
    reply = reply_of(session, name, **arguments)
    assert reply["success"], reply
    return reply["data"]


def error_of(session, name, **arguments):
    return reply_of(session, name, **arguments)["error"]["error_type"]


def id_in(data):
    return PLACEHOLDER.search(json.dumps(data))[1]


@pytest.fixture(scope="module")
def lab(shared):
    return session_of(shared, SESSION_HAR)


def test_no_call_can_name_a_file_send_or_reveal():
    for tool, arguments in allowed_calls().values():
        assert not {"capture", "other", "path", "proto_file", "lists", "urlhaus", "sql", "reveal"} & set(arguments)
        assert not tool.destroys
        assert set(arguments) <= set(tool.parameters)


def test_other_tools_and_arguments_are_refused(lab, tmp_path):
    assert error_of(lab, "close_capture") == "NotFound"
    assert error_of(lab, "generate_script", index=12, path=str(tmp_path / "script.py")) == "InvalidParameter"
    assert error_of(lab, "diagnose", capture=str(EXAMPLES / "plain.har")) == "InvalidParameter"
    assert error_of(lab, "token_map", reveal=True) == "InvalidParameter"
    assert error_of(lab, "request_head", index=12, reveal=True) == "InvalidParameter"
    assert error_of(lab, "body", index=12, side="both") == "InvalidParameter"
    assert list(tmp_path.iterdir()) == []


def test_no_part_of_any_request_shows_a_secret(lab):
    indexes = data_of(lab, "request_order")["indexes"]
    replies = [data_of(lab, "request_rows", indexes=indexes), data_of(lab, "message_list", index=43)]
    replies += [data_of(lab, "message", index=43, number=0), data_of(lab, "chain_graph", index=38)]
    for index in indexes:
        replies.append(data_of(lab, "request_head", index=index))
        replies += [data_of(lab, "body", index=index, side=side) for side in ("request", "response")]
    assert len(indexes) == 52
    assert leaks(json.dumps(replies), truth()) == []


def test_a_secret_is_revealed_only_for_its_own_capture_and_never_under_no_reveal(capsift, tmp_path):
    har = write_har(tmp_path, entry(reply={"access_token": TOKEN}))
    session = session_of(capsift, har)
    handle = id_in(data_of(session, "body", index=0, side="response"))
    assert data_of(session, "reveal_secret", id=handle)["secret"] == TOKEN

    assert error_of(session_of(capsift.with_settings(no_reveal=True), har), "reveal_secret", id=handle) == (
        "PermissionDenied"
    )
    other = session_of(capsift, write_har(tmp_path, entry(), name="other.har"))
    assert error_of(other, "trace_value", value=f"@{handle}") == "NotFound"
    assert error_of(other, "request_order", query=f"@{handle}") == "NotFound"
    assert error_of(other, "reveal_secret", id=handle) == "NotFound"


def test_a_masked_id_in_a_regex_stands_for_its_secret_literally(capsift, tmp_path):
    session = session_of(capsift, write_har(tmp_path, entry(reply={"access_token": "q7Zk+Vn2xR/9tLw+Hc4sPa=="})))
    handle = id_in(data_of(session, "body", index=0, side="response"))
    assert data_of(session, "request_order", query=f"token.*@{handle}", mode="regex")["indexes"] == [0]


def test_it_takes_the_options_of_an_open_capture_and_keeps_them(capsift, tmp_path):
    har = write_har(tmp_path, entry(reply={"city": "Marlowe Falls"}))
    capsift.open_capture(har, name="shop", secrets=["Marlowe Falls"])
    session = session_of(capsift, "shop")
    masked = data_of(session, "body", index=0, side="response")
    assert PLACEHOLDER.fullmatch(masked["tree"][0][3])

    capsift.close_capture("shop")
    capsift.open_capture(SESSION_HAR, name="shop")
    capsift.open_capture(har)
    assert data_of(session, "body", index=0, side="response") == masked
    assert data_of(session, "list_endpoints", group_by="host")["rows"][0][:2] == ["app.test", 1]


def test_a_capture_that_is_not_there_is_refused_at_once(capsift):
    with pytest.raises(FileNotFound):
        session_of(capsift, Path("missing.har"))


def test_a_body_larger_than_a_tools_reply_is_one_tree(capsift, tmp_path):
    har = write_har(tmp_path, entry(reply=[{"name": f"item {number}"} for number in range(3000)]))
    body = data_of(session_of(capsift, har), "body", index=0, side="response")
    assert body["tree"][-1] == [1, "name", "string", "item 2999", ""]


def test_a_charles_file_opens(capsift, tmp_path):
    file = tmp_path / "session.chlsj"
    file.write_text(json.dumps([charles.transaction("https://app.test/cart", body=b'{"items": 2}')]))
    session = session_of(capsift, file)
    assert data_of(session, "request_rows", indexes=[0, 7])["rows"][0]["url"] == "https://app.test/cart"
    assert data_of(session, "body", index=0, side="response")["tree"] == [[0, "items", "number", "2", ""]]


def test_following_a_charles_that_records_its_exports_leaves_an_agent_its_reads(capsift):
    with charles.stand_in() as stand_in:
        stand_in.records_itself = True
        capsift = capsift.with_settings(
            proxy="charles", proxy_port=stand_in.server_port, cache_ttl_ms=0, self_recording_max_mb=1
        )
        session = session_of(capsift, "live")
        for _ in range(15):
            order = data_of(session, "request_order")
        assert "stale" in order["coverage"][0]
        stand_in.rows.append(charles.transaction("https://app.test/later"))
        assert column(capsift.list_requests("live", only_new=True), "url")[-1] == "https://app.test/later"


def test_the_stored_session_of_a_stopped_embedded_proxy_is_not_taken_for_charles(capsift, monkeypatch):
    monkeypatch.setattr(proxy_choice, "charles_is_installed", lambda settings: False)
    monkeypatch.setattr(proxy_choice, "charles_answers", lambda settings: False)
    with closing(Workspace(capsift.settings)) as workspace:
        capture = PageCall(CatalogEntry("live"), workspace).open()
        assert capture.source.settings.proxy == "mitmproxy"


@pytest.mark.tshark
def test_the_text_of_a_filter_is_no_sql(shared):
    session = session_of(shared, EXAMPLES / "plain.pcapng")
    everything = rows(data_of(session, "connections", sort="slowest"))
    first = everything[0]
    assert rows(data_of(session, "connections", text=f"TCP :{first['client_port']}")) == [first]
    assert data_of(session, "connections", text="'))OR(('1'='1")["total"] == 0
    assert data_of(session, "transactions", text="/api/cart", sort="failed")["total"] > 0
