"""What the store keeps of decryption: each changed exchange as it was captured, and what each rule did."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from capsift.decryption.outcomes import FAILURES, Outcome
from capsift.decryption.plaintext_trust import Evidence
from capsift.model import Exchange
from capsift.open_options import DecryptRule
from capsift.wording import counted, listed

from .reader import ExchangeStore

_MAX_INDEXES_IN_NOTE = 5
_record_decoder = msgspec.msgpack.Decoder(Exchange)


def captured_exchanges(store: ExchangeStore, indexes: Iterable[int] | None = None) -> Iterator[Exchange]:
    """Yield the exchanges with these indexes, or all, as they were captured: with ciphertext where the app sent it."""
    for head in store.heads(indexes):
        if head.encrypted:  # a rule found ciphertext in it, so its original is kept in the table `captured`
            yield _record_decoder.decode(store._value("SELECT record FROM captured WHERE idx = ?", (head.index,)))
        else:
            yield store.with_content(head)


def captured_exchange(store: ExchangeStore, index: int) -> Exchange:
    """Return one exchange as it was captured. Raises NotFound if there is none."""
    return next(captured_exchanges(store, [index]))


def encrypted_indexes(store: ExchangeStore) -> list[int]:
    """Return the indexes of the exchanges in which a rule found ciphertext. The store must have rules."""
    return [index for (index,) in store._rows("SELECT idx FROM captured ORDER BY idx")]


def stored_evidence(store: ExchangeStore) -> Evidence:
    """Return what the decryptor had learned when the store was finished."""
    return evidence_in(store._db)


def evidence_in(db: sqlite3.Connection) -> Evidence:
    """Like `stored_evidence`, for a store that is open for writing, and was finished before."""
    (record,) = db.execute("SELECT value FROM facts WHERE name = 'evidence'").fetchone()
    return msgspec.msgpack.decode(record, type=Evidence)


def rule_notes(store: ExchangeStore, rules: Sequence[DecryptRule]) -> list[str]:
    """Return a sentence for `coverage` on what each rule did. A rule is named by its number alone."""
    return [
        f"Decrypt rule {number} {_what_it_did(rule, _Tally(store, number))}" for number, rule in enumerate(rules, 1)
    ]


class _Tally:
    """The outcomes of one rule over the whole capture."""

    def __init__(self, store: ExchangeStore, rule_number: int) -> None:
        self.counts: Counter[Outcome] = Counter()
        """How many values had each outcome."""
        self.indexes: dict[Outcome, list[int]] = defaultdict(list)
        """The requests that hold those values."""
        query = "SELECT idx, outcome, count FROM decryptions WHERE rule = ? ORDER BY idx"
        for index, outcome, count in store._rows(query, (rule_number,)):
            self.counts[Outcome(outcome)] += count
            self.indexes[Outcome(outcome)].append(index)

    @property
    def matched(self) -> int:
        """How many values the rule pointed at. NO_VALUE counts requests that lack the rule's field or body."""
        return self.counts.total() - self.counts[Outcome.NO_VALUE]


def _what_it_did(rule: DecryptRule, tally: _Tally) -> str:
    """Return the rest of the sentence that starts with a rule's number."""
    if not tally.matched:
        return f"matched nothing: {_why_nothing_matched(rule, tally)}"
    sentences = [_totals(rule, tally)]
    if tally.counts[Outcome.NOT_ENCRYPTED] == tally.matched and not rule.field:
        sentences.append("If the ciphertext is in a field, name that with field")
    for outcome, cause in FAILURES.items():
        if tally.counts[outcome]:
            examples = listed(tally.indexes[outcome], most=_MAX_INDEXES_IN_NOTE)
            sentences.append(f"In {tally.counts[outcome]} (index {examples}), {cause}")
    return ". ".join(sentences)


def _why_nothing_matched(rule: DecryptRule, tally: _Tally) -> str:
    if not tally.counts:
        return "no request has its host and path"
    requests = counted(tally.counts[Outcome.NO_VALUE], "[request has|requests have]")
    wanted = "text in its field" if rule.field else "a body or a message"
    side = f" in the {rule.side}" if rule.side else ""
    return f"{requests} its host and path, but none has {wanted}{side}"


def _totals(rule: DecryptRule, tally: _Tally) -> str:
    """Return words such as `matched 5 fields: 3 decrypted, 1 failed, 1 not encrypted`."""
    counts = tally.counts
    noun = "[field|fields]" if rule.field else "[body or message|bodies or messages]"
    failed = sum(counts[outcome] for outcome in FAILURES)
    totals = f"matched {counted(tally.matched, noun)}: {counts[Outcome.DECRYPTED]} decrypted, {failed} failed"
    if counts[Outcome.NOT_ENCRYPTED]:
        totals += f", {counts[Outcome.NOT_ENCRYPTED]} not encrypted"
    return totals
