import gzip
import json
import random
from collections import Counter
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.form_syntax import form_pairs
from capsift.content.walk import walk
from capsift.decryption.decryptor import Decryptor
from capsift.decryption.outcomes import Outcome
from capsift.decryption.rules import parse_rules
from capsift.model import Body, BodyState, Exchange, Message, WebSocketMessage
from tests.support.encrypted import ENCODINGS, IV, KEY, WRONG_KEY, encrypt, rule, sealed

LIMIT = 1 << 20
DOCUMENT = {"user": "ann", "items": [1, 2], "note": "a long enough note"}


def posted(body, content_type="", url="https://app.test/api", state=BodyState.WHOLE):
    if not isinstance(body, bytes | str):
        body = json.dumps(body)
    data = body.encode() if isinstance(body, str) else body
    return Exchange("POST", url, Message(body=Body(data, state), content_type=content_type))


def decrypted(exchange, *rules):
    return Decryptor(parse_rules(rules), LIMIT).decrypt(exchange)


def outcomes(exchange, *rules):
    return [outcome for _, outcome in decrypted(exchange, *rules).outcomes.elements()]


def plain_json(exchange, *rules):
    return json.loads(decrypted(exchange, *rules).exchange.request.body.data)


@given(
    text=st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=60).map(
        "a sentence that is long, then ".__add__
    ),
    mode=st.sampled_from(["cbc", "gcm", "ecb", "ctr"]),
    key=st.sampled_from([16, 24, 32]).flatmap(lambda size: st.binary(min_size=size, max_size=size)),
    key_encoding=st.sampled_from(["hex", "base64", "base64url"]),
    iv=st.binary(min_size=16, max_size=16),
    has_leading_iv=st.booleans(),
    pad=st.sampled_from(["pkcs7", "zero"]),
    is_compressed=st.booleans(),
    encoding=st.sampled_from(["hex", "base64", "base64url"]),
    place=st.sampled_from(["raw", "body", "json", "form", "query", "message"]),
)
def test_what_is_encrypted_comes_back(
    text, mode, key, key_encoding, iv, has_leading_iv, pad, is_compressed, encoding, place
):
    data = encrypt(gzip.compress(text.encode()) if is_compressed else text, mode, key, iv, pad)
    settings = f"mode={mode} key={ENCODINGS[key_encoding](key)}"
    if mode != "ecb" and has_leading_iv:
        data = iv + data
        settings += " iv=prefix"
    elif mode != "ecb":
        settings += f" iv={iv.hex()}"
    value = ENCODINGS[encoding](data)

    if place in ("raw", "body"):
        found = decrypted(posted(data if place == "raw" else value), settings).exchange.request.body.data.decode()
    elif place == "json":
        found = plain_json(posted({"a": [{"v": value}]}), f"field=v {settings}")["a"][0]["v"]
    elif place == "form":
        form = posted(f"a=1&v={quote(value)}", "application/x-www-form-urlencoded")
        found = form_pairs(decrypted(form, f"field=v {settings}").exchange.request.body.data.decode())[1][1]
    elif place == "query":
        request = Exchange("GET", f"https://app.test/?v={quote(value)}&a=1")
        found = form_pairs(decrypted(request, f"field=v {settings}").exchange.target.query)[0][1]
    else:
        socket = Exchange("GET", "wss://app.test/", messages=[WebSocketMessage("response", data, "binary")])
        found = decrypted(socket, settings).exchange.messages[0].data.decode()
    assert found == text


@pytest.mark.parametrize("mode", ["cbc", "ctr", "gcm"])
def test_a_wrong_key_never_gives_text_though_padding_and_short_text_occur_by_chance(mode):
    generator = random.Random(1)
    values = [sealed(generator.randbytes(generator.randint(2, 20)).hex(), mode=mode) for _ in range(2000)]
    decryptor = Decryptor(parse_rules(rule("field=v", mode, WRONG_KEY)), LIMIT)
    result = decryptor.decrypt(posted({"v": values}))
    assert json.loads(result.exchange.request.body.data) == {"v": values}
    assert result.outcomes[1, Outcome.WRONG_KEY] > 1900
    assert not decryptor.evidence.confirmed


@given(st.binary(max_size=80) | st.text('0af+/=:.%"{}&v', max_size=80))
def test_any_body_gets_an_outcome_and_stays_as_it_is(body):
    rules = [rule(), rule("field=v", "gcm", iv="prefix"), rule("", "ctr", iv="prefix"), "passphrase=x"]
    result = decrypted(posted(body), *rules)
    assert {number for number, _ in result.outcomes} == {1, 2, 3, 4}
    assert result.exchange.request.body == posted(body).request.body


