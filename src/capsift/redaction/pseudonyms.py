"""Puts stand-ins in the place of secrets and personal data, also inside encodings, so that text keeps its structure.

A *stand-in*, or pseudonym, is a made-up value. A *hit* is an occurrence in one view of the text, and a view is
*recoded* if it was decoded from base64 or hex. A *named* hit is a known secret or a key of a known format. An *unnamed*
one only looks random or opaque.
"""

import copy
from enum import StrEnum
from functools import lru_cache

from capsift.codecs.byte_edits import apply_edits
from capsift.codecs.codec import CODECS
from capsift.codecs.decoded_text_search import unescaped
from capsift.codecs.decoded_views import View
from capsift.codecs.encodings.base64 import from_base64, to_base64url
from capsift.codecs.encodings.http_basic import BASIC
from capsift.codecs.printable import printable
from capsift.codecs.view_cache import RecentViews
from capsift.content.jwt import Jwt

from .digests_and_base64 import opaque_hits
from .encoded_replacement import Replacement, ResizableRuns, apply_replacements, bytes_of, outermost
from .finder import Hit, KnownSecrets, SecretFinder, blanked, original_span
from .lazy_regexes import regex
from .personal_data import digits_of, personal_hits
from .secret_digests import SecretDigests
from .stand_ins import StandIns, as_jwt, is_machine_made, is_named_as_password

_STANDARD_BASE64_SIGN = regex(rb"[+/=]")
_DOCUMENT_STARTS = (b"{", b"<")
# A reply shows these headers' values. A sanitised file must not: one may be the digest of a body that held a password.
_VALIDATOR_HEADERS = ("etag", "if-match", "if-none-match", "if-range")
_SHORTEST_REMEMBERED = 1024
"""Only data this long becomes `_last_without_hits`. Shorter data is cheap to search again."""
_REMEMBERED_PSEUDONYMS = 4096
_MIN_REAL_PASSWORD_LENGTH = 2


class CannotClean(ValueError):
    """Content is not understood, or a secret in it is encoded in a way that cannot be rewritten."""


class Kind(StrEnum):
    """What a replaced value was."""

    PASSWORD = "passwords"
    """Also PINs and one-time codes."""
    TOKEN = "tokens"
    """Whatever a machine made: keys, session ids, random-looking text and binary data in base64."""
    OTHER_SECRET = "other_secrets"
    """Such as a card number, or what was typed into a field of unknown meaning."""
    DIGEST = "digests"
    EMAIL_ADDRESS = "email_addresses"
    PHONE_NUMBER = "phone_numbers"


