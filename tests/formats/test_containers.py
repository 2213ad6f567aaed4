import gzip
import json
import zipfile

import pytest

from tests.support.client import column
from tests.support.files import entry, har_text, symlink, write_har

TWO = [entry("https://app.test/a", reply={"city": "Zürich"}), entry("https://app.test/b")]


def urls(capsift, path):
    return column(capsift.list_requests(path, sort="index"), "url")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"onInputData({text});".encode(),
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text)["log"]["entries"]).encode(),
    ],
    ids=["bom", "utf-16", "gzip", "jsonp", "pretty", "bare-entries"],
)
def test_the_content_decides_not_the_name(capsift, tmp_path, saved):
    (path := tmp_path / "capture.pcap").write_bytes(saved(json.dumps(json.loads(har_text(TWO)), ensure_ascii=False)))
    assert urls(capsift, path) == ["https://app.test/a", "https://app.test/b"]
    assert capsift.get_request(path, 0)["response"]["body"]["content"] == {"city": "Zürich"}


def test_playwright_zip_and_attached_bodies(capsift, tmp_path):
    attached = entry()
    attached["response"]["content"] = {"size": 8, "mimeType": "application/json", "text": "", "_file": "body.json"}
    with zipfile.ZipFile(archive := tmp_path / "trace.zip", "w") as packed:
        packed.writestr("har.har", har_text([attached]))
        packed.writestr("body.json", '{"a": 1}')
    assert capsift.get_request(archive, 0)["response"]["body"]["content"] == {"a": 1}
    beside = write_har(tmp_path, attached)
    assert capsift.get_request(beside, 0)["response"]["body"]["state"] == "not_captured"
    (tmp_path / "body.json").write_text('{"a": 2}')
    assert capsift.get_request(beside, 0)["response"]["body"]["content"] == {"a": 2}


@pytest.mark.parametrize("name", ["../private.txt", "ABSOLUTE", "link.txt"])
def test_an_attached_body_cannot_lie_outside_the_folder(capsift, tmp_path, name):
    (private := tmp_path / "private.txt").write_text("private words")
    (folder := tmp_path / "har").mkdir()
    if name == "link.txt":
        symlink(folder / name, private)
    attached = entry()
    attached["response"]["content"] = {"size": 13, "_file": name.replace("ABSOLUTE", str(private))}
    shown = capsift.get_request(write_har(folder, attached), 0)
    assert shown["response"]["body"] == {"state": "not_captured"}
    assert "outside the capture's folder" in shown["coverage"][0]
