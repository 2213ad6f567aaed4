"""Edits of JSON with comments."""

import re

from hypothesis import given
from hypothesis import strategies as st

from capsift.installer import json_editor

gaps = st.lists(st.sampled_from([" ", "\n", "\t", "\r\n", '// <"}, >\n', "/* <,}//> */"]), max_size=2).map("".join)
leaves = st.sampled_from(['"a//b"', '"/*"', r'"\\"', r'"\",}"', "1e3", "null", "[1,]", "[]", "{}"])


@st.composite
def objects(draw, members):
    chosen = draw(st.permutations([key for key in members if draw(st.booleans())]))
    parts = [f'{draw(gaps)}"{key}"{draw(gaps)}:{draw(gaps)}{draw(members[key])}{draw(gaps)}' for key in chosen]
    return "{" + ",".join(parts) + ("," if parts and draw(st.booleans()) else "") + draw(gaps) + "}"


@given(gaps, objects({"a": leaves, "w": objects({"b": leaves, "c": leaves}), "z": leaves}), gaps)
def test_json_edits_keep_every_other_value_and_comment(before, body, after):
    text = before + body + after
    expected = json_editor.parse(text)
    expected.setdefault("w", {})["new"] = {"k": ["v"]}
    edited = json_editor.put(text, ("w", "new"), {"k": ["v"]})
    assert json_editor.parse(edited) == expected
    assert re.findall("<.*?>", edited) == re.findall("<.*?>", text)
    for key in list(expected["w"]):
        del expected["w"][key]
        edited = json_editor.delete(edited, ("w", key))
        assert json_editor.parse(edited) == expected


def test_a_new_member_follows_the_files_layout():
    text = '{\n    "w": {\n        "a": 1 // one\n    }\n}\n'
    edited = json_editor.put(text, ("w", "b"), [2])
    assert edited == '{\n    "w": {\n        "a": 1, // one\n        "b": [\n            2\n        ]\n    }\n}\n'
    assert json_editor.delete(edited, ("w", "b")) == text
