"""What the store keeps of decryption: each changed exchange as it was captured, and what each rule did."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from capsift.decryption.key_evidence import Evidence
from capsift.decryption.outcomes import FAILURES, Outcome
from capsift.model import DecryptRule, Exchange
from capsift.wording import counted, listed

from .reader import ExchangeStore

_MAX_INDEXES_IN_NOTE = 5
_record_decoder = msgspec.msgpack.Decoder(Exchange)


def captured_exchanges(store: ExchangeStore, indexes: Iterable[int] | None = None) -> Iterator[Exchange]:
    """Yield the exchanges with these indexes, or all, as they were captured: with ciphertext where the app sent it."""
    for head in store.heads(indexes):
        if head.encrypted:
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
    notes = []
    for number, rule in enumerate(rules, 1):
        counts: Counter[Outcome] = Counter()
        indexes: dict[Outcome, list[int]] = defaultdict(list)
        query = "SELECT idx, outcome, count FROM decryptions WHERE rule = ? ORDER BY idx"
        for index, outcome, count in store._rows(query, (number,)):
            counts[Outcome(outcome)] += count
            indexes[Outcome(outcome)].append(index)
        notes.append(f"Decrypt rule {number} {_what_it_did(rule, counts, indexes)}")
    return notes


def _what_it_did(rule: DecryptRule, counts: Counter[Outcome], indexes: dict[Outcome, list[int]]) -> str:
    """Return the rest of a rule's sentence. `counts` has its values by outcome, and `indexes` their requests."""
    if not counts:
        return "matched nothing: no request has its host and path"
    matched = counts.total() - counts[Outcome.NO_VALUE]
    if not matched:
        requests = counted(counts[Outcome.NO_VALUE], "[request has|requests have]")
        wanted = "text in its field" if rule.field else "a body or a message"
        side = f" in the {rule.side}" if rule.side else ""
        return f"matched nothing: {requests} its host and path, but none has {wanted}{side}"

    noun = "[field|fields]" if rule.field else "[body or message|bodies or messages]"
    failed = sum(counts[outcome] for outcome in FAILURES)
    sentence = f"matched {counted(matched, noun)}: {counts[Outcome.DECRYPTED]} decrypted, {failed} failed"
    if counts[Outcome.NOT_ENCRYPTED]:
        sentence += f", {counts[Outcome.NOT_ENCRYPTED]} not encrypted"
    if counts[Outcome.NOT_ENCRYPTED] == matched and not rule.field:
        sentence += ". If the ciphertext is in a field, name that with field"
    for outcome, cause in FAILURES.items():
        if counts[outcome]:
            examples = listed(indexes[outcome], most=_MAX_INDEXES_IN_NOTE)
            sentence += f". In {counts[outcome]} (index {examples}), {cause}"
    return sentence
