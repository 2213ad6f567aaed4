"""The chain of requests behind a request."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from capsift.errors import InvalidParameter
from capsift.model import Exchange
from capsift.sources.source import Source

from .created_objects import CreatedObjects
from .exchange_history import History
from .field_places import is_in_url
from .form_submissions import Submission
from .input_finder import InputFinder
from .left_out_writes import LeftOutWrites
from .request_context import RequestContext
from .request_kinds import has_succeeded, is_write
from .url_comparison import is_same_url
from .value_sources import Input, ValueSource

MAX_CHAIN = 60
"""How many requests a chain has at most."""


@dataclass(frozen=True)
class Link:
    """One request of a chain."""

    context: RequestContext
    inputs: list[Input]
    reasons: dict[int, str]
    """The indexes of the requests that must be sent before this one, each with a word for why, such as `login`."""
    is_login: bool

    @property
    def exchange(self) -> Exchange:
        return self.context.request

    @property
    def needs(self) -> list[int]:
        """The indexes of the requests that must be sent before this one."""
        return list(self.reasons)

    @property
    def sources_in_url(self) -> list[ValueSource]:
        return [sent.source for sent in self.inputs if is_in_url(sent.field)]

    def label_for(self, needed: int) -> str:
        """Return the names of the values that one of `needs` gives this request, or else why it is needed."""
        names = []
        for request_input in self.inputs:
            producer = request_input.source.root.producer
            if producer and producer.index == needed:
                names.append(request_input.source.name or "value")
        return ", ".join(dict.fromkeys(names)) or self.reasons[needed]


@dataclass(frozen=True)
class UserInput:
    """A value that the user must supply, where the chain first sends it."""

    index: int
    """The request's index."""
    input: Input


@dataclass(frozen=True)
class Chain:
    """A request with all that it needs."""

    links: list[Link]
    """The requests to send, in order."""
    last: Link
    """The request that was asked about."""
    notes: list[str]
    """Sentences on what was left out because of a limit, or may be missing."""
    left_out: list[int]
    """The indexes of the earlier writes that are not in the chain, without their copies beyond a reverse proxy."""
    history: History

    @property
    def inputs(self) -> list[Input]:
        """The inputs of the request that was asked about, constants included."""
        return self.last.inputs

    @property
    def user_supplies(self) -> list[UserInput]:
        """The values that neither a captured response gives nor the client generates."""
        by_value: dict[str, UserInput] = {}
        for link in self.links:
            for request_input in link.inputs:
                source = request_input.source
                if source.kind in ("user", "unknown") and source.basis != "signature":
                    by_value.setdefault(source.value, UserInput(link.exchange.index, request_input))
        return list(by_value.values())


def build_chain(
    source: Source,
    index: int,
    other: Source | None = None,
    include: Collection[int] = (),
    exclude: Collection[int] = (),
    longest: int = MAX_CHAIN,
) -> Chain:
    """Return the chain of at most `longest` requests that leads to one. `other` is a second recording of the same flow.

    Raises NotFound if an index is no request's, and InvalidParameter if a request is both needed and excluded.
    """
    for given in (index, *include, *exclude):
        source.store.head(given)  # raises NotFound
    contradicted = sorted({index, *include}.intersection(exclude))
    if contradicted:
        raise InvalidParameter(f"Request {contradicted[0]} is asked for and also excluded. Leave it out of one.")
    return _ChainBuilder(source, index, other, exclude).build(include, longest)


def _needs_of_inputs(inputs: list[Input]) -> Iterator[tuple[int, str]]:
    """Yield each request that gives an input, with why: it sets a `cookie`, or has a value that `changes` each run."""
    for request_input in inputs:
        reason = "cookie" if request_input.source.basis == "cookie" else "changes"
        for index in request_input.source.needs:
            yield index, reason


