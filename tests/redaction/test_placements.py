"""No placement of the lab shows its secret, and each sample of a masking fault is handled."""

import json

import pytest

from lab.masking import on_placements
from lab.masking.reading import Reader, forms_of, searchable
from lab.placements import all_placements
from tests.support.files import CORPUS

FAULTS = CORPUS.parent / "faults" / "http"
SECRETS_OF_SAMPLES = {
    "next-action.har": ["Tr0ub4dor-x"],
    "basic-in-query.har": ["tea4two", "pie4you", "YW5uOnRlYTR0d28", "Ym9iOnBpZTR5b3U"],
    "msgpack.har": ["Zq81LmT4vX0c"],
    "url-password.har": ["Riparuf390", "Faciput831", "Kagecat190", "Mulumus807", "um8Ii3zkxdAi5MkG77aQ"],
    "foreign-password-names.har": [f"Sakemen{number}" for number in range(100, 115)],
    "labelled-secrets.har": [
        *"Nimesac715 Tulecok232 Kosebib861 Dosebib867 moonlightforest 408131 936133 935896 181723 Makacef431".split(),
        *"Fluffington 4539578763621486 536-90-4399 Toletuf793 Cebelid988 correcthorsebattery Sunflowers".split(),
        *["abandon ability", "above absent", "my dog likes", "green apples", "xhLxQE76eVSshDvT47aQ"],
    ],
    "same-body-both-ways.har": ["Wintertime"],
    "token-as-subdomain.har": ["Tr0ub4dor3x", "k7qp2xvw9zr4t8m3n5bq"],
    "short-secrets.har": ["P@$$w0rd!#", "@$$", "!#"],
}
READABLE_IN_SAMPLES = {
    "next-action.har": ["7f3a9c1e5b2d8046a1c3e5f7092b4d6e8f0a1c2b3d"],
    "appid-path.har": ["/api/ams/wx7c31e9a04bd2f856/verifyCode"],
    "password-is-word.har": ["/api/admin/orders", "admin area"],
    "short-secrets.har": ["?limit=200", "2026-01-05"],
}


def test_no_secret_is_shown_and_few_ordinary_values_are_hidden(tmp_path):
    score = on_placements.score(all_placements(), tmp_path, every_output=False)
    assert score.placements >= 200
    assert dict(score.shown) == {}
    assert len(score.hidden) < score.ordinary / 100, score.hidden


def sample(name, folder):
    if not FAULTS.exists():
        pytest.skip("the samples of faults are not here")
    return Reader(FAULTS / name, folder)


def requests_of(reader):
    return [reader.request(index) for index in range(reader.call("list_requests")["total"])]


@pytest.mark.parametrize("name", SECRETS_OF_SAMPLES)
def test_a_sample_shows_none_of_its_secrets(name, tmp_path):
    reader = sample(name, tmp_path)
    requests = requests_of(reader)
    outputs = {
        "open_capture": reader.call("open_capture", source=reader.capture),
        "get_request": requests,
        "list_requests": reader.pages("list_requests"),
        "diagnose": reader.pages("diagnose"),
        "script": reader.script(len(requests) - 1, "python"),
        "report": reader.report(list(range(len(requests)))),
        "export": list(reader.sanitised_export()),
    }
    forms = {form for secret in SECRETS_OF_SAMPLES[name] for form in forms_of(secret)}
    for where, output in outputs.items():
        text = searchable(output)
        assert [form for form in forms if form in text] == [], where


@pytest.mark.parametrize("name", READABLE_IN_SAMPLES)
def test_a_sample_keeps_its_ordinary_text(name, tmp_path):
    reader = sample(name, tmp_path)
    for output in (requests_of(reader), reader.sanitised_export()[1]):
        text = json.dumps(output)
        assert [value for value in READABLE_IN_SAMPLES[name] if value not in text] == []


def test_short_secrets_are_hidden_in_their_fields_alone(tmp_path):
    reader = sample("short-secrets.har", tmp_path)
    ordinary = {"code": 200, "total": 200, "day": "2026-01-05"}
    assert all(value.startswith("<REDACTED") for value in reader.request(1)["request"]["body"]["content"].values())
    assert reader.request(2)["response"]["body"]["content"] == ordinary
    _, entries = reader.sanitised_export()
    payment = json.loads(entries[1]["request"]["postData"]["text"])
    assert payment["cvv"] != "200" and payment["pin"] != "2026"
    assert json.loads(entries[2]["response"]["content"]["text"]) == ordinary


@pytest.mark.tshark
def test_a_password_in_a_dns_name_is_hidden(tmp_path):
    reader = sample("password-in-dns-name.pcap", tmp_path)
    names = [reader.call("analyze_protocol", protocol="dns"), reader.call("query_sql", sql="SELECT name FROM dns")]
    assert all(".evil.test" in searchable(reply) for reply in names)
    assert "hunter2winter" not in searchable([*names, reader.call("diagnose")])