def test_the_captured_exchange_is_left_unchanged():
    captured = posted({"data": sealed(DOCUMENT)})
    assert plain_json(captured, rule("field=data")) == {"data": DOCUMENT}
    assert captured == posted({"data": sealed(DOCUMENT)})


@pytest.mark.parametrize(
    ("scope", "is_covered"),
    [
        ("host=app.test", True),
        ("host=APP.test:443 path=/a", True),
        ("host=*.test path=*/api", True),
        ("host=pp.test", False),
        ("host=app.test:8443", False),
        ("path=/api/v2", False),
        ("side=request", True),
        ("side=response", False),
    ],
)
def test_a_rule_covers_its_host_path_and_side(scope, is_covered):
    assert (outcomes(posted(sealed(DOCUMENT)), rule(scope)) == [Outcome.DECRYPTED]) is is_covered


@pytest.mark.parametrize(
    ("field", "count"), [("v", 3), ("b.v", 2), ("$.b[*].v", 2), ("json:b[0].v", 2), ("form:v", 0), ("c.v", 0)]
)
def test_a_field_is_named_by_the_end_of_its_path(field, count):
    body = {"v": sealed("the first"), "b": [{"v": sealed("the second")}, {"v": sealed("the third")}]}
    assert Counter(outcomes(posted(body), rule(f"field={field}")))[Outcome.DECRYPTED] == count


def test_each_item_is_decrypted_with_the_iv_beside_it():
    items = [{"v": sealed(DOCUMENT, iv=iv), "meta": {"iv": iv}} for iv in (IV, WRONG_KEY)]
    assert [item["v"] for item in plain_json(posted(items), rule("field=v", iv="field:iv"))] == [DOCUMENT] * 2


@pytest.mark.parametrize("tags", [("item", "item"), ("order", "card")])
def test_each_xml_element_is_decrypted_with_the_iv_beside_it(tags):
    text = "a sentence that is longer than one block"
    ivs = (IV, IV[:-1] + "0")
    items = [f"<{tag}><iv>{iv}</iv><v>{sealed(text, iv=iv)}</v></{tag}>" for tag, iv in zip(tags, ivs, strict=True)]
    plain = decrypted(posted(f"<r>{''.join(items)}</r>", "text/xml"), rule("field=v", iv="field:iv"))
    assert plain.exchange.request.body.data.decode().count(f"<v>{text}</v>") == 2


def test_the_iv_of_a_nested_object_is_not_taken_for_its_parents():
    document = {"inner": {"iv": WRONG_KEY, "v": sealed(DOCUMENT, iv=WRONG_KEY)}, "iv": IV, "v": sealed(DOCUMENT)}
    plain = plain_json(posted(document), rule("field=v", iv="field:iv"))
    assert plain["v"] == plain["inner"]["v"] == DOCUMENT


def test_what_is_around_the_field_stays_as_it_was_written():
    events = f'data: {{"n": 1.50, "v": "{sealed(json.dumps(DOCUMENT, indent=1))}"}}\n\ndata: [DONE]\n\n'
    plain = decrypted(posted(events, "text/event-stream"), rule("field=v")).exchange.request.body.data.decode()
    assert plain == f'data: {{"n": 1.50, "v": {json.dumps(DOCUMENT, separators=(",", ":"))}}}\n\ndata: [DONE]\n\n'


@pytest.mark.parametrize(
    "body", ["\ufeff" + sealed(DOCUMENT), sealed("\ufeff" + json.dumps(DOCUMENT)), sealed(DOCUMENT) + "="]
)
def test_a_byte_order_mark_or_a_forms_equals_sign_does_no_harm(body):
    assert decrypted(posted(body), rule()).exchange.request.body.data == json.dumps(DOCUMENT).encode()


FIELD = json.dumps({"v": sealed(DOCUMENT)})
STOMP = f"SEND\ncontent-length:{len(FIELD)}\n\n{FIELD}\0"
PART = b'--b\r\nContent-Disposition: form-data; name="v"; filename="blob"\r\n\r\n%b\r\n--b--\r\n' % encrypt(DOCUMENT)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (f'42["chat",{FIELD}]', ""),
        (f'{{"type":1,"target":"Send","arguments":[{FIELD}]}}\x1e', ""),
        (f"{FIELD}\n{FIELD}\n", ""),
        (STOMP, ""),
        ("a" + json.dumps([STOMP]), ""),
        (gzip.compress(FIELD.encode(), mtime=0), ""),
        (msgspec.msgpack.encode({"v": sealed(DOCUMENT)}), "application/msgpack"),
        (msgspec.msgpack.encode({"v": encrypt(DOCUMENT)}), "application/msgpack"),
        (PART, "multipart/form-data; boundary=b"),
    ],
    ids="socket.io signalr json-lines stomp sockjs gzip msgpack msgpack-bytes file-part".split(),
)
def test_a_field_is_decrypted_within_any_format_that_can_be_written(body, content_type):
    captured = posted(body, content_type)
    result = decrypted(captured, rule("field=v"))
    assert list(result.outcomes) == [(1, Outcome.DECRYPTED)]
    assert decode(Content.of(result.exchange.request)).kind == decode(Content.of(captured.request)).kind
    assert DOCUMENT["note"] in [node.field.value for node in walk(result.exchange, "request")]


