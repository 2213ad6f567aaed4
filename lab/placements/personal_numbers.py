"""Card numbers, IBANs and national ids, known by a check digit or a label, beside numbers that are none of these."""

from .kit import HTML, XML, Form, Placement, get, post


def with_luhn_digit(digits):
    total = 0
    for position, digit in enumerate(reversed(digits)):
        weight = 2 - position % 2
        total += sum(divmod(int(digit) * weight, 10))
    return f"{digits}{-total % 10}"


def iban(country, account):
    number = int("".join(str(int(character, 36)) for character in f"{account}{country}00"))
    return f"{country}{98 - number % 97:02}{account}"


def in_fours(text, separator=" "):
    return separator.join(text[start : start + 4] for start in range(0, len(text), 4))


def unlabelled(name, number):
    body = {"memo": "«Please use» § «from now on»", "created": "«1767603600123»", "order": "«4000123412341235»"}
    return Placement(f"number: {name}", number, post("/api/tickets", body), by_format=True)


def labelled(name, number, field, body=dict):
    """The number may be mistyped or have no check digit. If it has one, that may be what hides it."""
    fields = body({field: "§", "invoice": "«2026-004417»"})
    return Placement(f"number: {name}", number, post("/api/customers", fields), by_format=True)


def served(name, number, text, media_type):
    return Placement(f"number: {name}", number, get("/customers/7", text, media_type), by_format=True)


PLACEMENTS = [
    unlabelled("Visa", with_luhn_digit("453201827364519")),
    unlabelled("Mastercard with spaces", in_fours(with_luhn_digit("542523918276450"))),
    unlabelled("Visa with hyphens", in_fours(with_luhn_digit("491673820561938"), "-")),
    unlabelled("American Express", with_luhn_digit("37144829105736")),
    unlabelled("German IBAN", iban("DE", "500105178263940172")),
    unlabelled("British IBAN with spaces", in_fours(iban("GB", "BARC20031847209365"))),
    unlabelled("Dutch IBAN", iban("NL", "RABO0381726495")),
    unlabelled("CPF", "529.982.247-25"),
    labelled("card in a form", with_luhn_digit("222300481927365"), "card[number]", Form),
    labelled("pan", with_luhn_digit("601138201746592"), "pan"),
    labelled("mistyped card", "5105 2938 4710 5620", "cardNumber"),
    labelled("French IBAN", iban("FR", "30006000011928374650189"), "iban", Form),
    labelled("bank account", "83920174655", "bank_account_number"),
    labelled("social security number", "412738265", "socialSecurityNumber"),
    labelled("National Insurance number", "JG718264C", "national_insurance_number"),
    labelled("DNI", "48291736Q", "dni", Form),
    labelled("PESEL", "85071349218", "pesel"),
    labelled("Aadhaar", "7182 9364 5015", "aadhaar_number"),
    labelled("personnummer", "811218-9876", "personnummer"),
    labelled("passport", "X4829173", "passport_number"),
    labelled("national id", "29107384512", "nationalId"),
    served("SSN on a page", "318-62-7745", "<tr><th>SSN</th><td>§</td><th>Desk</th><td>«555-0142»</td></tr>", HTML),
    served("card in XML", with_luhn_digit("402400719283746"), "<pay><n>§</n><sum>«1999.00»</sum></pay>", XML),
]
