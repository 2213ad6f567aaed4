"""Charles sessions written on the spot, and what every format must do with a malformed entry."""

import json


def row(path="/", **fields):
    response = {"status": 200, "mimeType": "application/json", "sizes": {"body": 0}, **fields.pop("response", {})}
    return {
        "status": "COMPLETE",
        "method": "GET",
        "scheme": "https",
        "host": "app.test",
        "path": path,
        "request": {},
        "response": response,
        **fields,
    }


def session(tmp_path, *rows):
    (path := tmp_path / "session.chlsj").write_text(json.dumps(rows))
    return path


def assert_only_the_second_is_marked(capsift, path):
    assert capsift.open_capture(path)["requests"] == 4
    replies = [capsift.get_request(path, index) for index in range(4)]
    assert ["oddity" in reply for reply in replies] == [False, True, False, False]
    assert [replies[index]["url"][-2:] for index in (0, 2, 3)] == ["/a", "/c", "/d"]
    assert "1 entry is malformed (index 1)" in replies[0]["coverage"]
    assert not any("missing" in note or "the rest" in note for note in replies[0]["coverage"])
