"""Gives the extracted form logins the outcome that `diagnose` reaches for them.

An extractor sees only the login's own response, which is often the same redirect for a right and a wrong password.
"""

from msgspec.structs import replace

from capsift.errors import LimitExceeded
from capsift.extract.credentials.login import Login, Outcome
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore

from .request_outcomes import Outcomes

_OUTCOME_OF_VERDICT: dict[str, Outcome] = {"accepted": "succeeded", "rejected": "failed"}


def with_judged_outcomes(logins: list[Login], source: Source) -> list[Login]:
    """Return the logins, with the outcome of each form login judged by the pages and requests that follow it."""
    if not any(map(_is_open_to_judgement, logins)):
        return logins  # this spares a packet capture the reassembly of its exchanges
    try:
        verdicts = _Verdicts(source.store)
    except LimitExceeded:  # the logins of a packet capture are known even if its exchanges are too many to store
        return [replace(login, outcome="unknown") if _is_open_to_judgement(login) else login for login in logins]
    return [verdicts.applied_to(login) if _is_open_to_judgement(login) else login for login in logins]


def _is_open_to_judgement(login: Login) -> bool:
    """Return whether it is a form login that its own response did not plainly refuse."""
    return login.protocol == "http" and login.kind == "form" and login.outcome != "failed"


class _Verdicts:
    """The outcomes of a capture's logins, for those that the judge is sure of."""

    def __init__(self, store: ExchangeStore) -> None:
        self._outcome_by_index: dict[int | None, Outcome] = {}
        # A login that was read straight from packets has no index, and is known by its URL and frames.
        self._index_in_packets: dict[tuple[str, tuple[int, ...]], int] = {}
        for verdict in Outcomes(store).submissions.logins:
            if verdict.outcome in _OUTCOME_OF_VERDICT:
                request = store.head(verdict.request)
                self._outcome_by_index[request.index] = _OUTCOME_OF_VERDICT[verdict.outcome]
                self._index_in_packets[request.url, tuple(request.request_frames)] = request.index

    def applied_to(self, login: Login) -> Login:
        index = login.index
        if index is None:
            index = self._index_in_packets.get((login.url, tuple(login.frames)))
        return replace(login, outcome=self._outcome_by_index.get(index, login.outcome))
