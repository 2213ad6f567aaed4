import re

import pytest

from capsift.redaction.finder import KnownSecrets, SecretFinder
from capsift.redaction.redactor import PLACEHOLDER, Redactor
from capsift.redaction.reply_types import Record
from capsift.redaction.structured_data import redact_data
from capsift.redaction.value_shapes import KEY_FORMATS
from capsift.settings import Settings
from tests.support.files import entry, write_har

FILLERS = {"": "0a", "U": "0A", "D": "12"}
HEX = "3f9a1c07b2e4d85f60a7c1be92d4f038"
TOKEN = "Zk3vQ9xT1mWb7LcR5yHd2NfJ8sGp"


def hidden(text, name="", known=(), by_entropy=True):
    finder = SecretFinder(min_length=24, min_bits=3.5)
    finder.known.append(KnownSecrets(known))
    return [span.value for span in finder.spans(text.encode(), name=name, by_entropy=by_entropy)]


def made_up(template):
    def filler(match):
        length = int(match[1])
        return (FILLERS[match[2]] * length)[:length]

    return re.sub(r"\{(\d+)([UD]?)\}", filler, template)


@pytest.mark.parametrize("service", KEY_FORMATS)
def test_a_key_is_known_by_its_format(service):
    row = KEY_FORMATS[service]
    key = made_up(row["example"])
    before = made_up(row.get("example_after", ""))
    assert hidden(f"use {before}{key} here", by_entropy=False) == [key]


@pytest.mark.parametrize(
    "text", ["sk-learn-pipeline-for-beginners", "npm_config_registry_mirror_url", "/services/Tax/"]
)
def test_a_name_with_the_prefix_of_a_key_is_none(text):
    assert hidden(text) == []


@pytest.mark.parametrize(
    ("template", "number"),
    [
        ("pay with {} today", "4111111111111111"),
        ("{} 12/29", "5555 5555 5555 4444"),
        ("2024 {}", "4111 1111 1111 1111"),
        ("2024 2025 {} 1229", "4111 1111 1111 1111"),
        ("2024 {}", "4111-1111-1111-1111"),
        ("2024 {} 2025 2026 2027 2028", "4111 1111 1111 1111"),
        ("card: 7310 5082 {} 9264 3377 8150", "4111 1111 1111 1111"),
        ("{}", "3782-822463-10005"),
        ('{{"number": {}}}', "4111111111111111"),
        ("card {}", "6205500000000000004"),
        ("to {} EUR 10", "DE89 3704 0044 0532 0130 00"),
        ("{}", "GB82WEST12345698765432"),
        ("“{}”", "GB82WEST12345698765432"),
        ("my SSN is {}.", "536-90-4399"),
        ("{}", "529.982.247-25"),
        ("{}", "11010519491231002X"),
        ("{}", "500103199001010010"),
        ("{}", "131052-308T"),
        ("{}", "12345678Z"),
        ("{}", "RSSMRA85T10A562S"),
    ],
)
def test_a_number_is_known_by_its_form_and_check_digits(template, number):
    assert hidden(template.format(number)) == [number]


def test_a_private_key_with_pem_headers_is_hidden_whole():
    headers = f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{HEX}"
    key = f"-----BEGIN RSA PRIVATE KEY-----\n{headers}\n\n{TOKEN}\n-----END RSA PRIVATE KEY-----"
    assert hidden(f"use {key} here", by_entropy=False) == [key]


def test_the_start_of_a_longer_number_is_no_card_at_any_distance_from_one():
    for distance in range(1, 100):
        assert hidden("4111111111111111" + " " * distance + "55555555555544440000000") == ["4111111111111111"]


@pytest.mark.parametrize("separator", [" ", "-"])
@pytest.mark.parametrize("row", ["{} {}", "2024 {} {}", "{} 2029 {} 1230", "3071 {} 5206 {}"])
def test_cards_side_by_side_are_hidden_in_replies_and_exports(capsift, tmp_path, row, separator):
    cards = [card.replace(" ", separator) for card in ("4111 1111 1111 1111", "5555 5555 5555 4444")]
    text = row.replace(" ", separator).format(*cards)
    har = write_har(tmp_path, entry(reply=text))
    exported = capsift.export_session(har, tmp_path / "clean.har", sanitize=True)
    shown = capsift.text("get_request", har, 0) + (tmp_path / "clean.har").read_text(encoding="utf-8")
    assert [card for card in cards if card[5:] in shown] == [] and not exported.get("dropped")
    assert hidden(text) == cards