def test_a_field_of_a_format_that_cannot_be_written_is_reported():
    value = sealed(DOCUMENT).encode()
    protobuf = posted(b"\x0a%c%b" % (len(value), value), "application/x-protobuf")
    assert outcomes(protobuf, rule("field=1")) == [Outcome.NOT_REPLACEABLE]


def test_a_second_key_takes_over_and_a_second_layer_is_undone():
    two_keys = posted({"v": [sealed(DOCUMENT), sealed(DOCUMENT, key=WRONG_KEY)]})
    assert outcomes(two_keys, rule("field=v"), rule("field=v", key=WRONG_KEY)) == [Outcome.DECRYPTED] * 2
    layered = posted(sealed({"pin": sealed("4821", key=WRONG_KEY)}))
    assert plain_json(layered, rule(), rule("field=pin", key=WRONG_KEY)) == {"pin": "4821"}


def test_a_binary_plain_text_is_read_by_its_decoder():
    protobuf = b"\x08\x07\x12\x14the name of an order"
    assert decrypted(posted(sealed(protobuf, "raw")), rule()).exchange.request.body.data == protobuf
    assert "the name of an order" in plain_json(posted({"v": sealed(protobuf)}), rule("field=v"))["v"].values()


@pytest.mark.parametrize(
    ("exchange", "given_rule", "outcome"),
    [
        (posted(sealed(DOCUMENT)), rule(key=WRONG_KEY), Outcome.WRONG_KEY),
        (posted(sealed(DOCUMENT)), rule(iv="hex:" + "ee" * 16), Outcome.WRONG_IV),
        (posted(sealed(DOCUMENT)), rule(iv="1102030405060708"), Outcome.WRONG_IV),
        (posted(sealed(DOCUMENT)), rule(iv="prefix"), Outcome.WRONG_IV),
        (posted(sealed(DOCUMENT, "hex")[:-6]), rule(), Outcome.WRONG_LENGTH),
        (posted(sealed(DOCUMENT)), rule(iv="header:X-IV"), Outcome.NO_IV),
        (posted(sealed(DOCUMENT, mode="gcm")), rule("tag=header:X-Tag", "gcm"), Outcome.NO_TAG),
        (posted(b"Salted__" + bytes(24)), rule(), Outcome.SALTED),
        (posted(sealed(DOCUMENT)), f"passphrase={KEY}", Outcome.NOT_SALTED),
        (posted(sealed(DOCUMENT)), f"passphrase={KEY} salt=header:X-Salt", Outcome.NO_SALT),
        (posted(sealed("hunter22", mode="ctr")), rule(mode="ctr"), Outcome.UNCONFIRMED),
        (posted(sealed(b"\xff\0\0\7" * 5)), rule(), Outcome.UNKNOWN_FORMAT),
        (posted(sealed(DOCUMENT), state=BodyState.CUT), rule(), Outcome.CUT),
        (posted({"items": [sealed(DOCUMENT)]}, state=BodyState.CUT), rule("field=items[*]"), Outcome.CUT),
        (posted(f"<a><b>{sealed(DOCUMENT)}", state=BodyState.CUT), rule("field=xml:a/b"), Outcome.CUT),
        (posted(sealed(gzip.compress(bytes(LIMIT + 1)))), rule(), Outcome.TOO_LARGE),
        (posted({"error": "try later"}), rule(), Outcome.NOT_ENCRYPTED),
        (posted({"v": "success"}), rule("field=v"), Outcome.NOT_ENCRYPTED),
        (posted({"v": None}), rule("field=v"), Outcome.NO_VALUE),
    ],
)
def test_a_value_that_is_not_decrypted_stays_and_has_its_cause(exchange, given_rule, outcome):
    assert outcomes(exchange, given_rule) == [outcome]
    assert decrypted(exchange, given_rule).exchange.request.body == exchange.request.body


def test_the_fields_of_one_exchange_share_the_limit_on_unpacking():
    half = sealed(gzip.compress(b"a" * (LIMIT // 2)))
    assert Counter(outcomes(posted({"v": [half] * 5}), rule("field=v"))) == {Outcome.DECRYPTED: 2, Outcome.TOO_LARGE: 3}
