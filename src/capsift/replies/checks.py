"""The replies of diagnose, detect_threats and diff_captures."""

from capsift.checks.diff.compare_captures import CaptureDiff
from capsift.checks.diff.compare_exchanges import Difference, ExchangeDiff
from capsift.checks.runner import CheckResults
from capsift.content.field import name_in
from capsift.redaction.reply_types import Named, OwnText, Record, Shortened

from .findings import shown_results
from .paging import table
from .reply_context import ReplyContext

_LONGEST_VALUE = 300
_MAX_SET_ASIDE = 40


def diagnose(context: ReplyContext, results: CheckResults, *, limit: int | None = None, offset: int = 0) -> Record:
    return shown_results(results, limit, offset)


def detect_threats(
    context: ReplyContext, results: CheckResults, *, limit: int | None = None, offset: int = 0
) -> Record:
    return shown_results(results, limit, offset)


def diff_captures(
    context: ReplyContext, diff: CaptureDiff | ExchangeDiff, *, limit: int | None = None, offset: int = 0
) -> Record:
    if isinstance(diff, CaptureDiff):
        reply = Record(same_flow=diff.same_flow, matched=len(diff.matched), new=len(diff.new), gone=len(diff.gone))
        reply.update(shown_results(diff, limit, offset))
    else:
        reply = Record(set_aside=diff.set_aside[:_MAX_SET_ASIDE])
        reply.update(table(Difference._fields, diff.differences, limit, offset, _difference_row))
    return reply


def _difference_row(difference: Difference) -> Shortened:
    side, where, before, after = difference
    if where == "status":  # a status code is never a secret, so the row is not masked
        return Shortened([OwnText(cell) for cell in difference], _LONGEST_VALUE)
    if where == "method":
        where = OwnText(where)
    name = name_in(where)  # such as `pin` for `json:pin`; masking needs it to tell a short secret from other data
    return Shortened([OwnText(side), where, Named(before, name), Named(after, name)], _LONGEST_VALUE)
