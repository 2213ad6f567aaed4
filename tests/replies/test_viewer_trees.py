import base64

import pytest

from capsift.content.json_content import parse_json
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import Document
from capsift.redaction.structured_data import redact_data
from capsift.replies.viewer_trees import TreeBuilder
from capsift.settings import Settings

SECRET = "tk9Qw3ZrL7xV2mNb8HsD4fGy6PaC1eUj"


@pytest.fixture
def redactor():
    made = Redactor(bytes(32), Settings())
    made.add_secrets([SECRET])
    return made


def rows_of(data, redactor):
    tree = TreeBuilder(redactor)
    tree.add_data(redact_data(Document(data), redactor))
    return tree.rows


def test_numbers_keep_their_digits_and_keys_their_order(redactor):
    data = parse_json('{"2": 12345678901234567891, "1": [1.50, null]}')
    assert rows_of(data, redactor) == [
        [0, "2", "number", "12345678901234567891", ""],
        [0, "1", "list", "", ""],
        [1, "0", "number", "1.50", ""],
        [1, "1", "literal", "null", ""],
    ]


def test_a_url_opens_to_its_parts_with_its_secret_still_masked(redactor):
    rows = rows_of({"next": f"https://app.test/done?code={SECRET}&city=K%C3%B6ln"}, redactor)
    assert {name: value for _, name, _, value, _ in rows[1:]} == {
        "host": "app.test",
        "path 1": "done",
        "code": redactor.placeholder(SECRET),
        "city": "Köln",
    }


def test_an_encoded_value_opens_unless_it_is_masked(redactor):
    redactor = redactor.without_entropy()
    encoded = base64.b64encode(b'{"page": "second page of results"}').decode()
    opened = rows_of({"cursor": encoded}, redactor)
    assert [(row[1], row[4]) for row in opened] == [("cursor", ""), ("decoded", "base64"), ("page", "")]
    redactor.add_secrets([encoded])
    assert rows_of({"cursor": encoded}, redactor) == [[0, "cursor", "string", redactor.placeholder(encoded), ""]]


def test_a_page_gives_its_inputs(redactor):
    tree = TreeBuilder(redactor)
    tree.add_markup(redactor.text(f'<html><input name="_csrf" value="{SECRET}"><p>\ue0009\ue001</p>'), "text/html")
    assert tree.rows == [
        [0, "input", "list", "", ""],
        [1, "input[name=_csrf] value", "string", redactor.placeholder(SECRET), ""],
        [0, "other elements", "list", "", ""],
        [1, "p", "string", "\ue0009\ue001", ""],
    ]


def test_the_deepest_json_is_a_tree(redactor):
    assert len(rows_of(parse_json("[" * 200 + "]" * 200), redactor)) == 199