class Pseudonymizer:
    """Replaces the secrets that `finder` finds, their digests and personal data. Equal values get equal stand-ins."""

    def __init__(self, finder: SecretFinder, *, keep_personal: bool = False) -> None:
        self._keep_personal = keep_personal
        self._stand_ins = StandIns()
        self._names_of_secret: dict[str, set[str]] = {}
        """Each known secret, with the names of the fields that carried it."""
        for known in finder.known:
            for secret, names in known.names.items():
                self._names_of_secret.setdefault(secret, set()).update(names)

        self._longest_known = max(known.longest for known in finder.known)
        self._digests = SecretDigests(self._names_of_secret)
        self._finder = copy.copy(finder)  # the caller's finder must not learn the digests
        self._finder.known = [*finder.known, KnownSecrets(self._digests.of_guessable)]

        self._views = RecentViews()
        self._last_without_hits = (b"", "")
        """The latest data, with its field's name, in which `_named_hits` found nothing."""
        self._pseudonym = lru_cache(_REMEMBERED_PSEUDONYMS)(self._make_pseudonym)
        self.replaced: dict[Kind, set[int]] = {kind: set() for kind in Kind}
        """The hashes of the values that got a stand-in."""

    def clean(self, data: bytes, name: str = "", *, is_media: bool = False, is_resizable: bool = True) -> bytes:
        """Return the data with its stand-ins. `name` is that of the header or field whose value it is.

        With `is_media`, only named hits are replaced. The length stays the same if `is_media` is true or `is_resizable`
        is false. Raises CannotClean. The caller checks the result with `known_secrets_in`.
        """
        named = self._named_hits(data, name)
        if is_media:
            replacements = [self._for_secret(hit) for hit in outermost(named)]
            return self._with_replacements(data, replacements, is_resizable=False)

        unnamed = self._unnamed_hits(data, named, name)
        replacements = [self._for_secret(hit, is_named=hit not in unnamed) for hit in outermost([*named, *unnamed])]
        cleaned = self._with_replacements(data, replacements, is_resizable)
        if self._keep_personal:
            return cleaned
        return self._without_personal_data(cleaned, name, is_resizable)

    def _without_personal_data(self, data: bytes, name: str, is_resizable: bool) -> bytes:
        replacements = []
        for hit in outermost(personal_hits(data, name, self._views.all_of)):
            value = bytes_of(hit)
            is_stand_in_already = self._stand_ins.is_personal(value)
            if not is_stand_in_already:
                replacements.append(Replacement(hit, self._for_personal(value), keeps_form=False))
        return self._with_replacements(data, replacements, is_resizable)

    def known_secrets_in(self, data: bytes, name: str = "") -> list[str]:
        """Return the known secrets, and the digests of passwords, that the data holds in any encoding."""
        values = [hit.value for hit in self._named_hits(data, name)]
        return [value for value in values if value in self._names_of_secret or value in self._digests.of_guessable]

    def _named_hits(self, data: bytes, name: str = "") -> list[Hit]:
        """Return the known secrets and the keys of well-known formats."""
        # Data that `clean` leaves unchanged is checked next, which would be the same search.
        if (data, name) == self._last_without_hits:
            return []
        hits = list(self._finder.named_hits_in(self._views.all_of(data), name))
        if not hits and len(data) >= _SHORTEST_REMEMBERED:
            self._last_without_hits = (data, name)
        return hits

    def _unnamed_hits(self, data: bytes, named: list[Hit], name: str = "") -> set[Hit]:
        """Return what is opaque or looks random. An opaque hit may enclose a `named` hit that lies in base64 or hex."""
        opaque = self._opaque_hits(data, named)
        if name.lower() in _VALIDATOR_HEADERS:
            name = ""  # under its own name, the finder would let the value stay
        remainder = self._view_without(data, named + opaque)
        return {*opaque, *self._finder.random_hits_in(remainder, name)}

    def _opaque_hits(self, data: bytes, named: list[Hit]) -> list[Hit]:
        """Return the digests and the values in base64 that are replaced whole, even if they encode a named secret."""
        # The named hits in base64 or hex stay in the data, so that the run around each of them is still seen whole.
        plain = [hit for hit in named if not hit.view.recoded]
        without_plain = self._view_without(data, plain)
        opaque = list(opaque_hits(without_plain))
        if any(hit.view.recoded for hit in named):
            # A document in base64 is cleaned as a whole, since it may hold more than the secret that was seen in it.
            opaque += [hit for hit in self._finder.random_hits_in(without_plain) if _is_encoded_document(hit.value)]
        return opaque

    def _view_without(self, data: bytes, hits: list[Hit]) -> View:
        """Return the data with spaces in the place of these hits, and with its escapes undone."""
        return self._views.unescaped(blanked(data, map(original_span, hits)))

    def _for_secret(self, hit: Hit, *, is_named: bool = True) -> Replacement:
        """Return the hit with its stand-in. With `keeps_form`, the stand-in overwrites the hit byte for byte."""
        kind = self._kind_of(hit.value, is_named=is_named)
        if kind is Kind.TOKEN:
            as_written = bytes_of(hit)
            new = self._pseudonym(as_written, kind)
            return Replacement(hit, new, keeps_form=len(new) == len(as_written))
        # The stand-in depends on the value and not on its spelling, so `a+b` in a form and `a b` in JSON stay equal.
        new = self._pseudonym(hit.value.encode(), kind)
        return Replacement(hit, new, keeps_form=False)

    def _kind_of(self, value: str, *, is_named: bool = True) -> Kind:
        """Return what the value is. Without `is_named`, it was found only by being opaque or looking random."""
        names = self._names_of_secret.get(value, set())
        if value.encode() in self._digests:
            return Kind.DIGEST
        if is_named_as_password(names):
            return Kind.PASSWORD
        if not is_named or is_machine_made(value, names):
            return Kind.TOKEN
        return Kind.OTHER_SECRET

    def _for_personal(self, value: bytes) -> bytes:
        if b"@" in value:
            self.replaced[Kind.EMAIL_ADDRESS].add(hash(value.lower()))
            return self._stand_ins.address(value)
        self.replaced[Kind.PHONE_NUMBER].add(hash(digits_of(value)))
        return self._stand_ins.phone(value)

    def _with_replacements(self, data: bytes, replacements: list[Replacement], is_resizable: bool) -> bytes:
        """Return the data with the replacements made. Raises CannotClean if an encoding does not allow that.

        Where a length cannot change, as in base64 of binary data, the stand-in is made as long as the value.
        """
        if not replacements:
            return data
        resizable_runs = ResizableRuns()  # knows which runs of base64 or hex can be encoded anew at another length
        fitted = []
        for replacement in replacements:
            if is_resizable and resizable_runs.allow(replacement):
                fitted.append(replacement)
            else:
                fitted.append(self._of_same_length(replacement))
        try:
            return apply_replacements(data, fitted)
        except ValueError:
            raise CannotClean from None

    def _of_same_length(self, replacement: Replacement) -> Replacement:
        hit, new, _ = replacement
        length = hit.end - hit.start
        if len(new) != length:
            new = self._stand_ins.of_length(new, length)
        return Replacement(hit, new, keeps_form=True)

    def _make_pseudonym(self, secret: bytes, kind: Kind) -> bytes:
        """Return the secret's stand-in, and count it in `replaced`. `_pseudonym` is this function with a cache."""
        if kind in (Kind.TOKEN, Kind.OTHER_SECRET):
            reencoded = self._cleaned_within_base64(secret)
            if reencoded:
                return reencoded
        self.replaced[kind].add(hash(secret))
        if kind is Kind.DIGEST:
            # The digest of a secret becomes the digest of its pseudonym, so that a PKCE pair still matches.
            return self._digests.remade(secret, self._pseudonym_of_whole)
        if kind is Kind.TOKEN:
            return self._for_token(secret)
        return self._stand_ins.typed(secret)  # the stand-in for what a person typed: a number of 15 digits

    def _pseudonym_of_whole(self, secret: bytes) -> bytes:
        """Return the stand-in that the value gets as a named hit of its own."""
        return self._pseudonym(secret, self._kind_of(secret.decode()))

    def _for_token(self, secret: bytes) -> bytes:
        """Return the token scrambled. A secret within it, such as the id in a signed cookie, gets its own pseudonym."""
        unescaping_rounds = unescaped(View(secret))  # the token as written, then after each round of undoing escapes
        scrambled = self._scrambled(secret, without_escapes=unescaping_rounds[-1])
        jwt = Jwt.parse(secret.decode(errors="replace"))
        if jwt:
            return as_jwt(jwt, secret, scrambled)
        if len(secret) > self._longest_known:
            return scrambled  # too long to be a known secret, and only those are searched for inner ones
        inner_hits = [hit for hit in self._finder.named_hits_in(unescaping_rounds) if _is_inner_hit(hit)]
        # Scrambling moves no byte, so the hits in the secret have the same offsets in the scrambled token.
        replacements = [self._for_secret(hit) for hit in outermost(inner_hits)]
        return self._with_replacements(scrambled, replacements, is_resizable=True)

    def _scrambled(self, token: bytes, without_escapes: View) -> bytes:
        """Return the token with random letters and digits. Its escapes stay escapes."""
        try:
            new = self._stand_ins.token(without_escapes.data)
            return apply_edits(token, without_escapes.overwrite(0, new))
        except ValueError:
            raise CannotClean from None

    def _cleaned_within_base64(self, secret: bytes) -> bytes | None:
        """For base64 of a document, a login or personal data, return the base64 of its cleaned form.

        Returns None if the secret is to be replaced whole.
        """
        decoded = from_base64(secret)
        if not decoded or not printable(decoded):
            return None
        if decoded.startswith(_DOCUMENT_STARTS) or _is_personal(decoded):
            return self._for_document(secret, decoded)
        if b":" in decoded and self._is_login(decoded):
            return self._for_basic_login(decoded)
        return None

    def _is_login(self, decoded: bytes) -> bool:
        user, _, password = decoded.decode().partition(":")
        return password in self._names_of_secret or user in self._names_of_secret

    def _for_document(self, encoded: bytes, document: bytes) -> bytes | None:
        """Return the cleaned document in the same base64 alphabet, or None if it is to be scrambled whole instead."""
        if encoded.decode() in self._names_of_secret:
            return None  # it is a secret as a whole, not only a wrapper
        cleaned = self.clean(document)
        if cleaned == document:
            return None
        if not _is_personal(document) and not self._has_secret_hits(document):
            return None  # only personal data was found in it, and what else it holds is unknown
        if _STANDARD_BASE64_SIGN.search(encoded):
            return CODECS["base64"].encode(cleaned)
        return to_base64url(cleaned).encode()

    def _has_secret_hits(self, data: bytes) -> bool:
        return bool(self._named_hits(data) or self._unnamed_hits(data, []))

    def _for_basic_login(self, login: bytes) -> bytes:
        user, _, password = login.partition(b":")
        # With an empty or dummy password, it is the user name that is the key.
        if len(password) < _MIN_REAL_PASSWORD_LENGTH or user == password:
            user = self._pseudonym_of_whole(user)
        else:
            user = self.clean(user)
        if password.decode() in self._names_of_secret:
            password = self._pseudonym_of_whole(password)
        elif password:
            password = self._pseudonym(password, Kind.PASSWORD)
        return BASIC.encode(user + b":" + password)


def _is_encoded_document(text: str) -> bool:
    decoded = from_base64(text) or b""
    return decoded.startswith(_DOCUMENT_STARTS) and printable(decoded) is not None


def _is_personal(data: bytes) -> bool:
    """Return whether all of the data is one address or phone number."""
    return any(bytes_of(hit) == data for hit in personal_hits(data))


def _is_inner_hit(hit: Hit) -> bool:
    """Return whether the hit is a part of the searched text, and not all of it."""
    return hit.end - hit.start < len(hit.view.data)
