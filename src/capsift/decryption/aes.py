"""Runs AES on a ciphertext, in each way that a rule leaves open.

A *reading* is one way to turn a text into bytes: `cafe` can be read as hex, as base64 or as plain text. A *recipe* is
one choice of readings for the ciphertext, the key and the IV. The aad is GCM's additional authenticated data.
"""

import hashlib
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from capsift.open_options import DecryptRule

from .encoded_bytes import BLOCK_SIZE, KEY_SIZES, Reading, key_readings
from .outcomes import NotDecrypted, Outcome
from .rules import IV_SIZES, PREFIX, TAG_SIZES

_SALTED = b"Salted__"
_SALT_SIZE = 8
_LEADING_IV_SIZES = {"cbc": (BLOCK_SIZE,), "ctr": (BLOCK_SIZE, 12, 8), "gcm": (12, BLOCK_SIZE)}
_NOTHING = Reading("", b"")


class Parameters(NamedTuple):
    """The possible bytes of the IV, the tag, the aad and the salt. A list is empty if that value is not at hand."""

    ivs: list[Reading]
    tags: list[Reading]
    aads: list[Reading]
    salts: list[Reading]


class Attempt(NamedTuple):
    recipe: str
    """How the ciphertext, the key and the IV were read, such as `base64 hex text`."""
    output: bytes
    """It still has its padding. Unless the mode is GCM, it may be noise."""


class _Input(NamedTuple):
    recipe: str
    key: bytes
    iv: bytes
    ciphertext: bytes


def attempts(rule: DecryptRule, readings: list[Reading], parameters: Parameters) -> Iterator[Attempt]:
    """Yield the output for each recipe that fits. For GCM, those are the ones whose tag is right.

    `readings` are those of the encrypted value. Raises NotDecrypted if the rule does not fit the value's form,
    whatever the key.
    """
    lacks_tag = rule.tag and not parameters.tags
    lacks_aad = rule.aad and not parameters.aads
    if lacks_tag or lacks_aad:
        raise NotDecrypted(Outcome.NO_TAG)  # this outcome stands for both
    for cipher_input in _fitting_inputs(rule, readings, parameters):
        if rule.mode == "gcm":
            output = _decrypt_gcm(cipher_input, parameters)
        else:
            output = _decrypt_unauthenticated(rule.mode, cipher_input)
        if output is not None:
            yield Attempt(cipher_input.recipe, output)


def _fitting_inputs(rule: DecryptRule, readings: list[Reading], parameters: Parameters) -> Iterator[_Input]:
    """Yield the inputs whose ciphertext has a length that the mode allows. Raises NotDecrypted if there is none."""
    if rule.passphrase:
        if rule.salt:  # the rule says where the salt is
            salt, ciphertexts = _fitting_salt(parameters.salts), readings
        else:
            salt, ciphertexts = _split_salted(readings)
        inputs = _inputs_from_passphrase(rule, salt, ciphertexts)
    else:
        inputs = _inputs_from_key(rule, readings, parameters.ivs)
    any_length_fits = False
    for cipher_input in inputs:
        if _has_fitting_length(rule, cipher_input.ciphertext):
            any_length_fits = True
            yield cipher_input
    if not any_length_fits:
        raise NotDecrypted(Outcome.WRONG_LENGTH)


def _has_fitting_length(rule: DecryptRule, ciphertext: bytes) -> bool:
    # `rule.tag` says where a separate tag is, such as `header:X-Tag`. If it is empty, the tag is in the ciphertext.
    includes_tag = rule.mode == "gcm" and not rule.tag
    if includes_tag:
        return len(ciphertext) >= min(TAG_SIZES)
    if rule.mode in ("cbc", "ecb") and len(ciphertext) % BLOCK_SIZE:
        return False
    return bool(ciphertext)


def _inputs_from_key(rule: DecryptRule, readings: list[Reading], ivs: list[Reading]) -> Iterator[_Input]:
    """Yield each combination of a reading of the ciphertext, one of the rule's key, and one of the IV."""
    if any(reading.data.startswith(_SALTED) for reading in readings):
        raise NotDecrypted(Outcome.SALTED)  # this form needs a passphrase, and the rule has a key
    for reading, key in product(readings, key_readings(rule.key)):
        for iv, ciphertext in _ivs_and_ciphertexts(rule, reading.data, ivs):
            yield _Input(f"{reading.name} {key.name} {iv.name}", key.data, iv.data, ciphertext)


