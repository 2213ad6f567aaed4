"""How the addon maps a request to a local file or to another server. That module needs no mitmproxy."""

from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import msgspec
import pytest

from capsift.proxy import mitmproxy, rule_parser
from capsift.settings import Settings


@pytest.fixture(autouse=True)
def addon_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(mitmproxy.__file__).with_name("addon"))  # as mitmdump does


def test_an_absolute_path_in_a_request_is_never_looked_up(tmp_path, monkeypatch):
    """On Windows, even a look at a path on another machine sends that machine the user's login."""
    from capsift_url_mapping import read_local_file

    root = tmp_path.resolve() / "site"
    root.mkdir()
    (root / "app.js").write_bytes(b"1")
    mapping = {"local_path": str(root), "from": {"path": "/static/*"}}
    assert read_local_file(mapping, "/static/app.js").content == b"1"

    looked_up = []
    is_dir = Path.is_dir
    monkeypatch.setattr(Path, "is_dir", lambda path: looked_up.append(path) or is_dir(path))
    assert read_local_file(mapping, "/static/" + quote(str(tmp_path / "other"), safe="")) is None
    assert looked_up == [root]


def mapped(target):
    from capsift_url_mapping import map_remote

    rules = rule_parser.parse({"map_remote": [{"from": "a.test", "to": target}]}, Settings(), resolve=str)
    request = SimpleNamespace(scheme="https", host="a.test", port=8443, path="/", host_header="a.test:8443")
    map_remote(msgspec.to_builtins(rules.map_remote[0]), request, "/")
    return request


def test_an_ipv6_target_has_its_brackets_in_the_host_header():
    assert mapped("http://[::1]:3000").host_header == "[::1]:3000"


def test_a_target_url_implies_its_port():
    assert [mapped(f"{scheme}://b.test").port for scheme in ("http", "https", "ws", "wss")] == [80, 443, 80, 443]


def test_a_location_matches_a_query_that_was_sent_unescaped():
    from capsift_url_matching import matches

    (location,) = rule_parser.parse({"block_list": ["/find?q=café"]}, Settings(), resolve=str).block_list
    data = SimpleNamespace(path="/find?q=café".encode())
    assert matches(msgspec.to_builtins(location), SimpleNamespace(scheme="http", pretty_host="a", port=80, data=data))
