"""Makes the value that takes the place of a password, a token, an e-mail address or a phone number."""

import hmac
import json
import os
import random
import re
import string
from collections.abc import Collection

from capsift.codecs.encodings.base64 import to_base64url
from capsift.content.jwt import Jwt

from .lazy_regexes import regex
from .personal_data import digits_of
from .secret_names import Suspicion, suspicion_of
from .value_shapes import KNOWN_FORMAT, UUID, is_opaque, reads_as_words

_KEY_BYTES = 32
# Fifteen digits fit a JSON number exactly, and no card number of that length starts with a 9.
_TYPED_STAND_INS = range(9 * 10**14, 10**15)

_HEX = regex(rb"[0-9a-f-]+|[0-9A-F-]+")
# Letters, digits, and the bytes of characters outside ASCII.
_REPLACEABLE = regex(rb"[A-Za-z0-9\x80-\xff]+")
_RUN_OF_ONE_CLASS = regex(rb"[0-9]+|[A-Z]+|[a-z\x80-\xff]+")
_TOKEN_ALPHABET = regex(r"[\w.~+/=:|-]+", re.ASCII)
_LONG_RUN = regex(r"[A-Za-z0-9+/_-]{20,}")
# A whole word of 32 or more hex digits, with at least one letter.
_LONG_HEX = regex(rb"(?=[0-9]*+[A-Fa-f])(?<![0-9A-Za-z])[0-9A-Fa-f]{32,}+(?![0-9A-Za-z])")
_MIN_DIGEST_LETTERS = 20
_MIN_SIGNATURE = 12
_MAX_SHARED_TEXT = 7
"""The most bytes in a row that the header and claims of a JWT's stand-in may have in common with the real JWT."""

# In North America, the numbers from 555-0100 to 555-0199 are reserved for fiction under every area code.
_FIRST_AREA_CODE = 201
_NUMBERS_PER_AREA = 100
_SHORT_DOMAIN = b"@x.test"


def is_named_as_password(names: Collection[str]) -> bool:
    return any(suspicion_of(name) is Suspicion.PASSWORD for name in names)


def is_machine_made(value: str, names: Collection[str]) -> bool:
    """Return whether the value was generated, so that a stand-in may keep its length and punctuation.

    `names` are those of the fields that carried it. In doubt, a person is taken to have chosen it.
    """
    if is_named_as_password(names):
        return False
    has_long_random_run = any(not reads_as_words(run) for run in _LONG_RUN.findall(value))
    if has_long_random_run or UUID.search(value):
        return True
    if value.startswith(("-----BEGIN", "eyJ")):  # a key in PEM, or a JWT
        return True
    # A short token looks like a good password, so it also needs a token's name or a known format.
    looks_like_token = _TOKEN_ALPHABET.fullmatch(value) and is_opaque(value) and not reads_as_words(value)
    if not looks_like_token:
        return False
    return any(map(suspicion_of, names)) or bool(KNOWN_FORMAT.search(value.encode()))