def _created_container(write: Exchange, request: Exchange) -> bool:
    """Return whether the write created what the request's URL lies in, as `PUT /shop` does for `/shop/items`."""
    if write.method not in ("PUT", "MKCOL", "MKCALENDAR") or not has_succeeded(write):
        return False
    if write.target.address != request.target.address:
        return False
    container = write.target.path.rstrip("/") + "/"
    path = request.target.path.rstrip("/") + "/"
    if path == container:
        return write.status == 201  # any other success only updated it
    return path.startswith(container)


class _ChainBuilder:
    """Works through a queue of needed requests, to which each link adds those that it needs in turn.

    `_target` is the request that was asked about, whereas an exchange's `target` is its parsed URL.
    """

    def __init__(self, source: Source, index: int, other: Source | None, exclude: Collection[int]) -> None:
        self._needed = [index]
        self._exclude = exclude
        # The finder sees this queue grow, and takes a value from a queued request where it can.
        self._finder = InputFinder(source, self._needed, other)
        self._history = self._finder.history
        self._sessions = self._finder.sessions
        self._objects = CreatedObjects(self._history, self._sessions)
        self._target = self._history.whole(index)

    def build(self, include: Collection[int], longest: int) -> Chain:
        self._need(include)
        links: list[Link] = []
        for index in islice(self._needed, longest):  # the queue grows during the loop
            link = self._link(self._history.whole(index))
            links.append(link)
            self._need(link.needs)
            self._need_redirect_of(link.exchange)

        left_out = self._writes_left_out(links)
        in_time_order = sorted(links, key=lambda link: self._history.sent_at(link.exchange))
        return Chain(
            links=in_time_order,
            last=links[0],  # the queue starts with the target
            notes=self._notes(left_out),
            left_out=[write.index for write in left_out],
            history=self._history,
        )

    def _writes_left_out(self, links: list[Link]) -> list[Exchange]:
        """Return the writes before the target that none of the links sends."""
        sent = {link.exchange.index for link in links}
        earlier_writes = filter(is_write, self._history.before(self._target))
        not_sent = [write for write in earlier_writes if write.index not in sent]
        # Beyond a reverse proxy, a write is only the forwarded copy of another.
        return [write for write in not_sent if self._history.is_same_side(write, self._target)]

    def _need(self, indexes: Collection[int]) -> None:
        for index in indexes:
            if index not in self._needed and index not in self._exclude:
                self._needed.append(index)

    def _need_redirect_of(self, exchange: Exchange) -> None:
        """Queue the request that follows the exchange's redirect, if it was answered and came before the target.

        A script follows redirects, since they may complete a login or show that it failed.
        """
        follower = self._history.redirects.follower_of(exchange)
        if follower and follower.status and self._history.sent_at(follower) < self._history.sent_at(self._target):
            self._need([follower.index])

    def _link(self, exchange: Exchange) -> Link:
        """Return the exchange's link, and queue the requests that its context needs.

        The requests that its values need are queued afterwards, by `build`.
        """
        context = self._finder.context_of(exchange, self._needed_redirect_to(exchange))
        context_needs = self._needs_of_context(context)
        self._need_with_redirects(context_needs)  # before the values are judged, so that the finder prefers these
        inputs = self._finder.inputs_of(context, with_validators=exchange.index == self._target.index)

        reasons: dict[int, str] = {}
        for index, reason in (*context_needs.items(), *_needs_of_inputs(inputs)):
            if index not in self._exclude:
                reasons.setdefault(index, reason)
        return Link(context, inputs, reasons, self._sessions.is_login(exchange))

    def _need_with_redirects(self, indexes: Collection[int]) -> None:
        self._need(indexes)
        for index in indexes:
            self._need_redirect_of(self._history.store.head(index))

    def _needs_of_context(self, context: RequestContext) -> dict[int, str]:
        """Return the requests that are needed whatever values this one sends, each with a word for why."""
        reasons = dict.fromkeys(self._sessions.logins_behind(context.request), "login")
        reasons |= dict.fromkeys(self._creators_of_containers(context.request), "creates")
        if context.continues:
            reasons[context.continues.index] = "redirect"
        if context.submission:
            reasons[context.submission.source_index] = "form"
            reasons |= dict.fromkeys(self._creators_of_form(context.submission), "creates")
        if context.document:
            reasons[context.document.read.index] = "document"
        return reasons

    def _needed_redirect_to(self, request: Exchange) -> Exchange | None:
        """Return the earlier exchange that redirected to the request, if a script must come that way."""
        redirect = self._history.redirects.redirect_to(request)
        if redirect is None or redirect.index in self._exclude:
            return None
        if redirect.index in self._needed or request.index == self._target.index:
            return redirect
        if self._was_reached_by_detour(request):
            return None  # the script asks for the page directly
        return redirect

    def _was_reached_by_detour(self, page: Exchange) -> bool:
        """Return whether the redirects began at a failed login, or at a write that only led back to the page."""
        start = self._history.redirects.first_hop(page)
        if self._sessions.is_failed_login(start):
            return True
        return self._sessions.is_ordinary_write(start) and self._was_there_before(page, start)

    def _was_there_before(self, page: Exchange, write: Exchange) -> bool:
        """Return whether the user had seen the page, with all its forms, before the write.

        A visit that another write led to does not count.
        """
        forms_on = self._finder.submissions.control_names  # gives each form as the set of its controls' names
        for visit in self._history.recent(write):
            is_same_page = visit.method == "GET" and visit.status == page.status and is_same_url(visit.url, page.url)
            if not is_same_page or self._sessions.answers_ordinary_write(visit):
                continue
            if forms_on(page).issubset(forms_on(visit)):
                return True
        return False

    def _creators_of_form(self, submission: Submission) -> list[int]:
        """Return the writes that created the object which the form edits.

        This is for a URL that showed another form at its first visit, as a wiki's page does before it exists. The
        creators are the writes since then whose new text the form now shows.
        """
        since_first_visit = self._since_first_visit(submission.page)
        if not since_first_visit:
            return []
        # A form is identified by the set of its controls' names.
        forms_at_first_visit = self._finder.submissions.control_names(since_first_visit[0])
        if frozenset(submission.form.controls) in forms_at_first_visit:
            return []
        writes = filter(self._sessions.is_successful_write, since_first_visit)
        return [write.index for write in writes if self._shows_text_of(submission, write)]

    def _since_first_visit(self, page: Exchange) -> list[Exchange]:
        """Return the recent exchanges before the page, from the first GET of its URL on. Empty without such a GET."""
        if page.method != "GET":
            return []
        earlier = self._history.recent(page)
        for position, visit in enumerate(earlier):
            if visit.method == "GET" and is_same_url(visit.url, page.url):
                return earlier[position:]
        return []

    def _shows_text_of(self, submission: Submission, write: Exchange) -> bool:
        """Return whether a control of the form holds a text that the write was the first to have."""
        for text in self._objects.new_texts_in(write):
            if any(text in control.value for control in submission.form.controls.values()):
                return True
        return False

    def _creators_of_containers(self, request: Exchange) -> list[int]:
        return [earlier.index for earlier in self._history.recent(request) if _created_container(earlier, request)]

    def _notes(self, left_out: list[Exchange]) -> list[str]:
        notes = list(self._finder.notes)
        if len(self._needed) > MAX_CHAIN:  # not `longest`: a caller that asks for fewer expects the cut
            notes.append(f"The chain is cut at {MAX_CHAIN} requests; earlier ones are left out.")
        if self._finder.second and not self._finder.second.counterpart(self._target):
            notes.append(f"The second recording has no request like request {self._target.index}.")
        omissions = LeftOutWrites(left_out, self._target, self._sessions, self._exclude)
        if not self._has_login():
            notes += omissions.note_on_login()
        notes += omissions.note_on_related_writes()
        return notes

    def _has_login(self) -> bool:
        return any(self._sessions.is_login(self._history.store.head(index)) for index in self._needed)
