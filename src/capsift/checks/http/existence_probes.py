"""Finds the failures by which a client only learns whether something exists, as storage clients do before an upload."""

from collections.abc import Container

from capsift.store.request_summaries import RequestSummary

_READS = ("GET", "HEAD", "PROPFIND")
_CREATING_METHODS = ("PUT", "MKCOL")
# WebDAV answers 405 for a folder that exists, S3 409 for a bucket, and CouchDB 412 for a database.
_ALREADY_EXISTS_STATUSES = (405, 409, 412)


def existence_checks(rows: list[RequestSummary], with_body: Container[int]) -> set[int]:
    """Return the indexes of the failures that the client expected, to judge by what it did next.

    `rows` are one client's requests in time order, and `with_body` has the indexes of those that sent a body.
    """
    return _not_found_then_created(rows) | _refused_folders_then_used(rows, with_body)


def _not_found_then_created(rows: list[RequestSummary]) -> set[int]:
    """Return the indexes of the reads that got a 404 for what the client then tried to create."""
    found = set()
    created_later: set[str] = set()  # successfully or not
    for row in reversed(rows):
        if row.method in _CREATING_METHODS:
            created_later.add(_place(row))
        elif row.method in _READS and row.status == 404 and _place(row) in created_later:
            found.add(row.idx)
    return found


def _refused_folders_then_used(rows: list[RequestSummary], with_body: Container[int]) -> set[int]:
    """Return the indexes of the refused requests to create a folder into which the client then wrote."""
    found = set()
    written_into_later: set[str] = set()
    for row in reversed(rows):  # from the last, so that what came later is known
        if row.method not in _CREATING_METHODS:
            continue
        place = _place(row)
        creates_folder = row.idx not in with_body  # a request with a body uploads a file
        if creates_folder and row.status in _ALREADY_EXISTS_STATUSES and place in written_into_later:
            found.add(row.idx)
        if row.status and not row.failed:
            written_into_later.update(_folders_above(place))
    return found


def _place(row: RequestSummary) -> str:
    return row.host + row.path.rstrip("/")


def _folders_above(place: str) -> list[str]:
    """Return `a` and `a/b` for `a/b/c`."""
    return [place[:position] for position, character in enumerate(place) if character == "/"]
