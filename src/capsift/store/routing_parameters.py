"""Finds the parameters by which one path serves several operations, as in `index.php?route=/users/add`.

The main evidence is that different values come with different fields or get different kinds of response. A search word,
a page title or an id changes only the data. Where the capture shows too little, the parameter's name and the look of
its values decide. A *router* is short for such a routing parameter.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, islice, product
from typing import Any, NamedTuple

from capsift.content.same_operation import Call, Likeness, likeness
from capsift.redaction.secret_names import suspicion_of, words_of
from capsift.redaction.value_shapes import is_opaque

_MAX_COMPARED_VALUES = 6
_MAX_CALLS_PER_VALUE = 3
_MAX_COMPARISONS = 30

# Such as `getUser`, `user.get` or `/users/add`.
_OPERATION_NAME = re.compile(r"/|/?[A-Za-z_][\w./:-]{0,79}", re.ASCII)
# Such as `de`, `pt-BR` or `true`.
_LANGUAGE_OR_FLAG = re.compile(r"[a-z]{2}(?:[_-][A-Z][A-Za-z]{1,3})?|(?i:true|false|yes|off|null|undefined)")
# A value with a slash, such as `/users/add` or `account/login`.
_ROUTE = re.compile(r"/|(?:/|[a-z][\w-]*/)[\w/-]+")
# A script or a general entry point, whose path says nothing about the operation: `/`, `/index.php`, `/api/v2`.
_FRONT_CONTROLLER = re.compile(
    r"(?i)(?:^/|\.(?:php|cgi|pl|aspx?|ashx|jsp|do|cfm)|/(?:api|ajax|rpc|cgi-bin/[^/]+)(?:/v\d+)?/?)$"
)
_ROUTING_NAMES = frozenset(
    "act action cmd command controller do fn func function method mod module op operation route task".split()
)
# The last word of a name whose value is data, even if the responses differ.
_DATA_WORDS = frozenset(
    "id title slug name user username lang language locale format callback sort order file path url uri next "
    "redirect return returnto to".split()
)
_VERBS = frozenset(
    "add create delete edit fetch get list load login logout remove save set show submit update upload".split()
)


class _Candidate(NamedTuple):
    """A parameter that may be a routing parameter."""

    name: str
    values: set[str]
    calls: list[Call]
    """The calls that give it a value."""

    @property
    def is_in_query(self) -> bool:
        return any(self.name in call.query for call in self.calls)

    @property
    def holds_routes(self) -> bool:
        """Whether the parameter is in a query and each value is plainly a route, as in `?r=/users`."""
        return self.is_in_query and all(_ROUTE.fullmatch(value) for value in self.values)

    @property
    def is_typed_by_user(self) -> bool:
        return any(call.has_text_box(self.name) for call in self.calls[:_MAX_CALLS_PER_VALUE])


def routing_parameters(path: str, calls: list[Call]) -> list[str]:
    """Return the names of the query or body parameters that select the operation, given all calls of one path."""
    is_front_controller = bool(_FRONT_CONTROLLER.search(path))
    known_routers: list[str] = []
    # Once a parameter is found, only calls that agree on it are compared. Otherwise every parameter that varies along
    # with it would seem to route too. So customary names are tried first, and then those with the fewest values.
    for candidate in sorted(_candidates(calls), key=_order_of_trial):
        if _selects_operation(candidate, len(calls), known_routers, is_front_controller):
            known_routers.append(candidate.name)
    return known_routers


def _order_of_trial(candidate: _Candidate) -> tuple[bool, int]:
    return not _has_routing_name(candidate.name), len(candidate.values)


def _candidates(calls: list[Call]) -> Iterator[_Candidate]:
    """Yield each parameter whose values could all be names of operations."""
    for name, calls_with_value in _calls_by_parameter(calls).items():
        if all(_could_name_operation(call.parameters[name]) for call in calls_with_value):
            values = {call.parameters[name] for call in calls_with_value}
            if not _is_data(name, values):
                yield _Candidate(name, values, calls_with_value)


def _calls_by_parameter(calls: list[Call]) -> dict[str, list[Call]]:
    """Return the calls that have each parameter. An empty string counts as absent."""
    calls_by_name = defaultdict(list)
    for call in calls:
        for name, value in call.parameters.items():
            if value != "":
                calls_by_name[name].append(call)
    return calls_by_name


def _could_name_operation(value: Any) -> bool:
    if not isinstance(value, str) or not _OPERATION_NAME.fullmatch(value):
        return False
    return bool(_ROUTE.fullmatch(value)) or not is_opaque(value)


def _is_data(name: str, values: set[str]) -> bool:
    """Return whether the parameter's name or values show it to be data, such as an id, a secret or a language."""
    if _has_routing_name(name):
        return False
    words = words_of(name)
    if not words or words[-1] in _DATA_WORDS or suspicion_of(name):
        return True
    return all(_LANGUAGE_OR_FLAG.fullmatch(value) for value in values)


