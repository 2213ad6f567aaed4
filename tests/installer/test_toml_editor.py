"""Edits of TOML."""

from capsift.installer import toml_editor


def test_deleting_a_toml_table_keeps_the_comment_of_the_next():
    text = 'x = 1\n\n[s."capsift"] # ours\na = 1\n\n[s.capsift.env]\nB = "2"\n\n# about t\n[t]\nc = 3\n'
    assert toml_editor.delete(text, ("s", "capsift")) == "x = 1\n\n# about t\n[t]\nc = 3\n"
