import base64
import hashlib
from typing import Any, Literal

import pytest
from msgspec import Struct

from capsift.cases.redaction import CaseRedactor
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import OwnStr
from capsift.settings import Settings
from tests.cases.reading import stored_bytes
from tests.support.files import EXAMPLES, entry, truth, write_har
from tests.support.lab import leaks


def test_no_secret_is_stored_whatever_a_note_says(capsift, case, private_home):
    of_the_capture = ["tulip", "s3ss10n-Zq81", base64.b64encode(b"ann:tulip").decode(), b"s3ss10n-Zq81".hex()]
    random = hashlib.sha256(b"unrelated").hexdigest()
    foreign = {
        "password=hunter2": "hunter2",
        "Authorization: Bearer abcd1234efgh": "abcd1234efgh",
        "authorization: bearer opensesame": "opensesame",
        "Authorization: Token letmein99": "letmein99",
        "smb://eve:P@ssw0rdling@files.test/": "ssw0rdling",
        '{"pwd": "two words"}': "two words",
        "ftp://bob:swordfish@files.test/": "swordfish",
        "smtp://zoe@corp.test:marmalade@mail.test/": "marmalade",
        f"seen {random}": random,
    }
    text = ", then ".join([*of_the_capture, *foreign])
    for field in ("note", "hypothesis", "conclusion"):
        capsift.update_case(case, **{field: text})
    capsift.update_case(case, finding=text, indexes=[0, 1, 2])
    capsift.update_case(case, id="F1", note=text)
    stored = stored_bytes(private_home).decode("latin-1")
    assert [secret for secret in [*of_the_capture, *foreign.values(), "Zx81Qw0Lp3"] if secret in stored] == []


def test_ordinary_text_and_the_hashes_of_the_capture_stay(capsift, har, case):
    hashes = (hashlib.sha256(data).hexdigest() for data in (har.read_bytes(), b"\x7fELF" + bytes(60)))
    text = f"Status code: 401 at 09:00, where http.response.code == 401; see {' and '.join(hashes)}"
    assert capsift.update_case(case, note=text)["entry"]["text"] == text


def test_a_password_that_is_one_of_our_words_breaks_nothing(capsift, tmp_path):
    har = write_har(
        tmp_path, entry("https://app.test/login", send={"password": "high", "pwd": "done", "pin": "2026"}, status=500)
    )
    reply = capsift.investigate(har, "login_failure")
    assert (reply["findings"][0]["severity"], reply["run"]["steps"][0]["status"]) == ("high", "done")


@pytest.mark.tshark
def test_keys_that_come_later_clean_earlier_notes_and_stay_with_the_case(capsift, private_home):
    capture, answers = EXAMPLES / "session.pcapng", truth()
    secrets = [value["value"] for value in answers["values"] if value["secret"]]
    case = capsift.investigate(capture)["case"]
    capsift.update_case(case, note=" and ".join(secrets))
    assert leaks(stored_bytes(private_home).decode("latin-1"), answers)
    capsift.investigate(capsift.open_capture(capture, keylog=EXAMPLES / "keys.log")["name"])
    capsift.close_capture(capture)
    assert capsift.investigate(capture)["case"] == case
    capsift.update_case(case, note=" or ".join(secrets))
    assert not leaks(stored_bytes(private_home).decode("latin-1"), answers)


def test_a_field_is_masked_unless_its_type_says_that_it_is_ours():
    class Later(Struct):
        kind: str
        captured: dict[str, Any]
        measured: dict[OwnStr, Any]
        ids: list[OwnStr]
        state: Literal["tulip7"] | None

    redactor = Redactor(b"key", Settings())
    redactor.add_secrets(["tulip7", "481516"])
    word, number = redactor.placeholder("tulip7"), redactor.placeholder("481516")
    entry = Later("tulip7", {"tulip7": [481516]}, {"tulip7": [481516, "tulip7"]}, ["tulip7"], "tulip7")
    expected = Later(word, {word: [number]}, {"tulip7": [481516, word]}, ["tulip7"], "tulip7")
    assert CaseRedactor(redactor).entry(entry) == expected


def test_a_further_declared_secret_cleans_earlier_notes(capsift, har, private_home):
    case = capsift.investigate(capsift.open_capture(har, secrets=["marigold"])["name"])["case"]
    capsift.update_case(case, note="ask bluebell")
    capsift.investigate(capsift.open_capture(har, secrets=["marigold", "bluebell"])["name"])
    assert b"bluebell" not in stored_bytes(private_home)


def test_a_report_hides_a_secret_that_was_declared_after_the_note(capsift, har):
    case = capsift.investigate(har)["case"]
    capsift.update_case(case, note="ask bluebell")
    capsift.open_capture(har, secrets=["bluebell"])
    for reply in (capsift.generate_report(case), capsift.investigate(case=case)):
        assert "REDACTED len=8" in str(reply)
        assert "bluebell" not in str(reply)
