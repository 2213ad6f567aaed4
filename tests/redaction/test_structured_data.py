"""What the marks on a value tell the redactor, and that it fails closed without them."""

import re
from collections import Counter
from enum import Enum
from pathlib import PurePosixPath
from typing import Literal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.content.json_numbers import write_json
from capsift.errors import ExecutionError
from capsift.redaction.finder import KnownSecrets
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import Document, OwnStr, OwnText, Record, Shortened, non_empty
from capsift.redaction.secret import Secret
from capsift.redaction.structured_data import redact_data
from capsift.settings import Settings


def redactor_of(*secrets, reveal=False):
    redactor = Redactor(b"key", Settings(), reveal=reveal)
    redactor.add_secrets(secrets)
    return redactor


def masked(value):
    """The masked value, with `*` for each placeholder. The secrets are a word and a number that the user named."""
    redactor = redactor_of(Secret("server", is_declared=True), Secret("4821", is_declared=True))
    text = write_json(redact_data(value, redactor))
    return msgspec.json.decode(re.sub(r"<REDACTED len=\d+ id=\w+>", "*", text))


def test_a_plain_dict_is_captured_data_throughout():
    assert masked({"server": [4821, {"a": 4821, 4821: "a server"}]}) == {"*": ["*", {"a": "*", "*": "a *"}]}


def test_a_record_keeps_its_keys_and_numbers_but_not_its_strings():
    record = Record(server="server", count=4821, sizes=[4821], body={"server": 4821})
    assert masked(record) == {"server": "*", "count": 4821, "sizes": [4821], "body": {"*": "*"}}


def test_a_counter_has_captured_keys_and_own_counts():
    assert masked(Counter({"server": 4821})) == {"*": 4821}
    assert masked(Counter({OwnText("server"): 4821})) == {"server": 4821}


def test_a_document_makes_numbers_captured():
    assert masked(Record(items=Document([4821, 48210, True, None]))) == {"items": ["*", 48210, True, None]}


def test_a_key_that_names_a_secret_stays_when_the_secret_is_that_word():
    assert list(redact_data({"password": "password"}, redactor_of("password"))) == ["password"]


def test_own_text_enums_and_paths_are_not_masked():
    role = Enum("Role", {"SERVER": "server"})
    assert masked([OwnText("server"), role.SERVER, PurePosixPath("out/server")]) == ["server", "server", "out/server"]


def test_a_struct_keeps_the_fields_that_are_declared_as_its_own():
    class Peer(msgspec.Struct):
        server: str
        role: Literal["client", "server"]
        fallback: Literal["client", "server"] | None
        label: OwnStr
        either: Literal["client"] | str
        port: int = 4821
        note: str = ""

    assert masked(Peer("server", "server", "server", "server", "server")) == {
        "server": "*",
        "role": "server",
        "fallback": "server",
        "label": "server",
        "either": "*",
        "port": 4821,
    }


def test_non_empty_keeps_zero():
    record = non_empty(zero=0, none=None, false=False, text="", items=[], mapping={}, true=True)
    assert (record, type(record)) == ({"zero": 0, "true": True}, Record)


def test_a_string_is_cut_only_after_it_is_masked():
    assert masked(Shortened(["the server is down"], 7)) == ["the *… (18 characters)"]


def test_a_number_that_json_cannot_hold_becomes_text():
    assert masked([float("inf"), float("nan")]) == ["inf", "nan"]


@pytest.mark.parametrize("value", [b"server", {"server"}, object(), iter(["server"]), ValueError("server")])
def test_a_type_that_is_not_understood_is_refused(value):
    with pytest.raises(TypeError, match="A reply cannot hold"):
        redact_data(Record(nested=[value]), redactor_of("server"))


LEAVES = st.sampled_from(["server", "a server", "len", "12", 12, 4821, 1.5, True, None])
DATA = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(LEAVES, inner), max_leaves=10)


@given(DATA)
def test_masking_twice_changes_nothing(data):
    redactor = redactor_of("server", "4821", "len", "12")
    once = redact_data(Shortened(Document(data), 7), redactor)
    assert redact_data(once, redactor) == once


def test_reveal_masks_nothing():
    data = {"server": [4821, "server"]}
    assert redact_data(data, redactor_of("server", "4821", reveal=True)) == data


def test_nothing_is_given_out_for_as_long_as_the_secrets_cannot_be_loaded():
    failures = [ExecutionError("The capture cannot be read.")] * 3

    def load():
        if failures:
            raise failures.pop()
        return [KnownSecrets(["lemon43", "4821"])]

    redactor = redactor_of()
    assert redact_data("lemon43", redactor) == "lemon43"  # and the redactor remembers that answer
    redactor.add_secrets_lazily(load)
    for value in ("lemon43", {"lemon43": None}, Document(4821)):
        with pytest.raises(ExecutionError):
            redact_data(value, redactor)
    assert redact_data("lemon43", redactor).startswith("<REDACTED")
