"""A new body decoder needs no other change, and one that throws is skipped."""

import json
from contextlib import contextmanager

import pytest

from capsift.content.decoders import DECODERS, Decoder, decoder
from capsift.content.field import located
from tests.support.files import entry, write_har

MIME = "application/x-mirrored"
PASSWORD = "lemon-tree-43"
ORDER = "ord7Qp2xVw9"


class Mirrored(Decoder):
    """Lines of `name value`, written backwards, so that no search of the bytes finds a value."""

    kind = "mirrored"

    @classmethod
    def read(cls, content):
        return cls(content) if content.mime == MIME else None

    def read_fields(self):
        for line in self.content.text[::-1].splitlines():
            yield located("mirrored", *line.split(" "))


@contextmanager
def registered(decoder_class):
    decoder()(decoder_class)
    try:
        yield
    finally:
        DECODERS.remove(decoder_class.kind)


@pytest.fixture
def recording(tmp_path):
    return write_har(
        tmp_path,
        entry(send=f"password {PASSWORD}"[::-1], send_type=MIME, reply=f"order {ORDER}"[::-1], reply_type=MIME),
        entry(f"https://app.test/pay?order={ORDER}", reply=f"Welcome, {PASSWORD}!"),
        entry(send=f"order {ORDER}"[::-1], send_type=MIME),
    )


@pytest.fixture
def mirrored():
    with registered(Mirrored):
        yield


def test_it_serves_display_search_masking_and_tracing(capsift, recording, mirrored):
    shown = capsift.get_request(recording, 0)
    assert (shown["response"]["body"]["kind"], shown["response"]["body"]["content"]) == ("mirrored", {"order": ORDER})
    assert shown["request"]["body"]["content"]["password"].startswith("<REDACTED")
    assert PASSWORD not in str(capsift.get_request(recording, 1))
    assert capsift.search_traffic(recording, ORDER)["total"] == 3
    assert capsift.trace_value(recording, ORDER)["origin"]["where"] == "mirrored:order"


def test_sanitising_drops_a_body_that_it_cannot_rewrite(capsift, recording, mirrored, tmp_path):
    capsift.export_session(recording, tmp_path / "clean.har", sanitize=True)
    clean = (tmp_path / "clean.har").read_text()
    assert PASSWORD not in clean
    assert PASSWORD[::-1] not in clean
    assert ORDER[::-1] in clean


def test_scripts_give_caveats_and_hold_no_secret(capsift, recording, mirrored):
    made = capsift.generate_script(recording, 2)
    assert [caveat.split(",")[0] for caveat in made["caveats"]] == [
        "Request 0: its body holds a secret in a form that cannot be replaced",
        'Request 2: "mirrored:order" is encoded in a way that cannot be rebuilt',
    ]
    assert PASSWORD[::-1] not in made["script"] + capsift.generate_script(recording, 0, "curl")["script"]


@pytest.mark.parametrize("method", ["read", "read_fields", "render"])
def test_a_decoder_that_throws_is_reported_and_skipped(capsift, tmp_path, caplog, method):
    def fail(*_):
        raise KeyError

    path = write_har(tmp_path, entry(reply=f'token = "{PASSWORD}9Zq"', reply_type=MIME))
    with registered(type("Faulty", (Mirrored,), {method: fail})):
        shown = capsift.get_request(path, 0)
    assert shown["response"]["body"]["text"].startswith("token = ")
    assert any("The body decoder mirrored failed with KeyError" in note for note in shown["coverage"])
    assert "Traceback" not in json.dumps(shown)
    assert "in fail" in caplog.text
