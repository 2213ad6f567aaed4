"""Names and describes rules. The values that they match and write are left out: those may be secrets."""

from pathlib import PurePath

from capsift.wording import counted, listed

from .rules import Location, MapLocal, MapRemote, Mock, Recording, RewriteSet, Rule

_MAX_LISTED_HOSTS = 8


def subject(rule: Rule) -> str:
    """Return the key of the rule among those of its type. A later rule with the same key replaces it."""
    if isinstance(rule, Mock | RewriteSet):
        return name_of(rule)
    if isinstance(rule, Recording):
        return rule.name or f"{rule.capture} {rule.source}"
    return location_of(rule)


def name_of(rule: Rule) -> str:
    """Return the name that the rule was given, or else one made of what it matches."""
    if isinstance(rule, Location):  # a rule that is only a location, such as a passthrough host
        return str(rule)
    if rule.name:
        return rule.name
    if isinstance(rule, Mock) and rule.times:
        return f"{_mocked_requests(rule)} first {rule.times}"
    if isinstance(rule, Mock):
        return _mocked_requests(rule)
    if isinstance(rule, Recording):
        return PurePath(rule.capture).name
    return location_of(rule)


def location_of(rule: Rule) -> str:
    """Return the location that the rule matches. A recording gives its capture instead, and a rewrite set its name."""
    if isinstance(rule, MapLocal | MapRemote | Mock):
        return str(rule.source)
    if isinstance(rule, Recording):
        return rule.capture
    if isinstance(rule, RewriteSet):
        return rule.name
    return str(rule)


def is_enabled(rule: Rule) -> bool:
    if isinstance(rule, MapLocal | MapRemote):
        return rule.enabled
    if isinstance(rule, RewriteSet):
        return rule.active
    return True


def summary(rule: Rule) -> str:
    """Describe the rule in one line."""
    match rule:
        case MapLocal():
            text = f"{rule.source} -> {rule.local_path}"
        case MapRemote():
            text = f"{rule.source} -> {rule.to}"
        case RewriteSet():
            text = _rewrite_summary(rule)
        case Mock():
            text = _mock_summary(rule)
        case Recording():
            text = _recording_summary(rule)
        case _:
            text = str(rule)
    return text if is_enabled(rule) else f"{text} (off)"


def _rewrite_summary(rewrite_set: RewriteSet) -> str:
    steps = []
    for rule in rewrite_set.rules:
        target = rule.match_header or rule.new_header or rule.json_path
        steps.append(f"{rule.rule_type.kind} {target}".strip())
    return f"{rewrite_set.name} at {listed_locations(rewrite_set)}: {', '.join(steps)}"


def listed_locations(rewrite_set: RewriteSet) -> str:
    return ", ".join(str(location) for location in rewrite_set.locations) or "*"


def _mocked_requests(mock: Mock) -> str:
    return " ".join(part for part in (mock.method, str(mock.source), mock.operation) if part)


def _mock_summary(mock: Mock) -> str:
    text = f"{_mocked_requests(mock)} -> {'abort' if mock.abort else mock.status}"
    if mock.delay_ms:
        text += f" after {mock.delay_ms} ms"
    if mock.times:
        text += f", the first {mock.times}"
    return text


def _recording_summary(recording: Recording) -> str:
    hosts = [str(Location(host=host, port=str(port or ""))) for host, port in recording.servers]
    text = listed(hosts, most=_MAX_LISTED_HOSTS)
    if recording.source != Location():
        text += f" at {recording.source}"
    return f"{text} -> {counted(recording.responses, '[response|responses]')} of {recording.capture}"
