"""Finds the tokens that guard a write, such as CSRF tokens, whatever they are called.

A *write* is a request with a method such as POST. Its token is a machine-made value that an earlier response gave, and
that is not an object's id.
"""

import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.field import Field, JsonPath, located
from capsift.content.form_syntax import form_pairs
from capsift.content.walk import walk
from capsift.model import Exchange
from capsift.redaction.json_paths import json_path_of
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret import Secret
from capsift.redaction.secret_names import is_word_for_id
from capsift.redaction.value_shapes import UUID, reads_as_words

from .login_words import words_in
from .response_prefilter import ValueSearch, longest_run, response_text
from .submissions import Submission

_TOKEN = regex(r"[\w+/=:.|~$-]{8,1024}", re.ASCII)
_MIN_RUN_LENGTH = 6
_MAX_PARAMETER_DEPTH = 2
_OTHER_KIND_OF_VALUE = regex(
    r"""[a-z]+://.* | /[a-z]+/.* | .*\.[a-z]{2,4}    # a URL, a path, a file or a host
      | [\d.:TZ+|-]+                                 # a number or a date
      | [a-z]{2,8}[_-][A-Za-z0-9]+ | [A-Z]{2,5}-[A-Z0-9-]+   # an id that starts with its kind: cus_8Fk2, ORD-77A1
    """,
    re.VERBOSE,
)
# Headers of HTTP itself, of tracing and of proxies. Their values may be opaque, but guard nothing.
_STANDARD_HEADER = regex(
    r"accept.*|content-.*|sec-.*|if-.*|user-agent|host|origin|referer|cookie|.*authorization|digest|next-.*|"
    r"trace.*|.*-trace|baggage|newrelic|x-client-data|x-forwarded-.*|x-b3-.*|idempotency-key"
)
_GUARD_WORDS = tuple(
    "nonce forgery formkey formhash formdigest requestdigest sesskey crumb sectok guard authenticity".split()
)
# A link that changes something carries its token in the query. A parameter that is called just `nonce` is left out,
# since OpenID Connect uses that name for a public value.
_GUARD_IN_QUERY = regex(r"[?&](\w{1,40}nonce|form_?key|formhash|sesskey|sectok)=([\w-]{8,128})(?=[&#]|$)")
_TOKEN_AS_NAME = regex(r"[0-9a-f]{16,64}")
# The last word of a name for an object, its version or a place in a list.
_OBJECT_WORDS = frozenset(
    """id ids uuid guid oid gid pk ref reference sku slug number no rev revision version etag sha commit digest checksum
    md cursor after before next page offset parent name title path file filename folder branch tag color colour
    product item order cart basket invoice customer user account owner author post comment thread message document doc
    project task job object record entity node variant category channel room group team org tenant workspace image
    asset upload client app build release device model type text value q query search""".split()
)


class Candidate(NamedTuple):
    """An opaque value that a write sent: the name of its field, and the time when it was first sent."""

    name: str
    sent_at: float | None


class GuardTokens:
    """Collects candidates from writes with `add`, and checks them against the responses with `confirmed`."""

    def __init__(self) -> None:
        self.candidates: dict[str, Candidate] = {}

    def add(self, submission: Submission, known: Container[str]) -> list[Secret]:
        """Note the write's opaque values as candidates, except `known` secrets.

        Returns the values that need no confirmation, since their name, such as `_wpnonce`, is that of a guard token.
        """
        sent_at = submission.exchange.started
        secrets = []
        for field in _parameters(submission):
            if _has_token_as_name(field):
                self._note(field.name, Candidate("token", sent_at))
            elif _is_token_by_its_name(field):
                secrets.append(Secret(field.value, field.name))
            elif field.value not in known and _needs_confirmation(field):
                self._note(field.value, Candidate(field.name, sent_at))
        return secrets

    def _note(self, value: str, candidate: Candidate) -> None:
        """Remember the candidate, unless the same value was sent earlier."""
        earlier = self.candidates.get(value)
        if earlier is None or (candidate.sent_at or 0) < (earlier.sent_at or 0):
            self.candidates[value] = candidate

    def confirmed(self, exchanges: Iterable[Exchange]) -> list[Secret]:
        """Return the candidates that a response gave as a token. This reads the whole capture once.

        Any use as an id rules a value out. Otherwise, the first response that gives it decides.
        """
        search = ValueSearch(self.candidates)
        is_token: dict[str, bool] = {}
        for exchange in exchanges:
            for value in self._used_as_ids(exchange):
                is_token[value] = False
            undecided = [value for value in search.possible_in(response_text(exchange)) if value not in is_token]
            maybe_issued_here = {value for value in undecided if self._may_be_origin_of(exchange, value)}
            if maybe_issued_here:
                is_token |= _verdicts(exchange, maybe_issued_here)
        return [Secret(value, self.candidates[value].name) for value in is_token if is_token[value]]

    def _used_as_ids(self, exchange: Exchange) -> list[str]:
        """Return the candidates that the request uses as an id: in its path, or in the query of a GET."""
        url = exchange.target
        values = url.path.split("/")
        if exchange.method == "GET":
            values += [value for _, value in form_pairs(url.query)]
        return [value for value in values if value in self.candidates]

    def _may_be_origin_of(self, exchange: Exchange, value: str) -> bool:
        """Return whether the client may have got the value from this exchange's response.

        A response that comes after the write, or to a request that already holds the value, only repeats it.
        """
        sent_at = self.candidates[value].sent_at
        if sent_at is not None and exchange.started is not None and exchange.started > sent_at:
            return False
        run = longest_run(value)  # its longest stretch of letters and digits, which escaping leaves as it is
        if run in exchange.url or run.encode() in exchange.request.body.data:
            return False
        return not any(header_value == value for _, header_value in exchange.request.headers)


