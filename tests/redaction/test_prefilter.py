"""The scan for signs must pick every body in which the walk would find a secret."""

import base64
import json
from urllib.parse import quote_plus, urlencode

import pytest

from capsift.content.decoder_input import Content
from capsift.content.searchable_text import readable_form
from capsift.redaction import secret_name_patterns, secret_names
from capsift.redaction.batch_scan import matching_keys
from capsift.redaction.name_spellings import names_of
from capsift.redaction.prefilter import MAY_HOLD_SECRET
from capsift.redaction.secret_fields import secret_fields_in
from capsift.settings import Settings
from tests.support.files import entry, write_har

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
KNOWN_NAMES = [
    *secret_name_patterns._TELLING_NAMES,
    *secret_names.AMBIGUOUS_WORDS,
    *names_of("password_stems"),
    *names_of("password_words"),
    *names_of("doubtful_passwords"),
    "sms tan",
    "cards number",
    "pin confirm",
    "password first",
]


def spellings(name):
    first, *others = name.split()
    joined = name.replace(" ", "_")
    in_camel_case = first + "".join(word.title() for word in others)
    in_brackets = first + "".join(f"[{word}]" for word in others)
    return {name, joined, in_camel_case, in_brackets, name.replace(" ", ":"), f"a[{joined}][0]", f"{joined}_1"}


def bodies(name, value):
    """Yield the type and the text of each body that has the value under this name."""
    documents = [json.dumps({spelling: value}) for spelling in spellings(name)]
    holder, _, key = name.rpartition(" ")
    if key in secret_names.SECOND_HALVES_OF_A_NAME:
        documents.append(json.dumps({holder: {"a": {"b": 1}, key: value}}))
    for document in documents:
        yield JSON, document
        yield JSON, json.dumps({"a": document})
        yield FORM, urlencode({"a": document})
        yield JSON, json.dumps({"a": "/b?c=" + quote_plus(document)})
        yield JSON, json.dumps({"a": document.encode().hex()})
    for spelling in spellings(name):
        form = urlencode({"a": 1, spelling: value})
        yield FORM, form
        yield JSON, json.dumps({"a": form})
        yield JSON, json.dumps({"a": base64.b64encode(form.encode()).decode()})
    element = name.replace(" ", "_")
    yield "text/xml", f"<a><{element}>{value}</{element}></a>"
    yield "text/xml", f'<a><b {element}="{value}"/></a>'


@pytest.mark.parametrize("value", ["482173", "Zx81kQp0Lm3v"])
def test_a_body_without_a_sign_has_no_secret_under_any_known_name(value):
    settings = Settings()
    missed = []
    for name in KNOWN_NAMES:
        for content_type, text in bodies(name, value):
            content = Content(text.encode(), content_type)
            readable = readable_form(content)
            if MAY_HOLD_SECRET.search(readable or content.data):
                continue
            if any(secret_fields_in(content, readable, "request", settings)):
                missed.append(text)
    assert missed == []


def test_a_sign_is_found_in_the_first_word_of_each_text_of_a_batch():
    texts = [b"password=a", b"otp=482173", b"page=2", b"password=b", b"page=3"]
    assert matching_keys(MAY_HOLD_SECRET, list(range(len(texts))), texts) == [0, 1, 3]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (FORM, "card[number]=482173"),
        (FORM, "pin[]=482173"),
        (JSON, json.dumps({"card": {"number": "482173"}})),
        (JSON, json.dumps({"ssn": {"number": "482173"}})),
        (JSON, json.dumps({"cpf_number": "482173"})),
        (JSON, json.dumps({"otp": {"code": "482173"}})),
        (JSON, json.dumps({"data": json.dumps({"tan": "482173"})})),
        (JSON, json.dumps({"data": json.dumps({"sms": "x", "verification__code": "482173"})})),
    ],
)
def test_the_only_secret_of_a_small_body_is_hidden_everywhere(capsift, tmp_path, content_type, body):
    path = write_har(tmp_path, entry(send=body, send_type=content_type), entry(reply="noted 482173"))
    shared = tmp_path / "shared.har"
    capsift.export_session(path, path=str(shared), sanitize=True)
    assert "482173" not in json.dumps([capsift.get_request(path, 0), capsift.get_request(path, 1)])
    assert "482173" not in shared.read_text()