def _has_routing_name(name: str) -> bool:
    """Return whether the name is a customary one, such as `action`, `_task`, `rest_route` or `methodName`."""
    words = [word for word in words_of(name) if word != "name"]
    return bool(words) and words[-1] in _ROUTING_NAMES


def _selects_operation(
    candidate: _Candidate, path_call_count: int, known_routers: list[str], is_front_controller: bool
) -> bool:
    """Return whether the parameter selects the operation.

    `known_routers` are the routing parameters accepted so far. `is_front_controller` says that the path is a general
    entry point, such as `/index.php`.
    """
    if is_front_controller and _has_routing_name(candidate.name):
        return True
    is_constant = len(candidate.values) == 1 and len(candidate.calls) == path_call_count
    if is_constant and not (is_front_controller and candidate.holds_routes):
        return False
    is_likely = _looks_like_router(candidate, is_front_controller)
    return _values_differ_in_effect(candidate, known_routers, is_likely) and not candidate.is_typed_by_user


def _looks_like_router(candidate: _Candidate, is_front_controller: bool) -> bool:
    """Judge by the parameter's name, values and place alone, without comparing any calls."""
    has_telling_words = _has_routing_name(candidate.name) or _are_commands(candidate.values)
    if is_front_controller:
        return has_telling_words or candidate.holds_routes
    return has_telling_words and candidate.is_in_query


def _values_differ_in_effect(candidate: _Candidate, known_routers: list[str], is_likely: bool) -> bool:
    """Return whether the calls with one value of the parameter look like another operation than those with another.

    Each pair of values gets a verdict: SAME, DIFFERENT or UNKNOWN. `is_likely` says that the parameter already looks
    like a router. Then it passes unless SAME outnumbers DIFFERENT, so it passes if nothing could be compared. Any other
    parameter passes only if more than half of the verdicts are DIFFERENT.
    """
    verdicts = Counter(islice(_compare_values(candidate, known_routers), _MAX_COMPARISONS))
    if is_likely:
        return verdicts[Likeness.DIFFERENT] >= verdicts[Likeness.SAME]
    return verdicts[Likeness.DIFFERENT] > verdicts.total() / 2


def _are_commands(values: set[str]) -> bool:
    """Return whether there are several values and most hold a verb, as `getUser` and `order.delete` do."""
    commands = [value for value in values if not _VERBS.isdisjoint(words_of(value))]
    return len(commands) > 1 and len(commands) > len(values) / 2


def _compare_values(candidate: _Candidate, known_routers: list[str]) -> Iterator[Likeness]:
    """Yield a verdict for each pair of the parameter's values.

    Only calls with the same method and the same values of `known_routers` are compared.
    """
    calls_by_route: dict[tuple[Any, ...], list[Call]] = defaultdict(list)
    for call in candidate.calls:
        router_values = [call.parameters.get(router) for router in known_routers]
        calls_by_route[call.method, *router_values].append(call)
    for comparable_calls in calls_by_route.values():
        for first, second in combinations(_samples(candidate.name, comparable_calls), 2):
            yield _compare_samples(first, second)


def _samples(name: str, calls: list[Call]) -> list[list[Call]]:
    """Return a sample for each of the parameter's first few values: the first few calls that have that value."""
    calls_by_value = defaultdict(list)
    for call in calls:
        calls_by_value[call.parameters[name]].append(call)
    samples = [same_value[:_MAX_CALLS_PER_VALUE] for same_value in calls_by_value.values()]
    return samples[:_MAX_COMPARED_VALUES]


def _compare_samples(first: list[Call], second: list[Call]) -> Likeness:
    """Return DIFFERENT only if every call in one sample differs from every call in the other."""
    verdicts = {likeness(one, other) for one, other in product(first, second)}
    if Likeness.SAME in verdicts:
        return Likeness.SAME
    if Likeness.UNKNOWN in verdicts:
        return Likeness.UNKNOWN
    return Likeness.DIFFERENT
