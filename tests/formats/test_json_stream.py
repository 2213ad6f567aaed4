import pytest

from tests.support.files import entry, write_har
from tests.support.sessions import assert_only_the_second_is_marked, row, session


@pytest.mark.parametrize(
    "damage", ['"say "hi"', '{"a": [1]', '"x\\"', "nonsense"], ids=["quote", "bracket", "escape", "word"]
)
@pytest.mark.parametrize("kind", ["har", "chlsj"])
def test_damaged_json_in_one_entry(capsift, tmp_path, kind, damage):
    notes = {"/a": "", "/b": "DAMAGE", "/c": '[{"a": "}]"}]', "/d": ""}
    if kind == "har":
        path = write_har(tmp_path, *(entry(f"https://a.test{end}", comment=note) for end, note in notes.items()))
    else:
        path = session(tmp_path, *(row(end, notes=note) for end, note in notes.items()))
    path.write_text(path.read_text().replace('"DAMAGE"', damage))
    assert_only_the_second_is_marked(capsift, path)
