"""What tracing must not repeat or read, on the shapes of capture where that made it slow."""

import base64
import json

import pytest

from capsift.content.json_slices import JsonSlice
from capsift.provenance import sliced_bodies, value_locator
from capsift.provenance.search_target import Target
from capsift.store.reader import ExchangeStore
from lab.make_har import START
from lab.make_shapes import make_shape
from tests.support.files import entry, write_har


def count_calls(monkeypatch, owner, name):
    """Return a list that gains the arguments of each call of this function or method."""
    calls = []
    original = getattr(owner, name)

    def counting(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, name, counting)
    return calls


def opened_shape(capsift, tmp_path, shape, size):
    path = str(tmp_path / "shape.har")
    indexes = make_shape(shape, size, path)
    capsift.open_capture(path)
    return path, indexes


def test_a_large_list_is_divided_once_and_walked_only_around_the_ids(capsift, tmp_path, monkeypatch):
    path, indexes = opened_shape(capsift, tmp_path, "many_ids", 1)
    divided = count_calls(monkeypatch, sliced_bodies, "json_slices")
    walked = count_calls(monkeypatch, JsonSlice, "fields")
    reply = capsift.trace_request(path, indexes["5 ids"])
    assert json.dumps(reply).count("json:items[") >= 5
    assert len(divided) == 1
    assert 5 <= len(walked) <= 20  # of about 230


def test_a_page_is_parsed_once_for_all_values(capsift, tmp_path, monkeypatch):
    ids = [f"k7Qp2xVw{number:02}Zr5tB" for number in range(20)]
    page = "<!doctype html>" + "".join(f'<input name="id" value="{each}">' for each in ids)
    path = write_har(tmp_path, entry(reply=page, reply_type="text/html"), entry(send={"ids": ids}))
    walked = count_calls(monkeypatch, value_locator, "children")
    capsift.trace_request(path, 1)
    assert len([field for (field,) in walked if field.content and field.content.mime == "text/html"]) == 1


def test_a_jwt_and_its_time_are_not_sought_in_all_the_others(capsift, tmp_path, monkeypatch):
    path, _ = opened_shape(capsift, tmp_path, "rotating_jwts", 400)
    searched = count_calls(monkeypatch, Target, "find_in")
    assert capsift.trace_value(path, header="authorization", index=50)["timeline"] == [49, 50]
    assert len(searched) < 10
    issued = int(START.timestamp()) + 9
    assert capsift.trace_value(path, str(issued))["origin"]["index"] == 20
    assert len(searched) < 200


def test_base64_is_found_across_a_line_break_at_any_place(capsift, tmp_path):
    value = "k7Qp2xVwZr5tB9mD"
    bodies = [base64.encodebytes(b"." * padding + value.encode() + b"...").decode() for padding in range(40, 58)]
    path = write_har(tmp_path, *[entry(reply=f"attached:\n{body}") for body in bodies])
    assert capsift.trace_value(path, value)["timeline"] == list(range(len(bodies)))


@pytest.mark.parametrize("written", ["a!b@c#1", "a%21b%40c%231", "a\\u0021b@c#1", "a&#33;b@c#1", "a%5Cu0021b@c#1"])
def test_a_value_of_single_letters_is_found_without_decoding_every_script(capsift, tmp_path, monkeypatch, written):
    script = entry(reply="var a = b(a, c); " * 100, reply_type="text/javascript")
    path = write_har(tmp_path, script, entry(reply=f"it is {written} now"))
    searched = count_calls(monkeypatch, Target, "find_in")
    assert capsift.trace_value(path, "a!b@c#1")["timeline"] == [1]
    assert not any(b"var a" in text for _, text in searched)


def test_lost_responses_are_read_once_for_all_values(capsift, tmp_path, monkeypatch):
    lost = [entry(f"https://app.test/api/{number}") for number in range(200)]
    for each in lost:
        each["response"]["content"] = {"size": 50, "mimeType": "application/json"}
    path = write_har(tmp_path, *lost, entry(send={"ids": [f"k7Qp2xVw{number:02}Zr5tB" for number in range(20)]}))
    read = count_calls(monkeypatch, ExchangeStore, "head")
    assert capsift.trace_request(path, 200)["total"] == 20
    assert len(lost) <= len(read) < 3 * len(lost)