def test_a_card_that_the_capture_names_elsewhere_is_hidden_among_other_groups(capsift, tmp_path):
    har = write_har(
        tmp_path,
        entry(reply="7310 5082 4111 1111 1111 1111 9264 3377 8150"),
        entry(send={"card_number": "4111111111111111"}),
    )
    exported = capsift.export_session(har, tmp_path / "clean.har", sanitize=True)
    assert not exported.get("dropped")
    for shown in (capsift.text("get_request", har, 0), (tmp_path / "clean.har").read_text(encoding="utf-8")):
        assert "7310 5082" in shown
        assert "1111 1111" not in shown


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("", "4111111111111112"),
        ("order_number", "4111111111111111"),
        ("card_id", "4111111111111111"),
        ("", '{"id": 4111111111111111}'),
        ("", "/orders/4111111111111111"),
        ("", "0.4111111111111111"),
        ("", "6205500000000000004"),
        ("", "1700000000000004"),
        ("", "2019 2020 2021 2022 2023 2024"),
        ("", "2019 2020 2021 2022 2023 2024 2025 2026 2027"),
        ("", "7310 5082 4111 1111 1111 1111 9264 3377 8150"),
        ("", "2001:0db8:4111:1111:1111:1111:2025:2026"),
        ("", "00000000: 3031 3233 3435 3637 3839 3031 3233 3435  0123456789012345"),
        ("order_ids", "2024 4111 1111 1111 1111 2025 2026 2027 2028"),
        ("", "DE88 3704 0044 0532 0130 00"),
        ("", "part 536-90-4399"),
        ("", "529.982.247-26"),
        ("", "12345678A"),
    ],
)
def test_other_numbers_stay_readable(name, text):
    assert hidden(text, name) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("", f"https://a.test/js/app.{HEX}.js"),
        ("", f'<script src="assets/index-{TOKEN}.min.js">'),
        ("", f"/s/sans/v29/{TOKEN}.woff2"),
        ("", "/include/site.css?058684ed6ffa07049b8cb69a4cf45d59"),
        ("", f"/static/media/logo.{HEX}.png"),
        ("", f"/favicon.ico?v={HEX}"),
        ("", "/api/ams/wx7c31e9a04bd2f856/verifyCode"),
        ("", f"/team/tool/commit/{HEX}"),
        ("", "/users/5f8d0d55b54764421b7156c3"),
        ("", f'<div class="row css-{TOKEN}">'),
        ("", f"--{HEX}\r\nContent-Type: text/plain\r\n\r\n1\r\n--{HEX}--"),
        ("", f'ETag: W/"{HEX}"'),
        ("", f'integrity="sha256-{TOKEN}{TOKEN[:15]}="'),
        ("Content-Type", f"multipart/form-data; boundary={HEX}"),
        ("Cookie", f"a=1; DW{HEX}=1"),
        ("Next-Action", HEX),
        ("X-Request-Id", TOKEN),
        ("commitSha", HEX),
    ],
)
def test_what_only_looks_random_stays_readable(name, text):
    assert hidden(text, name) == []


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("", "/reset/{}"),
        ("", "/share/{}/app.js"),
        ("", "/photos/{}.jpg"),
        ("", "/page?v={}"),
        ("", "/unsubscribe?hash={}"),
        ("id", "{}"),
        ("token_sha256", "{}"),
        ("X-RequestDigest", "{}"),
        ("Cookie", "a={}"),
        ("request_id", "see /reset/{}"),
    ],
)
def test_a_random_token_with_nothing_in_its_favour_is_hidden(name, template):
    assert hidden(template.format(TOKEN), name) == [TOKEN]


def test_a_known_secret_is_hidden_in_a_harmless_place():
    assert hidden(f'"{TOKEN}"', "etag", known=[TOKEN]) == [TOKEN]
    assert hidden(f"/app.{TOKEN}.js", known=[TOKEN]) == [TOKEN]


def test_a_cookies_name_stays_readable_as_a_key_but_another_random_key_does_not():
    reply = Record(cookies={f"DW{HEX}": "1"}, sessions={f"DW{HEX}": "1"})
    masked = redact_data(reply, Redactor(b"key", Settings()))
    assert list(masked["cookies"]) == [f"DW{HEX}"]
    assert PLACEHOLDER.fullmatch(*masked["sessions"])
    listed = Record(cookies=[Record(name=f"DW{HEX}")])
    assert redact_data(listed, Redactor(b"key", Settings())) == listed
