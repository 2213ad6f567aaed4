"""Where each input of a request came from, and the chain of requests behind it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from capsift.content.content_encoding import MAX_NESTING
from capsift.content.field import Field, Step
from capsift.content.jwt import Jwt
from capsift.content.walk import children, descend, walk
from capsift.model import Exchange
from capsift.redaction.names import Suspicion, is_session_cookie, suspicion_of
from capsift.redaction.patterns import KNOWN_FORMAT, UUID
from capsift.sources.source import Source as Capture
from capsift.store import lookups

from . import digests, trace
from .inputs import EMBEDDED_TOKEN, FRESH_NAME, input_roots, is_distinctive, names_agree
from .target import MIN_LENGTH
from .timeline import moment
from .trace import Occurrence, Trace

MAX_CHAIN = 60
MAX_TRACED = 300
_RECENT_RESPONSES = 30
# A time stamp's unit, by its number of digits.
_CLOCK_UNITS = {10: ("seconds", 1), 13: ("milliseconds", 1000)}
_CLOCK_SKEW_S = 120
_ACCOUNT_NAME = re.compile(r"(?i)user(?:.?name)?\]?$|e.?mail|login|account|phone")

Kind = Literal["response", "user", "generated", "digest", "unknown", "constant"]


@dataclass
class ValueSource:
    """Where a value comes from. Equal values share one source."""

    kind: Kind
    value: str
    name: str
    is_secret: bool = False
    producer: Occurrence | None = None
    recipe: str = ""
    """For `generated`: uuid, random, seconds or milliseconds. For `digest`: such as sha256-base64url."""
    of: "ValueSource | None" = None
    """What a digest is taken of."""

    @property
    def produced_by(self) -> Occurrence | None:
        return self.of.produced_by if self.of else self.producer


@dataclass
class Input:
    field: Field
    source: ValueSource


@dataclass
class Link:
    exchange: Exchange
    inputs: list[Input]
    logins: list[int]
    """Requests that gave no value, but made a session cookie of this one valid."""

    @property
    def needs(self) -> list[int]:
        producers = (given.source.produced_by for given in self.inputs)
        return list(dict.fromkeys([*(producer.index for producer in producers if producer), *self.logins]))


class Chain:
    """`links` are the requests to send, in order, ending with the one that was asked about."""

    def __init__(self, capture: Capture, index: int, longest: int = MAX_CHAIN) -> None:
        self._store = capture.store
        self._secrets = set(capture.secrets())
        self._traces: dict[str, Trace] = {}
        self._links: dict[int, Link] = {}
        self._numbers: dict[int, tuple[Exchange, dict[str, list[Field]]]] = {}
        self._wanted = [index]
        self.notes: list[str] = []
        for wanted in self._wanted:
            if len(self._links) == longest:
                self.notes.append(f"The chain is cut at {longest} requests; earlier ones are left out.")
                break
            self._links[wanted] = link = self._link(self._store.get(wanted))
            self._wanted += [needed for needed in link.needs if needed not in self._wanted]
        self.links = sorted(self._links.values(), key=lambda link: moment(self._store, link.exchange, "request"))
        self.last = self._links[index]

    def _link(self, exchange: Exchange) -> Link:
        fields = list(input_roots(exchange))
        self._trace_values_in(fields, exchange.index)
        is_login = _has_password(fields)
        inputs = [found for root in fields for found in self._inputs(root, exchange, is_login, 0)]
        cookies = (given.field for given in inputs if given.field.kind == "cookie" and given.source.producer)
        sessions = (c.value for c in cookies if is_session_cookie(c.name, c.value) and c.value in self._traces)
        return Link(exchange, inputs, [login for value in sessions for login in self._last_login(value, exchange)])

    def _trace_values_in(self, fields: list[Field], index: int) -> None:
        """All at once, since that takes one scan of the capture."""
        values = []
        for field, _, is_leaf in descend(fields):
            values.append(field.value)
            if is_leaf:
                values += _embedded(field)
        fresh = [value for value in dict.fromkeys(values) if len(value) >= MIN_LENGTH and value not in self._traces]
        fresh.sort(key=lambda value: (value not in self._secrets, not is_distinctive(value)))
        if len(fresh) > MAX_TRACED:
            self.notes.append(f"Request {index} has {len(fresh)} values; the {MAX_TRACED} likeliest were traced.")
        self._traces.update((found.value, found) for found in trace.trace(self._store, fresh[:MAX_TRACED]))

    def _last_login(self, cookie: str, exchange: Exchange) -> list[int]:
        """Many servers keep the cookie of the login page, and only mark its session as logged in."""
        asked = moment(self._store, exchange, "request")
        earlier = [seen.index for seen in reversed(self._traces[cookie].uses) if seen.moment < asked]
        posts = (head for head in self._store.heads(earlier) if head.method == "POST" and (head.status or 400) < 400)
        logins = (post.index for post in posts if _has_password(input_roots(self._store.with_content(post, "request"))))
        return list(islice(logins, 1))

    def _inputs(self, outer: Field, exchange: Exchange, is_login: bool, depth: int) -> Iterator[Input]:
        """The outermost parts of the field that have a source of their own."""
        inner = list(children(outer)) if depth < MAX_NESTING else []
        only_wraps = bool(inner) and inner[0].kind in ("scheme", "quoted", "basic")
        source = None if outer.content or only_wraps else self._source(outer, exchange, is_login)
        if source and (source.kind != "constant" or not inner or Jwt.parse(outer.value)):
            tokens = _embedded(outer) if source.kind == "constant" else []
            parts = [Field((*outer.steps, Step("part")), "", token) for token in tokens]
            found = [Input(part, self._source(part, exchange, is_login=False)) for part in parts]
            yield from [given for given in found if given.source.kind != "constant"] or [Input(outer, source)]
        else:
            for child in inner:
                yield from self._inputs(child, exchange, is_login, depth + 1)

    def _source(self, wanted: Field, exchange: Exchange, is_login: bool) -> ValueSource:
        value = wanted.value
        is_secret = value in self._secrets or bool(KNOWN_FORMAT.fullmatch(value.encode()))
        source = ValueSource("constant", value, wanted.name, is_secret)
        if is_login and _ACCOUNT_NAME.search(wanted.name) and not is_secret and value:
            source.kind = "user"
        elif producer := self._producer(wanted, exchange, is_secret):
            source.kind, source.producer, source.name = "response", producer, _better_name(producer.field, wanted)
        elif wanted.kind != "cookie" and (hashed := digests.preimage(self._store, value, exchange.index)):
            source.kind, source.recipe = "digest", f"{hashed.algorithm}-{hashed.encoding}"
            source.of = self._hashed_source(hashed.field, exchange)
        elif recipe := _recipe(wanted, exchange):
            source.kind, source.recipe = "generated", recipe
        elif is_secret:
            is_typed = suspicion_of(wanted.name) is Suspicion.PASSWORD
            maybe_issued = value in self._traces and self._traces[value].kind == "unknown"
            source.kind = "unknown" if maybe_issued and not is_typed else "user"
        return source

    def _hashed_source(self, hashed: Field, exchange: Exchange) -> ValueSource:
        if hashed.value not in self._traces:
            (self._traces[hashed.value],) = trace.trace(self._store, [hashed.value])
        # Hashing to the digest is proof enough, however plain the value.
        if producer := self._producer(hashed, exchange, is_certain=True):
            return ValueSource("response", hashed.value, hashed.name, hashed.value in self._secrets, producer)
        return self._source(hashed, exchange, is_login=False)

    def _producer(self, wanted: Field, exchange: Exchange, is_certain: bool) -> Occurrence | None:
        """The best of the earlier responses that gave the value."""
        asked = moment(self._store, exchange, "request")
        if not (found := self._traces.get(wanted.value)):
            return self._recent_producer(wanted, exchange) if wanted.value.isdecimal() else None
        earlier = [seen for seen in found.occurrences if seen.moment < asked and not seen.is_digest]
        if wanted.kind == "cookie" and len(wanted.steps) == 1:
            setters = [seen for seen in earlier if seen.field.steps == (Step("set-cookie", wanted.name),)]
            if setters and (is_certain or suspicion_of(wanted.name)):
                return next((seen for seen in setters if seen.index in self._wanted), setters[0])
        if not earlier or earlier[0].side == "request":
            return None
        echoes = {seen.index for seen in earlier if seen.side == "request" and seen.moment.turn == 0}
        offers = [seen for seen in earlier if seen.side == "response" and seen.index not in echoes][:50]
        offers = [seen for seen in offers if self._is_no_accident(wanted, exchange, seen, is_certain)]
        return min(
            offers, key=lambda seen: (seen.field.value != wanted.value, seen.index not in self._wanted), default=None
        )

    def _is_no_accident(self, wanted: Field, exchange: Exchange, offer: Occurrence, is_certain: bool) -> bool:
        if is_certain:
            return True
        producer = self._store.head(offer.index)
        if ("script" in producer.response.mime and offer.field.kind != "json") or producer.response.mime == "text/css":
            return False  # a constant of the app's code
        is_whole_field = offer.field.value == wanted.value
        if is_distinctive(wanted.value):
            return is_whole_field or not wanted.value.isdecimal() or len(wanted.value) > 7
        return is_whole_field and names_agree(wanted, exchange, offer.field, producer)

    def _recent_producer(self, wanted: Field, exchange: Exchange) -> Occurrence | None:
        """A number too short to search for can still be the id that a recent response gave."""
        asked = moment(self._store, exchange, "request")
        for index in lookups.api_calls_before(self._store, exchange.index, _RECENT_RESPONSES):
            producer, numbers = self._small_numbers(index)
            answered = moment(self._store, producer, "response")
            if answered < asked and wanted.value not in producer.target.path.split("/"):
                for offered in numbers.get(wanted.value, ()):
                    if names_agree(wanted, exchange, offered, producer):
                        return Occurrence(answered, "response", offered, (), False)
        return None

    def _small_numbers(self, index: int) -> tuple[Exchange, dict[str, list[Field]]]:
        if index not in self._numbers:
            numbers = defaultdict(list)
            for offered, _, _ in walk(self._store.get(index), "response"):
                if offered.value.isdecimal() and len(offered.value) < MIN_LENGTH:
                    numbers[offered.value].append(offered)
            self._numbers[index] = self._store.head(index), numbers
        return self._numbers[index]


def inputs_of(capture: Capture, index: int) -> list[Input]:
    return Chain(capture, index, longest=1).last.inputs


def _has_password(fields: Iterable[Field]) -> bool:
    return any(node.field.value and suspicion_of(node.field.name) is Suspicion.PASSWORD for node in descend(fields))


def _better_name(offered: Field, wanted: Field) -> str:
    is_vague = offered.name.lower() in ("", "id", "value", "key", "data", "secret") or offered.name.isdecimal()
    return wanted.name if is_vague and wanted.name else offered.name


def _embedded(holder: Field) -> list[str]:
    """Tokens inside a text, such as the ids in a GraphQL query."""
    tokens = [] if Jwt.parse(holder.value) else EMBEDDED_TOKEN.findall(holder.value)
    return [token for token in dict.fromkeys(tokens) if len(token) < len(holder.value) - 2 and is_distinctive(token)]


def _recipe(wanted: Field, exchange: Exchange) -> str:
    """How a program makes a fresh value of this kind, if the client made this one afresh."""
    value = wanted.value
    if value.isdecimal():
        unit, per_second = _CLOCK_UNITS.get(len(value), ("", 0))
        is_now = unit and exchange.started and abs(int(value) / per_second - exchange.started) < _CLOCK_SKEW_S
        return unit if is_now else ""
    if not FRESH_NAME.search(wanted.name):
        return ""
    if UUID.fullmatch(value):
        return "uuid"
    if is_distinctive(value) and re.fullmatch(r"[\w.~-]+", value) and "trace" not in wanted.name:
        return "random"
    return ""
