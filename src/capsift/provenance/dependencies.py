"""The chain of requests behind a request."""

from dataclasses import dataclass

from capsift.model import Exchange
from capsift.sources.source import Source

from .timeline import moment
from .value_sources import Input, InputFinder

MAX_CHAIN = 60


@dataclass(frozen=True)
class Link:
    """One request of a chain."""

    exchange: Exchange
    inputs: list[Input]
    logins: list[int]
    """The requests that gave no value, but made a session cookie of this one valid."""

    @property
    def needs(self) -> list[int]:
        """The indexes of the requests that must be sent before this one."""
        indexes = []
        for request_input in self.inputs:
            producer = request_input.source.root.producer
            if producer:
                indexes.append(producer.index)
        return list(dict.fromkeys(indexes + self.logins))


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
    """What was left out because of a limit."""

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
                if request_input.source.kind in ("user", "unknown"):
                    by_value.setdefault(request_input.source.value, UserInput(link.exchange.index, request_input))
        return list(by_value.values())


def build_chain(source: Source, index: int, longest: int = MAX_CHAIN) -> Chain:
    """Return the chain that leads to a request. Raises NotFound if there is no such request."""
    store = source.store
    needed = [index]
    finder = InputFinder(source, preferred_producers=needed)
    links: list[Link] = []
    while len(links) < min(len(needed), longest):
        exchange = store.get(needed[len(links)])
        inputs = finder.inputs_of(exchange)
        link = Link(exchange, inputs, finder.logins_behind(inputs, exchange))
        links.append(link)
        needed.extend([earlier for earlier in link.needs if earlier not in needed])

    notes = list(finder.notes)
    if len(needed) > longest:
        notes.append(f"The chain is cut at {longest} requests; earlier ones are left out.")
    in_time_order = sorted(links, key=lambda link: moment(store, link.exchange, "request"))
    return Chain(in_time_order, links[0], notes)


def inputs_of(source: Source, index: int) -> list[Input]:
    """Return the inputs of one request, without following them further."""
    return build_chain(source, index, longest=1).inputs
