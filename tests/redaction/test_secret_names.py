import json
from urllib.parse import urlencode

import pytest

from capsift.redaction.name_spellings import names_of, without_accents
from capsift.redaction.prefilter import MAY_HOLD_SECRET
from capsift.redaction.secret_names import suspicion_of


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "newPassword",
        "user[password_confirmation]",
        "csrfmiddlewaretoken",
        "X-Api-Key",
        "session_id",
        "code",
        "otp",
    ],
)
@pytest.mark.parametrize(
    "template", ['{{"{}": "§"}}', "a=1&{}=§", '<input name="{}" value="§">', "<{}>§", '\\"{}\\":§']
)
def test_the_quick_scan_passes_every_secret_name(name, template):
    assert suspicion_of(name)
    assert MAY_HOLD_SECRET.search(template.format(name).replace("§", "Zk8Qw3Lp").encode())


KINDS = ["password_stems", "password_words", "doubtful_passwords", "codes", "keys", "phrases", "word_lists", "numbers"]


def spellings(name):
    first, *others = name.split()
    camel_case = first + "".join(word.capitalize() for word in others)
    for spelled in (name, name.replace(" ", "_"), name.upper().replace(" ", "-"), camel_case):
        yield spelled
        yield without_accents(spelled)


@pytest.mark.parametrize("kind", KINDS)
def test_every_listed_name_is_known_and_scanned_for_in_each_spelling(kind):
    for name in names_of(kind):
        for spelled in spellings(name):
            assert suspicion_of(spelled), spelled
            assert MAY_HOLD_SECRET.search(f'{{"{spelled}": "v"}}'.encode()), spelled
        assert MAY_HOLD_SECRET.search(urlencode({name: "v"}).encode()), name
        assert MAY_HOLD_SECRET.search(json.dumps({name: "v"}).encode()), name


@pytest.mark.parametrize(
    "name", ["resenha", "parola_chiave", "palabra_clave", "enclave", "passenger", "zip_code", "span", "card_type"]
)
def test_a_name_that_only_resembles_one_announces_nothing(name):
    assert suspicion_of(name) is None
