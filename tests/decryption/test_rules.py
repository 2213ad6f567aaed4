import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.decryption.rules import MAX_RULES, parse_rule, parse_rules
from capsift.errors import InvalidParameter
from capsift.open_options import DecryptRule, Options
from tests.support.encrypted import IV, KEY

ECB = f"mode=ecb key={KEY}"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("", "it is empty"),
        (KEY, "setting 1 is not name=value"),
        (f"mode=ecb {KEY}==", "setting 2 has an unknown name"),
        (f"{ECB} feild=data", "Did you mean field?"),
        (f"{ECB} key={KEY}", "key is given twice"),
        (f"{ECB} host=", "host is empty"),
        (f'mode=ecb key="{KEY}', "setting 2 is not name=value"),
        (f'mode=ecb key="{KEY}\\q"', "must be doubled"),
        (f'{{"key": "{KEY}"', "not a JSON object"),
        ({"mode": "ecb", "key": 1234567890123456}, "key must be text"),
        (f"key={KEY}", "it needs mode"),
        (f"mode={KEY} key={KEY}", "mode must be one of"),
        (f"mode=cfb key={KEY}", "mode must be one of"),
        ("mode=ecb", "it needs key"),
        (f"mode=ecb key=text:{KEY}x", "key has 17 bytes as text, and AES needs 16, 24 or 32"),
        (f"mode=ecb key=hex:{KEY}", "key is not valid hex"),
        (f"mode=cbc key={KEY}", "CBC needs iv"),
        (f"mode=cbc key={KEY} iv=text:abc", "iv has 3 bytes as text, and CBC takes 16"),
        (f"mode=cbc key={KEY} iv=header:", "iv lacks the name"),
        (f"mode=cbc key={KEY} iv=field:iv", "the rule needs field too"),
        (f"{ECB} iv={IV}", "ECB has no IV"),
        (f"{ECB} tag=header:t", "only to GCM"),
        (f"mode=gcm key={KEY} iv=prefix tag=end", "tag is field:NAME"),
        (f"{ECB} passphrase={KEY}", "Leave out key and iv"),
        (f"mode=gcm passphrase={KEY}", "has no GCM"),
        (f"passphrase={KEY} iterations=many", "iterations must be a number"),
        (f"{ECB} iterations=5", "only to passphrase"),
        (f"{ECB} host=https://app.test/", "without a scheme"),
        (f"{ECB} path=api", "path starts with /"),
        (f"{ECB} side=both", "side must be request or response"),
        (f"{ECB} field=header:x-data", "use decode_value"),
    ],
)
def test_a_faulty_rule_is_named_with_the_cause_and_without_its_key(rule, cause):
    with pytest.raises(InvalidParameter, match="Decrypt rule 2 is not valid") as refusal:
        parse_rules([ECB, rule])
    assert cause in str(refusal.value)
    assert KEY.lower() not in str(refusal.value).lower()


def test_too_many_rules_are_refused():
    with pytest.raises(InvalidParameter, match=f"at most {MAX_RULES}"):
        parse_rules([ECB] * (MAX_RULES + 1))


def test_a_rule_shows_no_key_when_it_is_printed():
    rules = parse_rules(ECB)
    assert rules[0].key == KEY
    assert KEY not in f"{rules} {rules[0]} {Options(decrypt=rules)}"


@given(st.text(min_size=1).filter(str.strip), st.sampled_from(["cbc", "AES-256-CBC", "AES/CBC/PKCS5Padding"]))
def test_text_json_and_a_mapping_give_the_same_rule(passphrase, mode):
    settings = {"host": "App.Test", "mode": mode, "passphrase": passphrase}
    text = "  ".join(f"{name}={json.dumps(value)}" for name, value in settings.items())
    expected = DecryptRule(host="app.test", mode="cbc", passphrase=passphrase)
    assert parse_rule(text) == parse_rule(json.dumps(settings)) == parse_rule(settings) == expected


WORDS = [*DecryptRule.__struct_fields__, "=", "=", " ", " ", '"', "\\", "{", "}", ":", "hex:", "gcm", "prefix", KEY]


@given(st.sampled_from(["", f"{ECB} "]), st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12))
def test_any_text_is_a_rule_or_is_refused_without_being_quoted(start, words):
    try:
        (rule,) = parse_rules(start + "".join(words))
    except InvalidParameter as refusal:
        assert KEY not in str(refusal)
    else:
        assert rule.key or rule.passphrase
