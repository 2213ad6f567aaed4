"""LiveProxy, against the stand-in for Charles and the embedded proxy's files."""

from contextlib import ExitStack, closing

import pytest

from capsift.errors import InvalidParameter, PermissionDenied
from capsift.library.live import LiveProxy, ThrottlingChange, ToolChange
from capsift.library.workspace import Workspace
from capsift.settings import Settings
from tests.support.charles import stand_in


@pytest.fixture
def proxy_with(tmp_path):
    with ExitStack() as stack:

        def make(**settings):
            workspace = Workspace(Settings(db_path=str(tmp_path / "store"), **settings))
            return LiveProxy(stack.enter_context(closing(workspace)))

        yield make


@pytest.fixture
def charles():
    with stand_in() as server:
        yield server


def test_switches_give_typed_results(proxy_with, charles):
    proxy = proxy_with(proxy_port=charles.server_port)
    assert proxy.set_throttling(True, "3g") == ThrottlingChange(True, "3G")
    assert proxy.set_tool("Map Local", True) == ToolChange("map-local", True)
    assert proxy.set_recording(True).status.recording is True
    state = proxy.proxy_status()
    assert state.status.reachable and state.status.throttling and state.status.tools["map-local"]
    assert state.rules is None
    assert proxy.clear_session() == 0
    assert proxy.set_recording(False).stored_requests == 0


def test_rules_take_paths_and_are_listed(proxy_with, tmp_path):
    proxy = proxy_with(proxy="mitmproxy", proxy_port=0)
    change = proxy.write_interception_rules(
        tmp_path / "rules.xml", map_local=[{"from": "a.test", "local_path": tmp_path}], block_list="b.test"
    )
    assert change.delivery.applied is False
    assert change.delivery.path.is_file()
    assert [rule.tool for rule in change.rules] == ["map-local", "block-list"]
    assert proxy.write_interception_rules(remove="all").rules == []
    with pytest.raises(InvalidParameter, match="No rule was given"):
        proxy.write_interception_rules()


def test_read_only_changes_nothing(proxy_with, charles):
    proxy = proxy_with(proxy_port=charles.server_port, read_only=True)
    before = proxy.proxy_status()
    for change in (
        lambda: proxy.set_recording(False),
        lambda: proxy.set_throttling(True),
        lambda: proxy.set_tool("rewrite", True),
        lambda: proxy.write_interception_rules(block_list=["a.test"]),
        proxy.clear_session,
        proxy.quit_proxy,
    ):
        with pytest.raises(PermissionDenied, match="read-only"):
            change()
    assert proxy.proxy_status() == before
