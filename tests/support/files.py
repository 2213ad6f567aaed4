"""The bundled examples, the public corpus, and small captures written on the spot."""

import base64
import csv
import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest

import capsift

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
SESSION_HAR = EXAMPLES / "session.har"
CORPUS = Path(os.environ.get("CAPSIFT_TEST_CORPUS", ROOT.parent / "shared" / "corpus"))
EPOCH = 1767603600


def corpus(name):
    """A public capture, read in place. The test is skipped where the corpus is absent."""
    if not CORPUS.exists():
        pytest.skip("the public corpus is not here")
    return CORPUS / name


def corpus_sources(*folders):
    if not CORPUS.exists():
        return []
    with (CORPUS / "SOURCES.tsv").open(encoding="utf-8", newline="") as table:
        return [
            row
            for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
            if row["file"].startswith(folders)
        ]


def symlink(link, target):
    """Skips the test where no link can be made: Windows wants a privilege, and Wine only pretends."""
    with suppress(OSError):
        link.symlink_to(target)
    if not link.is_symlink():
        assert os.name == "nt"
        pytest.skip("this system makes no symbolic links")


def truth(name="truth.json"):
    return json.loads((EXAMPLES / name).read_bytes())


def _pairs(headers):
    items = headers.items() if isinstance(headers, dict) else headers or ()
    return [{"name": name, "value": value} for name, value in items]


def _content(body, mime):
    if isinstance(body, bytes):
        return {
            "mimeType": mime or "application/octet-stream",
            "encoding": "base64",
            "text": base64.b64encode(body).decode(),
        }
    if isinstance(body, str):
        return {"mimeType": mime or "text/plain", "text": body}
    return {"mimeType": mime or "application/json", "text": json.dumps(body)}


def entry(
    url="https://app.test/",
    *,
    method=None,
    status=200,
    headers=None,
    send=None,
    send_type="",
    reply=None,
    reply_type="",
    reply_headers=None,
    at=None,
    ms=10,
    **extra,
):
    """A HAR entry. `send` and `reply` are text, bytes, or data for JSON; `at` is seconds from the start."""
    made = {
        "time": ms,
        "request": {"method": method or ("GET" if send is None else "POST"), "url": url, "headers": _pairs(headers)},
        "response": {
            "status": status,
            "httpVersion": "HTTP/1.1",
            "headers": _pairs(reply_headers),
            "content": {"size": 0} if reply is None else _content(reply, reply_type),
        },
        "timings": {"send": 0, "wait": ms, "receive": 0},
        **extra,
    }
    if send is not None:
        made["request"]["postData"] = _content(send, send_type)
    if at is not None:
        made["startedDateTime"] = datetime.fromtimestamp(EPOCH + at, UTC).isoformat()
    return made


def har_text(entries, creator="test"):
    """Entries without a time start a second apart."""
    timed = [
        {"startedDateTime": datetime.fromtimestamp(EPOCH + number, UTC).isoformat(), **item}
        if isinstance(item, dict)
        else item
        for number, item in enumerate(entries)
    ]
    return json.dumps({"log": {"version": "1.2", "creator": {"name": creator, "version": "1"}, "entries": timed}})


def write_har(folder, *entries, name="test.har", creator="test"):
    path = folder / name
    path.write_text(har_text(entries, creator), encoding="utf-8")
    return path


def write_session(folder, turns, name="session"):
    """Write a Charles session, which records addresses. `turns` are pairs of a client's address and a HAR entry."""
    path = folder / f"{name}.chlsj"
    with capsift.open(write_har(folder, *(made for _, made in turns), name=f"{name}.har")) as capture:
        capture.export_session(path)
    transactions = json.loads(path.read_bytes())
    for transaction, (address, _) in zip(transactions, turns, strict=True):
        transaction.update(clientAddress=address, clientPort=50000)
    path.write_text(json.dumps(transactions), encoding="utf-8")
    return path
