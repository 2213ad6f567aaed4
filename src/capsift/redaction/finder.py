"""Finds secrets in text: known ones in every encoding, and others by their format or entropy."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

from capsift.codecs.decoded_text_search import fully_unescaped, plain_forms, views
from capsift.codecs.decoded_views import View

from .card_numbers import card_spellings
from .chance_matches import Occurrence, WeakSecret, is_weak
from .checked_numbers import checked_number_spans
from .cut_off_tokens import PREFIX_LENGTH, TokensWithOnePrefix, is_random_token
from .harmless_base64 import encoded_phrase_or_path
from .harmless_tokens import is_harmless
from .lazy_regexes import regex
from .secret import Secret
from .secret_names import suspicion_of
from .value_shapes import known_format_spans, random_spans

# How many of a secret's last bytes are searched for. See `KnownSecrets`.
_SUFFIX_LENGTH = 24
_UNBROKEN_TOKEN = regex(rb"[A-Za-z0-9+/_-]+={0,2}")
_SHORTEST_KNOWN_FORMAT = 16
_SURELY_RANDOM_LENGTH = 32
_LONGEST_HOST_LABEL = 63
# The widths at which Ruby, PEM and MIME break base64 into lines.
_WRAPPED_LINE_LENGTHS = (60, 64, 72, 76)

# From these lengths on, a secret is hidden even inside a longer word.
_DISTINCTIVE_LENGTH = 6
_DISTINCTIVE_WORD_OR_NUMBER_LENGTH = 12
# Ordinary text that is decoded as base64 or hex is noise, in which anything shorter occurs by chance.
_SHORTEST_IN_RECODED_VIEW = 4
# A letter or a digit next to a match, or a decimal point that continues a number.
_JOINED_BEFORE = regex(rb"[A-Za-z0-9]\Z|[0-9]\.\Z")
_JOINED_AFTER = regex(rb"[A-Za-z0-9]|\.[0-9]")
# What follows a field's name in captured text, and what precedes it there or in a place such as `json:password`.
_AFTER_A_NAME = regex(rb"""\\*["']?\s?[:=]""")
_BEFORE_A_NAME = (b"form:", b"json:", b"query:", b"multipart:", b'name="')


class Hit(NamedTuple):
    """A secret at these offsets of one *view*, which is the text as it is or with some of its encodings undone."""

    view: View
    start: int
    end: int
    value: str


class Span(NamedTuple):
    """The range of the original text that holds a secret, perhaps encoded."""

    start: int
    end: int
    value: str


class KnownSecrets:
    """A set of secrets, ready to be searched for all at once.

    To stay small, the Aho-Corasick automaton holds only *anchors*, of two kinds. The first kind is the last bytes of
    each secret: where those match, the text is compared with the whole secret. The second kind is the first bytes of
    each random token, by which a token is found even if its end was cut off.
    """

    def __init__(self, secrets: Iterable[str | Secret]) -> None:
        given = [Secret(secret) if isinstance(secret, str) else secret for secret in secrets]
        self.names = _names_by_value(given)
        """For each secret, the names under which it travelled."""
        self._weak = _weak_secrets(self.names, declared={secret.value for secret in given if secret.is_declared})
        """The secrets that other data may equal by chance, and whose occurrences are therefore judged one by one."""
        self._by_suffix: dict[bytes, dict[int, dict[bytes, str]]] = {}
        """`[suffix][length][form]` is the secret that may be written as `form`, which has that suffix and length."""
        tokens = set(filter(is_random_token, self.names))
        self._tokens_by_prefix = _grouped_by_prefix(tokens)
        self.longest = 0
        """The length of the longest secret, in bytes."""
        for value in sorted(self.names):
            if value:
                self._add(value, is_token=value in tokens)
        self._anchors = list(self._by_suffix.keys() | self._tokens_by_prefix.keys())
        self._automaton = BytesAhoCorasick(self._anchors) if self._anchors else None

    def _add(self, value: str, is_token: bool) -> None:
        data = value.encode()
        self.longest = max(self.longest, len(data))
        for form in plain_forms(value) + _case_variants(data, is_token) + card_spellings(value):
            if not form:
                continue
            forms_by_length = self._by_suffix.setdefault(form[-_SUFFIX_LENGTH:], {})
            secrets_by_form = forms_by_length.setdefault(len(form), {})
            # Two secrets may share a form, as `a b` and `a+b` do. It goes to the one that is written exactly so.
            if form == data or form not in secrets_by_form:
                secrets_by_form[form] = value

    def has(self, value: str, name: str) -> bool:
        """Return whether this whole value of a field with this name is one of the secrets."""
        if value in self._weak:
            return self._weak[value].may_be_under(name)
        return value in self.names

    def hits(self, view: View, name: str = "") -> Iterator[Hit]:
        """Yield each occurrence of a secret in the view. `name` is the name of the field that holds the text."""
        if self._automaton is None:
            return
        for number, start, end in self._automaton.find_matches_as_indexes(view.data, overlapping=True):
            anchor = self._anchors[number]
            if anchor in self._by_suffix:
                yield from self._secrets_ending_at(view, end, anchor, name)
            if anchor in self._tokens_by_prefix:
                cut = self._tokens_by_prefix[anchor].cut_off_end(view.data, start)
                if cut is not None:
                    yield Hit(view, start, cut, view.data[start:cut].decode())

    def _secrets_ending_at(self, view: View, end: int, suffix: bytes, name: str) -> Iterator[Hit]:
        for length, secrets_by_form in self._by_suffix[suffix].items():
            start = end - length
            if start < 0:
                continue
            value = secrets_by_form.get(view.data[start:end])
            if not value or not _counts_as_occurrence(view, start, end):
                continue
            weak = self._weak.get(value)
            if weak is None or weak.is_at(Occurrence.at(view, start, end), name):
                yield Hit(view, start, end, value)


