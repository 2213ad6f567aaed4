"""What the tools do with a capture that is opened with `decrypt`."""

import base64
import json
import os
from urllib.parse import quote

import pytest

from tests.support import wire
from tests.support.client import column
from tests.support.encrypted import IV, KEY, WRONG_KEY, encrypt, rule, sealed
from tests.support.files import entry, write_har
from tests.support.origin import site

PASSWORD = "PlumTart42x"
TOKEN = "Zk8Qw3Lp9Xv2"
LOGIN = sealed({"user": "ann", "password": PASSWORD})
QUERY = sealed(PASSWORD)
RULES = [rule("path=/api field=data"), rule("path=/raw")]
SUCCESS = [
    "Decrypt rule 1 matched 4 fields: 4 decrypted, 0 failed",
    "Decrypt rule 2 matched 2 bodies or messages: 1 decrypted, 0 failed, 1 not encrypted",
]


@pytest.fixture
def har(tmp_path):
    search = f"http://app.test/api/find?data={quote(QUERY)}"
    message = {"type": "send", "opcode": 1, "data": json.dumps({"data": sealed({"say": "blue kettle"})})}
    return write_har(
        tmp_path,
        entry(
            "http://app.test/app.js", reply=f'parse("{KEY}"); h("{KEY.encode().hex()}")', reply_type="text/javascript"
        ),
        entry("http://app.test/api/login", send={"data": LOGIN}, reply={"data": sealed({"token": TOKEN})}),
        entry(search),
        entry(
            "http://app.test/raw",
            headers={"Authorization": f"Bearer {TOKEN}", "Referer": search},
            send="a plain body",
            reply=encrypt({"success": False, "error": "out of stock"}),
        ),
        entry("ws://app.test/api/socket", status=101, _webSocketMessages=[message]),
    )


def test_the_plain_text_is_shown_searched_traced_diagnosed_and_masked(capsift, har):
    assert capsift.open_capture(har, decrypt=RULES)["coverage"] == SUCCESS
    login = capsift.get_request(har, 1)
    assert login["decrypted"] == "request json:data, response json:data"
    assert login["request"]["body"]["content"]["data"]["user"] == "ann"
    assert login["request"]["body"]["content"]["data"]["password"].startswith("<REDACTED len=11")
    assert column(capsift.search_traffic(har, "kettle"), "index") == [4]
    assert capsift.get_websocket_messages(har, 4)["messages"][0]["decrypted"] == "request json:data"
    assert capsift.trace_value(har, TOKEN)["origin"]["where"] == "json:data.token"
    assert "out of stock" in capsift.text("diagnose", har)


def test_a_password_that_the_app_encrypted_was_not_exposed_on_the_network(capsift, har):
    capsift.open_capture(har, decrypt=RULES)
    (exposed,) = [each for each in capsift.diagnose(har)["findings"] if each["kind"].startswith("secret_")]
    assert "header:authorization" in exposed["summary"] and "json:data" not in exposed["summary"]
    logins = capsift.extract_credentials(har)["credentials"]
    assert {login["kind"]: login["encrypted"] for login in logins} == {"form": True, "bearer": False}


def test_changing_or_dropping_the_rules_never_serves_the_old_index(capsift, har):
    for rules, hits in [(RULES, 1), ([rule("field=data", key=WRONG_KEY)], 0), (RULES, 1), ([], 0)]:
        capsift.open_capture(har, decrypt=rules)
        assert capsift.search_traffic(har, "kettle")["total"] == hits


def test_a_wrong_key_and_a_rule_that_matches_nothing_are_reported(capsift, har):
    rules = [rule("field=data", key=WRONG_KEY), rule("host=other.test"), rule("path=/api field=payload")]
    assert capsift.open_capture(har, decrypt=rules)["coverage"] == [
        "Decrypt rule 1 matched 4 fields: 0 decrypted, 4 failed. In 4 (index 1, 2, 4), the key, mode or IV is wrong",
        "Decrypt rule 2 matched nothing: no request has its host and path",
        "Decrypt rule 3 matched nothing: 3 requests have its host and path, but none has text in its field",
    ]
    assert capsift.get_request(har, 2)["not_decrypted"] == "request query:data: the key, mode or IV is wrong"


def test_a_short_value_is_trusted_once_a_later_one_confirms_the_key(capsift, tmp_path):
    bodies = [{"data": sealed(text, mode="ctr")} for text in ("hunter22", "a sentence that is surely not noise")]
    har = write_har(tmp_path, *[entry(send=body) for body in bodies])
    capsift.open_capture(har, decrypt=rule("field=data", "ctr"))
    assert capsift.get_request(har, 0)["request"]["body"]["content"] == {"data": "hunter22"}


def test_the_key_is_masked_in_the_capture_and_its_id_serves_in_a_rule(capsift, har):
    capsift.open_capture(har, decrypt=[rule("field=data", key=f"base64:{base64.b64encode(KEY.encode()).decode()}")])
    script = capsift.get_request(har, 0)["response"]["body"]["text"]
    assert KEY not in script and KEY.encode().hex() not in script
    placeholder = script.split('"')[1]
    assert capsift.open_capture(har, decrypt=rule("field=data", key=placeholder))["coverage"] == SUCCESS[:1]


