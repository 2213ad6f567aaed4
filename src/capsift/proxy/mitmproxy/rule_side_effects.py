"""Tells the caller what new rules do in the embedded proxy besides what they were written for."""

from capsift.proxy.rule_names_and_summaries import listed_locations, name_of
from capsift.proxy.rules import RewriteSet, Rules, RuleType
from capsift.wording import counted


def side_effects(rules: Rules) -> list[str]:
    """Return a sentence on each surprising effect that these rules have in the embedded proxy."""
    notes = _buffering_notes(rules)
    for recording in rules.recordings:
        notes.append(f"A request to the hosts of {name_of(recording)} that it lacks gets a 404, and is not sent on.")
        if recording.without_body:
            responses = counted(recording.without_body, "[response|responses]")
            notes.append(f"{name_of(recording)} lacks the body of {responses}, which it cannot serve.")
    if rules.passthrough_hosts:
        notes.append("No other rule applies inside a passthrough host's TLS. Open connections stay as they are.")
    return list(dict.fromkeys(notes))


def _buffering_notes(rules: Rules) -> list[str]:
    """Return a sentence for each rule that keeps bodies from being streamed."""
    notes = []
    for rewrite_set in rules.rewrite_sets:
        sides = _buffered_sides(rewrite_set)
        if sides:
            notes.append(
                f"{rewrite_set.name} needs the whole body, so {' and '.join(sides)} at {listed_locations(rewrite_set)} "
                "are not streamed but held until they end. Keep its locations clear of event streams and gRPC."
            )
    for mock in rules.mocks:
        if mock.operation:
            notes.append(f"JSON requests to {mock.source} are not streamed but held, to read their operation.")
    return notes


def _buffered_sides(rewrite_set: RewriteSet) -> list[str]:
    """Return which of "requests" and "responses" the proxy must buffer, because the set rewrites their bodies."""
    if not rewrite_set.active:
        return []
    rules = [rule for rule in rewrite_set.rules if rule.active and rule.rule_type in (RuleType.BODY, RuleType.JSON)]
    sides = []
    if any(rule.match_request for rule in rules):
        sides.append("requests")
    if any(rule.match_response for rule in rules):
        sides.append("responses")
    return sides