def _names_by_value(secrets: list[Secret]) -> dict[str, set[str]]:
    names: dict[str, set[str]] = {}
    for secret in secrets:
        names.setdefault(secret.value, set()).add(secret.name)
    return names


def _weak_secrets(names_by_value: dict[str, set[str]], declared: set[str]) -> dict[str, WeakSecret]:
    """Return the short or word-like secrets, except those that the user declared, which are hidden everywhere."""
    weak = {}
    for value, names in names_by_value.items():
        if is_weak(value) and value not in declared:
            weak[value] = WeakSecret(names)
    return weak


def _grouped_by_prefix(tokens: Iterable[str]) -> dict[bytes, TokensWithOnePrefix]:
    groups: dict[bytes, list[bytes]] = {}
    for token in tokens:
        data = token.encode()
        groups.setdefault(data[:PREFIX_LENGTH], []).append(data)
    return {prefix: TokensWithOnePrefix(group) for prefix, group in groups.items()}


def _case_variants(secret: bytes, is_token: bool) -> list[bytes]:
    """Return the secret in lower and upper case, since hosts, header names and methods are shown in one of them."""
    if not _is_distinctive(secret):
        return []  # the password "Welcome" must not hide that word everywhere
    if len(secret) > _LONGEST_HOST_LABEL:
        return []
    if is_token and len(secret) >= _SURELY_RANDOM_LENGTH and _UNBROKEN_TOKEN.fullmatch(secret):
        return []  # it is hidden for its entropy, whether in upper or lower case
    return [secret.lower(), secret.upper()]


def _is_distinctive(secret: bytes) -> bool:
    """True if the secret is too long to be part of a longer word or number by chance."""
    if secret.isalpha() or secret.isdigit():
        return len(secret) >= _DISTINCTIVE_WORD_OR_NUMBER_LENGTH
    return len(secret) >= _DISTINCTIVE_LENGTH


def _counts_as_occurrence(view: View, start: int, end: int) -> bool:
    """Return whether the match is the secret. One that is not distinctive counts only if it stands alone.

    A word such as `password` never counts where it is a field's name.
    """
    data = view.data
    match = data[start:end]
    is_word_for_a_secret = match.isalpha() and suspicion_of(match.decode())  # such as `password` or `token`
    if is_word_for_a_secret and _is_field_name(data, start, end):
        return False  # hiding the name of the field too would tell that the password is "password"
    if _is_distinctive(match):
        return True
    if view.recoded and len(match) < _SHORTEST_IN_RECODED_VIEW:
        return False
    preceding = data[max(start - 2, 0) : start]
    return not _JOINED_BEFORE.search(preceding) and not _JOINED_AFTER.match(data, end)


def _is_field_name(data: bytes, start: int, end: int) -> bool:
    return bool(_AFTER_A_NAME.match(data, end)) or data.endswith(_BEFORE_A_NAME, 0, start)


