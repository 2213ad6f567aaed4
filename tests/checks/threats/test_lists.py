"""Threat lists as people save them."""

import gzip
import io
import json
import zipfile

import pytest

from capsift.checks.threats import list_reader
from capsift.settings import Settings

JA3 = "0123456789abcdef0123456789abcdef"
EXPORT = (
    "# URLhaus\n# id,dateadded,url,url_status,last_online,threat,tags,urlhaus_link,reporter\n"
    '"1","2026-01-01 10:00:00","http://files.test/a,b.exe","online","2026-01-02 10:00:00","malware_download","exe,rat",'
    '"https://urlhaus.test/url/1/","someone"\n'
)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("csv.txt", data)
    return buffer.getvalue()


def values(tmp_path, data, name="list.txt"):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [entry.value for entry in list_reader.load(Settings(), tmp_path / name).entries]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Evil.Test.\n*.bad.test # note\n||ads.test^\nbücher.test",
            ["evil.test", "bad.test", "ads.test", "xn--bcher-kva.test"],
        ),
        ("127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0 0.0.0.0\n0.0.0.0\ta.test b.test # two", ["a.test", "b.test"]),
        (
            "192.0.2.7:8080\n192.0.2.0/24 ; SBL1\n2001:DB8:0::1\n[2001:db8::2]:443",
            ["192.0.2.7", "192.0.2.0/24", "2001:db8::1", "2001:db8::2"],
        ),
        ("hxxps://evil[.]test:443/a,b#top\n192.0.2.7:81/bins/x", ["evil.test/a,b", "192.0.2.7:81/bins/x"]),
        (f"{JA3.upper()},2020-01-01,Trojan\nevil.test,phishing", [JA3, "evil.test"]),
        ("id;added;url\n1;01.01.2026 10:00;http://files.test/x", ["files.test/x"]),
        (json.dumps({"fingerprints": [{"ja3": JA3, "label": "rat.exe"}]}), [JA3]),
        ('"Emotet, epoch 4";192.0.2.9\n"RAT; new",192.0.2.8', ["192.0.2.9", "192.0.2.8"]),
        ("127.0.0.1 localhost.localdomain\n0.0.0.0 localhost.evil.test", ["localhost.evil.test"]),
        ("# nothing yet\n", []),
    ],
)
def test_forms_of_list(tmp_path, text, expected):
    assert values(tmp_path, text) == expected


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        zipped,
    ],
)
def test_urlhaus_export_as_saved(tmp_path, save):
    assert values(tmp_path, save(EXPORT), "recent.csv") == ["files.test/a,b.exe"]
