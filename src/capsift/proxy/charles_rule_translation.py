"""Translates rules into the kinds that Charles supports.

Charles has no mocks, so each becomes a Map Local rule for its body, and a rewrite set for its status and headers.
"""

from collections.abc import Iterator
from http.client import responses as reason_phrases
from pathlib import Path

from msgspec.structs import replace

from capsift import cache, file_replacement, paths
from capsift.errors import InvalidParameter
from capsift.settings import Settings

from .rules import MapLocal, Mock, RewriteRule, RewriteSet, Rules, RuleType

_MOCK_FIELDS_THAT_CHARLES_LACKS = ("method", "operation", "delay_ms", "abort", "times")
_ONLY_EMBEDDED = "Use the embedded proxy (--proxy mitmproxy, without path), or leave that out."


def for_charles(rules: Rules, settings: Settings) -> Rules:
    """Return the same rules in Charles' terms, and write the bodies of mocks to the files that those rules name.

    Raises InvalidParameter, naming each field that Charles' XML cannot express.
    """
    check_expressible(rules)
    mappings = tuple(MapLocal(mock.source, str(_saved_body(mock, settings))) for mock in rules.mocks)
    rewrite_sets = tuple(map(_status_and_headers, rules.mocks))
    return replace(
        rules, mocks=(), map_local=mappings + rules.map_local, rewrite_sets=rewrite_sets + rules.rewrite_sets
    )


def check_expressible(rules: Rules) -> None:
    """Raise InvalidParameter, naming each field that Charles' XML cannot express."""
    refused = dict.fromkeys(_inexpressible_fields(rules))
    if refused:
        names = ", ".join(refused)
        raise InvalidParameter(f"Charles' rules cannot express {names}. Nothing was written. {_ONLY_EMBEDDED}")


def _inexpressible_fields(rules: Rules) -> Iterator[str]:
    for mock in rules.mocks:
        yield from (f"a mock's {name}" for name in _MOCK_FIELDS_THAT_CHARLES_LACKS if getattr(mock, name))
    if rules.recordings:  # to the user, a recording is a mock that serves a `capture`
        yield "a mock's capture"
    for rewrite_set in rules.rewrite_sets:
        if any(rule.rule_type is RuleType.JSON for rule in rewrite_set.rules):
            yield "the rewrite kind json"


def caveats(rules: Rules) -> list[str]:
    """Return what the user should know of these rules in Charles."""
    notes = []
    if rules.mocks:
        notes.append(
            "In Charles a mock is a Map Local rule and a Rewrite set, and both tools must be on. It answers no CORS by "
            "itself: for a page of another origin, give the Access-Control-Allow headers in its headers."
        )
    if rules.passthrough_hosts:
        notes.append(
            "passthrough_hosts is part of Charles' proxy settings, and importing may replace the rest of those. "
            "save_to_charles_config keeps them, as does adding the hosts under SSL Proxying Settings > Exclude."
        )
    return notes


def _saved_body(mock: Mock, settings: Settings) -> Path:
    file = paths.private_dir(paths.data_dir(settings) / "charles-mocks") / cache.fingerprint(mock.body)
    with file_replacement.replacing(file) as draft:
        draft.write_bytes(mock.body.encode())
    return file


def _status_and_headers(mock: Mock) -> RewriteSet:
    """Return a rewrite set that gives the mock's status and headers to Map Local's response, which is always a 200.

    The set is named after the mock's location, so that it replaces the set of an earlier mock there.
    """
    status_line = f"{mock.status} {reason_phrases.get(mock.status, '')}".strip()
    steps = [RewriteRule(rule_type=RuleType.STATUS, new_value=status_line)]
    distinct_names = dict.fromkeys(name for name, _ in mock.headers)
    for name in distinct_names:
        steps.append(RewriteRule(rule_type=RuleType.REMOVE_HEADER, match_header=name, match_response=True))
    for name, value in mock.headers:
        steps.append(RewriteRule(rule_type=RuleType.ADD_HEADER, new_header=name, new_value=value, match_response=True))
    return RewriteSet(f"Mock of {mock.source}", tuple(steps), (mock.source,))
