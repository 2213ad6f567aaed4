"""How the addon maps a path to a local file. That module needs no mitmproxy."""

from pathlib import Path
from urllib.parse import quote

from capsift.proxy import mitmproxy


def test_an_absolute_path_in_a_request_is_never_looked_up(tmp_path, monkeypatch):
    """On Windows, even a look at a path on another machine sends that machine the user's login."""
    monkeypatch.syspath_prepend(Path(mitmproxy.__file__).with_name("addon"))  # as mitmdump does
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
