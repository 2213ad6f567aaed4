import json
import random
import re

import pytest

from tests.support.files import EPOCH, entry, write_har

VALUE = "k7Qp2xVw"


def socket(messages):
    frames = [
        {"type": kind, "opcode": 1, "data": json.dumps(data), "time": EPOCH + 1 + number / 100}
        for number, (kind, data) in enumerate(messages)
    ]
    return entry("wss://app.test/live", status=101, at=0, _webSocketMessages=frames)


def stream(*events, seconds=60, mime="text/event-stream"):
    layout = "data: {}\n\n" if mime == "text/event-stream" else "{}\n"
    made = entry(reply="".join(layout.format(json.dumps(event)) for event in events), reply_type=mime, at=0)
    made["timings"]["receive"] = seconds * 1000
    made["time"] += seconds * 1000
    return made


def unfolded(place):
    if "numbers" not in place:
        return [place["where"]]
    numbers = []
    for first, last, step in re.findall(r"(\d+)(?:-(\d+))?(?: by (\d+))?", place["numbers"]):
        numbers += range(int(first), int(last or first) + 1, int(step or 1))
    assert len(numbers) == place["count"]
    return [place["where"].replace("*", str(number)) for number in numbers]


def every_place(capsift, path, role, **arguments):
    places, offset = [], 0
    while offset is not None:
        traced = capsift.trace_value(path, VALUE, offset=offset, **arguments)
        assert "truncated" not in traced
        assert len(json.dumps(traced, separators=(",", ":"))) <= (32_000 if arguments else 8000)
        places += [where for place in traced[role] for where in unfolded(place)]
        offset = traced["next_offset"]
    return sorted(places)


def test_like_messages_fold_into_ranges(capsift, tmp_path):
    path = write_har(tmp_path, socket([("send", {"room": VALUE}), ("receive", {"room": VALUE})] * 1000))
    traced = capsift.trace_value(path, VALUE)
    folded = {"where": "ws:*|json:room", "via": [], "indexes": [0], "count": 1000}
    assert traced["used_in"] == [{**folded, "numbers": "0-1998 by 2"}]
    assert traced["echoed_in"] == [{**folded, "numbers": "1-1999 by 2"}]
    assert (traced["origin"]["where"], traced["total"], traced["next_offset"]) == ("ws:0|json:room", 1, None)


def test_a_few_like_places_are_listed(capsift, tmp_path):
    traced = capsift.trace_value(write_har(tmp_path, entry(reply=[VALUE] * 10)), VALUE)
    assert traced["set_by"] == [{"where": f"json:[{number}]", "via": [], "indexes": [0]} for number in range(10)]


def test_events_and_list_items_fold(capsift, tmp_path):
    path = write_har(tmp_path, stream(*[{"a": VALUE}] * 2000), entry(reply={"rows": [{"a": VALUE}] * 2000}))
    places = [(place["where"], place["numbers"]) for place in capsift.trace_value(path, VALUE)["set_by"]]
    assert places == [("sse:*|json:a", "0-1999"), ("json:rows[*].a", "0-1999")]


@pytest.mark.parametrize("arguments", [{}, {"limit": 1}, {"limit": 1000}])
def test_every_irregular_use_is_reached(capsift, tmp_path, arguments):
    chance = random.Random(1)
    messages, expected = [], []
    for number in range(5000):
        position = chance.randrange(3)
        messages.append(("send", {"to": [0] * position + [VALUE]}))
        expected.append(f"ws:{number}|json:to[{position}]")
    assert every_place(capsift, write_har(tmp_path, socket(messages)), "used_in", **arguments) == sorted(expected)


@pytest.mark.parametrize("arguments", [{}, {"limit": 1000}])
def test_places_that_do_not_fold_are_paged(capsift, tmp_path, arguments):
    keys = [f"user{number}" for number in range(1000)]
    path = write_har(tmp_path, entry(reply=dict.fromkeys(keys, VALUE)))
    assert every_place(capsift, path, "set_by", **arguments) == sorted(f"json:{key}" for key in keys)
