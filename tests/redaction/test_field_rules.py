import pytest

from capsift.content.field import Field, Step, located
from capsift.redaction.field_rules import is_secret


def json_field(path, value):
    keys = tuple(path.split("."))
    return Field((Step("json", keys),), keys[-1], value)


@pytest.mark.parametrize("from_client", [True, False])
@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("senha_atual", "Sakemen100!"),
        ("новыйПароль", "Sakemen100!"),
        ("nueva_clave", "Sakemen100!"),
        ("password", "Sunflowers"),
        ("wifi.passphrase", "my dog likes green apples"),
        ("codigo_verificacion", "936133"),
        ("短信验证码", "936133"),
        ("アクセストークン", "xhLxQE76eVSs"),
        ("twoFactorCode", "936133"),
        ("authCode", "181723"),
        ("security_answer", "Fluffington"),
        ("mnemonic", "abandon ability able about above absent"),
        ("mnemonic", "abandon ability able about above absent\n"),
        ("mnemonic", "a\u0301baco abdomen abeja abierto abogado abono"),
        ("mnemonic", "Abandon ability able about above absent absorb abstract absurd abuse access accident"),
        ("SECRET_KEY_BASE", "xhLxQE76eVSshDvT47aQ"),
        ("backup_codes", "1234 5678"),
        ("recoveryCodes", "qhvd kzpe"),
        ("card.number", "1234567890123456"),
        ("security_questions.answer", "Fluffington"),
        ("ssn", "536-90-4399"),
        ("número_de_tarjeta", "1234 5678 9012 3456"),
    ],
)
def test_a_value_under_a_telling_name_is_secret(path, value, from_client):
    assert is_secret(json_field(path, value), from_client)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("password", "Contraseña"),
        ("password", "Mot de passe"),
        ("password", "Hasło"),
        ("password", "is too short"),
        ("password", "Este campo no puede quedar en blanco."),
        ("errors.password", "has been taken"),
        ("i18n.password", "Access phrase"),
        ("headers.Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ=="),
        ("password_mismatch", "They differ"),
        ("pin", "Anheften"),
        ("clave", "color_fondo"),
        ("parola", "casa"),
        ("mnemonic", "F"),
        ("seed", "1234567"),
        ("code", "408131"),
        ("security_answer", "Security answer"),
        ("card_number", "Card number"),
        ("credit_card.id", "12345678"),
        ("order.number", "1234567890123456"),
        ("quiz.answer", "Fluffington"),
        ("ssn", "000-00-0000"),
    ],
)
def test_a_caption_or_another_sense_is_not(path, value):
    assert not is_secret(json_field(path, value), from_client=False)


def test_a_doubtful_name_is_a_password_in_a_form_and_a_word_in_a_query():
    assert is_secret(located("form", "parola", "girasole"), from_client=True)
    assert is_secret(json_field("parolă", "girasole"), from_client=True)
    assert not is_secret(located("query", "parola", "girasole"), from_client=True)


@pytest.mark.parametrize(("kind", "name"), [("cookie", "next"), ("query", "state")])
def test_a_return_path_is_no_secret_but_base64_with_a_slash_is(kind, name):
    for path in ("/projects/42/Settings?tab=members", "%2Fwiki%2FMain_Page", "https://a.test/orders?page=2"):
        assert not is_secret(located(kind, name, path), from_client=True)
    assert is_secret(located(kind, name, "/wVjdRzjy1SA7O3KtxEiww"), from_client=True)
