"""Applies a capture's rules to an exchange."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from msgspec.structs import replace

from capsift.model import EncryptedPlace, Exchange, Url
from capsift.open_options import DecryptRule

from .outcomes import FAILURES, Outcome
from .plaintext_trust import Evidence
from .rule_application import MatchedValue, RulePass
from .value_decryptor import ValueDecryptor


@dataclass(frozen=True)
class Decrypted:
    """What the rules made of an exchange."""

    exchange: Exchange
    """A copy with plain text in place of ciphertext, and with `encrypted` set."""
    outcomes: Counter[tuple[int, Outcome]] = field(default_factory=Counter)
    """How many values had each outcome, by the number of the rule."""
    ciphertexts: list[str] = field(default_factory=list)
    """The encrypted values that were captured as text, whether or not they were decrypted."""
    companions: set[str] = field(default_factory=set)
    """The IVs, salts, authentication tags and additional authenticated data that travelled beside the ciphertexts."""


class Decryptor:
    """Decrypts the exchanges of one capture. It learns from each, so use one instance for all of them."""

    def __init__(self, rules: Sequence[DecryptRule], max_body_bytes: int, evidence: Evidence | None = None) -> None:
        """Pass the `evidence` of an earlier decryptor for the same rules and capture to go on from what it learnt."""
        self.evidence = evidence or Evidence()
        self._max_body_bytes = max_body_bytes
        self._value_decryptors = [ValueDecryptor(rule, number, self.evidence) for number, rule in enumerate(rules, 1)]

    def decrypt(self, captured: Exchange) -> Decrypted:
        """Apply each rule that covers the exchange, to what the rules before it have left. `captured` is unchanged."""
        url = captured.target
        decryptors = [decryptor for decryptor in self._value_decryptors if _covers(decryptor.rule, url)]
        if not decryptors or captured.tunnel:
            return Decrypted(captured)
        result = Decrypted(_copy_of(captured))
        values: list[MatchedValue] = []
        for decryptor in decryptors:
            rule_pass = RulePass(decryptor, result.exchange, self._max_body_bytes)
            values_of_rule = rule_pass.run()
            values += values_of_rule
            result.companions.update(rule_pass.companions)
            result.ciphertexts.extend(rule_pass.envelopes)  # values in base64 that hold a ciphertext
            if not values_of_rule:
                result.outcomes[decryptor.number, Outcome.NO_VALUE] += 1
        _record_values(result, _without_overruled(values))
        return result


def _record_values(result: Decrypted, values: Iterable[MatchedValue]) -> None:
    """Count each value's outcome in the result, and note the place and the ciphertext of those that were encrypted."""
    places = []
    for value in values:
        result.outcomes[value.rule_number, value.outcome] += 1
        if value.outcome is Outcome.NOT_ENCRYPTED:
            continue
        failure = FAILURES.get(value.outcome, "")
        places.append(EncryptedPlace(value.side, value.where, value.message_number, failure))
        if value.text:
            result.ciphertexts.append(value.text)
    result.exchange.encrypted = tuple(dict.fromkeys(places))


def _copy_of(exchange: Exchange) -> Exchange:
    """Return a copy whose URL, bodies and WebSocket messages can be replaced without changing the original."""
    return replace(
        exchange,
        request=replace(exchange.request),
        response=replace(exchange.response),
        messages=list(exchange.messages),
    )


def _covers(rule: DecryptRule, url: Url) -> bool:
    """Return whether the URL has the rule's host, with or without a port, and a path that starts with the rule's."""
    hosts = (url.host, url.address.lower(), f"{url.host}:{url.port}")
    if rule.host and not any(_matches(host, rule.host) for host in hosts):
        return False
    return _matches(url.path, f"{rule.path}*")


def _matches(text: str, pattern: str) -> bool:
    return fnmatchcase(text, pattern.replace("[", "[[]"))  # a bracket starts an IPv6 address, not a set of characters


def _without_overruled(values: list[MatchedValue]) -> list[MatchedValue]:
    """Leave out a rule's failure where another rule decrypted the value, as when an app has two keys."""
    successes = {(value.place, value.rule_number) for value in values if value.outcome is Outcome.DECRYPTED}
    decrypted_places = {place for place, _ in successes}
    kept = []
    for value in values:
        is_overruled = value.place in decrypted_places and (value.place, value.rule_number) not in successes
        if not is_overruled:
            kept.append(value)
    return kept