class StandIns:
    """Makes stand-ins. Equal values get equal ones, and the random key is never stored, so they cannot be reversed."""

    def __init__(self) -> None:
        self._key = os.urandom(_KEY_BYTES)
        self._addresses: dict[bytes, bytes] = {}
        self._phones: dict[bytes, bytes] = {}
        self._personal: set[bytes] = set()

    def _generator(self, value: bytes) -> random.Random:
        return random.Random(hmac.digest(self._key, value, "sha256"))

    def typed(self, secret: bytes) -> bytes:
        """Return the stand-in for a secret that a person typed: a number of 15 digits.

        It hides the secret's length, needs no escape, and is valid JSON without quotes.
        """
        return b"%d" % self._generator(secret).choice(_TYPED_STAND_INS)

    def of_length(self, stand_in: bytes, length: int) -> bytes:
        """Return random letters to use in place of a stand-in, where the data's length cannot change.

        The stand-in of an e-mail address stays an address if there is room, such as `kqz@x.test`.
        """
        letters = bytes(self._generator(stand_in).choices(string.ascii_lowercase.encode(), k=length))
        if b"@" in stand_in and length > len(_SHORT_DOMAIN) and self.is_personal(stand_in):
            return letters[len(_SHORT_DOMAIN) :] + _SHORT_DOMAIN
        return letters

    def address(self, address: bytes) -> bytes:
        """Return `person1@example.com` for the first address, `person2@example.com` for the second, and so on."""
        next_unused = b"person%d@example.com" % (len(self._addresses) + 1)
        stand_in = self._addresses.setdefault(address.lower(), next_unused)
        self._personal.add(stand_in)
        return stand_in

    def phone(self, number: bytes) -> bytes:
        """Return a fictional North American number. Numbers with the same digits get the same one."""
        area, line = divmod(len(self._phones), _NUMBERS_PER_AREA)
        next_unused = b"1%d55501%02d" % (_FIRST_AREA_CODE + area, line)  # 1 201 555 0100 is the first
        stand_in = self._phones.setdefault(digits_of(number), next_unused)
        if number.startswith(b"+"):
            stand_in = b"+" + stand_in
        self._personal.add(stand_in)
        return stand_in

    def is_personal(self, value: bytes) -> bool:
        """Return whether the value is the stand-in of an address or a phone number."""
        return value in self._personal

    def token(self, secret: bytes) -> bytes:
        """Replace every letter and digit with a random one. Punctuation stays, and with it the escaping."""
        if _LONG_HEX.fullmatch(secret):
            return self._hex(secret)
        letters_and_digits = b"".join(_REPLACEABLE.findall(secret))
        if not letters_and_digits:
            return b"x" * len(secret)
        generator = self._generator(letters_and_digits)
        # A stand-in usually keeps the places of digits and capitals. If the secret is a digest, those places would
        # confirm a guess of the password behind it.
        if _may_be_digest(letters_and_digits) and not secret.isdigit():
            scrambled = bytearray(_scrambled_freely(secret, generator))
        else:
            scrambled = bytearray(_scrambled_within_classes(secret, generator))
        # A long run of hex digits gets the stand-in that it would have by itself.
        for run in _LONG_HEX.finditer(secret):
            scrambled[run.start() : run.end()] = self._hex(run[0])
        return bytes(scrambled)

    def _hex(self, digits: bytes) -> bytes:
        new = bytes(self._generator(digits.lower()).choices(b"0123456789abcdef", k=len(digits)))
        return new.upper() if digits.isupper() else new


def _may_be_digest(letters_and_digits: bytes) -> bool:
    """True if it is long and has mixed case, as a digest in base64 does, or is long and has only digits."""
    has_one_case = letters_and_digits.islower() or letters_and_digits.isupper()
    return len(letters_and_digits) >= _MIN_DIGEST_LETTERS and not has_one_case


def _scrambled_freely(secret: bytes, generator: random.Random) -> bytes:
    """Replace each letter or digit with any letter or digit."""
    alphabet = (string.ascii_letters + string.digits).encode()
    return _REPLACEABLE.sub(lambda run: bytes(generator.choices(alphabet, k=len(run[0]))), secret)


def _scrambled_within_classes(secret: bytes, generator: random.Random) -> bytes:
    """Replace digits with digits, capitals with capitals, and small letters with small letters. Hex stays hex."""
    letters = "abcdef" if _HEX.fullmatch(secret) else string.ascii_lowercase

    def replacement(run: re.Match[bytes]) -> bytes:
        old = run[0]
        if old.isdigit():
            alphabet = "123456789"  # a number must not come to start with 0
        elif old.isupper():
            alphabet = letters.upper()
        else:
            alphabet = letters
        return bytes(generator.choices(alphabet.encode(), k=len(old)))

    return _RUN_OF_ONE_CLASS.sub(replacement, secret)


def as_jwt(jwt: Jwt, secret: bytes, scrambled: bytes) -> bytes:
    """Make the scrambled token a JWT with the same times, so that an expired one shows as expired.

    `jwt` is the parsed `secret`. Where no such JWT fits its length, the scrambled token is returned as it is.
    """
    times = {name: jwt.claims[name] for name in ("exp", "iat") if isinstance(jwt.claims.get(name), int)}
    header = to_base64url(json.dumps({"_": 1, "alg": "none"}).encode())
    # The same times may give the same base64 as in the original. Each filler shifts them by a byte, to other letters.
    for filler in (1, 10, 100):
        claims = to_base64url(json.dumps({"_": filler, **times}).encode())
        start = f"{header}.{claims}.".encode()
        if len(start) + _MIN_SIGNATURE <= len(secret) and not _shares_text(start, secret):
            signature = scrambled[len(start) :].replace(b".", b"x")
            return start + signature
    return scrambled


def _shares_text(new: bytes, secret: bytes) -> bool:
    """True if the two have more than `_MAX_SHARED_TEXT` bytes in a row in common."""
    size = _MAX_SHARED_TEXT + 1
    return any(new[start : start + size] in secret for start in range(len(new) - size + 1))