def tokens_in_link(url: str) -> list[Secret]:
    """Return the guard tokens in the URL's query, such as the value of `_wpnonce`."""
    if "=" not in url:
        return []
    return [Secret(value, name) for name, value in _GUARD_IN_QUERY.findall(url) if not _is_words_without_digits(value)]


def _parameters(submission: Submission) -> Iterator[Field]:
    """Yield the headers and the outer fields. What lies deeper, or in a list, is the data that is written."""
    for name, value in submission.exchange.request.headers:
        if _TOKEN.fullmatch(value) and not _STANDARD_HEADER.fullmatch(name.lower()):
            yield located("header", name.lower(), value)
    for field in submission.fields:
        path = json_path_of(field)
        if len(path) <= _MAX_PARAMETER_DEPTH and not _is_in_list(path):
            yield field


def _is_in_list(path: JsonPath) -> bool:
    return any(isinstance(key, int) for key in path)


def _has_token_as_name(field: Field) -> bool:
    """Some forms send their token as the name of a field whose value is 1."""
    return field.value == "1" and bool(_TOKEN_AS_NAME.fullmatch(field.name)) and not field.name.isdecimal()


def _is_token_by_its_name(field: Field) -> bool:
    """True for a value that is not mere words, under the name of a guard token, such as `_wpnonce`."""
    if not _TOKEN.fullmatch(field.value):
        return False
    return _names_guard(field.name) and not _is_words_without_digits(field.value)


def _needs_confirmation(field: Field) -> bool:
    """True for a machine-made value whose name shows neither that it is a token nor that it is an object's id."""
    if not _TOKEN.fullmatch(field.value) or not _may_be_token(field):
        return False
    return not _names_guard(field.name) and not _names_object(field.name)


def _names_guard(name: str) -> bool:
    words = words_in(name)
    return "".join(words).endswith(_GUARD_WORDS)


def _names_object(name: str) -> bool:
    words = words_in(name)
    if not words:
        return False
    last = words[-1]
    names_page_generator = last.endswith("generator")  # as ASP.NET's `__VIEWSTATEGENERATOR` does
    return last in _OBJECT_WORDS or is_word_for_id(last) or names_page_generator


def _is_words_without_digits(value: str) -> bool:
    return not any(map(str.isdigit, value)) and reads_as_words(value)


def _may_be_token(field: Field) -> bool:
    value = field.value
    if UUID.fullmatch(value):
        return field.kind == "header"  # in a query or a body, a UUID is usually an object's id
    if _OTHER_KIND_OF_VALUE.fullmatch(value) or len(longest_run(value)) < _MIN_RUN_LENGTH:
        return False
    return not reads_as_words(value)


def _verdicts(exchange: Exchange, values: set[str]) -> dict[str, bool]:
    """Return, for each of the values that the response holds, whether it is given as a token and not as an id.

    If the response is a page or a script, every value gets a verdict: a value that is in none of its fields counts as
    a token only if it stands in quotes in the text.
    """
    verdicts = _verdicts_by_fields([node.field for node in walk(exchange, "response")], values)
    mime = exchange.response.mime
    if "html" in mime or "script" in mime:  # a script may hold it where the walk finds no field
        text = Content.of(exchange.response).text
        for value in values - verdicts.keys():
            verdicts[value] = f'"{value}"' in text or f"'{value}'" in text
    return verdicts


def _verdicts_by_fields(fields: list[Field], values: set[str]) -> dict[str, bool]:
    """Return, for each of the values that a field holds, whether it is a token: that is, no field gives it as data."""
    record_paths = _paths_of_records(fields)
    is_token: dict[str, bool] = {}
    for field in fields:
        if field.value in values:
            is_token.setdefault(field.value, True)
            if _is_given_as_data(field, record_paths):
                is_token[field.value] = False
    return is_token


def _paths_of_records(fields: list[Field]) -> set[JsonPath]:
    """Return the path of each JSON object that has an id."""
    id_fields = [field for field in fields if field.kind == "json" and field.name in ("id", "_id")]
    return {json_path_of(field)[:-1] for field in id_fields}


def _is_given_as_data(field: Field, records: set[JsonPath]) -> bool:
    """True if the response gives the field as an id or as content.

    `records` are the paths of the JSON objects that have an id.
    """
    if field.kind == "path" or field.name == "etag":
        return True
    if field.kind == "json":
        path = json_path_of(field)
        return _is_in_list(path) or path[:-1] in records or _names_object(field.name)
    if field.steps and field.steps[0].kind == "html":
        selector = str(field.steps[0].key)  # of the field's element, such as `input[name=_csrf]`
        is_visible_text = field.kind == "html"  # an attribute's value has the kind "attribute"
        is_choice = selector.startswith("option")
        return is_visible_text or is_choice or _names_object(field.name)
    return _names_object(field.name)
