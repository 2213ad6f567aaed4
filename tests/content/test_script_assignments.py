import pytest

from capsift.content.script_assignments import assignments


@pytest.mark.parametrize(("name_length", "is_found"), [(1, True), (61, True), (62, False), (200, False)])
def test_a_name_is_found_whole_or_not_at_all(name_length, is_found):
    name = "n" * name_length
    script = f"f(); {'x' * 300}; c['{name}']{' ' * 8}= 'a\\x2fb'; next: `two`"
    expected = [(name, "a/b")] * is_found + [("next", "two")]
    assert [(field.name, field.value) for field in assignments(script)] == expected