def test_the_key_is_only_in_private_files_and_never_in_a_case(capsift, har, private_home):
    case = capsift.investigate(har, "triage")["case"]
    capsift.update_case(case, note=f"The key may be {KEY}")
    for rules in ([rule("field=data", key=WRONG_KEY)], RULES):
        capsift.open_capture(har, decrypt=rules)
        capsift.investigate(har, case=case)
    store = private_home / "store"
    holders = [file for file in store.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    assert "capture.json" in [file.name for file in holders]
    assert [file.name for file in holders if not file.is_relative_to(store / "cache")] == ["declared-secrets.json"]
    if os.name != "nt":
        assert [file for file in holders if file.stat().st_mode & 0o077] == []
    capsift.close_capture(har)
    assert "decrypt" in capsift.error("update_case", case, finding="It failed", indexes=[1])


def test_a_plain_export_keeps_the_ciphertext(capsift, har, tmp_path):
    capsift.export_session(har, tmp_path / "without.har")
    capsift.open_capture(har, decrypt=RULES)
    assert capsift.export_session(har, tmp_path / "with.har")["holds_secrets"]
    assert (tmp_path / "with.har").read_bytes() == (tmp_path / "without.har").read_bytes()


@pytest.mark.parametrize(("key", "dropped"), [(KEY, 0), (WRONG_KEY, 4)])
def test_a_sanitised_export_has_no_ciphertext_not_even_in_a_referer(capsift, har, tmp_path, key, dropped):
    capsift = capsift.with_settings(entropy_min_len=500)
    capsift.open_capture(har, decrypt=[each.replace(KEY, key) for each in RULES])
    assert len(capsift.export_session(har, tmp_path / "clean.har", sanitize=True)["dropped"]) == dropped
    text = (tmp_path / "clean.har").read_text(encoding="utf-8")
    assert [each for each in (LOGIN, QUERY, quote(QUERY), PASSWORD, key) if each in text] == []
    assert ("blue kettle" in text) is (key == KEY)


def test_replay_sends_the_ciphertext_and_decrypts_the_response(capsift, tmp_path):
    with site("plain") as server:
        har = write_har(tmp_path, entry(f"{server.url}/echo", send=LOGIN))
        capsift.open_capture(har, decrypt=[rule("side=request"), rule("side=response field=body")])
        reply = capsift.replay_request(har, 0, confirm=True, allow_mutating=True)
    echo = reply["response"]["body"]["content"]
    assert echo["headers"]["content-length"] == str(len(LOGIN))
    assert echo["body"]["user"] == "ann" and echo["body"]["password"].startswith("<REDACTED")
    assert "The request was sent with its captured ciphertext." in reply["coverage"]


@pytest.mark.parametrize("language", ["python", "k6", "postman", "curl"])
def test_a_script_says_that_it_cannot_encrypt_and_asks_for_the_ciphertext(capsift, har, tmp_path, language):
    capsift.open_capture(har, decrypt=RULES)
    reply = capsift.generate_script(har, 1, language, tmp_path / "script")
    text = (tmp_path / "script").read_text(encoding="utf-8")
    assert reply["environment"] == {"INPUT_CIPHERTEXT": "required; the recorded ciphertext, not its plain text"}
    assert "cannot encrypt" in reply["caveats"][0] and "cannot encrypt" in text
    assert [each for each in (LOGIN, PASSWORD, KEY, '"ann"') if each in text] == []


def test_decode_value_has_the_same_step(capsift):
    reply = capsift.decode_value(LOGIN, "aes", rule())
    assert (reply["steps"], reply["result"]["user"]) == (["aes"], "ann")
    assert reply["result"]["password"].startswith("<REDACTED")
    envelope = json.dumps({"iv": IV, "ct": sealed("hello there")})
    assert capsift.decode_value(envelope, "aes", rule("field=ct", iv="field:iv"))["result"]["ct"] == "hello there"
    assert capsift.decode_value(sealed(b"aGVsbG8="), "base64,aes,base64", rule())["result"] == "hello"
    assert KEY not in capsift.text("decode_value", sealed(f"it is {KEY}"), "aes", rule())
    assert "the key, mode or IV is wrong" in capsift.error("decode_value", LOGIN, "aes", rule(key=WRONG_KEY))
    assert "has no header" in capsift.error("decode_value", LOGIN, "aes", rule(iv="header:X-IV"))
    refusal = capsift.error("decode_value", LOGIN, "aes", KEY)
    assert "key is a rule" in refusal and KEY not in refusal


@pytest.mark.tshark
def test_packets_are_decrypted_and_a_binary_key_is_starred_in_their_bytes(capsift, tmp_path):
    key = bytes(range(0x81, 0x91))
    packets = wire.Wire()
    request = wire.request("/raw", encrypt({"password": PASSWORD}, key=key))
    packets.tcp().client(request).server(wire.response(b"\0" + key + PASSWORD.encode() + b"\0")).close()
    pcap = packets.write(tmp_path / "app.pcap")
    opened = capsift.open_capture(pcap, decrypt=rule("side=request", key=key.hex()))
    assert "Decrypt rule 1 matched 1 body or message: 1 decrypted, 0 failed" in opened["coverage"]
    response = column(capsift.follow_stream(pcap, "tcp", 0, format="hex"), "text")[1]
    assert response.split().count("**") >= len(key) + len(PASSWORD)
    assert "81 82" not in response
