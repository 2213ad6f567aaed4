"""The records of a large JSON body are walked only where a secret may be, which must find what a whole walk does."""

import base64
import json
from contextlib import suppress

import pytest

from capsift.content.decoder_input import Content
from capsift.content.json_slices import JsonSlice
from capsift.redaction import secret_fields as module
from capsift.redaction.secret_fields import secret_fields_in
from capsift.settings import Settings
from lab.placements import all_placements

RECORDS = [{"id": number, "about": "plain words " * 100} for number in range(30)]


def secrets_in(document, side, monkeypatch, *, is_sliced):
    monkeypatch.setattr(module, "_MAX_JSON_WALKED_WHOLE", 0 if is_sliced else 1 << 30)
    content = Content(json.dumps(document).encode(), "application/json")
    return {(field.value, field.name) for field in secret_fields_in(content, None, side, Settings())}


def placed_bodies():
    for placement in all_placements():
        for each in placement.entries:
            for side, body in (("request", each["request"].get("postData")), ("response", each["response"]["content"])):
                if body and placement.secret in body["text"]:
                    yield side, {"note": body["text"]}
                    with suppress(ValueError):
                        yield side, json.loads(body["text"])


def test_every_placement_is_found_amid_many_records(monkeypatch):
    found = 0
    for side, body in placed_bodies():
        document = {"items": [*RECORDS, body, *[{}] * 30]}
        whole = secrets_in(document, side, monkeypatch, is_sliced=False)
        assert secrets_in(document, side, monkeypatch, is_sliced=True) == whole, body
        found += bool(whole)
    assert found > 100


@pytest.mark.parametrize(
    ("key", "record"),
    [
        ("tokens", {"value": "k7Qp2xVwZr5tB"}),
        ("tokens", ["k7Qp2xVwZr5tB"]),
        ("cards", {"number": "4000123456789017"}),
        ("items", {"value": "k7Qp2xVwZr5tB", "sensitive": True}),
        ("items", {"data": base64.b64encode(b"user=ada&password=k7Qp2xVwZr5tB").decode()}),
        ("items", {"data": b'{"password":"k7Qp2xVwZr5tB"}'.hex()}),
    ],
)
def test_a_secret_is_found_without_a_sign_beside_it(monkeypatch, key, record):
    document = {key: [*RECORDS, record, *RECORDS]}
    whole = secrets_in(document, "response", monkeypatch, is_sliced=False)
    assert whole
    assert secrets_in(document, "response", monkeypatch, is_sliced=True) == whole


def test_records_without_a_sign_are_not_parsed(monkeypatch):
    parsed = []
    fields = JsonSlice.fields
    monkeypatch.setattr(JsonSlice, "fields", lambda piece: parsed.append(piece.path) or fields(piece))
    document = {"items": RECORDS * 3, "access_token": "k7Qp2xVwZr5tB"}
    assert secrets_in(document, "response", monkeypatch, is_sliced=True) == {("k7Qp2xVwZr5tB", "access_token")}
    assert parsed == [()]