def _ivs_and_ciphertexts(rule: DecryptRule, data: bytes, ivs: list[Reading]) -> list[tuple[Reading, bytes]]:
    """Return each possible IV with its ciphertext: the data, or the rest of it if the IV is its prefix."""
    if rule.mode == "ecb":
        return [(_NOTHING, data)]
    if rule.iv == PREFIX:
        return [(Reading(str(size), data[:size]), data[size:]) for size in _LEADING_IV_SIZES[rule.mode]]
    fitting = [iv for iv in ivs if len(iv.data) in IV_SIZES[rule.mode]]
    if not fitting:
        raise NotDecrypted(Outcome.NO_IV)
    return [(iv, data) for iv in fitting]


def _fitting_salt(salts: list[Reading]) -> bytes:
    for salt in salts:
        if len(salt.data) == _SALT_SIZE:
            return salt.data
    raise NotDecrypted(Outcome.NO_SALT)


def _split_salted(readings: list[Reading]) -> tuple[bytes, list[Reading]]:
    """Return the salt and the ciphertext of the first reading that is `Salted__`, a salt and a ciphertext."""
    for name, data in readings:
        if data.startswith(_SALTED):
            rest = data.removeprefix(_SALTED)
            return rest[:_SALT_SIZE], [Reading(name, rest[_SALT_SIZE:])]
    raise NotDecrypted(Outcome.NOT_SALTED)


def _inputs_from_passphrase(rule: DecryptRule, salt: bytes, ciphertexts: list[Reading]) -> Iterator[_Input]:
    """Derive the key and the IV as CryptoJS and `openssl enc` do. The data names neither the hash nor the key size."""
    for hash_name, derived in _derivations(rule, salt):
        for key_size, ciphertext in product(reversed(KEY_SIZES), ciphertexts):
            key = derived[:key_size]
            iv = derived[key_size : key_size + BLOCK_SIZE]
            yield _Input(f"{ciphertext.name} {hash_name} {key_size}", key, iv, ciphertext.data)


def _derivations(rule: DecryptRule, salt: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the name of each possible hash, with enough bytes from the passphrase for the longest key and an IV."""
    passphrase = rule.passphrase.encode()
    length = max(KEY_SIZES) + BLOCK_SIZE
    if rule.iterations:
        yield "sha256", hashlib.pbkdf2_hmac("sha256", passphrase, salt, rule.iterations, length)
    else:
        for hash_name in ("md5", "sha256"):
            yield hash_name, _bytes_to_key(hash_name, passphrase + salt, length)


def _bytes_to_key(hash_name: str, seed: bytes, length: int) -> bytes:
    """OpenSSL's EVP_BytesToKey with one round: each digest is of the one before it, followed by the seed."""
    derived = b""
    digest = b""
    while len(derived) < length:
        digest = hashlib.new(hash_name, digest + seed, usedforsecurity=False).digest()
        derived += digest
    return derived


def _decrypt_unauthenticated(mode_name: str, cipher_input: _Input) -> bytes:
    mode: modes.Mode
    if mode_name == "ecb":
        mode = modes.ECB()
    elif mode_name == "cbc":
        mode = modes.CBC(cipher_input.iv)
    else:
        mode = modes.CTR(cipher_input.iv.ljust(BLOCK_SIZE, b"\0"))  # after a shorter nonce, the counter starts at 0
    cipher = Cipher(algorithms.AES(cipher_input.key), mode).decryptor()
    return cipher.update(cipher_input.ciphertext) + cipher.finalize()


def _decrypt_gcm(cipher_input: _Input, parameters: Parameters) -> bytes | None:
    """Return GCM's plain text, or None if no reading of the tag and the aad is right."""
    ciphertexts_and_tags = _ciphertexts_and_tags(cipher_input.ciphertext, parameters.tags)
    aads = parameters.aads or [_NOTHING]
    for (ciphertext, tag), aad in product(ciphertexts_and_tags, aads):
        mode = modes.GCM(cipher_input.iv, tag, min_tag_length=min(TAG_SIZES))
        cipher = Cipher(algorithms.AES(cipher_input.key), mode).decryptor()
        cipher.authenticate_additional_data(aad.data)
        try:
            return cipher.update(ciphertext) + cipher.finalize()
        except InvalidTag:
            continue
    return None


def _ciphertexts_and_tags(data: bytes, tags: list[Reading]) -> list[tuple[bytes, bytes]]:
    """Return each possible ciphertext with its tag. Without `tags`, the tag is the end or the start of the data."""
    if tags:
        return [(data, tag.data) for tag in tags if len(tag.data) in TAG_SIZES]
    splits = []
    for size in TAG_SIZES:
        if len(data) >= size:
            with_tag_at_end = (data[:-size], data[-size:])
            with_tag_at_start = (data[size:], data[:size])
            splits += [with_tag_at_end, with_tag_at_start]
    return splits