class SecretFinder:
    """Searches text for the secrets in `known`, for keys of well-known formats, and for what looks random."""

    def __init__(self, min_length: int, min_bits: float) -> None:
        """Text looks random if it has at least `min_length` characters, and `min_bits` of entropy per character."""
        self.known: list[KnownSecrets] = []
        self._min_length = min_length
        self._min_bits = min_bits

    def named_hits(self, data: bytes, *, name: str = "") -> Iterator[Hit]:
        """Yield the known secrets and the keys of well-known formats, in every view of the data.

        `name` is that of the field whose value the data is, if it has one.
        """
        return self.named_hits_in(views(data), name)

    def named_hits_in(self, text_views: Iterable[View], name: str = "") -> Iterator[Hit]:
        """`named_hits` for a text whose views are at hand."""
        for view in text_views:
            for secrets in self.known:
                yield from secrets.hits(view, name)
            if not view.recoded:  # a view that was decoded from base64 or hex is mostly noise
                yield from _hits_by_format(view, name)

    def known_hits(self, data: bytes, name: str = "") -> Iterator[Hit]:
        """Yield only the known secrets, in every view of the data."""
        for view in views(data):
            for secrets in self.known:
                yield from secrets.hits(view, name)

    def random_hits(self, data: bytes, *, name: str = "") -> Iterator[Hit]:
        """Yield what looks random once the data's escapes are undone, unless its name or place explains it."""
        return self.random_hits_in(fully_unescaped(data), name)

    def random_hits_in(self, view: View, name: str = "") -> Iterator[Hit]:
        """`random_hits` for the view of a text that has no escapes left."""
        text = view.data.decode("latin-1")
        for start, end in random_spans(text, self._min_length, self._min_bits):
            if not is_harmless(text, start, end, name):
                yield Hit(view, start, end, text[start:end])

    def spans(self, data: bytes, *, by_entropy: bool = True, name: str = "") -> list[Span]:
        """Return the ranges to hide, in order and without overlaps."""
        spans = _without_overlaps(original_span(hit) for hit in self.named_hits(data, name=name))
        if not by_entropy or len(data) < self._min_length:
            return spans
        remainder = blanked(data, spans)
        for hit in self.random_hits(remainder, name=name):
            if not self._is_ordinary_once_decoded(hit, name):
                spans.append(original_span(hit))
        return _without_overlaps(spans)

    def _is_ordinary_once_decoded(self, hit: Hit, name: str) -> bool:
        """True if what looks random is the base64 of a phrase or a path, in which nothing would be masked."""
        text = encoded_phrase_or_path(hit.value)
        if not text or _may_be_wrapped_line(hit):
            return False
        return not self.spans(text.encode(), name=name)


def _may_be_wrapped_line(hit: Hit) -> bool:
    """True if the base64 may be one line of a longer text, such as a mail, whose other lines may announce a secret."""
    data = hit.view.data
    starts_line = data.endswith(b"\n", 0, hit.start)
    return starts_line or len(hit.value) in _WRAPPED_LINE_LENGTHS


def _hits_by_format(view: View, name: str) -> Iterator[Hit]:
    spans = list(checked_number_spans(view.data, name))
    if len(view.data) >= _SHORTEST_KNOWN_FORMAT:
        spans += known_format_spans(view.data)
    for start, end in spans:
        yield Hit(view, start, end, view.data[start:end].decode())


def blanked(data: bytes, spans: Iterable[Span], filler: bytes = b" ") -> bytes:
    """Return the data with the filler for each byte of the spans, so that all else keeps its offset."""
    spans = list(spans)
    if not spans:
        return data
    result = bytearray(data)
    for start, end, _ in spans:
        result[start:end] = filler * (end - start)
    return bytes(result)


def original_span(hit: Hit) -> Span:
    """Return the range of the original text that holds the hit."""
    encoded = hit.view.locate(hit.start, hit.end)
    return Span(encoded.start, encoded.end, hit.value)


def _without_overlaps(spans: Iterable[Span]) -> list[Span]:
    """Drop each span that lies inside another, and shorten one that starts inside another."""
    kept = []
    covered_until = 0
    for span in sorted(spans, key=_earliest_then_longest):
        if span.end > covered_until:
            kept.append(Span(max(span.start, covered_until), span.end, span.value))
            covered_until = span.end
    return kept


def _earliest_then_longest(span: Span) -> tuple[int, int, int]:
    return span.start, -span.end, -len(span.value)
