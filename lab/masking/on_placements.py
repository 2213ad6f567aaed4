"""The score on the placements of lab/placements."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from .reading import Reader, forms_of, searchable, text_of, write_har

# A secret at least this long also counts as shown if half of it is, as when only the first of its words is hidden.
SHORTEST_HALVED = 12
# The secret of a large body is at its end.
LAST_CHARS = 2_000
BLANK = {
    "request": {"method": "GET", "url": "https://blank.test/", "headers": []},
    "response": {"status": 200, "headers": [], "content": {"mimeType": "text/plain", "text": "nothing"}},
}


@dataclass
class Score:
    placements: int = 0
    ordinary: int = 0
    shown: dict = field(default_factory=lambda: defaultdict(list))
    """The outputs that show the secret, by the placement's name."""
    hidden: list = field(default_factory=list)
    """Pairs of a placement's name and an ordinary value."""


def shows(placement, text, own=True):
    """Whether a searchable text shows the secret. `own` says that the text is about this placement alone."""
    secret = placement.secret.lower()
    if placement.beside:
        return bool(re.search(rf"\b{placement.beside}\W+(value\W+)?{secret}\b", text))
    if secret.isdigit():
        return secret in text and bool(re.search(rf"(?<![\da-f]){secret}(?![\da-f])", text))
    forms = forms_of(placement.secret)
    if own and len(secret) >= SHORTEST_HALVED:
        forms |= {secret[: len(secret) // 2], secret[len(secret) // 2 :]}
    return any(form in text for form in forms)


def flaws(placements, folder):
    """Yield what would let a placement pass by accident."""
    remarks = []
    for placement in placements:
        content = {"mimeType": "text/plain", "text": f"It reads {placement.secret} at the top."}
        remarks.append({**BLANK, "response": {"status": 200, "headers": [], "content": content}})
    reader = Reader(write_har(folder / "remarks.har", remarks), folder / "remarks")
    for index, placement in enumerate(placements):
        others = [other for other in placements if other is not placement]
        if any(other.name == placement.name or other.host == placement.host for other in others):
            yield f"{placement.name}: its name or host is taken"
        if not placement.beside and any(placement.secret in other.secret for other in others):
            yield f"{placement.name}: another placement has its secret"
        if not shows(placement, searchable(placement.entries)):
            yield f"{placement.name}: its secret would not be noticed"
        if not placement.by_format and placement.secret not in text_of(reader.request(index)):
            yield f"{placement.name}: its secret is hidden anywhere"


def _read(reader, placement, indexes, **arguments):
    replies = []
    for index, entry in zip(indexes, placement.entries, strict=True):
        replies.append(reader.request(index, LAST_CHARS, **arguments))
        if "_webSocketMessages" in entry:
            replies.append(reader.call("get_websocket_messages", index=index, **arguments))
    return replies


def _follow(reader, placement, indexes):
    """The other outputs about one placement. Request 0 is blank, so a comparison with it lists every field."""
    return {
        "search_traffic": reader.call("search_traffic", query=placement.secret),
        "trace_request": [reader.call("trace_request", index=index) for index in indexes],
        "diff_captures": [reader.call("diff_captures", index=0, other_index=index) for index in indexes],
        "python": [reader.script(index, "python") for index in indexes],
        "curl": [reader.script(index, "curl") for index in indexes],
    }


def score(placements, folder, every_output=True):
    """Put the placements in one capture. Without `every_output`, the calls of `_follow` are left out."""
    entries = [BLANK, *(entry for placement in placements for entry in placement.entries)]
    reader = Reader(write_har(folder / "placements.har", entries), folder / "placements")
    export_reply, exported = reader.sanitised_export()
    assert len(exported) == len(entries)
    overviews = {
        "list_requests": searchable(reader.pages("list_requests")),
        "diagnose": searchable(reader.pages("diagnose")),
        "report": searchable(reader.report(list(range(1, len(entries))))),
        "export_session": searchable(export_reply),
    }
    result, first = Score(len(placements)), 1
    for placement in placements:
        indexes = range(first, first + len(placement.entries))
        first = indexes.stop
        outputs = {"get_request": _read(reader, placement, indexes), "export": exported[indexes.start : indexes.stop]}
        if every_output:
            outputs |= _follow(reader, placement, indexes)
        showing = [name for name, output in outputs.items() if shows(placement, searchable(output))]
        showing += [name for name, text in overviews.items() if shows(placement, text, own=False)]
        if showing:
            result.shown[placement.name] = showing

        masked, revealed = text_of(outputs["get_request"]), text_of(_read(reader, placement, indexes, reveal=True))
        for value in sorted(placement.ordinary):
            result.ordinary += value in revealed
            if masked.count(value) < revealed.count(value):
                result.hidden.append((placement.name, value))
    return result
